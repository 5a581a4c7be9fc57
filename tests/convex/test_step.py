"""A Newton step's cone program: the active set against Clarabel, and numbers at their limits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgrad as cg
from cvxgrad.convex.conic.cones import Cone, pack
from cvxgrad.convex.solver import active_set, cone_program
from cvxgrad.convex.solver.choice import solve_program
from cvxgrad.convex.solver.cone_program import ConeProgram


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


def test_an_infeasible_program_is_proven_so_whatever_its_objective():
    A, b = np.array([[1.0, 1], [-1, -1]]), np.array([0.0, -1])
    Q, q = np.diag([1e-20, 1e20]), np.array([-1e12, -1.0])
    program = ConeProgram(Q, q, A, b, [Cone("nonnegative", 2)])
    assert "PrimalInfeasible" in cone_program.solve(program).status
    assert active_set.solve(program, np.ones(2, dtype=bool)) is None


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
