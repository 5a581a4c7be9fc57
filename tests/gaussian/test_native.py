"""Both native methods, on planted answers and on inputs that have broken other tools."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.solver import ascent
from cvxgrad.gaussian.solver.curvature import ImplicitCurvature
from cvxgrad.gaussian.solver.native import solve


def symmetric(A):
    return np.triu(A, 1) + np.triu(A, 1).T


@pytest.mark.parametrize("compiled", [False, True])
@given(seed=st.integers(0, 10**6), p=st.integers(2, 20))
def test_a_planted_optimum_is_found(compiled, seed, p):
    rng = np.random.default_rng(seed)
    K = symmetric(rng.normal(size=(p, p)) * (rng.random((p, p)) < 0.3))
    K += (0.3 - np.linalg.eigvalsh(K)[0]) * np.eye(p)
    deviation = np.sqrt(np.linalg.inv(K).diagonal())
    K *= np.outer(deviation, deviation)
    lower, upper = (sign * symmetric(rng.choice([0, 0.003, np.inf], (p, p))) for sign in (-1, 1))
    lower[np.isinf(lower) & (K < 0)] = upper[np.isinf(upper) & (K > 0)] = 0.0
    inside = symmetric(rng.uniform(np.maximum(lower, -0.002), np.minimum(upper, 0.002)))
    S = np.linalg.inv(K) - np.where(K < 0, lower, np.where(K > 0, upper, inside))
    found = solve(symmetric(S) + np.eye(p), Bounds(lower, upper), tol=1e-10, compiled=compiled)
    np.testing.assert_allclose(found.precision, K, atol=1e-6)


def spectra(n, p, noise):
    rng = np.random.default_rng(0)
    peaks = np.exp(-50 * (np.linspace(0, 1, p) - rng.uniform(size=(8, 1))) ** 2)
    return rng.lognormal(size=(n, 8)) @ peaks + noise * rng.normal(size=(n, p))


def noise(n, p, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p))


HARD = {
    "three rows": (noise(3, 50), 0.0),
    "three rows, few columns": (noise(3, 30), 0.0),
    "a column and its negative": (noise(20, 1) * [1, -1], 0.0),
    "random walk": (noise(100, 150).cumsum(axis=1), 0.0),
    "spectra": (spectra(60, 160, 1e-3), 0.0),
    "spectra, lasso": (spectra(60, 60, 1e-2), 0.01),
    "two rows": (noise(2, 5), 0.01),
    "ten rows": (noise(10, 50), 0.01),
    "a duplicate": (noise(30, 6)[:, [0, 1, 2, 3, 4, 5, 5]], 0.001),
    "one factor": (noise(250, 200) + noise(250, 1, seed=1), 0.1),
    "dense": (noise(400, 150), 0.003),
    "many components": (noise(100, 200), 0.3),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_inputs(assert_optimal, name):
    rows, alpha = HARD[name]
    model = cg.GraphicalLasso(alpha) if alpha else cg.MTP2()
    fit = model.fit(rows)
    assert_optimal(fit, rows, -alpha, alpha or np.inf)
    assert model.certify(rows, precision=fit.precision)
    if alpha:
        units = rows * np.geomspace(0.3, 3, rows.shape[1])
        alpha *= np.abs(symmetric(np.cov(units.T))).max()
        deviations = np.outer(units.std(axis=0), units.std(axis=0))
        raw = cg.GraphicalLasso(alpha, standardize=False).fit(units)
        assert_optimal(raw, units, -alpha / deviations, alpha / deviations)


@pytest.mark.parametrize("p", [20, 60])
@pytest.mark.parametrize("standardize", [True, False])
def test_equal_correlations(p, standardize):
    model = cg.GraphicalLasso(0.01, standardize=standardize)
    fit = model.fit(cg.Covariance(0.9 + 0.1 * np.eye(p)))
    np.testing.assert_allclose(fit.covariance, 0.89 + 0.11 * np.eye(p), atol=1e-7)


@pytest.mark.parametrize("units", [1e-3, 1e4, np.geomspace(1e-8, 1e8, 8)])
@pytest.mark.parametrize("standardize", [True, False])
def test_units_do_not_matter(one_factor, units, standardize):
    rows, model = one_factor(20, 8), cg.MTP2(standardize=standardize)
    plain, scaled = model.fit(rows), model.fit(rows * units)
    np.testing.assert_allclose(
        scaled.precision * np.outer(units, units), plain.precision, rtol=1e-6
    )


def test_a_large_offset_does_not_matter(one_factor):
    far = one_factor(50, 5) + 1e9
    np.testing.assert_allclose(cg.MTP2().fit(far).precision, cg.MTP2().fit(far - 1e9).precision)


@pytest.mark.parametrize("S", [[[4.0]], 5 * np.eye(4) - 1])
def test_without_positive_correlations_the_fit_is_diagonal(S):
    np.testing.assert_allclose(cg.MTP2().fit(cg.Covariance(S)).precision, np.eye(len(S)) / 4)


@pytest.mark.parametrize("p", [12, 80])
def test_a_warm_start_saves_iterations(one_factor, p):
    rows = one_factor(61, p).cumsum(axis=1)
    cold = cg.GraphicalLasso(0.1).fit(rows[1:])
    warm = cg.GraphicalLasso(0.1).fit(rows[1:], start=cg.GraphicalLasso(0.1).fit(rows[:-1]))
    again = cg.GraphicalLasso(0.1).fit(rows[1:], start=cold)
    np.testing.assert_allclose(warm.partial_correlations, cold.partial_correlations, atol=1e-5)
    assert again.solver_stats.iterations < cold.solver_stats.iterations / 2
    assert cg.MTP2().fit(rows, start=cold).edges == cg.MTP2().fit(rows).edges


@pytest.mark.parametrize("p", [12, 80])
def test_too_few_iterations_raise(one_factor, p):
    with pytest.raises(cg.NotCertifiedError):
        cg.MTP2().fit(one_factor(30, p), solver_options={"max_iter": 1})


def test_many_nearly_equal_columns_are_certified(assert_optimal):
    rows = spectra(250, 900, 0.1)
    assert_optimal(cg.GraphicalLasso(0.3).fit(rows), rows, -0.3, 0.3)


@given(seed=st.integers(0, 10**6), alpha=st.floats(0.15, 0.6), positive=st.booleans())
def test_sweeps_on_the_blocks_agree_with_newton_on_the_whole(seed, alpha, positive):
    rng = np.random.default_rng(seed)
    S = np.corrcoef(rng.normal(size=(9, 40)) + rng.normal(size=(8, 40))[rng.integers(8, size=9)])
    bounds = Bounds.uniform(9, -alpha, np.inf if positive else alpha)
    swept, whole = (solve(S, bounds, tol=1e-10, compiled=flag).precision for flag in (True, False))
    np.testing.assert_allclose(swept, whole, atol=1e-8)


@given(seed=st.integers(0, 10**6), p=st.integers(2, 20))
def test_the_hessian_product_matches_its_definition(seed, p):
    rng, eye = np.random.default_rng(seed), np.eye(p)
    W, pairs = np.cov(noise(p, 3 * p, seed)), np.triu(rng.random((p, p)) < 0.4, 1).nonzero()
    i, j = (np.r_[np.arange(p), side] for side in pairs)
    sign, step = np.r_[np.zeros(p), rng.choice([-1.0, 1.0], len(i) - p)], rng.normal(size=len(i))
    A = eye[i] - sign[:, None] * eye[j]
    image = ImplicitCurvature(W, i, j, sign).times(step)
    np.testing.assert_allclose(image, (A @ W @ A.T) ** 2 @ step, atol=1e-10)


def test_a_long_random_walk(assert_optimal):
    rows = noise(250, 600).cumsum(axis=1)
    assert_optimal(cg.MTP2().fit(rows), rows, 0.0, np.inf)


def test_a_fit_beyond_double_precision_says_why():
    rows = noise(200, 12)
    rows[:, 1:6] = rows[:, :1] + 1e-5 * rows[:, 1:6]
    with pytest.raises(cg.NotCertifiedError, match=r"determine 0, 1, 2.*double precision"):
        cg.MTP2().fit(rows, tol=1e-15)
    assert cg.MTP2().fit(rows, tol=1e-3).certificate.ok


def test_a_small_fit_imports_nothing_heavy():
    code = (
        "import sys, cvxgrad as cg; print(cg.MTP2().fit(cg.datasets.carcass()));"
        "sys.exit(bool({'numba', 'cvxpy', 'pandas', 'scipy.stats'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("p", [9, 64])
def test_a_sparse_graph_needs_few_rows(assert_optimal, p):
    side, rows = int(p**0.5), noise(5, p)
    path = np.eye(side, k=1) + np.eye(side, k=-1)
    grid = np.kron(path, np.eye(side)) + np.kron(np.eye(side), path)
    fit = cg.GraphicalModel(np.argwhere(grid)).fit(rows)
    assert_optimal(fit, rows, np.where(grid, 0, -np.inf), np.where(grid, 0, np.inf))
    assert fit.deviance is None


def test_a_large_graph_on_few_rows_is_swept(one_factor):
    pairs = np.argwhere(np.triu(np.random.default_rng(0).random((300, 300)) < 0.13, 1))
    assert cg.GraphicalModel(pairs).fit(one_factor(60, 300)).solver_stats.iterations < 50


def test_the_four_cycle_on_two_dimensions():
    """With S of rank 2, the fit exists unless the lines are in the cycle's order."""
    cycle = cg.GraphicalModel([(0, 1), (1, 2), (2, 3), (3, 0)])
    angles = np.array([0.1, 0.7, 1.5, 2.4])
    assert cycle.fit(cg.Covariance(np.cos(np.subtract.outer(*[angles[[0, 2, 1, 3]]] * 2))))
    with pytest.raises(cg.NoMLEError, match="singular") as error:
        cycle.fit(cg.Covariance(np.cos(np.subtract.outer(angles, angles))))
    assert error.value.columns == (0, 1, 2, 3)


