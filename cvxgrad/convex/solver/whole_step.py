"""Steps by the dense interior-point method, for the Gaussian models."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.solver import interior
from cvxgrad.convex.solver.problem import ConeProgram, Solution
from cvxgrad.convex.solver.quadratic import Expansion
from cvxgrad.convex.solver.solve import solve
from cvxgrad.errors import InputError, NoMLEError, NotCertifiedError
from cvxgrad.util.aliases import Array

Step = tuple[Array, tuple[Witness, ...]]


def conic_step(theta: Array, local: Expansion, forms: Sequence[ConicForm]) -> Step:
    """The Δ that minimises ½ ΔᵀHΔ − gᵀΔ + Σ r(θ + Δ), and each form's witness at θ + Δ.

    Raises:
        InputError: if the constraints contradict each other.
        NoMLEError: if a penalty falls without bound.
    """
    program, read = _program(theta, local, forms)
    status, x, y, _ = solution = solve(program)
    if "PrimalInfeasible" in status:
        raise InputError(
            "No parameters satisfy all the constraints, the model's own among them. "
            "Remove or loosen one of yours."
        )
    if "DualInfeasible" in status and any(form.c is not None for form in forms):
        raise NoMLEError("The objective has no maximum: a penalty can fall without bound.")
    if "Infeasible" in status or not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise NotCertifiedError(f"A Newton step broke down, with Clarabel's status {status}.")
    return read(solution)


def whole_step(
    theta: Array, expand: Callable[[Array], Expansion], forms: Sequence[ConicForm]
) -> tuple[Step, float] | None:
    """`conic_step` for the function itself, and so to its optimum, with its error; or None."""
    program, read = _program(theta, expand(theta), forms)
    if not interior.takes(program):
        return None
    solution = interior.solve(program, lambda step: expand(theta + step))
    return (read(solution), solution.error) if np.isfinite(solution.error) else None


def _program(
    theta: Array, local: Expansion, forms: Sequence[ConicForm]
) -> tuple[ConeProgram, Callable[[Solution], Step]]:
    """The program over Δ and all the forms' auxiliaries, and how to read its solution."""
    size = len(theta)
    starts = np.cumsum([size, *(form.auxiliary_count for form in forms)])
    P, q = sparse.csr_array((starts[-1],) * 2), np.zeros(starts[-1])
    rows, bounds, columns, origins = [], [], [], [theta]
    for form, start in zip(forms, starts, strict=False):
        own = np.concatenate([np.arange(size), start + np.arange(form.auxiliary_count)])
        place = sparse.csr_array(
            (np.ones(len(own)), own, np.arange(len(own) + 1)), (len(own), len(q))
        )
        # Solving for small moves of the auxiliaries too keeps their digits.
        origin = np.zeros(form.auxiliary_count) if form.lift is None else form.lift(theta)
        origins.append(origin)
        q[own] += form.cost_gradient(np.concatenate([theta, origin]))
        if form.P is not None:
            P = P + place.T @ sparse.csr_array(form.P) @ place
        rows.append(sparse.csr_array(form.A) @ place)
        bounds.append(form.slack(theta, origin))
        columns.append(own)

    def read(solution: Solution) -> Step:
        target = np.concatenate(origins) + solution.x
        pulls = np.split(solution.multipliers, np.cumsum([len(b) for b in bounds])[:-1])
        return solution.x[:size], tuple(
            Witness(target[own[size:]], pull, target[own])
            for own, pull in zip(columns, pulls, strict=True)
        )

    A, b = sparse.vstack(rows, format="csr"), np.concatenate(bounds)
    cones = [cone for form in forms for cone in form.cones]
    return ConeProgram(local, P, q, A, b, cones), read
