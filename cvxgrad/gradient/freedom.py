"""A fit's degrees of freedom, where terms may overlap as `Quadratic` and `Spline` do."""

import numpy as np

from cvxgrad.convex.conic.cones import Cone
from cvxgrad.convex.conic.form import ConicForm, Witness, degrees_of_freedom
from cvxgrad.convex.solver.quadratic import unit_diagonal
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky, eigh

# Rounding leaves about 1e-16 of an eigenvalue that is really 0, relative to the largest.
REDUNDANT = 1e-14


def count_weights(problem: Problem, point: Point, information: Array) -> tuple[int, int]:
    """Of the directions that no constraint holds: how many change the density, how many not."""
    theta, forms, witnesses = point.theta, problem.forms, point.witnesses
    held = problem.domain.nonnegative & (theta <= 0)
    free = degrees_of_freedom(theta, forms, witnesses, held)
    if not free or not np.isfinite(information).all():
        return free, 0
    unit, units = unit_diagonal(information[np.ix_(~held, ~held)])
    # No eigenvalue is above the trace, so this settles the usual case at a tenth of the cost.
    if cholesky(unit - REDUNDANT * len(unit) * np.eye(len(unit))) is not None:
        return free, 0
    values, vectors = eigh(unit)
    seen = values > REDUNDANT * values[-1]
    if seen.all():
        return free, 0

    # Pin all that the likelihood can see, and count what can still move.
    A = np.zeros((int(seen.sum()), len(theta)))
    A[:, ~held] = np.linalg.qr(vectors[:, seen] * units[:, None]).Q.T
    pinned = ConicForm(len(theta), A, A @ theta, (Cone("zero", len(A)),))
    witness = Witness(np.zeros(0), np.zeros(len(A)), theta)
    redundant = degrees_of_freedom(theta, [*forms, pinned], [*witnesses, witness], held)
    return free - redundant, redundant