def test_a_dependent_clique_is_blamed():
    rows = noise(30, 6)
    rows[:, 4] = rows[:, 1] - rows[:, 2]
    for model in (cg.GraphicalModel(itertools.combinations(range(5), 2)), cg.GraphicalLasso(0)):
        with pytest.raises(cg.NoMLEError, match="linearly dependent") as error:
            model.fit(rows)
        assert error.value.columns == (1, 2, 4)


def test_proportional_columns_are_blamed_only_where_they_matter():
    x, y = noise(2, 30)
    data = {"cm": x, "other": y, "inch": x / 2.54 + 7}
    with pytest.raises(cg.NoMLEError, match="'cm' and 'inch' have correlation 1"):
        cg.MTP2().fit(data)
    with pytest.raises(cg.NoMLEError, match="correlation -1"):
        cg.MTP2(signs=[1, 1, -1]).fit(data | {"inch": -x})
    assert ("cm", "inch") in cg.MTP2(alpha=0.01).fit(data).edges
    assert ("cm", "inch") not in cg.MTP2(graph=[("cm", "other")]).fit(data).edges


@pytest.mark.parametrize("model", [cg.MTP2(), cg.GraphicalLasso(standardize=False)])
def test_a_constant_column_is_blamed(model):
    with pytest.raises(cg.NoMLEError, match="'flat' is constant"):
        model.fit({"x": noise(1, 30)[0], "flat": np.full(30, 0.1)})


