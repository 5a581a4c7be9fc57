"""`cg.dual`, `cg.explain`, `cg.certify` and `cg.solve`, on any DCP problem."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse, special

import cvxgrad as cg
from tests.convex.compositions import random_problem
from tests.stress import stated

pytestmark = [
    pytest.mark.filterwarnings("ignore:.* is being approximated"),
    pytest.mark.filterwarnings("ignore:Solution may be inaccurate"),
]

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
MIXED, SEPARATED = 1.0 * (RNG.random(200) < special.expit(X[:, 0])), 1.0 * (X[:, 0] > 0)
RARE = 1.0 * (np.arange(200) < 5)
SINGULAR = np.cov(X[:2].T)

x, t, b = cp.Variable(name="x"), cp.Variable(name="t"), cp.Variable(3, name="b")
K, B = cp.Variable((3, 3), name="K", symmetric=True), cp.Variable((3, 3), name="B")


def deviance(z, y):
    return cp.sum(cp.logistic(z)) - y @ z


def minimise(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


@pytest.mark.parametrize("seed", range(24))
def test_random_compositions_agree_with_clarabel(seed):
    problem = random_problem(seed, ridge=seed % 4 < 2)
    truth = pytest.approx(problem.solve("CLARABEL"), rel=1e-6, abs=1e-6)
    assert cg.dual(problem).solve("CLARABEL") == truth
    latex = cg.explain(problem).latex()
    assert latex.count("{") == latex.count("}")

    solution = cg.solve(problem)
    assert solution.objective == truth
    problem.var_dict["x"].value = solution.params["x"] + 0.02
    assert not cg.certify(problem)


@pytest.mark.parametrize("seed", range(40, 46))
def test_units_change_nothing(seed):
    plain = cg.solve(random_problem(seed)).objective
    odd = cg.solve(random_problem(seed, np.array([1e-6, 1, 1e6, 1e3]), scale=1e-9))
    assert odd.objective == pytest.approx(1e-9 * plain, rel=1e-6)


def test_the_answer_is_left_where_cvxpy_leaves_it():
    cap = cp.Parameter(name="cap", value=0.2)
    constraints = [(b[0] <= cap).set_label("cap"), cp.sum(b) == 1, cp.norm(b[1:]) <= 0.57]
    problem = cp.Problem(cp.Maximize(-deviance(X @ b, MIXED)), constraints)
    solution = cg.solve(problem)
    assert (problem.status, problem.value) == ("optimal", pytest.approx(solution.objective))
    assert b.value == pytest.approx(solution.params["b"]) and cg.certify(problem)
    assert list(solution.multipliers) == ["cap", "constraint_1", "constraint_2"]
    assert "certified" in str(solution)
    ours = [float(each.dual_value) for each in constraints]
    problem.solve("CLARABEL")
    assert ours == pytest.approx([each.dual_value for each in constraints], abs=1e-2)
    assert cg.solve(problem, solver="SCS").objective == pytest.approx(solution.objective)


@pytest.mark.parametrize(
    "constraint",
    [
        cp.abs(K) <= 0.4,
        cp.norm_inf(K, axis=0) <= [0.3, 0.4, 0.5],
        cp.max(K) <= 0.5,
        cp.norm(K, 2, axis=1) <= 0.5,
        cp.lambda_max(K) <= 0.5,
        cp.lambda_min(K) >= 0.5,
        cp.sum_squares(K) <= 0.5,
        cp.exp(K[0]) <= 1.5,
        K >> np.eye(3),
    ],
    ids=lambda each: " ".join(str(each).split())[:30],
)
def test_multipliers_are_cvxpys(constraint):
    problem = minimise(cp.sum_squares(K - np.cov(X[:3].T) - np.diag([1, 0, -1])), constraint)
    ours = cg.solve(problem).multipliers["constraint_0"]
    problem.solve("CLARABEL")
    assert np.sum(ours) > 0.01
    assert np.sum(ours) == pytest.approx(np.sum(constraint.dual_value), rel=1e-3)


@pytest.mark.parametrize("count", [2, 3])
def test_a_cones_multipliers_follow_its_arguments(count):
    cone = cp.ExpCone(*(B[k, :count] for k in range(3)))
    problem = minimise(cp.sum_squares(B - X[:3]), cone)
    ours = cg.solve(problem).multipliers["constraint_0"]
    assert ours == pytest.approx(2 * (B.value - X[:3])[:, :count].ravel(), abs=1e-5)


def test_the_certificate_names_what_is_at_fault():
    fit, ridge = cp.sum_squares(b - 1).set_label("fit"), cp.square(x).set_label("ridge")
    problem = minimise(fit + ridge, (1e-9 * t <= 1e-9).set_label("cap"))
    b.value, x.value, t.value = np.ones(3), 0.5, 0.0
    certificate = cg.certify(problem)
    assert certificate.failures[0].where == "ridge" and certificate.gap == pytest.approx(0.25)
    x.value, t.value = 0.0, 1.001
    assert [each.where for each in cg.certify(problem).failures] == ["cap"]


def test_a_tiny_objective_is_judged_at_its_own_size():
    problem = minimise(1e-12 * cp.sum_squares(X @ b - MIXED))
    b.value = np.linalg.lstsq(X, MIXED)[0]
    assert cg.certify(problem)
    b.value = np.zeros(3)
    assert not cg.certify(problem)


@pytest.mark.parametrize("flatness", 10.0 ** -np.arange(3, 13))
def test_no_point_beats_the_bound_where_columns_are_nearly_dependent(flatness):
    hidden = MIXED - 0.5 + np.random.default_rng(1).normal(size=200)
    design = np.column_stack([X[:, :2], X[:, 0] + flatness * hidden])
    basis = np.linalg.qr(design)[0]
    best = optimize.minimize(
        lambda v: np.logaddexp(0, basis @ v).sum() - MIXED @ basis @ v, [0] * 3
    )
    try:
        certificate = cg.solve(minimise(deviance(design @ b, MIXED))).certificate
    except cg.NotCertifiedError as error:
        assert flatness < 1e-5
        certificate = error.fit and error.fit.certificate
    assert certificate is None or certificate.dual <= best.fun + 1e-6


RUNAWAYS = {
    "separated": (minimise(deviance(X @ b, SEPARATED)), {"b"}),
    "separated in large units": (minimise(deviance(1e6 * X @ b, SEPARATED)), {"b"}),
    "one rare level": (minimise(deviance(X @ b + RARE * t, np.maximum(MIXED, RARE))), {"t"}),
    "many rows": (minimise(deviance(np.tile(X, (200, 1)) @ b, np.tile(SEPARATED, 200))), {"b"}),
    "unpenalised": (minimise(deviance(X @ b, SEPARATED) + cp.norm1(b[1:])), {"b"}),
    "no counts": (minimise(cp.sum(cp.exp(x + RARE * t)) - 195 * x), {"t"}),
    "the baseline level": (
        minimise(cp.sum(cp.exp(x + (1 - RARE) * t)) - 195 * (x + t)),
        {"x", "t"},
    ),
    "singular": (minimise(cp.trace(SINGULAR @ K) - cp.log_det(K)), {"K"}),
    "linear": (minimise(x + t, t >= 0), {"x"}),
    "log": (cp.Problem(cp.Maximize(cp.log(x))), {"x"}),
    "inverse": (minimise(cp.inv_pos(x), x >= 0), {"x"}),
    "in a constraint": (minimise(t, cp.exp(x) <= t), {"x"}),
    "hyperbola": (minimise(cp.norm(cp.hstack([x, 1])) - x), {"x"}),
    "semidefinite": (minimise(K[0, 0], K >> 0, K[0, 1] == 1), {"K"}),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_variables_that_run_away_are_named(name):
    problem, names = RUNAWAYS[name]
    with pytest.raises(cg.NoMLEError, match="∞") as error:
        cg.solve(problem)
    assert set(error.value.columns) == names


@pytest.mark.parametrize("seed", [143, 348, 357, 425, 695, 816])
def test_a_wild_outlier_is_not_taken_for_separation(seed):
    case = stated.own_likelihood(np.random.default_rng(3_000_000 + seed))
    assert case.separation() < 0.5
    with suppress(cg.NotCertifiedError):
        case.fit()


def test_separated_classes_with_wild_outliers_are_not_fitted():
    near = [[0.6556, 1, 1], [0.714, 1, 2], [0.8357, 1, 0], [1.1742, 1, 1]]
    far = [[-777174, 966027, 436821], [232127, 239106, -268859], [804577, -414788, 315517]]
    with pytest.raises((cg.NoMLEError, cg.NotCertifiedError)):
        cg.solve(minimise(deviance(np.array(near + far) @ b + t, 1.0 * (np.arange(7) < 2))))


def test_a_large_semidefinite_program_without_an_optimum_is_not_certified():
    Z = cp.Variable((61, 61), PSD=True)
    with pytest.raises((cg.NoMLEError, cg.NotCertifiedError), match=r"attained|runs away"):
        cg.solve(minimise(Z[0, 0] + cp.trace(Z[2:, 2:]), Z[0, 1] == 1))


def test_no_answer_passes_where_there_is_no_optimum():
    problem = minimise(deviance(X @ b, SEPARATED))
    b.value = np.array([1e6, 0, 0])
    assert "runs away" in " ".join(str(cg.certify(problem)).split()) and not cg.certify(problem)


v, s = cp.Variable(2), cp.Variable(nonneg=True)
LABELS = np.eye(3)[RNG.integers(3, size=200)]
ATTAINED = {
    "bounded": minimise(deviance(X @ b, SEPARATED), b[0] <= 50),
    "small ridge": minimise(deviance(X @ b, SEPARATED) + 1e-6 * cp.sum_squares(b)),
    "collinear": minimise(deviance(X @ b + X[:, 0] * t, MIXED)),
    "multinomial": minimise(cp.sum(cp.log_sum_exp(X @ B, axis=1)) - cp.vdot(LABELS, X @ B)),
    "idle cone": minimise(t, t >= 1, cp.inv_pos(x) <= t),
    "quartic": minimise(cp.power(x - 1, 4)),
    "hinge": minimise(cp.sum(cp.pos(1 - cp.multiply(2 * SEPARATED - 1, X @ b)))),
    "feasibility": minimise(0, cp.norm(b - 2) <= 1),
    "empty cell": minimise(-np.array([3, 0, 1]) @ cp.log1p(b), cp.sum(b) == 1),
    "weights of 0": minimise(-MIXED @ (X @ b + t) - (1 - MIXED) @ cp.log(1 - cp.exp(X @ b + t))),
    "infinite bound": minimise(cp.sum_squares(b - 3), b <= [1, np.inf, 2]),
    "bounds": minimise(cp.sum_squares(cp.Variable(2, bounds=[-1, np.array([1, 5])]) - 3)),
    "diagonal": minimise(cp.sum_squares(cp.Variable((3, 3), diag=True) - SINGULAR)),
    "semidefinite": minimise(cp.sum_squares(cp.Variable((3, 3), PSD=True) - SINGULAR + 0.3)),
    "sparse design": minimise(cp.norm1(sparse.random_array((200, 3), density=0.3, rng=0) @ b - 1)),
    "perspective": minimise(cp.perspective(cp.sum_squares(v) + 1, s) - v[0] + cp.square(s - 1)),
    "support": minimise(cp.suppfunc(v, [cp.norm(v) <= 1])(b[:2] - 1) + cp.sum_squares(b)),
    "indicator": minimise(cp.square(x - 3) + cp.transforms.indicator([x <= 1])),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning:cvxpy")
@pytest.mark.parametrize("name", ATTAINED)
def test_an_optimum_that_exists_is_found(name):
    problem = ATTAINED[name]
    ours = cg.solve(problem).objective
    problem.solve("CLARABEL")
    assert ours == pytest.approx(problem.solution.opt_val, abs=2e-5)


@pytest.mark.parametrize("weight", [1e-12, 1e-16])
def test_a_faint_norm_is_not_taken_for_no_penalty(weight):
    with suppress(cg.NotCertifiedError):
        cg.solve(minimise(-cp.log(v[0]) + weight * cp.norm(v) + cp.abs(v[1] - 1)))


def test_a_distant_optimum_is_not_taken_for_a_runaway():
    assert cg.solve(minimise(cp.inv_pos(x) + 1e-8 * x)).params["x"] == pytest.approx(1e4, rel=1e-3)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (minimise(x + t, x >= 1, x <= 0), "infeasible"),
        (minimise(-cp.log(x), x <= -1), "infeasible"),
        (minimise(cp.square(x) + cp.sqrt(t)), r"not convex .*\(t, 0.5\)"),
        (minimise(x, cp.square(x) >= 1), "constraint .* not convex"),
        (minimise(x, cp.FiniteSet(x, [1, 2])), "not convex"),
        (minimise(cp.abs(cp.Variable(integer=True, name="k"))), "'k' is integer"),
        (minimise(cp.abs(cp.Variable(complex=True, name="z"))), "z is complex"),
        (minimise(cp.abs(x - cp.Parameter(name="p"))), "'p' has no value"),
        (minimise(cp.sum_squares((X + np.nan) @ b)), "missing or infinite"),
        (minimise(3), "no variables"),
        (cp.square(x), "cvxpy.Problem"),
    ],
)
def test_a_bad_problem_gets_its_own_error(problem, message):
    with pytest.raises(cg.InputError, match=message):
        cg.solve(problem)


def test_the_dual_of_a_logistic_regression_is_its_fitted_probabilities():
    design, y = cp.Constant(X, name="X"), cp.Constant(MIXED, name="y")
    problem = cp.Problem(cp.Maximize(y @ (design @ b) - cp.sum(cp.logistic(design @ b))))
    dual = cg.dual(problem)
    dual.solve("CLARABEL")
    fitted = special.expit(X @ cg.solve(problem).params["b"])
    assert dual.var_dict["y_logistic"].value == pytest.approx(fitted, abs=1e-4)
    assert [each.label for each in dual.constraints] == ["stationarity_b"]
    text = str(cg.explain(problem))
    assert "Xᵀ y_logistic = Xᵀ y" in text and "Lagrangian" in text and "KKT" in text


def test_the_dual_has_a_value_where_probabilities_round_to_0_and_1():
    problem = minimise(deviance(X @ b, SEPARATED) + 1e-4 * cp.norm1(b))
    assert cg.dual(problem).solve("CLARABEL") == pytest.approx(
        cg.solve(problem).objective, abs=1e-5
    )


def test_slacks_are_eliminated():
    """A linear program in standard form has the textbook's dual, and the lasso a box."""
    A, c = cp.Constant(X[:2] ** 2, name="A"), cp.Constant(np.arange(1.0, 4), name="c")
    program = minimise(c @ b, (A @ b == 1).set_label("demand"), b >= 0)
    assert list(cg.dual(program).var_dict) == ["y_demand"]
    lasso = cg.explain(minimise(cp.sum_squares(A @ b - 1) / 2 + 0.1 * cp.norm1(b)))
    assert lasso.dual[1].formula.startswith("|0.5 Aᵀ y_sum_squares| ≤ 0.1")


def test_the_dual_of_mtp2_is_the_talks():
    S = cp.Constant(np.corrcoef(X.T), name="S")
    objective = cp.log_det(K) - cp.trace(S @ K)
    talk = cg.explain(cp.Problem(cp.Maximize(objective), [K[~np.eye(3, dtype=bool)] <= 0]))
    assert [(rule.name, rule.formula.split("   ")[0]) for rule in talk.dual] == [
        ("minimise", "−log det(W_log_det) − 3"),
        ("subject to", "diag(W_log_det) = diag(S)"),
        ("", "upper_tri(W_log_det) ≥ upper_tri(S)"),
    ]


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (cg.MTP2(), X + X[:, :1]),
        (cg.GraphicalLasso(0.05), X + X[:, :1]),
        (cg.GModel(cg.Quadratic() + cg.Linear()), X[:15, :2]),
        (cg.Ising(), 1 * (X + X[:, :1] > 0)),
        (cg.DiscreteMTP2(), 1 * (X > 0)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_dual_of_a_familys_primal_has_the_value_of_its_own(model, data):
    derived, written = cg.dual(model.primal(data)), model.dual(data)
    assert derived.solve("CLARABEL") == pytest.approx(written.solve("CLARABEL"), abs=1e-5)
