"""Combinations of weights that the curvature cannot tell from 0.

They are harmless if the terms overlap, as `Quadratic` and `Spline` do in the map x ↦ cx: then the
likelihood is constant along them. If the terms are only nearly dependent, vast weights may raise
it by any amount, and nothing computed in double precision bounds that.
"""

from functools import partial

import numpy as np

from cvxgrad.convex.conic.cones import Cone
from cvxgrad.convex.conic.form import ConicForm, Witness, degrees_of_freedom
from cvxgrad.gradient.correction import Correction, Factor
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.basis import Basis
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.terms.quadratic import Linear, Quadratic
from cvxgrad.gradient.terms.spline import Spline
from cvxgrad.util.aliases import Array

# What rounding may leave of a map that is really 0, relative to the sizes of its atoms.
SAME_MAP = 1e-13

# A smaller share of a combination is the error of solving for it.
NEGLIGIBLE_SHARE = 1e-8

# Leaving those shares out may leave this much of a Hessian that is really 0.
SAME_HESSIAN = 10 * NEGLIGIBLE_SHARE

# An atom whose Hessian varies by a smaller share may pass for a quadratic one in the tests above.
LEVEL_HESSIAN = 100 * SAME_HESSIAN

# The rows are stretched by these factors. An atom that bends further out needs weights past 1e308.
STRETCHES = np.geomspace(10, 1e80, 80)


def nearly_dependent(problem: Problem, theta: Array, correction: Correction) -> int | None:
    """A weight whose atom the others make on these rows nearly, but not to rounding; or None."""
    factor, size = correction.factor, len(theta)
    if not len(factor.dependent):
        return None
    directions = _combinations(correction.matrix, factor)
    shares = np.abs(directions * factor.units)
    in_weights = shares[:, :size].max(axis=1) > NEGLIGIBLE_SHARE * shares.max(axis=1)
    directions = directions[in_weights]
    if not len(directions):
        return None

    # The matrix holds half the digits of the rows. One step of refinement restores the rest.
    products = np.zeros_like(directions)
    sums = partial(_curvature_times, problem.likelihood.reference, theta, directions[:, :size])
    products[:, :size] = problem.mean(sums)
    directions = (directions - factor.solve(products))[:, :size]
    shares = np.abs(directions * factor.units[:size])
    main = np.where(shares > NEGLIGIBLE_SHARE * shares.max(axis=1)[:, None], directions, 0.0)

    moved, slopes, bent, bends = problem.mean(partial(_extremes, directions, main), np.maximum).T
    changed = (moved > SAME_MAP * slopes) | (bent > SAME_HESSIAN * bends)
    changed |= [_seems_quadratic(problem, direction) for direction in main]
    if not changed.any():
        return None
    # Of the weights that take part, name the last, since users list the plain terms first.
    involved = shares[changed.argmax()]
    return int(np.flatnonzero(involved > involved.max() / 2)[-1])


def count_weights(problem: Problem, point: Point, held: Array) -> tuple[int, int]:
    """Of the directions that no constraint holds: how many change the density, how many not."""
    theta, forms, witnesses = point.theta, problem.forms, point.witnesses
    free = degrees_of_freedom(theta, forms, witnesses, held)
    # A few rows are usually enough to show that nothing overlaps.
    for rows in (problem.abridged, problem):
        value, _, information = rows.means(theta)
        factor = Factor(information, np.flatnonzero(~held))
        if not (free and len(factor.dependent) and np.isfinite(value)):
            return free, 0

    # Pin all that the likelihood can see, and count what can still move.
    A = np.linalg.qr(_combinations(information, factor).T, mode="complete").Q.T
    A = A[len(factor.dependent) :]
    pinned = ConicForm(len(theta), A, A @ theta, (Cone("zero", len(A)),))
    witness = Witness(np.zeros(0), np.zeros(len(A)), theta)
    redundant = degrees_of_freedom(theta, [*forms, pinned], [*witnesses, witness], held)
    return free - redundant, redundant


def _combinations(matrix: Array, factor: Factor) -> Array:
    """A row for each dependent coordinate: itself, less the kept ones that make it."""
    return np.eye(len(matrix))[factor.dependent] - factor.solve(matrix[factor.dependent])


@np.errstate(all="ignore")
def _seems_quadratic(problem: Problem, direction: Array) -> bool:
    """Whether the direction holds atoms that are quadratic near the rows only, as cos(1e-8 x) is.

    No digit on the rows shows that. But if their Hessian rises further out, the domain lets their
    weights grow until it rises on the rows too.
    """
    potential, sizes = problem.potential, np.abs(direction)
    for slot in potential.slots:
        if isinstance(slot.term, Quadratic | Linear | Spline):  # Their pieces are exact.
            sizes[slot.span] = 0.0
    if not sizes.any():
        return False

    def basis(x: Array) -> Basis:
        return potential.basis_at(x, np.ones((len(potential.covariates), x.shape[1])))

    x = potential.split(problem.sample.points)[0]
    x = x[:, np.concatenate([x.argmin(axis=1), x.argmax(axis=1)])]
    near = basis(np.hstack([x, x / 2])).hessian_size(sizes)
    if not np.ptp(near) < LEVEL_HESSIAN * near.max():
        return False
    far = basis(np.hstack([x[:, :1], np.kron(x, STRETCHES)]))
    lowered = np.where(problem.domain.nonnegative, 0.0, -sizes)
    traces = np.array([far.hessian(d, held=False).trace() for d in (sizes, lowered)])
    return bool((traces - traces[:, :1] > LEVEL_HESSIAN * near.max()).any())


def _curvature_times(
    reference: Reference, theta: Array, directions: Array, basis: Basis, weights: Array
) -> Array:
    A = stacked.inverse(basis.hessian(theta))
    curvature = reference.curvature(basis.gradient(theta))
    products = []
    for d in directions:
        g, G = basis.gradient(d, held=False), basis.hessian(d, held=False)
        products.append(basis.pull(-curvature.times(g), stacked.sandwich(A, G), weights))
    return np.array(products)


def _extremes(directions: Array, main: Array, basis: Basis, weights: Array) -> Array:
    """For each direction, the largest of g, of its atoms, of G and of its atoms.

    G is judged against its own atoms, and not against g's. Far from its bend, a logcosh atom is
    linear to every digit, and only its Hessian shows that it is not.
    """
    found = []
    for d, large in zip(directions, main, strict=True):
        g, G = basis.gradient(d, held=False), basis.hessian(large, held=False)
        sizes = g, basis.gradient_size(d), G, basis.hessian_size(large)
        found.append([np.abs(size).max(initial=0.0, where=weights > 0) for size in sizes])
    return np.array(found)
