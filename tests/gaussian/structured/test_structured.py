import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, rankdata

import cvxgrad as cg
from cvxgrad.gaussian.structured.solver.fusion import fuse
from cvxgrad.inference.redraw import redrawer

RNG = np.random.default_rng(0)
CHAIN = 0.5 ** np.abs(np.subtract.outer(range(5), range(5)))


def draw(n):
    return RNG.multivariate_normal(np.zeros(5), CHAIN + 0.7, n) * [1, 2, -1, 0.5, 1]


ROWS = pd.DataFrame(draw(200), columns=list("abcde"))
GROUPS = {
    label: pd.DataFrame(draw(n), columns=list("abcde")) for label, n in enumerate([90, 4, 40])
}
CASES = [
    (cg.LatentLasso(0.1, 0.2), ROWS),
    (cg.LatentLasso(0.0, 0.2, positive=True, standardize=False), ROWS[:4]),
    (cg.JointLasso(0.05, 0.1), GROUPS),
    (cg.JointLasso(0.0, 0.1, positive=True, standardize=False), GROUPS),
    (cg.JointLasso(0.05, 0.05, "fused", positive=True), GROUPS),
    (cg.JointLasso(0.0, 0.1, "fused"), GROUPS),
    (cg.Laplacian(), ROWS),
    (cg.Laplacian(standardize=False), ROWS[:3]),
    (cg.Laplacian(0.8), ROWS),
]


@pytest.mark.parametrize(("model", "data"), CASES)
def test_a_fit_has_the_value_of_its_primal_and_its_dual(model, data):
    fit = model.fit(data)
    for problem in (model.primal(data), model.dual(data)):
        assert problem.solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-5)
        theirs = model.from_solution(problem, data)
        assert theirs.strengths == pytest.approx(fit.strengths, abs=2e-3)
    formulas = {rule.formula for rule in model.explain().conditions}
    assert formulas == {row.formula for row in fit.certificate.conditions}


@pytest.mark.parametrize(("model", "data"), CASES)
def test_the_check_rejects_other_answers_and_never_proves_a_false_bound(model, data):
    fit, rng = model.fit(data), np.random.default_rng(0)
    assert model.certify(data, **fit.params)
    for size in (1e-5, 1e-3, 1e-1):
        params = {}
        for name, A in fit.params.items():
            noise = size * rng.normal(size=A.shape)
            params[name] = A * (1 + noise + noise.swapaxes(-1, -2))
            if name == "laplacian":
                params[name] -= np.diag(params[name].sum(axis=1))
        certificate = model.certify(data, **params)
        assert not certificate
        assert certificate.dual >= fit.objective - 1e-9


def test_reference_values(shared):
    fit = cg.LatentLasso(0.1, 0.5).fit(pd.read_csv(shared("personality.csv")))
    assert (round(fit.objective, 6), fit.rank, len(fit.edges)) == (-21.042807, 5, 44)
    columns = ["rcc", "wcc", "hc", "hg", "ferr", "ssf", "ht", "wt", "sex"]
    athletes = pd.read_csv(shared("ais.csv"))[columns]
    for penalty, value, edges in ("group", -10.873769, [11, 13]), ("fused", -9.008360, [16, 16]):
        fit = cg.JointLasso(0.05, 0.1, penalty).fit(athletes, by="sex")
        assert fit.objective == pytest.approx(value, abs=1e-6)
        assert [len(group.edges) for group in fit.groups.values()] == edges
    fit = cg.Laplacian().fit(pd.read_csv(shared("bodyfat241.csv")))
    assert (round(fit.objective, 6), len(fit.edges)) == (2.808114, 37)


