"""One Newton step over conic forms, which is a quadratic cone program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.cones import Cone, blocks, pack, unpack
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.solver import cone_program
from cvxgrad.convex.solver.cone_program import FEASIBILITY, ConeProgram, Solution
from cvxgrad.convex.solver.quadratic import Expansion
from cvxgrad.errors import InputError, NoMLEError, NotCertifiedError
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import ridged_cholesky
from cvxgrad.util.foreign import require_moderate

# A parameter with next to no curvature is scaled as if it could move this many times its own size.
FARTHEST = 1e3

# A step this short, in units of its curvature, may be the last one.
SHORT = 1e-4

# A program is ill-conditioned if Clarabel leaves a larger residual than the first, or if its scaled
# curvature has a smaller pivot than the second. Whitening makes it dense, which limits its size.
ACCURATE, SMALL_PIVOT, MAX_WHITENED = 1e-9, 1e-4, 300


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
    largest = FARTHEST * np.maximum(np.abs(origin), 1.0)
    program, units, lengths = _program(origin, local, forms, columns).scaled(largest)
    found = cone_program.solve(program)
    if "PrimalInfeasible" in found.status:
        raise InputError(
            "No parameters satisfy all the constraints, the model's own among them. "
            "Remove or loosen one of yours."
        )
    if "DualInfeasible" in found.status and any(form.c is not None for form in forms):
        raise NoMLEError("The objective has no maximum: a penalty can fall without bound.")
    if "Infeasible" in found.status or np.isnan(found.x).any():
        raise NotCertifiedError(f"A Newton step broke down, with Clarabel's status {found.status}.")
    require_moderate(found.x, found.multipliers)
    if len(origin) <= MAX_WHITENED:
        found = _whitened(program, found)
    if program.is_polyhedral and np.abs(found.x[:size]).max() < SHORT:
        found = _polished(program, found)
    move, y = found.x * units, found.multipliers / lengths
    target, pulls = origin + move, np.split(y, np.cumsum([len(form.b) for form in forms]))
    return move[:size], tuple(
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
    return replace(witness, auxiliaries=found.x) if found.error < FEASIBILITY else witness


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
    cones = [cone for form in forms for cone in form.cones]
    return ConeProgram(_placed(costs, width, width), q, _placed(rows, len(b), width), b, cones)


def _placed(blocks: list[tuple[Any, Array, Array]], *shape: int) -> Any:
    """The sum of matrices, each placed at its rows and columns."""
    placed = [(np.zeros(0), np.zeros(0, dtype=int), np.zeros(0, dtype=int))]
    for block, rows, columns in blocks:
        entries = sparse.coo_array(block)
        placed.append((entries.data, rows[entries.row], columns[entries.col]))
    data, *places = map(np.concatenate, zip(*placed, strict=True))
    return sparse.csc_array((data, places), shape)


def _whitened(program: ConeProgram, found: Solution) -> Solution:
    """If the program is ill-conditioned, solve it again in variables with the curvature I."""
    Q = program.Q.toarray()
    root = ridged_cholesky(Q + np.diag(1 - Q.diagonal()))  # A flat variable keeps its unit.
    if found.error < ACCURATE and root.diagonal().min() > SMALL_PIVOT:
        return found
    B = np.linalg.inv(root).T
    A, b = program.A @ B, program.b
    turns = [_turn(cone, A[rows], b[rows]) for cone, rows in blocks(program.cones)]
    T = sparse.block_diag([np.zeros((0, 0)), *turns], "csr")
    Q, A = sparse.csc_array(B.T @ Q @ B), sparse.csc_array(T @ A)
    other = cone_program.solve(ConeProgram(Q, program.q @ B, A, T @ b, program.cones))
    if "Solved" not in other.status or other.error >= max(found.error, FEASIBILITY):
        return found
    # Where constraints hold the flat directions, whitening stretches them and hides a violation.
    if found.error < FEASIBILITY and _violation(program, B @ other.x) > ACCURATE:
        return found
    return other._replace(x=B @ other.x, multipliers=other.multipliers @ T)


def _violation(program: ConeProgram, x: Array) -> float:
    """The worst among the cones that are measured."""
    s = program.b - program.A @ x
    each = np.array([cone.violation(s[rows]) for cone, rows in blocks(program.cones)])
    return float(each.max(initial=0.0, where=np.isfinite(each)))


def _turn(cone: Cone, A: Array, b: Array) -> Any:
    """A map of the cone onto itself that gives b − Ax size 1, for a matrix in b's eigenvectors."""
    if cone.kind == "psd":
        values, V = np.linalg.eigh(unpack(b))
        moves = np.linalg.norm((V.T @ unpack(A.T) @ V).diagonal(0, 1, 2), axis=0)
        V /= np.sqrt(np.abs(values) + moves + np.finfo(float).tiny)
        return pack(V.T @ unpack(np.eye(cone.size)) @ V).T
    lengths = np.linalg.norm(A, axis=1)
    if cone.kind not in ("zero", "nonnegative"):
        lengths[:] = lengths.max()
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1.0))


def _polished(program: ConeProgram, found: Solution) -> Solution:
    """An interior-point answer leaves slack in a row that only just binds. So solve on the face.

    Of a slack and its multiplier, the smaller is the one that is really zero.
    """
    A, b, equal = program.A, program.b, program.rows_of("zero")
    slack, y = b - A @ found.x, np.zeros(len(b))
    if not (np.minimum(slack, found.multipliers)[~equal] > FEASIBILITY).any():
        return found
    binding = equal | (found.multipliers > slack)
    cones = [Cone("zero", int(binding.sum()))]
    face = cone_program.solve(replace(program, A=A[binding], b=b[binding], cones=cones))
    y[binding] = face.multipliers
    if face.error < FEASIBILITY and (np.minimum(b - A @ face.x, y)[~equal] > -FEASIBILITY).all():
        return face._replace(multipliers=np.where(equal, y, y.clip(0)))
    return found
