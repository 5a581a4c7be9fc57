"""The MTP2 table of maximum likelihood, by a primal-dual interior-point method.

The problem is to maximise t · θ − Σ exp θ over Aθ ≥ 0, where t holds the sample's shares and A
the lattice's diamonds; exp θ then sums to 1 by itself. With slacks s = Aθ and multipliers λ, the
optimum has t + Aᵀλ = exp θ and λs = 0. Each step is Mehrotra's predictor and corrector on these
equations, and solves two linear systems whose size is the number of cells, not of diamonds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.discrete.table.solver.systems import Systems
from cvxgrad.util.aliases import Array

# Inexact steps that have not finished by the first count are stuck, and exact ones start afresh.
MAX_INEXACT_STEPS, MAX_STEPS = 120, 250

# Where to stop: in the gap, in the summed residual, and in the most negative log odds ratio.
# The gap's square root is the error in θ when an inequality is tight with no multiplier.
GAP = 1e-13
RESIDUAL = 1e-12
VIOLATION = 1e-12

# Once the error is this small, so many steps that fail to halve it mean that only rounding is left.
NEARLY, PATIENCE = 1e-9, 5

# The share of the way to the boundary that a step may go.
STEP_FRACTION = 0.99

# No θ rises by more than this in a step: beyond, exp is far from its tangent.
MAX_RISE = 2.0

# The secant ends no lower than this share of a probability, since t + Aᵀλ may be negative.
LOWEST_SECANT = 0.3

# Most tight diamonds depend on the others, and their weights λ/s would swamp the small cells in
# rounding. A proximal term on λ caps a diamond's weight at a multiple of its mass. That lets
# violations linger, so the multiple doubles while they exceed the gap. Conjugate gradients slow
# down as its square root, so for them it stays at the first.
FIRST_WEIGHT, MAX_WEIGHT = 3e3, 1e8

# Probabilities are kept above this, so that their reciprocals are finite.
SMALLEST = 1e-200


@dataclass(frozen=True)
class Iterate:
    theta: Array
    slacks: Array
    masses: Array


def maximize(
    lattice: Lattice, shares: Array, max_steps: int | None = None
) -> tuple[Array, Array, list[float]]:
    """The log-probabilities θ, the multipliers λ, and the objective step by step."""
    diamonds = lattice.diamonds
    if shares.min() > 0 and diamonds.log_odds(np.log(shares)).min(initial=0) >= -VIOLATION:
        return np.log(shares), np.zeros(len(diamonds)), [float(shares @ np.log(shares))]
    systems = Systems(diamonds)
    point = best = _start(lattice)
    least, patience, weight, values = np.inf, PATIENCE, FIRST_WEIGHT, []
    for count in range(max_steps or MAX_STEPS):
        if count == MAX_INEXACT_STEPS and not systems.exact:
            point, systems.exact = _start(lattice), True
        point = _step(point, shares, diamonds, systems, weight)
        probabilities = np.exp(point.theta)
        values.append(float(shares @ point.theta - np.log(probabilities.sum())))
        gap, violation = point.masses @ point.slacks, -diamonds.log_odds(point.theta).min()
        residual = np.abs(shares + diamonds.transfer(point.masses) - probabilities).sum()
        if systems.exact and violation > max(gap, VIOLATION):
            weight = min(2 * weight, MAX_WEIGHT)
        errors = gap, residual, violation
        error = float(np.max(errors))
        patience = PATIENCE if error < least / 2 or least > NEARLY else patience - 1
        if error < least:
            best, least = point, error
        if not patience or np.less(errors, (GAP, RESIDUAL, VIOLATION)).all():
            break
    return best.theta, best.masses, values


def _start(lattice: Lattice) -> Iterate:
    """A convex function of the height is strictly inside: it gives every diamond the same slack."""
    diamonds, heights = lattice.diamonds, lattice.heights
    theta = (heights - heights.mean()) ** 2 / heights.max() ** 1.5
    theta -= np.log(np.exp(theta).sum())
    masses = np.exp(theta)[diamonds.corners].mean(axis=0) * diamonds.size / len(diamonds)
    return Iterate(theta, diamonds.log_odds(theta), masses)


def _step(
    point: Iterate, shares: Array, diamonds: Diamonds, systems: Systems, weight: float
) -> Iterate:
    s, masses = point.slacks, point.masses
    probabilities = np.maximum(np.exp(point.theta), SMALLEST)
    residual = shares + diamonds.transfer(masses) - probabilities
    drift = diamonds.log_odds(point.theta) - s
    cap = weight * (probabilities[diamonds.corners].mean(axis=0) + masses)
    weights = masses / (s + masses / cap)
    # The secant of exp up to t + Aᵀλ: its tangent gives steps too long upward, too short downward.
    secant = probabilities * exprel(np.log(np.maximum(1 + residual / probabilities, LOWEST_SECANT)))
    solve = systems.solver(secant, weights)

    def direction(change: Array) -> Iterate:
        """Newton's direction that changes each product λs by `change`."""
        pull = weights * (change / masses - drift)
        d_theta = solve(residual + diamonds.transfer(pull))
        d_masses = pull - weights * diamonds.log_odds(d_theta)
        return Iterate(d_theta, (change - s * d_masses) / masses, d_masses)

    gap = masses @ s
    predictor = direction(-masses * s)
    primal, dual = _longest_step(s, predictor.slacks), _longest_step(masses, predictor.masses)
    predicted_gap = (s + primal * predictor.slacks) @ (masses + dual * predictor.masses)
    target = gap * max((predicted_gap / gap) ** 3, 1e-3)
    move = direction(
        target / len(s) - masses * s - min(primal, dual) * predictor.slacks * predictor.masses
    )

    primal = min(
        _longest_step(STEP_FRACTION * s, move.slacks), MAX_RISE / max(move.theta.max(), MAX_RISE)
    )
    dual = _longest_step(STEP_FRACTION * masses, move.masses)
    return Iterate(
        point.theta + primal * move.theta, s + primal * move.slacks, masses + dual * move.masses
    )


def _longest_step(positive: Array, direction: Array) -> float:
    """The longest step, up to 1, that leaves nothing negative."""
    return 1 / max(1.0, float((-direction / positive).max()))
