"""Newton's method for Ising models: exact steps, or truncated ones where those cost too much."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import entr

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import Ascent, maximize
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import Expansion, Likelihood
from cvxgrad.util.aliases import Array

# The starting field of an item that is all but constant is kept finite.
LARGEST_MEAN = 1 - 1e-12

# No parameter moves further in one step. A longer one can land where the objective is flat.
LONGEST = 2.0

# Truncated steps go on until the gradient is this share of `tol`. Going much further would hide a
# direction of recession, whose curvature falls with its gradient, under the curvature's ridge.
GRADIENT_MARGIN = 0.1

# A bounded coupling below this is the solver's error on one that is zero with no multiplier.
ZERO = 1e-10

# The rounding error of a gradient.
NOISE = 1e-14

# A step that is clipped to the bounds must keep this share of its slope, or it is halved.
KEPT_SLOPE = 0.1

# A level seems out of reach, or safely passed, at this many times the gain that a step predicts.
CLEAR = 10.0
MAX_ROUGH_STEPS = 10


def ascend(
    likelihood: Likelihood, theta: Array, settings: Settings, forms: Sequence[ConicForm] = ()
) -> Ascent:
    """Maximise from a `theta` within the bounds."""
    bounded = likelihood.couplings.nonnegative
    if likelihood.is_wide and not forms:
        end = _truncated_newton(likelihood, theta, settings)
    else:
        end = maximize(
            likelihood.at, theta, settings, nonnegative=bounded, forms=forms, longest=LONGEST
        )
    return replace(end, theta=np.where(bounded & (end.theta < ZERO), 0.0, end.theta))


def rough_maximum(likelihood: Likelihood, start: Array, level: float) -> tuple[Array, float]:
    """θ and an estimate of the maximum, once it seems clear on which side of `level` that is."""
    couplings, estimate = likelihood.couplings, 0.0

    def direction(theta: Array, local: Expansion) -> Array:
        nonlocal estimate
        step = _damped_step(couplings, theta, local)
        gain = float(local.gradient @ step) / 2
        estimate = local.value + gain
        if CLEAR * gain < abs(level - local.value):
            return np.zeros(len(theta))
        return _within_bounds(couplings, theta, local, step)

    settings = Settings(max_iter=MAX_ROUGH_STEPS)
    end = maximize(likelihood.at, couplings.clipped(start), settings, direction=direction)
    return end.theta, estimate


def first_point(likelihood: Likelihood, start: Array | None) -> Array:
    """`start` within the bounds, or independent items if that is better."""
    couplings, means = likelihood.couplings, np.clip(likelihood.means, -LARGEST_MEAN, LARGEST_MEAN)
    if start is not None:
        independent = -(entr((1 + means) / 2) + entr((1 - means) / 2)).sum()
        start = couplings.clipped(start)
        if likelihood.at(start).value - couplings.penalty(start) >= independent:
            return start
    return np.append(np.arctanh(means), np.zeros(couplings.size - couplings.p))


def _truncated_newton(likelihood: Likelihood, start: Array, settings: Settings) -> Ascent:
    """Projected steps from conjugate gradients, which never form the curvature."""
    couplings, converged = likelihood.couplings, False

    def direction(theta: Array, local: Expansion) -> Array:
        nonlocal converged
        steepest = np.abs(local.gradient[_free(couplings, theta, local)]).max()
        converged = steepest <= max(GRADIENT_MARGIN * settings.tol, NOISE)
        if converged or local.predicts_all:
            return np.zeros(len(theta))
        return _within_bounds(couplings, theta, local, _damped_step(couplings, theta, local))

    # A rough step says little of the distance left, so only a step of zero ends the ascent.
    end = maximize(likelihood.at, start, replace(settings, tol=0.0), direction=direction)
    return replace(end, converged=converged)


def _free(couplings: Couplings, theta: Array, local: Expansion) -> Array:
    """The coordinates that no bound holds back."""
    return ~couplings.nonnegative | (theta > 0) | (local.gradient > 0)


def _damped_step(couplings: Couplings, theta: Array, local: Expansion) -> Array:
    """Damped as Levenberg does, so that flat directions cannot take up the whole step."""
    free, longest = _free(couplings, theta, local), max(LONGEST, np.abs(theta).max())
    step = local.newton_step(local.gradient, free, np.abs(local.gradient[free]).max() / longest)
    return step / max(np.abs(step).max() / longest, 1.0)


def _within_bounds(couplings: Couplings, theta: Array, local: Expansion, step: Array) -> Array:
    """As much of `step` as still ascends once it is clipped to the bounds."""
    while True:
        clipped = np.where(couplings.nonnegative, np.maximum(step, -theta), step)
        if not local.gradient @ clipped < KEPT_SLOPE * (local.gradient @ step):
            return clipped
        step = step / 2
