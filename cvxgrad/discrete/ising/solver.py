"""Newton's method for Ising models.

A bound or the penalty α Σ |Jᵢⱼ| puts a kink in the objective where a coupling is zero. While each
coupling stays on one side of zero the objective is smooth, so a projected step is Newton's for
those sides, and stops at zero any coupling that would cross. It needs no dense curvature.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import entr

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import Ascent, maximize
from cvxgrad.discrete.ising.likelihood import Likelihood
from cvxgrad.util.aliases import Array

# The starting field of an item that is all but constant is kept finite.
LARGEST_MEAN = 1 - 1e-12

# No parameter moves further in one step. A longer one can land where the objective is flat.
LONGEST = 2.0

# Projected steps go on until the gradient is this share of `tol`. Going much further would hide a
# direction of recession, whose curvature falls with its gradient, under the curvature's ridge.
GRADIENT_MARGIN = 0.1

# A bounded coupling below this is the solver's error on one that is zero with no multiplier.
ZERO = 1e-10

# The rounding error of a gradient.
NOISE = 1e-14

# The shares of a step that are tried in turn. Up to the first zero, any share gains.
LENGTHS = (1.0, 0.25, 0.05, 0.0)

# A level seems out of reach, or safely passed, at this many times the slope along a step.
CLEAR = 5.0


def solve(
    likelihood: Likelihood, start: Array | None, settings: Settings, forms: Sequence[ConicForm] = ()
) -> Ascent:
    """Maximise from `start`. With `forms`, the penalty must be among them."""
    theta, bounded = _first_point(likelihood, start), likelihood.couplings.nonnegative
    if forms or not (likelihood.is_wide or likelihood.couplings.alpha):
        end = maximize(
            likelihood.at, theta, settings, nonnegative=bounded, forms=forms, longest=LONGEST
        )
    else:
        end = projected_newton(likelihood, theta, settings)
    return replace(end, theta=np.where(bounded & (end.theta < ZERO), 0.0, end.theta))


def _first_point(likelihood: Likelihood, start: Array | None) -> Array:
    """`start` within the bounds, or independent items if that is better."""
    couplings, means = likelihood.couplings, np.clip(likelihood.means, -LARGEST_MEAN, LARGEST_MEAN)
    if start is not None:
        independent = -(entr((1 + means) / 2) + entr((1 - means) / 2)).sum()
        start = couplings.clipped(start)
        if likelihood.at(start).value - couplings.penalty(start) >= independent:
            return start
    return np.append(np.arctanh(means), np.zeros(couplings.size - couplings.p))


def projected_newton(
    likelihood: Likelihood, start: Array, settings: Settings, level: float | None = None
) -> Ascent:
    """Given a `level`, this stops as soon as it seems clear on which side of it the maximum is."""
    converged = False

    def direction(theta: Array, local: Kinked) -> Array:
        nonlocal converged
        converged = np.abs(local.gradient).max() <= max(GRADIENT_MARGIN * settings.tol, NOISE)
        if converged or (local.smooth.predicts_all and not likelihood.couplings.alpha):
            return np.zeros(len(theta))
        step = local.step()
        is_clear = level is not None and CLEAR * (local.gradient @ step) < abs(level - local.value)
        return np.zeros(len(theta)) if is_clear else step

    # A rough step says little of the distance left, so only a step of zero ends the ascent.
    expand: Any = partial(Kinked, likelihood)
    end = maximize(expand, start, replace(settings, tol=0.0), direction=direction)
    return replace(end, converged=converged)


class Kinked:
    """The objective around a θ within the bounds, with its penalty."""

    def __init__(self, likelihood: Likelihood, theta: Array) -> None:
        self._couplings, self._theta = likelihood.couplings, theta
        self.smooth = likelihood.at(theta)
        self.value = self.smooth.value - self._couplings.penalty(theta)

    @cached_property
    def gradient(self) -> Array:
        """The direction of steepest ascent. It is zero where a coordinate rests at its kink."""
        slope, rates = self.smooth.gradient, self._couplings.rates
        leaving = np.sign(slope) * np.maximum(self._couplings.allowed_part(slope) - rates, 0)
        return np.where(self._theta == 0, leaving, slope - rates * np.sign(self._theta))

    def step(self) -> Array:
        """Newton's step, with any coupling that it takes across zero stopped there.

        If that loses in the quadratic model, the step is shortened until it gains. The couplings
        that have reached zero are then held, and the others solved for again. Levenberg's damping
        keeps flat directions from taking up the whole step.
        """
        theta, gradient, has_kink = self._theta, self.gradient, self._couplings.has_kink
        sides = np.sign(np.where(theta == 0, gradient, theta)) * has_kink
        free = ~has_kink | (sides != 0)
        damping = np.abs(gradient).max() / max(LONGEST, np.abs(theta).max())
        step, slope, gain, length = np.zeros(len(theta)), gradient, 0.0, 0.0
        while length < 1:
            move = self.smooth.newton_step(slope, free, damping)
            never = np.full(len(theta), np.inf)
            to_zero = np.divide(-theta - step, move, out=never, where=sides * move < 0)
            if to_zero.min() >= 1:
                return step + move
            for length in np.maximum(LENGTHS, to_zero.min()):
                trial = np.where(to_zero <= length, -theta, step + length * move)
                slope = gradient - self.smooth.curvature_times(trial, damping)
                if trial @ (gradient + slope) / 2 > gain:
                    break
            step, gain, free = trial, trial @ (gradient + slope) / 2, free & (to_zero > length)
        return step