@pytest.mark.parametrize("p", [3, 10, 30, 120])
@pytest.mark.parametrize("seed", range(3))
def test_an_exact_covariance_gives_back_its_graph(p, seed):
    rng = np.random.default_rng(seed)
    A = symmetric((rng.random((p, p)) < 3 / p) * rng.uniform(0.3, 1, (p, p)))
    K = (1.1 * np.linalg.eigvalsh(A)[-1] + 0.1) * np.eye(p) - A
    assert np.array_equal(cg.MTP2().fit(cg.Covariance(np.linalg.inv(K))).precision != 0, K != 0)
    chain = (0.3 * (seed + 1)) ** np.abs(np.subtract.outer(range(p), range(p)))
    assert len(cg.MTP2().fit(cg.Covariance(chain)).edges) == p - 1


def test_a_stated_tree_takes_no_sweeps():
    fit = cg.ChowLiu().fit(noise(50, 120).cumsum(axis=1))
    assert fit.certificate.ok
    assert fit.solver_stats.iterations == 1


def test_mixing_reaches_the_same_fit_in_fewer_sweeps(monkeypatch):
    rows = noise(12, 600)
    mixed = cg.MTP2().fit(rows)
    monkeypatch.setattr(ascent, "MIXED_COLUMNS", np.inf)
    plain = cg.MTP2().fit(rows)
    assert mixed.solver_stats.iterations < 0.75 * plain.solver_stats.iterations
    np.testing.assert_allclose(mixed.precision, plain.precision, atol=1e-5)
