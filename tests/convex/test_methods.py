"""The general solver on models whose optimum is known, in units that are far from 1."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import optimize, sparse, special, stats

import cvxgrad as cg

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(120), RNG.normal(size=(120, 3))])
Y = X @ [1, 1, -1, 0] + RNG.standard_t(3, 120)

MODELS = {
    "signs": lambda z, b: (cp.sum_squares(z - Y), [b >= 0]),
    "lasso": lambda z, b: (cp.sum(cp.logistic(z)) - (Y > 1) @ z + 5 * cp.norm1(b), []),
    "groups": lambda z, b: (cp.sum(cp.huber(z - Y, 0.01)) + cp.norm(b[2:]), []),
    "quantile": lambda z, b: (cp.sum(cp.pos(z - Y) + 3 * cp.neg(z - Y)), [cp.diff(b) <= 0]),
    "positive mean": lambda z, b: (cp.sum(z) - np.exp(Y / 5) @ cp.log(z), []),
    "expectile": lambda z, b: (
        cp.sum_squares(cp.pos(z - Y)) + 9 * cp.sum_squares(cp.neg(z - Y)),
        [],
    ),
}


@pytest.mark.parametrize("model", MODELS)
def test_the_units_of_the_columns_do_not_matter(model):
    def problem(units):
        b = cp.Variable(4, name="b")
        cost, constraints = MODELS[model](X * units @ b, cp.multiply(units, b))
        return cp.Problem(cp.Minimize(cost), constraints)

    truth, units = problem(np.ones(4)), np.array([1e3, 1e-6, 1, 1e6])
    value, found = truth.solve("CLARABEL"), cg.solve(problem(units))
    assert found.objective == approx(value, rel=1e-7)
    assert found.params["b"] * units == approx(truth.var_dict["b"].value, abs=1e-3)


def test_small_counts_are_fitted_beside_huge_ones():
    counts = np.r_[1, 3, 2, RNG.poisson(1e7, 20)]
    m = cp.Variable(len(counts), name="m")
    problem = cp.Problem(cp.Maximize(counts @ m - cp.sum(cp.exp(m))), [cp.diff(m) >= 0])
    truth = optimize.isotonic_regression(counts).x
    assert np.exp(cg.solve(problem).params["m"]) == approx(truth, rel=1e-5)


def test_mixture_weights_do_not_starve_an_outlier():
    """A full step would leave some row almost no density, which takes many steps to mend."""
    densities = stats.norm.pdf(RNG.standard_t(2, 300)[:, None], 0, np.geomspace(0.1, 100, 60))
    w = cp.Variable(60, nonneg=True, name="w")
    problem = cp.Problem(cp.Maximize(cp.sum(cp.log(densities @ w))), [cp.sum(w) == 1])
    found = cg.solve(problem, solver_options={"max_iter": 15}).params["w"]
    assert (densities.T @ (1 / (densities @ found))).max() == approx(300)


def test_an_entropy_whose_optimum_is_all_but_zero():
    p, energy = cp.Variable(3), np.array([100.0, 0, 1])
    problem = cp.Problem(cp.Maximize(cp.sum(cp.entr(p)) - energy @ p), [cp.sum(p) == 1])
    assert cg.solve(problem).objective == approx(special.logsumexp(-energy))


def test_a_wide_sparse_design_sets_its_score_to_zero():
    design = sparse.random_array((4000, 1500), density=0.004, format="csr", rng=0)
    y, b = RNG.integers(2, size=4000), cp.Variable(1500, name="b")
    cost = cp.sum(cp.logistic(design @ b)) - y @ design @ b + cp.sum_squares(b) / 2
    found = cg.solve(cp.Problem(cp.Minimize(cost))).params["b"]
    assert design.T @ (y - special.expit(design @ found)) == approx(found, abs=1e-8)
