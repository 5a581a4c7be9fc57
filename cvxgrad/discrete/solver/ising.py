"""Newton's method for Ising models: exact steps, or rough ones where those cost too much."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import MAX_STEPS, ROUNDING, Ascent, maximize
from cvxgrad.discrete.ising.likelihood import Expansion, Likelihood
from cvxgrad.discrete.ising.pseudo import PseudoLikelihood
from cvxgrad.util.aliases import Array

# The starting field of an item that is all but constant is kept finite.
LARGEST_MEAN = 1 - 1e-12

# No parameter moves further in one step. A longer one can land where the objective is flat.
LONGEST = 2.0

# Rough steps go on until the gradient is this share of `tol`. Going much further would hide a
# direction of recession, whose curvature falls with its gradient, under the curvature's ridge.
ROUGH_MARGIN = 0.1

# A bounded coupling below this is the solver's error on one that is zero with no multiplier.
ZERO = 1e-10

# The rounding error of a gradient.
NOISE = 1e-14

# A level seems out of reach, or safely passed, at this many times the gain that a step predicts.
CLEAR = 10.0
MAX_ROUGH_STEPS = 10


def solve(
    likelihood: Likelihood,
    start: Array | None,
    settings: Settings,
    forms: Sequence[ConicForm] = (),
) -> Ascent:
    """Maximise from `start`, or from independent items if that is better."""
    couplings, theta = likelihood.couplings, _start(likelihood, start)
    if isinstance(likelihood, PseudoLikelihood) and likelihood.is_wide and not forms:
        end = _truncated_newton(likelihood, theta, settings)
    else:
        end = maximize(
            likelihood.at,
            theta,
            settings,
            nonnegative=couplings.nonnegative,
            forms=forms,
            longest=LONGEST,
        )
    return replace(end, theta=np.where(couplings.nonnegative & (end.theta < ZERO), 0.0, end.theta))


def rough_maximum(likelihood: Likelihood, start: Array, level: float) -> tuple[Array, float]:
    """θ and an estimate of the maximum, once it seems clear on which side of `level` that is."""
    theta = likelihood.couplings.clipped(start)
    local = likelihood.at(theta)
    for _ in range(MAX_ROUGH_STEPS):
        step = _damped_step(theta, local, _free(likelihood, theta, local))
        gain = float(local.gradient @ step) / 2
        if CLEAR * gain < abs(level - local.value):
            return theta, local.value + gain
        theta, local = _advance(likelihood, theta, local, step)
    return theta, local.value


def _start(likelihood: Likelihood, start: Array | None) -> Array:
    couplings, means = likelihood.couplings, np.clip(likelihood.means, -LARGEST_MEAN, LARGEST_MEAN)
    if start is not None:
        independent = -(entr((1 + means) / 2) + entr((1 - means) / 2)).sum()
        if likelihood.at(start := couplings.clipped(start)).value >= independent:
            return start
    return np.append(np.arctanh(means), np.zeros(couplings.size - couplings.p))


def _truncated_newton(likelihood: PseudoLikelihood, theta: Array, settings: Settings) -> Ascent:
    """Projected Newton steps from conjugate gradients, which never form the curvature."""
    local, values = likelihood.at(theta), []
    for _ in range(settings.max_iter or MAX_STEPS):
        values.append(local.value)
        free = _free(likelihood, theta, local)
        if np.abs(local.gradient[free]).max() <= max(ROUGH_MARGIN * settings.tol, NOISE):
            return Ascent(theta, (), tuple(values), True)
        if local.predicts_all:
            break
        theta, local = _advance(likelihood, theta, local, _damped_step(theta, local, free))
    return Ascent(theta, (), tuple(values), False)


def _free(likelihood: Likelihood, theta: Array, local: Expansion) -> Array:
    """The coordinates that no bound holds back."""
    return ~likelihood.couplings.nonnegative | (theta > 0) | (local.gradient > 0)


def _damped_step(theta: Array, local: Expansion, free: Array) -> Array:
    """Damped as Levenberg does, so that flat directions cannot take up the whole step."""
    return local.rough_step(free, np.abs(local.gradient[free]).max() / _longest(theta))


def _longest(theta: Array) -> float:
    return max(LONGEST, np.abs(theta).max())


def _advance(
    likelihood: Likelihood, theta: Array, local: Expansion, step: Array
) -> tuple[Array, Any]:
    """Take as much of `step`, clipped to the bounds, as does not lower the objective."""
    step = step / max(np.abs(step).max() / _longest(theta), 1.0)
    floor = local.value - ROUNDING * (1 + abs(local.value))
    while (trial := likelihood.at(end := likelihood.couplings.clipped(theta + step))).value < floor:
        step /= 2
    return end, trial
