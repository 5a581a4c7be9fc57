"""The primal and the dual of a g-model, as disciplined convex programs."""

import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.conic.program import dual_terms
from cvxgrad.convex.extension import Extension, Parameters
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.gradient.domain import Domain, Inequality
from cvxgrad.gradient.problem import Problem
from cvxgrad.gradient.terms.quadratic import upper_triangle
from cvxgrad.util.aliases import Array

# A program has a semidefinite cone for each row, and holds each Gₐ(xᵢ). At either limit a solver
# needs minutes and gigabytes.
MAX_ROWS, MAX_NUMBERS = 20_000, 20_000_000


class Program(cp.Problem):
    """A problem with stacks of matrices, which CVXPY's default compiler does not take."""

    def get_problem_data(self, solver: Any, *args: Any, **options: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* Defaulting to the SCIPY backend")
            return super().get_problem_data(solver, *args, **options)

    def __add__(self, other: Any) -> "Program":
        total = super().__add__(other)
        return Program(total.objective, total.constraints)


def primal(problem: Problem, extension: Extension) -> cp.Problem:
    """maximise  meanᵢ [log q(g(xᵢ)) + log det G(xᵢ)] − penalty,  over the domain."""
    potential, reference = problem.potential, problem.likelihood.reference
    w, (g0, gs), (G0, Gs) = _tabulate(problem)

    theta = cp.Variable(potential.size, name="theta")
    params = {
        slot.name: cp.Variable(slot.shape, name=slot.name, symmetric=slot.term.symmetric)
        for slot in potential.slots
    }
    weights = [
        params[slot.name][upper_triangle(slot.shape[0])]
        if slot.term.symmetric
        else params[slot.name].flatten(order="C")
        for slot in potential.slots
    ]

    g = g0 + _combination(gs, theta)
    log_det, cones = _log_dets(G0 + _combination(Gs, theta))
    loglik = w @ (log_det - reference.energy_expression(g))

    constraints, penalty = extension.express(Parameters(params, potential.variables))
    constraints += [(theta == cp.hstack(weights)).set_label("weights"), cones]
    return Program(cp.Maximize(loglik - penalty), _domain(problem.domain, theta) + constraints)


def dual(problem: Problem, user: ConicForm | None) -> cp.Problem:
    """minimise  meanᵢ [h*(uᵢ) − log det Zᵢ] − m + offsets,  subject to Stein's identity.

    `user` holds all the user's constraints and penalties, the smooth ones too.
    """
    domain, reference = problem.domain, problem.likelihood.reference
    w, (g0, gs), (G0, Gs) = _tabulate(problem)
    m, n = g0.shape

    u = cp.Variable((m, n), name="u")
    Z = cp.Variable((n, m, m), name="Z", symmetric=True)
    log_det, cones = _log_dets(Z)

    def stein(g: Array, G: Array) -> cp.Expression:
        """meanᵢ [tr(Zᵢ G(xᵢ)) − uᵢᵀg(xᵢ)]"""
        traces = (G * w[:, None, None]).reshape(-1, n * m * m) @ Z.flatten(order="C")
        return traces - (g * w).reshape(-1, m * n) @ u.flatten(order="C")

    bound = w @ (reference.conjugate_expression(u) - log_det) - m
    bound += cp.sum(stein(g0, G0))
    balance = stein(gs, Gs)
    constraints = [cones]
    if domain.nonnegative.any():
        signs = cp.Variable(int(domain.nonnegative.sum()), name="sign_multipliers", nonneg=True)
        # In plain units a steep atom's multiplier is so vast that solvers stop at wrong values.
        steepness = np.maximum(np.abs(gs).max(axis=1) @ w, 1.0)
        balance += np.diag(steepness)[:, domain.nonnegative] @ signs
    for form in filter(None, (domain.form, user)):
        tilt, offset, cones = dual_terms(form)
        balance, bound, constraints = balance - tilt, bound + offset, constraints + cones
    return Program(cp.Minimize(bound), [(balance == 0).set_label("stein"), *constraints])


def read(program: cp.Problem, size: int) -> Array:
    """θ: a variable of the primal, and the multiplier of Stein's identity in the dual."""
    if isinstance(program.objective, cp.Maximize):
        found = [v.value for v in program.variables() if v.name() == "theta"]
    else:
        found = [c.dual_value for c in program.constraints if c.label == "stein"]
    if not found or found[0] is None or np.size(found[0]) != size:
        raise InputError("The problem is not a solved primal() or dual() of this model.")
    return np.array(found[0], dtype=float).ravel()


def _domain(domain: Domain, theta: cp.Variable) -> list[cp.Constraint]:
    constraints = [c for each in domain.inequalities for c in _semidefinite(each, theta)]
    constraints += [(a @ theta == b).set_label(name) for name, (a, b) in domain.sums.items()]
    return constraints + [
        (theta[slot.span] >= 0).set_label(f"{slot.name}_nonnegative")
        for slot in domain.potential.slots
        if domain.nonnegative[slot.span].any()
    ]


def _semidefinite(inequality: Inequality, theta: cp.Variable) -> list[cp.Constraint]:
    """M(θ) − floor · I ⪰ 0, with a variable t below the pieces of each minimum in M."""
    M, below = cp.Constant(inequality.constant), []
    for k, (span, bound) in enumerate(inequality.parts):
        M += _combination(bound.linear, theta[span])
        if len(bound.pieces):
            t = cp.Variable(len(bound.pieces), name=f"{inequality.name}_t{k}")
            M += _combination(bound.matrices, t)
            pieces = _combination(bound.pieces.transpose(2, 1, 0), theta[span])
            below.append((cp.min(pieces, axis=0) >= t).set_label(f"{inequality.name}_pieces{k}"))
    return [(M >> 0).set_label(inequality.name), *below]


def _combination(arrays: Array, weights: cp.Expression) -> cp.Expression:
    """Σₐ weights[a] arrays[a]"""
    return (arrays.reshape(len(arrays), -1).T @ weights).reshape(arrays.shape[1:], order="C")


def _log_dets(G: cp.Expression) -> tuple[cp.Expression, cp.Constraint]:
    """log det of each matrix in the stack G (n, m, m), to be maximised under the constraint.

    `cp.log_det` takes one matrix, and a call for each row takes longer to compile than to solve.
    log det G is the greatest Σⱼ log Tⱼⱼ over lower triangular T with [G T; Tᵀ diag T] ⪰ 0.
    """
    n, m, _ = G.shape
    j, k = np.tril_indices(m)
    T = cp.Variable((n, len(j)), name="triangles")
    corner = np.eye(m, 2 * m)
    places = np.zeros((len(j), 2 * m, 2 * m))
    each = np.arange(len(j))
    places[each, j, m + k] = places[each, m + k, j] = 1.0
    places[each, m + j, m + k] = j == k
    blocks = G.reshape((n, m * m), order="C") @ np.kron(corner, corner)
    blocks += T @ places.reshape(len(j), -1)
    cones = cp.PSD(blocks.reshape((n, 2 * m, 2 * m), order="C")).set_label("log_det")
    return cp.sum(cp.log(T[:, j == k]), axis=1), cones


def _tabulate(problem: Problem) -> tuple[Array, tuple[Array, Array], tuple[Array, Array]]:
    """The rows' shares; g₀ (m, n) with the gₐ (P, m, n); and G₀ (n, m, m) with the Gₐ."""
    potential, rows = problem.potential, problem.sample.rows
    if not potential.size:
        raise InputError("Every term is held, so there is no program to solve.")
    most = min(MAX_ROWS, MAX_NUMBERS // (potential.size * potential.m**2))
    if not isinstance(rows, Table) or len(rows) > most:
        raise InputError(
            f"The CVXPY programs of this model take at most {most} rows, held in memory. "
            "solver='auto' has no such limit."
        )
    block, shares = problem.sample.whole
    basis, zero = potential.basis(block), np.zeros(potential.size)
    g, G = basis.gradient(zero), basis.hessian(zero)
    return shares, (g, basis.each_gradient()), (G.T, np.moveaxis(basis.each_hessian(), -1, 1))
