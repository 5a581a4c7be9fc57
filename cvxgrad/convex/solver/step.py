"""One Newton step over conic forms, which is a quadratic cone program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.solver import active_set, cone_program
from cvxgrad.convex.solver.cone_program import ConeProgram, Solution
from cvxgrad.convex.solver.quadratic import Expansion
from cvxgrad.errors import InputError, NoMLEError, NotCertifiedError
from cvxgrad.util.aliases import Array

# An interior-point answer is outside its cones by no more than this.
NEARLY_FEASIBLE = 1e-10

# A program is held in dense matrices if it has few variables, or this share of its curvature is not
# zero; but not with more variables or rows than the last.
FEW_VARIABLES, DENSE_SHARE, MAX_DENSE = 80, 0.05, 700

# A parameter with next to no curvature is scaled as if it could move this many times its own size.
FARTHEST = 1e3


def conic_step(
    theta: Array, local: Expansion, forms: Sequence[ConicForm]
) -> tuple[Array, tuple[Witness, ...]]:
    """The Δ that minimises ½ ΔᵀHΔ − gᵀΔ + Σ r(θ + Δ), and each form's witness at θ + Δ.

    H may be dense or sparse.

    Raises:
        InputError: if the constraints contradict each other.
        NoMLEError: if a penalty falls without bound.
    """
    # Solving for small moves of the auxiliaries too keeps their digits.
    origins = [np.zeros(f.auxiliary_count) if f.lift is None else f.lift(theta) for f in forms]
    origin, size = np.concatenate([theta, *origins]), len(theta)
    ends = size + np.cumsum([0, *map(len, origins)])
    columns = [np.r_[:size, ends[k] : ends[k + 1]] for k in range(len(forms))]
    status, x, y, _ = _solve(_program(origin, local, forms, columns), origin)
    if "PrimalInfeasible" in status:
        raise InputError(
            "No parameters satisfy all the constraints, the model's own among them. "
            "Remove or loosen one of yours."
        )
    if "DualInfeasible" in status and any(form.c is not None for form in forms):
        raise NoMLEError("The objective has no maximum: a penalty can fall without bound.")
    if "Infeasible" in status or not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise NotCertifiedError(f"A Newton step broke down, with Clarabel's status {status}.")
    target, pulls = origin + x, np.split(y, np.cumsum([len(form.b) for form in forms]))
    return x[:size], tuple(
        Witness(target[own[size:]], pull, target[own])
        for own, pull in zip(columns, pulls, strict=False)
    )


def with_own_variables(form: ConicForm, theta: Array, witness: Witness) -> Witness:
    """`witness` with the values of a user's variables that are best for θ itself, if any are."""
    if form.stated is None or form.stated.free == form.size:
        return witness
    size, origin = form.size, np.zeros(form.auxiliary_count)
    P = sparse.csr_array((form.A.shape[1],) * 2 if form.P is None else form.P)[size:, size:]
    q = form.cost_gradient(np.concatenate([theta, origin]))[size:]
    program = ConeProgram(P, q, form.A[:, size:], form.slack(theta, origin), form.cones)
    found = cone_program.solve(program)
    return replace(witness, auxiliaries=found.x) if found.error < NEARLY_FEASIBLE else witness


def _program(
    origin: Array, local: Expansion, forms: Sequence[ConicForm], columns: Sequence[Array]
) -> ConeProgram:
    """The program over the move from `origin`, of which each form has some `columns`."""
    width, size = len(origin), len(local.gradient)
    starts = np.cumsum([0, *(len(form.b) for form in forms)])
    q, b = np.concatenate([-local.gradient, np.zeros(width - size)]), np.empty(starts[-1])
    costs, rows = [(local.curvature, np.arange(size), np.arange(size))], []
    for form, own, start in zip(forms, columns, starts, strict=False):
        places = start + np.arange(len(form.b))
        q[own] += form.cost_gradient(origin[own])
        b[places] = form.b - form.A @ origin[own]
        rows.append((form.A, places, own))
        if form.P is not None:
            costs.append((form.P, own, own))
    is_dense = max(width, len(b)) <= MAX_DENSE and (
        width <= FEW_VARIABLES or (local.curvature != 0).sum() > DENSE_SHARE * width**2
    )
    assemble = _dense_sum if is_dense else _sparse_sum
    cones = [cone for form in forms for cone in form.cones]
    return ConeProgram(assemble(costs, width, width), q, assemble(rows, len(b), width), b, cones)


def _dense_sum(blocks: list[tuple[Any, Array, Array]], *shape: int) -> Array:
    """The sum of matrices, each placed at its rows and columns."""
    total = np.zeros(shape)
    for block, rows, columns in blocks:
        total[np.ix_(rows, columns)] += block.toarray() if sparse.issparse(block) else block
    return total


def _sparse_sum(blocks: list[tuple[Any, Array, Array]], *shape: int) -> Any:
    placed = [(np.zeros(0), np.zeros(0, dtype=int), np.zeros(0, dtype=int))]
    for block, rows, columns in blocks:
        entries = sparse.coo_array(block)
        placed.append((entries.data, rows[entries.row], columns[entries.col]))
    data, *places = map(np.concatenate, zip(*placed, strict=True))
    return sparse.csc_array((data, places), shape)


def _solve(unscaled: ConeProgram, origin: Array) -> Solution:
    """By the rows that bind at the origin; or else by Clarabel, and then by the rows it finds."""
    program, units, lengths = unscaled.scaled(FARTHEST * np.maximum(np.abs(origin), 1.0))
    if program.is_polyhedral and not sparse.issparse(program.A):
        found = active_set.solve(program, program.b <= NEARLY_FEASIBLE)
        if found is None and "Solved" in (found := cone_program.solve(program)).status:
            slacks = program.b - program.A @ found.x
            found = active_set.solve(program, found.multipliers > slacks) or found
    else:
        found = cone_program.solve(program)
    x = found.x * units
    is_zero = np.abs(origin + x) <= active_set.EXACT * np.maximum(np.abs(origin), units)
    return found._replace(x=np.where(is_zero, -origin, x), multipliers=found.multipliers / lengths)
