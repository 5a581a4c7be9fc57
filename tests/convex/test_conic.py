"""The dense interior-point method against Clarabel, and what happens when either fails."""

from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import cvxgrad as cg
from cvxgrad.convex.conic.cones import Cone, pack
from cvxgrad.convex.solver import interior, solve, systems
from cvxgrad.convex.solver.choice import solve_program
from cvxgrad.convex.solver.problem import ConeProgram
from cvxgrad.convex.solver.quadratic import Factored, Quadratic

CONES = [
    Cone("zero", 2),
    Cone("nonnegative", 4),
    Cone("second_order", 3),
    Cone("psd", 6),
    Cone("second_order", 3),
    Cone("second_order", 5),
    Cone("psd", 1),
]
INSIDE = np.r_[0, 0, np.ones(4), 1, 0, 0, pack(np.eye(3)), 1, 0, 0, 1, np.zeros(4), 1]


def random_program(seed):
    """Six parameters and two auxiliaries in every kind of cone, with a feasible point."""
    rng = np.random.default_rng(seed)
    B, A = rng.normal(size=(9, 6)), rng.normal(size=(len(INSIDE), 8))
    local = Quadratic(0.0, 10 * rng.normal(size=6), B.T @ B)
    P = sparse.diags_array(np.r_[np.zeros(7), 1.0]).tocsr()
    b = A @ rng.normal(size=8) + INSIDE
    return ConeProgram(local, P, rng.normal(size=8), sparse.csr_array(A), b, CONES)


@pytest.mark.parametrize("most", [np.inf, 0], ids=["square root", "eliminated"])
@pytest.mark.parametrize("seed", range(4))
def test_the_dense_method_agrees_with_clarabel(seed, most, monkeypatch):
    monkeypatch.setattr(interior, "MAX_SQUARE_ROOT", most)
    program = random_program(seed)
    ours, theirs = interior.solve(program), solve._clarabel(program)
    assert program.error(ours.x, ours.multipliers) < 1e-9
    assert ours.x == pytest.approx(theirs.x, abs=1e-5)
    assert program.error(ours.x + 1e-4, ours.multipliers) > 1e-5


@pytest.mark.parametrize("most", [np.inf, 0], ids=["square root", "eliminated"])
@pytest.mark.parametrize("rows", [0, 2], ids=["no constraints", "equalities alone"])
def test_without_inequalities_it_solves_a_linear_system(rows, most, monkeypatch):
    monkeypatch.setattr(interior, "MAX_SQUARE_ROOT", most)
    full = random_program(0)
    P, cones = sparse.eye_array(8, format="csr"), CONES[: rows // 2]
    program = replace(full, P=P, A=full.A[:rows], b=full.b[:rows], cones=cones)
    found = interior.solve(program)
    assert program.error(found.x, found.multipliers) < 1e-10


def test_a_root_resolves_a_curvature_that_doubles_cannot_hold():
    root = np.array([[1.0, 1.0], [0.0, 2.0**-30]])
    # With Δ₀ ≥ −2²⁰ binding, Δ₁ minimises ½ (Δ₁ − 2²⁰)² + ½ (2⁻³⁰ Δ₁)² − 2⁻³⁰ Δ₁.
    local, A = Factored(0.0, np.array([0, 2.0**-30]), lambda: root), sparse.csr_array([[-1.0, 0]])
    cones, nothing = [Cone("nonnegative", 1)], sparse.csr_array((2, 2))
    found = solve.solve(ConeProgram(local, nothing, np.zeros(2), A, np.array([2.0**20]), cones))
    truth = (2**20 + Fraction(1, 2**30)) / (1 + Fraction(1, 2**60))
    assert found.x == pytest.approx([-(2**20), float(truth)], rel=1e-8)


@pytest.mark.parametrize(
    "penalty",
    [cp.abs, lambda K: cp.huber(K, 0.1), lambda K: cp.norm(K, axis=0)],
    ids=["lasso", "huber", "groups"],
)
def test_eliminating_auxiliaries_changes_nothing(penalty, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(60, 5)).cumsum(axis=1)
    model = cg.GraphicalLasso(0.02).penalized(
        lambda p: 0.1 * cp.sum(penalty(p["scaled_precision"]))
    )
    plain = model.fit(rows)
    monkeypatch.setattr(systems, "FEWEST", 1)
    monkeypatch.setattr(interior, "MAX_SQUARE_ROOT", 0)
    fit = model.fit(rows)
    assert fit.solver_stats.iterations == 1
    assert (fit.df, fit.edges) == (plain.df, plain.edges)
    assert fit.objective == pytest.approx(model.primal(rows).solve("CLARABEL"), abs=1e-6)


def test_an_infeasible_program_is_proven_so_whatever_its_objective():
    local = Quadratic(0.0, np.array([1e12, 1.0]), np.diag([1e-20, 1e20]))
    A, b = sparse.csr_array([[1.0, 1], [-1, -1]]), np.array([0.0, -1])
    cones, nothing = [Cone("nonnegative", 2)], sparse.csr_array((2, 2))
    found = solve.solve(ConeProgram(local, nothing, np.zeros(2), A, b, cones))
    assert "PrimalInfeasible" in found.status


def test_after_a_panic_in_clarabel_the_dense_method_answers(monkeypatch):
    class Panicking:
        def __init__(self, *data):
            self.set_termination_callback = id

        def solve(self):
            raise type("PanicException", (BaseException,), {})("Eigval error")

    program = random_program(0)
    truth = solve.solve(program).x
    monkeypatch.setattr(solve.clarabel, "DefaultSolver", Panicking)
    assert solve._clarabel(program).error == np.inf
    assert solve.solve(program).x == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_clarabel_is_not_given_numbers_that_would_overflow(bad, monkeypatch):
    monkeypatch.delattr(solve.clarabel, "DefaultSolver")
    assert solve._clarabel(replace(random_program(0), q=np.full(8, bad))).error == np.inf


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
