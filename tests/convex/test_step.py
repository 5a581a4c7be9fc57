"""A Newton step's cone program: constraints that only just bind, and numbers at their limits."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

import cvxgrad as cg
from cvxgrad.convex.conic.cones import Cone, pack
from cvxgrad.convex.solver import active_set, cone_program
from cvxgrad.convex.solver.choice import solve_program
from cvxgrad.convex.solver.cone_program import ConeProgram


@pytest.mark.parametrize("margin", [0.0, 1e-6])
def test_a_coefficient_that_the_lasso_only_just_removes_is_exactly_zero(margin):
    x, counts = cp.Variable(3, name="x"), np.array([2 - margin, 5, 1.2])
    cost = cp.sum(cp.exp(x)) - counts @ x + cp.norm1(x)
    found = cg.solve(cp.Problem(cp.Minimize(cost))).params["x"]
    assert found.tolist() == [0, pytest.approx(np.log(4)), 0]


@pytest.mark.parametrize("seed", [3, 7, 11])
@pytest.mark.parametrize("beside", ["nothing", "many rows", "a ball"])
@pytest.mark.parametrize("holder", ["bound", "kink"])
def test_a_held_coefficient_is_exact_and_is_no_degree_of_freedom(holder, beside, seed):
    """An outlier makes one standardised coefficient huge, and the others small beside it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 5))
    y = rng.binomial(1, special.expit(2 * X[:, 1] - X[:, 0]))
    X[0, 1], y[0] = 1e6, 1

    @cg.Likelihood
    def model(rows):
        X, y = rows
        b = cp.Variable(5, name="b")
        z = X @ b + cp.Variable(name="a")
        loglik = cp.sum(cp.multiply(y, z) - cp.logistic(z))
        idle = {
            "nothing": [],
            "many rows": [b[2] <= 100 + np.arange(800)],
            "a ball": [cp.norm(b[2:]) <= 5],
        }[beside]
        if holder == "kink":
            return loglik - 20 * cp.abs(b[0]), idle
        return loglik, [b[0] >= 0, *idle]

    fit = model.fit(((X - X.mean(axis=0)) / X.std(axis=0), y))
    assert (fit.params["b"][0], fit.df) == (0, 5)


@given(st.integers(0, 10_000))
def test_the_rows_that_clarabel_finds_give_the_exact_optimum(seed):
    rng = np.random.default_rng(seed)
    B, A = rng.normal(size=(9, 6)), rng.normal(size=(10, 6))
    b = A @ rng.normal(size=6) + np.r_[0, 0, np.ones(8)]
    cones = [Cone("zero", 2), Cone("nonnegative", 8)]
    program = ConeProgram(B.T @ B, 10 * rng.normal(size=6), A, b, cones)
    rough = cone_program.solve(program)
    exact = active_set.solve(program, rough.multipliers > b - A @ rough.x)
    assert exact.x == pytest.approx(rough.x, abs=1e-6)
    assert exact.multipliers * (b - A @ exact.x) == pytest.approx(0, abs=1e-10)
    guessed = active_set.solve(program, rng.random(10) < 0.5)
    assert guessed is None or guessed.x == pytest.approx(exact.x)


@pytest.mark.parametrize("units", [1e3, 1e5, 1e6, 1e8, 1e12])
def test_squares_of_large_residuals_are_called_neither_infeasible_nor_unbounded(units):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2)), units * rng.normal(size=40)
    b, u = cp.Variable(2), cp.Variable(40)
    try:
        found = cg.solve(cp.Problem(cp.Minimize(cp.sum(u)), [cp.square(y - X @ b) <= u]))
    except cg.NotCertifiedError:
        return
    assert found.objective == pytest.approx(np.linalg.lstsq(X, y)[1][0])


def test_an_infeasible_program_is_proven_so_whatever_its_objective():
    A, b = np.array([[1.0, 1], [-1, -1]]), np.array([0.0, -1])
    Q, q = np.diag([1e-20, 1e20]), np.array([-1e12, -1.0])
    program = ConeProgram(sparse.csc_array(Q), q, sparse.csc_array(A), b, [Cone("nonnegative", 2)])
    assert "PrimalInfeasible" in cone_program.solve(program).status


@pytest.mark.parametrize("units", [1e25, 1e110])
def test_extreme_programs_make_clarabel_print_nothing(units, capfd):
    rows = np.random.default_rng(0).normal(size=(30, 3)) * [units, 1, 1 / units]
    model = cg.GraphicalLasso(0.1, standardize=False)
    for program in model.primal(rows), model.dual(rows):
        try:
            solve_program(program, "CLARABEL")
        except cg.NotCertifiedError as error:
            assert "broke down" in str(error)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("excess", [1e-13, -1e-9])
def test_a_matrix_with_rows_of_unlike_sizes_is_judged_by_each(excess):
    """vvᵀ + ε diag(v²) is definite exactly if ε > 0."""
    v = np.array([6e3, 21, 7e3, 5.5e5])
    violation = Cone("psd", 10).violation(pack(np.outer(v, v) + excess * np.diag(v**2)))
    assert violation == 0 if excess > 0 else violation > 1e-3
