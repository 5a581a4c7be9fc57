"""A Newton step's cone program: constraints that only just bind, and numbers at their limits."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import cvxgrad as cg
from cvxgrad.convex.conic.cones import Cone, pack
from cvxgrad.convex.solver import cone_program
from cvxgrad.convex.solver.choice import solve_program
from cvxgrad.convex.solver.cone_program import ConeProgram


@pytest.mark.parametrize("margin", [0.0, 1e-6])
def test_a_coefficient_that_the_lasso_only_just_removes_is_exactly_zero(margin):
    x, counts = cp.Variable(3, name="x"), np.array([2 - margin, 5, 1.2])
    cost = cp.sum(cp.exp(x)) - counts @ x + cp.norm1(x)
    found = cg.solve(cp.Problem(cp.Minimize(cost))).params["x"]
    assert found.tolist() == [0, pytest.approx(np.log(4)), 0]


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