def test_a_planted_factor_and_graph_are_found():
    K = np.eye(20)
    K[0, 1] = K[1, 0] = K[2, 3] = K[3, 2] = -0.5
    S = np.linalg.inv(K) + 1
    fit = cg.LatentLasso(0.02, 0.1).fit(cg.Covariance(S, n=1000))
    assert (fit.rank, fit.edges) == (1, [(0, 1), (2, 3)])
    assert fit.loadings[:, 0] == pytest.approx(S.diagonal() ** -0.5, abs=0.03)
    assert fit.covariance == pytest.approx(S, abs=0.1)


def test_extreme_penalties_give_the_plain_models():
    lasso = cg.GraphicalLasso(0.1)
    assert cg.LatentLasso(0.1, 100).fit(ROWS).precision == pytest.approx(
        lasso.fit(ROWS).precision, abs=1e-6
    )
    halves = {"x": ROWS[:100], "y": ROWS[100:][list("edcba")]}
    apart, fused = (cg.JointLasso(0.1, beta, "fused").fit(halves) for beta in (0, 10))
    assert apart.groups["y"].precision == pytest.approx(lasso.fit(ROWS[100:]).precision, abs=1e-6)
    assert apart.differing_edges == apart.edges
    assert not fused.differing_edges and fused.shared_edges == fused.edges
    assert fused.df == 20 + len(fused.edges)
    group = fused.groups["x"]
    assert group.loglik == pytest.approx(
        multivariate_normal(group.mean, group.covariance).logpdf(ROWS[:100]).sum()
    )


def test_the_variogram_of_a_tree_gives_that_tree_in_any_units():
    places = np.array([0, 1, 3, 7.0])
    for unit in (1e-8, 1e8):
        G = unit * np.abs(places[:, None] - places)
        fit = cg.Laplacian().fit(pd.DataFrame(G, columns=list("abcd"), index=list("abcd")))
        assert -unit * fit.params["laplacian"] == pytest.approx(
            np.array([[-1, 1, 0, 0], [1, -1.5, 0.5, 0], [0, 0.5, -0.75, 0.25], [0, 0, 0.25, -0.25]])
        )
        assert fit.edges == [("a", "b"), ("b", "c"), ("c", "d")]
        assert fit.variogram == pytest.approx(G)


def test_the_variogram_of_extremes_follows_its_definition():
    fit = cg.Laplacian(0.9).fit(np.exp(ROWS))
    y = 1 / (1 - rankdata(ROWS, axis=0) / 201)
    parts = [np.log(y[y[:, k] > 10]) for k in range(5)]
    expected = np.mean([(x[:, :, None] - x[:, None]).var(axis=0, ddof=1) for x in parts], axis=0)
    assert fit.variogram + fit.multipliers["variogram"] == pytest.approx(expected)


@pytest.mark.parametrize("criterion", ["ebic", "cv"])
def test_both_penalties_are_chosen(criterion):
    options = {
        "alphas": [1.0, 0.05],
        "betas": [3.0, 0.1],
        "criterion": criterion,
        "folds": 2,
        "rng": 0,
    }
    path = cg.penalty_path(cg.LatentLasso(), ROWS, **options)
    assert path.betas.tolist() == [3, 3, 0.1, 0.1] and path.index > 0
    path = cg.penalty_path(cg.JointLasso(), ROWS, by=np.arange(200) % 2, **options)
    assert (path.alpha, path.beta) == (path.best.model.alpha, path.best.model.beta) == (0.05, 0.1)


def test_a_bootstrap_keeps_the_size_of_each_group():
    rows = ROWS.assign(side=["left"] * 190 + ["right"] * 10)
    found = cg.bootstrap(cg.JointLasso(), rows, by="side", draws=3, rng=0)
    assert found.biased and found.frequencies["a", "b"] == 1
    redraw, rng = redrawer(cg.JointLasso().rows(GROUPS, "raise", None)), np.random.default_rng(0)
    sizes = [cg.JointLasso().fit(redraw(rng)).groups[1].nobs for _ in range(3)]
    assert set(sizes) == {4}


