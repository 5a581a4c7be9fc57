"""The inverse of a gradient map: x minimises ψ(x) − yᵀx. Exact draws are the inverses of q's."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.util.aliases import Array

# A point is done when ‖∇ψ(x) − y‖ is below the first plus the second times ‖y‖, or when the
# residual or Newton's step is lost in the rounding of x, as where the map is very steep, or in
# that of terms that cancel.
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1e-11, 1e-14
ROUNDING = 8 * np.finfo(float).eps

# Shrinking by at most the first factor keeps a tenth of an exact line search's decrease.
SHRINK_LIMITS = (0.1, 0.9)

# Enlarging G's diagonal by this share keeps it positive definite where rounding would not.
DAMPING = 1e-13

# The flattest maps that a fit allows need about a hundred evaluations at their worst points.
USUAL_EVALUATIONS, MAX_EVALUATIONS = 12, 2000

# In one column, this many points are solved first, and the others start between them.
TABLE_POINTS = 1000


@dataclass
class _Search:
    """The points that are still moving, each with its own line search. Points are the last axis."""

    index: Array
    y: Array
    z: Array
    x: Array
    step: Array
    descent: Array  # −(∇ψ(x) − y)ᵀstep, which is positive.
    best: Array  # The smallest squared residual so far.

    def keep(self, points: Array) -> "_Search":
        return _Search(*(values.take(points, axis=-1) for values in vars(self).values()))


def invert(potential: Potential, theta: Array, y: Array, covariates: Array | None = None) -> Array:
    """The x with ∇ψ(x) = y, both (m, n), for covariates of shape (q, n).

    Raises InputError if Newton's method fails, which means that a term's derivatives or curvature
    bounds are wrong.
    """
    z = y[:0] if covariates is None else covariates
    x = np.array(y, order="C")
    if len(y) == 1 and not len(z) and y.size > 4 * TABLE_POINTS:
        evenly = np.linspace(y.min(), y.max(), 2 * TABLE_POINTS)
        knots = np.unique(np.append(y[:, :: y.size // TABLE_POINTS], evenly))
        x = np.interp(y, knots, invert(potential, theta, knots[None])[0])
    for rows in potential.blocks(y.shape[1]):
        targets = np.ascontiguousarray(y[:, rows])
        x[:, rows] = _invert_block(potential, theta, x[:, rows], targets, z[:, rows])
    return x


def _invert_block(potential: Potential, theta: Array, x: Array, y: Array, z: Array) -> Array:
    """Damped Newton from x, with one evaluation of the potential's derivatives for each trial.

    A trial is accepted if ψ(x) − yᵀx is still falling there, or if it halves the smallest residual
    so far. Either rule alone gives convergence, and neither needs ψ itself.
    """
    n, solved = y.shape[1], np.empty_like(y)
    search = _Search(np.arange(n), y, z, x, np.zeros_like(y), np.ones(n), np.full(n, np.inf))
    for evaluation in range(MAX_EVALUATIONS):
        trial = search.x + search.step
        basis = potential.basis_at(trial, search.z)
        residual = basis.gradient(theta) - search.y
        error = _dot(residual, residual)
        allowed = ABSOLUTE_TOLERANCE**2 + RELATIVE_TOLERANCE**2 * _dot(search.y, search.y)
        done = error <= allowed
        if not done.all():
            G = basis.hessian(theta)
            if evaluation >= USUAL_EVALUATIONS:
                sizes = np.einsum("jkn,kn->n", np.abs(G), np.abs(trial)) + basis.gradient_size(
                    theta
                )
                done |= error <= (ROUNDING * sizes) ** 2
            _advance(search, trial, residual, error, G)
            done |= (np.abs(search.step) <= ROUNDING * np.abs(search.x)).all(axis=0)
        if done.any():
            finished = np.flatnonzero(done)
            solved[:, search.index[finished]] = trial.take(finished, axis=1)
            if len(finished) == len(done):
                return solved
            search = search.keep(np.flatnonzero(~done))
    raise InputError(
        f"The gradient map could not be inverted at y = {search.y[:, 0]}. If the potential has a "
        "term of your own, test it with check_term."
    )


def _advance(search: _Search, trial: Array, residual: Array, error: Array, G: Array) -> None:
    """Take a new Newton step from each accepted trial, and shorten the step of each other one."""
    ascent = _dot(residual, search.step)
    accepted = (ascent <= 0) | (4 * error <= search.best)
    np.einsum("jjn->jn", G)[...] *= 1 + DAMPING
    step = -stacked.solve(stacked.cholesky(G), residual)
    descent = -_dot(residual, step)
    if not accepted.all():
        with np.errstate(invalid="ignore", divide="ignore"):
            secant = np.nan_to_num(search.descent / (search.descent + ascent)).clip(*SHRINK_LIMITS)
        trial = np.where(accepted, trial, search.x)
        step = np.where(accepted, step, secant * search.step)
        descent = np.where(accepted, descent, secant * search.descent)
        error = np.where(accepted, error, np.inf)
    search.x, search.step, search.descent = trial, step, descent
    search.best = np.minimum(search.best, error)


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("jn,jn->n", a, b)
