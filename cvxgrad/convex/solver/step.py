"""One Newton step over conic forms, which is a quadratic cone program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.cones import Cone, blocks, pack, unpack
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.solver import active_set, cone_program
from cvxgrad.convex.solver.cone_program import FEASIBILITY, ConeProgram, Solution
from cvxgrad.convex.solver.quadratic import Expansion
from cvxgrad.errors import InputError, NoMLEError, NotCertifiedError
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import ridged_cholesky
from cvxgrad.util.foreign import require_moderate

# A parameter with next to no curvature is scaled as if it could move this many times its own size.
FARTHEST = 1e3

# A polyhedral program is held in dense matrices if it has few variables, or this share of its
# curvature is not zero; but not with more variables or rows than the last.
FEW_VARIABLES, DENSE_SHARE, MAX_DENSE = 80, 0.05, 700

# A step this short, in units of its curvature, may be the last one.
SHORT = 1e-4

# A binding row with more slack than this, in the units of its form, could be taken for a free one.
TRACE = 1e-11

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
    found = _exact(program, program.b <= FEASIBILITY) or _interior(program, forms)
    # A user's rows are counted as binding by their slack, so it must vanish in the last step.
    if any(form.read for form in forms) and np.abs(found.x[:size]).max(initial=0.0) < SHORT:
        found = _polished(program, found, lengths)
    move, y = found.x * units, found.multipliers / lengths
    is_zero = np.abs(origin + move) <= active_set.EXACT * np.maximum(np.abs(origin), units)
    move = np.where(is_zero, -origin, move)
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
    is_dense = (
        all(cone.is_polyhedral for cone in cones)
        and max(width, len(b)) <= MAX_DENSE
        and (width <= FEW_VARIABLES or (local.curvature != 0).sum() > DENSE_SHARE * width**2)
    )
    assemble = _dense_sum if is_dense else _sparse_sum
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


def _exact(program: ConeProgram, binding: Array) -> Solution | None:
    """A dense program's optimum, if this guess of the rows that bind leads to it."""
    return None if sparse.issparse(program.A) else active_set.solve(program, binding)


def _interior(program: ConeProgram, forms: Sequence[ConicForm]) -> Solution:
    """Clarabel's answer, made exact by the rows that it finds binding, or else whitened."""
    found = cone_program.solve(program)
    if "PrimalInfeasible" in found.status and program.is_refuted_by(found.multipliers):
        raise InputError(
            "No parameters satisfy all the constraints, the model's own among them. "
            "Remove or loosen one of yours."
        )
    if "DualInfeasible" in found.status and any(form.c is not None for form in forms):
        raise NoMLEError("The objective has no maximum: a penalty can fall without bound.")
    if "Infeasible" in found.status or np.isnan(found.x).any():
        raise NotCertifiedError(f"A Newton step broke down, with Clarabel's status {found.status}.")
    require_moderate(found.x, found.multipliers)
    if exact := _exact(program, found.multipliers > program.b - program.A @ found.x):
        return exact
    return _whitened(program, found) if len(found.x) <= MAX_WHITENED else found


def _whitened(program: ConeProgram, found: Solution) -> Solution:
    """If the program is ill-conditioned, solve it again in variables with the curvature I."""
    Q = program.Q.toarray() if sparse.issparse(program.Q) else program.Q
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
    if not cone.is_polyhedral:
        lengths[:] = lengths.max()
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1.0))


def _polished(program: ConeProgram, found: Solution, lengths: Array) -> Solution:
    """An interior-point answer leaves slack in the rows that bind. So solve with those held equal.

    Of a slack and its multiplier, the smaller is the one that is really zero.
    """
    A, b, signed = program.A, program.b, program.rows_of("nonnegative")
    slack, y = b - A @ found.x, np.zeros(len(b))
    binding = signed & (found.multipliers > slack)
    is_unclear = signed & (np.minimum(slack, found.multipliers) > FEASIBILITY)
    is_loose = binding & (np.abs(slack) * lengths > TRACE)
    if not (is_loose.any() or (program.is_polyhedral and is_unclear.any())):
        return found
    rows = np.r_[np.flatnonzero(binding), np.flatnonzero(~signed)]
    cones = [
        Cone("zero", int(binding.sum())),
        *(c for c in program.cones if c.kind != "nonnegative"),
    ]
    face = cone_program.solve(replace(program, A=A[rows], b=b[rows], cones=cones))
    y[rows] = face.multipliers
    if face.error < FEASIBILITY and (np.minimum(b - A @ face.x, y)[signed] > -FEASIBILITY).all():
        return face._replace(multipliers=np.where(signed, y.clip(0), y))
    return found