@pytest.mark.parametrize(("model", "data"), CASES[::3])
def test_fits_are_resampled_saved_and_drawn(model, data, tmp_path):
    fit = model.fit(data)
    fit.save(tmp_path / "fit.json")
    for copy in (cg.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.summary() == fit.summary()
    assert len(fit.plot().axes) >= len(getattr(fit, "groups", [0]))
    assert 0 < fit.centrality()["predictability"].max() < 1


@pytest.mark.parametrize(
    ("plain", "key"), [(cg.Laplacian(), "laplacian"), (cg.LatentLasso(0.1, 0.2), "sparse")]
)
def test_a_constraint_of_the_users_own_holds(plain, key):
    model = plain.subject_to(lambda p: [p[key][0, 1] == -0.1])
    fit = model.fit(ROWS)
    assert fit.params[key][0, 1] == pytest.approx(-0.1)
    assert getattr(fit, "rank", 1) == getattr(plain.fit(ROWS), "rank", 1)
    assert model.dual(ROWS).solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-5)
    assert model.certify(ROWS, **fit.params)
    assert not model.certify(ROWS, **plain.fit(ROWS).params)


def test_a_penalty_of_the_users_own_reaches_one_group():
    first = cg.JointLasso().penalized(lambda p: 10 * cp.abs(p["scaled_precision"][0][0, 1]))
    assert ("a", "b") not in first.fit(GROUPS).groups[0].edges


@pytest.mark.parametrize(
    ("model", "data", "error", "message"),
    [
        (cg.LatentLasso(0.0), ROWS[:4], cg.NoMLEError, "no maximum"),
        (cg.JointLasso(0, 0), GROUPS, cg.NoMLEError, "group 1"),
        (cg.JointLasso(0, 1, "fused"), {0: ROWS[:4], 1: ROWS[:4]}, cg.NoMLEError, "no maximum"),
        (cg.JointLasso(), {"x": ROWS, "y": ROWS.assign(b=1.5)}, cg.NoMLEError, "group 'y'.*'b'"),
        (cg.JointLasso(), {"x": ROWS, "y": ROWS[:1]}, cg.InputError, "group 'y'.*row"),
        (cg.JointLasso(), {"x": ROWS, "y": ROWS[list("abc")]}, cg.InputError, "only one has 'd'"),
        (cg.JointLasso(), ROWS, cg.InputError, "by="),
        (cg.Laplacian(), ROWS.assign(f=ROWS["a"]), cg.NoMLEError, "'a' and 'f'"),
        (cg.Laplacian(), np.array([[0, 1, 9], [1, 0, 1], [9, 1, 0]]), cg.InputError, "No data has"),
        (cg.Laplacian(), [[0, 1], [2, 0]], cg.InputError, "triangles"),
        (cg.Laplacian(0.999), ROWS, cg.InputError, "Lower the threshold"),
    ],
)
def test_what_has_no_fit_is_refused_with_the_reason(model, data, error, message):
    with pytest.raises(error, match=message):
        model.fit(data)


def test_the_fused_map_is_the_minimum():
    y, x = 3 * RNG.normal(size=(7, 30)), cp.Variable((7, 30))
    cp.Problem(cp.Minimize(cp.sum_squares(x - y) / 2 + 1.5 * cp.sum(cp.abs(x[1:] - x[:-1])))).solve(
        "CLARABEL"
    )
    assert fuse(y, np.full(30, 1.5)) == pytest.approx(x.value, abs=1e-3)


@pytest.mark.parametrize(
    "model", [cg.LatentLasso(0.001, 0.01), cg.JointLasso(0.001, 0.001, "fused")]
)
def test_strongly_correlated_columns_are_certified_with_exact_zeros(model):
    walks = np.random.default_rng(0).normal(size=(2, 60, 8)).cumsum(axis=2).cumsum(axis=2)
    fit = model.fit(dict(enumerate(walks)) if isinstance(model, cg.JointLasso) else walks[0])
    assert 7 <= len(fit.edges) < 28
