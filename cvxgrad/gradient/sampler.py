"""The inverse of a gradient map: x minimises ψ(x) − yᵀx. Exact draws are the inverses of q's."""

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# A point is done when ‖∇ψ(x) − y‖ is below the first plus the second times ‖y‖, or when the
# residual or Newton's step is lost in the rounding of x, as where the map is very steep, or in
# that of terms that cancel.
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1e-11, 1e-14
ROUNDING = 8 * np.finfo(float).eps

# Enlarging G's diagonal by this share keeps it positive definite where rounding would not.
DAMPING = 1e-13

# The flattest maps that a fit allows need about a hundred evaluations at their worst points.
USUAL_EVALUATIONS, MAX_EVALUATIONS = 12, 2000

# In one column, this many points are solved first, and the others start between them.
TABLE_POINTS = 1000


def invert(potential: Potential, theta: Array, y: Array, z: Array) -> Array:
    """The x with ∇ψ(x) = y, both (m, n), for covariates z of shape (q, n).

    Raises InputError if Newton's method fails, which means that a term's derivatives or curvature
    bounds are wrong.
    """
    x = np.array(y, order="C")
    if len(y) == 1 and not len(z) and y.size > 4 * TABLE_POINTS:
        evenly = np.linspace(y.min(), y.max(), 2 * TABLE_POINTS)
        knots = np.unique(np.append(y[:, :: y.size // TABLE_POINTS], evenly))
        x = np.interp(y, knots, invert(potential, theta, knots[None], knots[None][:0])[0])
    for rows in tiles(0, y.shape[1], potential.block_rows):
        targets = np.ascontiguousarray(y[:, rows])
        x[:, rows] = _invert_block(potential, theta, x[:, rows], targets, z[:, rows])
    return x


def _invert_block(potential: Potential, theta: Array, x: Array, y: Array, z: Array) -> Array:
    """Damped Newton from x, with one evaluation of the potential's derivatives for each trial.

    A trial is accepted if ψ(x) − yᵀx is still falling there, or if it halves the smallest residual
    so far. Either rule alone gives convergence, and neither needs ψ itself. Otherwise the step
    is halved. Each point has its own search, and leaves the block when it is done.
    """
    solved, moving = np.empty_like(y), np.arange(y.shape[1])
    step, least = np.zeros_like(y), np.full(len(moving), np.inf)
    for evaluation in range(MAX_EVALUATIONS):
        trial = x + step
        basis = potential.basis_at(trial, z)
        residual = basis.gradient(theta) - y
        error = _dot(residual, residual)
        done = error <= ABSOLUTE_TOLERANCE**2 + RELATIVE_TOLERANCE**2 * _dot(y, y)
        if not done.all():
            G = basis.hessian(theta)
            if evaluation >= USUAL_EVALUATIONS:
                sizes = np.einsum("jkn,kn->n", np.abs(G), np.abs(trial))
                done |= error <= (ROUNDING * (sizes + basis.gradient_size(theta))) ** 2
            np.einsum("jjn->jn", G)[...] *= 1 + DAMPING
            accepted = (_dot(residual, step) <= 0) | (4 * error <= least)
            x = np.where(accepted, trial, x)
            np.minimum(least, error, out=least, where=accepted)
            step = np.where(accepted, -stacked.solve(stacked.cholesky(G), residual), step / 2)
            done |= (np.abs(step) <= ROUNDING * np.abs(x)).all(axis=0)
        if done.any():
            solved[:, moving[done]] = trial.compress(done, axis=1)
            state = moving, x, y, z, step, least
            moving, x, y, z, step, least = (part.compress(~done, axis=-1) for part in state)
        if not len(moving):
            return solved
    raise InputError(
        f"The gradient map could not be inverted at y = {y[:, 0]}. If the potential has a "
        "term of your own, test it with check_term."
    )


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("jn,jn->n", a, b)
