"""Operator splitting, for problems with large matrices. It is ADMM, as Douglas and Rachford's map.

With a stiffness ρ for each row of the terms' arguments, one iteration from a point v is

    z = the proximal maps at v,     y = ρ (v − z), which is a subgradient at z
    x minimises  cᵀx + yᵀAx + Σ ρ (Ax + b − z)² / 2
    v moves by the residual Ax + b − z.

Where the residual is 0, c + Aᵀy is too. Anderson's method accelerates the map.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cvxgrad.convex.conic.cones import pack, unpack
from cvxgrad.convex.solver.anderson import Anderson
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.scales import objective_scale, variable_units
from cvxgrad.convex.solver.splitting_system import System
from cvxgrad.convex.solver.splitting_terms import Stack
from cvxgrad.convex.terms import Answer, Decomposition
from cvxgrad.errors import NoMLEError, NotCertifiedError
from cvxgrad.util.aliases import Array

MAX_ITERATIONS = 5000

# The usual over-relaxation of ADMM.
RELAXATION = 1.5

# The stiffness is revised after this many iterations, and then at intervals that grow so.
FIRST_REVISION, REVISION_GROWTH = 6, 1.5

# The residual that is aimed at, as a share of the certificate's tolerance.
MARGIN = 0.05

# A variable that has grown to this many times its starting size is running away.
RUNAWAY = 1e13

# The method gives up when so many iterations have not halved the residual.
PATIENCE = 400


class Attempt(NamedTuple):
    """A method's best answer, and whether the method takes it for the optimum."""

    answer: Answer
    converged: bool


class _Point(NamedTuple):
    """The stacked arguments z, and a subgradient y there."""

    z: Array
    y: Array


def attempts(problem: Decomposition, settings: Settings, start: Array | None) -> Iterator[Attempt]:
    """Answers with a small residual, each ten times smaller; and then the one at which it gave up.

    The caller must silence numpy's warnings of overflow.

    Raises:
        NoMLEError: if the variables run away.
        NotCertifiedError: if the numbers overflow.
    """
    stack, units = Stack(problem.terms), variable_units(problem)
    x = np.zeros(problem.size) if start is None else start
    fitted, point = stack.A @ x + stack.b, _first_point(stack, problem, x, units)
    least, factor = objective_scale(problem, x, units) / problem.size / units**2, 1.0
    system, anderson = System(stack.A), Anderson(len(stack.b))
    goal, best, progress = MARGIN * settings.tol, np.inf, 0
    revision, earlier, far = 0, point, RUNAWAY * max(units.max(), np.abs(point.z).max())
    for iteration in range(settings.max_iter or MAX_ITERATIONS):
        if iteration == revision:
            revision = int(REVISION_GROWTH * revision) + FIRST_REVISION
            rho = stack.stiffness(*point, least)
            if iteration:
                dz, dy = point.z - earlier.z, point.y - earlier.y
                # The geometric mean of the old factor and the curvature seen damps the changes.
                factor = np.sqrt(factor * (_curvature_seen(stack, dz, dy, rho) or factor))
                rho *= factor * stack.gains(dz, dy, factor * rho)
            root, maps = np.sqrt(rho), [b.proximal_map(rho[b.rows]) for b in stack.blocks]
            system.set_stiffness(rho)
            anderson.forget()
            s = root * point.z + point.y / root
            size = max(np.abs(each[stack.leading]).max() for each in (s, root * point.z)) or 1.0
        v = s / root
        if not np.isfinite(v).all():
            raise NotCertifiedError("The splitting method overflowed.")
        z = np.concatenate([f(v[b.rows]) for f, b in zip(maps, stack.blocks, strict=True)])
        earlier, point = point, _Point(z, rho * (v - z))
        x = x + system.solve(stack.A.adjoint(rho * (z - fitted) - point.y) - problem.c)
        if np.abs(x).max() > far:
            raise NoMLEError("The objective has no maximum: the variables grow without bound.")
        fitted = stack.A @ x + stack.b
        residual = root * (fitted - z)
        error = np.abs(residual).max() / size
        if error <= goal:
            yield Attempt(_answer(stack, x, point, iteration + 1), True)
            goal = error / 10
        if error < best / 2:
            best, progress = error, iteration
        elif iteration - progress > PATIENCE:
            break
        s = anderson.next(s, RELAXATION * residual)
    yield Attempt(_answer(stack, x, point, iteration + 1), False)


def _curvature_seen(stack: Stack, dz: Array, dy: Array, rho: Array) -> float | None:
    """The curvature that the leading terms showed in the last step, over ρ, if they moved."""
    pushed, moved = (np.sum(each, where=stack.leading) for each in (dy**2 / rho, dz**2 * rho))
    return np.sqrt(pushed / moved) if pushed > 0 and moved > 0 else None


def _first_point(stack: Stack, problem: Decomposition, x: Array, units: Array) -> _Point:
    """At x, except that a log det which is not definite there starts from a diagonal matrix."""
    z, y = stack.A @ x + stack.b, np.zeros(len(stack.b))
    for block in stack.log_dets:
        Z = unpack(z[block.rows])
        if not np.isfinite(block.atom.value(Z)):
            # In tr(SZ) − w log det Z, the best diagonal Z is w / Sᵢᵢ.
            slopes = stack.A.size(np.abs(problem.c)) / stack.A.size(np.ones(len(x))) ** 2
            diagonal = block.atom.weight / unpack(slopes[block.rows]).diagonal()
            usual = unpack((stack.A.size(units) + np.abs(stack.b))[block.rows]).diagonal()
            Z = np.diag(np.where(np.isfinite(diagonal), diagonal, usual))
        z[block.rows], y[block.rows] = pack(Z), pack(block.atom.gradient(Z))
    return _Point(z, y)


def _answer(stack: Stack, x: Array, point: _Point, iterations: int) -> Answer:
    """A variable that a term holds at a kink by itself is put exactly there."""
    A, x = stack.A.plain, x.copy()
    alone = np.diff(A.indptr) == 1
    if stack.A.blocks:
        alone &= np.diff(stack.A.left.indptr) == 0
    kinked = np.concatenate(
        [np.full(b.rows.stop - b.rows.start, not b.atom.smooth) for b in stack.blocks]
    )
    held = np.flatnonzero(alone & kinked & (point.z == 0))
    x[A.indices[A.indptr[held]]] = 0.0 - stack.b[held] / A.data[A.indptr[held]]
    multipliers = tuple(block.argument(point.y[block.rows]) for block in stack.blocks)
    return Answer(x, multipliers, "splitting", iterations)
