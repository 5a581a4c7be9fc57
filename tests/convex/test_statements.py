"""Users' constraints and penalties, in every family."""

import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize

import cvxgrad as cg

CORRELATION = np.array([[1, 0.6, 0.3], [0.6, 1, 0.5], [0.3, 0.5, 1]])
ROWS = np.random.default_rng(0).normal(size=(300, 3)) @ np.linalg.cholesky(CORRELATION).T
ITEMS = 1 * (ROWS > 0)
PAIRS = [0, 1], [1, 2]

# Each family with its data, and two parameters that its free fit makes positive.
FAMILIES = {
    "gaussian": (cg.MTP2(), ROWS, lambda p: -p["scaled_precision"][PAIRS]),
    "gradient": (cg.GModel(cg.Quadratic() + cg.Linear()), ROWS, lambda p: -p["quadratic"][PAIRS]),
    "ising": (cg.Ising(), ITEMS, lambda p: p["coupling"][PAIRS]),
    "table": (cg.DiscreteMTP2(), ITEMS, lambda p: -p["log_ratios"][[1, 2]]),
}

# Each says that v[0] is at most k, or for the concave ones at least 3k. The free fit has 2k.
AT_MOST = {
    "square": lambda v, k: cp.square(v[0]) <= k**2,
    "sum_squares": lambda v, k: cp.sum_squares(v[:1]) <= k**2,
    "abs": lambda v, k: cp.abs(v[0]) <= k,
    "norm": lambda v, k: cp.norm(cp.hstack([v[0], k])) <= k * 2**0.5,
    "power": lambda v, k: cp.power(v[0], 4) <= k**4,
    "huber": lambda v, k: cp.huber(v[0], k / 2) <= 0.75 * k**2,
    "exp": lambda v, k: k * cp.exp(v[0] / k) <= k * np.e,
    "psd": lambda v, k: cp.bmat([[k, v[0]], [v[0], k]]) >> 0,
    "own variable": lambda v, k: [cp.square(v[0]) <= (u := cp.Variable()), u <= k**2],
}
AT_LEAST = {
    "sqrt": lambda v, k: cp.sqrt(v[0]) >= np.sqrt(3 * k),
    "log": lambda v, k: cp.log(v[0]) >= np.log(3 * k),
    "inv_pos": lambda v, k: cp.inv_pos(v[0]) <= 1 / (3 * k),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("units", [1e-6, 1e6])
def test_a_constraint_holds_as_written_in_any_units(family, units):
    model, data, pick = FAMILIES[family]
    half = pick(model.fit(data).params)[0] / 2
    for name, statement in (AT_MOST | AT_LEAST).items():
        fit = model.subject_to(lambda p, s=statement: s(units * pick(p), units * half)).fit(data)
        expected = half if name in AT_MOST else 3 * half
        assert pick(fit.params)[0] == pytest.approx(expected, rel=1e-6), name


@pytest.mark.parametrize("family", FAMILIES)
def test_a_penalty_does_not_depend_on_its_units(family):
    model, data, pick = FAMILIES[family]

    def fitted(s):
        def penalty(p):
            v = s * pick(p)
            return (cp.norm(v) / s + cp.sum_squares(v) / s**2 + cp.sum(v**4) / s**4) / 50

        return pick(model.penalized(penalty).fit(data).params)

    assert fitted(1e-6) == pytest.approx(fitted(1e6), abs=1e-6)
    assert fitted(1e6)[0] < 0.98 * pick(model.fit(data).params)[0]


def test_a_bound_on_the_precision_of_large_measurements():
    rows = 200 * ROWS
    free = cg.MTP2().fit(rows)
    k = free.precision[0, 1]
    model = cg.MTP2().subject_to(lambda p: [cp.square(p["precision"][0, 1]) <= k**2 / 4])
    assert model.fit(rows).precision[0, 1] == pytest.approx(k / 2, rel=1e-6)
    failures = model.certify(rows, precision=free.precision).failures
    assert ("user feasibility", "constraint_0") in [(each.name, each.where) for each in failures]


@pytest.mark.parametrize("share", [1e-4, 1e4])
def test_bounds_far_from_the_parameters_own_size(share):
    model, data, pick = FAMILIES["gaussian"]
    free = pick(model.fit(data).params)[0]
    fit = model.subject_to(lambda p: cp.square(pick(p)[0]) <= (share * free) ** 2).fit(data)
    assert pick(fit.params)[0] == pytest.approx(min(share, 1) * free, rel=1e-6)


def inner_problem(p):
    t = cp.Variable()
    return partial_optimize(cp.Problem(cp.Minimize(t), [t >= p["precision"][0, 0]]), [t])


@pytest.mark.parametrize(
    ("method", "statement", "message"),
    [
        (
            "subject_to",
            lambda p: [cp.FiniteSet(p["precision"][0, 0], [1, 10])],
            "FiniteSet.*convex",
        ),
        ("subject_to", lambda p: p["precision"][0, 0] <= cp.Parameter(name="cap"), "'cap' has no"),
        ("subject_to", lambda p: p["precision"][0, 0] <= np.nan, "missing or infinite"),
        ("subject_to", lambda p: p["precision"][0, 0] <= cp.Variable(name="precision"), "called"),
        ("penalized", lambda p: cp.Parameter(name="w") * p["precision"][0, 0], "'w' has no value"),
        ("penalized", lambda p: cp.von_neumann_entr(p["precision"]), "von_neumann_entr.*convex"),
        ("penalized", lambda p: np.array(0.0), "CVXPY expression"),
        ("penalized", inner_problem, "partial_optimize"),
    ],
)
def test_a_statement_that_cannot_be_taken_is_named(method, statement, message):
    with pytest.raises(cg.InputError, match=message):
        getattr(cg.MTP2(), method)(statement).fit(ROWS)


def test_an_entropy_of_the_precision_is_fitted():
    model = cg.MTP2().penalized(lambda p: -0.3 * cp.von_neumann_entr(p["precision"]))
    problem = model.primal(ROWS)
    assert model.fit(ROWS).certificate.primal == pytest.approx(problem.solve("CLARABEL"), abs=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fit_keeps_its_statements_and_their_values(family):
    model, data, pick = FAMILIES[family]
    cap, caps, pairs = cp.Parameter(value=0.1), np.array([0.2]), zip([1], [0.2], strict=True)
    model = model.subject_to(
        lambda p: [pick(p)[0] <= cap + caps[0], *(pick(p)[k] <= top for k, top in pairs)]
    )
    fit = model.fit(data)
    assert pick(fit.params) == pytest.approx([0.3, 0.2])
    cap.value, caps[0] = 0.0, 0.1
    for kept in (fit, pickle.loads(pickle.dumps(fit))):
        assert pick(kept.model.fit(data).params) == pytest.approx([0.3, 0.2])
    assert pick(model.fit(data).params) == pytest.approx([0.1, 0.2])


def test_a_kept_statement_has_its_parameters_values_on_other_columns():
    cap = cp.Parameter(value=0.1)
    fit = cg.MTP2().subject_to(lambda p: p["scaled_precision"][0, 1] >= -cap).fit(ROWS)
    cap.value = 5.0
    with pytest.raises(cg.InputError, match="State the model again"):
        pickle.loads(pickle.dumps(fit)).model.fit(ROWS[:, :2])
    assert fit.model.fit(ROWS[:, :2]).params["scaled_precision"][0, 1] == pytest.approx(-0.1)


def test_a_pickled_statement_holds_no_rows_and_works_in_another_process(tmp_path):
    def statement(p):
        u = cp.Variable(name="u")
        return [-p["scaled_precision"][0, 1] <= u, u <= 30 / len(rows)]

    rows = ROWS.copy()
    pickled = pickle.dumps(cg.MTP2().subject_to(statement).fit(rows))
    assert rows[7, 1].tobytes() not in pickled
    (tmp_path / "fit").write_bytes(pickled)
    np.save(tmp_path / "rows", rows)
    code = (
        "import pickle, numpy; fit = pickle.load(open('fit', 'rb'));"
        "print(fit.model.fit(numpy.load('rows.npy')).params['scaled_precision'][0, 1])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert float(printed) == pytest.approx(-0.1)


def test_an_iterator_that_cannot_be_rewound_is_refused():
    hidden = {"pairs": zip([0], [1], strict=True)}
    model = cg.MTP2().subject_to(lambda p: [p["precision"][at] == 0 for at in hidden["pairs"]])
    with pytest.raises(cg.InputError, match="iterator"):
        model.fit(ROWS)


def test_a_nearly_flat_variable_of_the_users_proves_no_false_bound():
    """The penalty falls by 1/4 as u goes to 2.5e17, with a slope that is never above 1e-9."""

    def penalty(p):
        u = cp.Variable(name="u")
        return 1e-18 * u - 1e-9 * cp.sqrt(u + 1)

    best = cg.MTP2().fit(ROWS).certificate.primal + 0.25
    try:
        certificate = cg.MTP2().penalized(penalty).fit(ROWS).certificate
    except cg.NotCertifiedError as error:
        certificate = error.fit.certificate
    assert certificate.dual >= best - 1e-7


@pytest.mark.parametrize("family", FAMILIES)
def test_a_users_terms_and_variables_appear_by_name(family):
    model, data, pick = FAMILIES[family]
    data, top = data[:60] if family == "gradient" else data, cp.Variable(name="top")
    model = model.subject_to(lambda p: [(pick(p) <= top).set_label("ceiling")])
    model = model.penalized(lambda p: 0.05 * top + 0.01 * cp.norm1(pick(p)))
    fit = model.fit(data)
    assert fit.params["top"] == pytest.approx(pick(fit.params).max())
    assert fit.multipliers["ceiling"].sum() == pytest.approx(0.05)
    for text in map(str, (model.explain(), fit.model.explain())):
        assert "ceiling" in text and "norm1" in text
    dual = model.dual(data)
    assert {"y_ceiling", "y_norm1"} <= set(dual.var_dict)
    assert dual.solve("CLARABEL") == pytest.approx(fit.certificate.primal, abs=1e-5)
