"""Newton's method on the primal, in the coordinates of `curvature`.

Each step works on the diagonal, the present edges, and the pairs whose Wᵢⱼ is furthest outside its
bounds. There the penalty is linear, and the sign of Kᵢⱼ is the constraint wₑ ≥ 0. The method needs
no feasible W, and is not slowed by correlations near 1.
"""

from typing import NamedTuple

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.curvature import Curvature, curvature
from cvxgrad.gaussian.linalg import bands, cholesky, factor_inverse, factor_log_det
from cvxgrad.gaussian.progress import Progress, accuracy_needed
from cvxgrad.solvers import Settings

MOST_STEPS = 200
MOST_STOPS = 20

# Below this squared decrement, self-concordance guarantees that the full step gains. It is then
# taken untested, since the gain may be less than the rounding of log det.
FULL_STEP = 0.04

# Below this squared decrement, steps that no longer shrink it are working on rounding errors.
NOISE = 1e-9

# Pairs that may join in one step, for each column.
JOINERS = 2


class Coordinates(NamedTuple):
    """The p diagonal entries, then the edges. `room` is how far each wₑ may fall."""

    i: Array
    j: Array
    sign: Array
    room: Array
    gradient: Array
    residual: float


def newton(S: Array, bounds: Bounds, K: Array, settings: Settings) -> Progress:
    """Climb from a K whose signs are allowed. It need not be positive definite."""
    tol = settings.tol
    K, factor = _positive_definite(K)
    linear = float(np.vdot(S, K)) + bounds.penalty(K)
    multiple = len(S) / linear if linear > 0 else 1.0  # The best multiple of K.
    K = multiple * K
    factor *= multiple**0.5
    log_det = factor_log_det(factor)
    values = [log_det - multiple * linear]
    above = ~np.tri(len(S), dtype=bool)
    best, stalls = np.inf, 0
    for _ in range(min(settings.max_iter or MOST_STEPS, MOST_STEPS)):
        W = factor_inverse(factor)
        at = _coordinates(S, bounds, K, W, above)
        if at.residual <= tol and at.residual <= accuracy_needed(K, tol):
            return Progress(K, len(values) - 1, True, tuple(values))
        step = _bounded_step(curvature(W, at.i, at.j, at.sign), at.gradient, at.room)
        decrement = float(step @ at.gradient)
        stalls += best / 2 < decrement < NOISE or not decrement > 0
        best = min(best, decrement)
        if stalls > 2:
            break

        change = _as_matrix(at, step, len(S))
        cost = float(np.vdot(W, change)) - decrement
        del W
        length = 1.0
        while True:
            trial = K + length * change
            if (factor := cholesky(trial)) is not None:
                new_log_det = factor_log_det(factor)
                gain = new_log_det - log_det - length * cost
                if decrement < FULL_STEP or gain > 0.1 * length * decrement:
                    break
            length /= 2
            if length < 1e-12:
                return Progress(K, len(values) - 1, False, tuple(values))
        K, log_det = trial, new_log_det
        values.append(values[-1] + gain)
    return Progress(K, len(values) - 1, False, tuple(values))


def _positive_definite(K: Array) -> tuple[Array, Array]:
    """K, with a ridge if it needs one, and its Cholesky factor."""
    ridge = 0.01
    while (factor := cholesky(K)) is None:
        K = K + np.diag(np.full(len(K), ridge))
        ridge *= 3
    return K, factor


def _coordinates(S: Array, bounds: Bounds, K: Array, W: Array, above: Array) -> Coordinates:
    """The coordinates that the next step may move, and the gradient along each."""
    p = len(S)
    G = W - S
    excess = np.maximum(bounds.lower - G, G - bounds.upper)
    present = K != 0
    excess[present] = 0.0
    joining = excess > 0
    if np.count_nonzero(joining) > 2 * JOINERS * p:
        joining = _worst_in_each_row(excess, W)
    i, j = ((present | joining) & above).nonzero()

    entries, slack, variance_slack = K[i, j], G[i, j], G.diagonal()
    sign = np.copysign(1.0, -np.where(entries, entries, slack))
    lower, upper = bounds.at(i, j)
    slack -= np.where(sign > 0, lower, upper)
    diagonal = np.arange(p)
    return Coordinates(
        np.concatenate((diagonal, i)),
        np.concatenate((diagonal, j)),
        np.concatenate((np.zeros(p), sign)),
        np.concatenate((np.full(p, np.inf), np.where(lower < upper, np.abs(entries), np.inf))),
        np.concatenate((variance_slack, variance_slack[i] + variance_slack[j] - 2 * sign * slack)),
        np.abs(np.concatenate((variance_slack, slack))).max(),
    )


def _worst_in_each_row(excess: Array, W: Array) -> Array:
    """A symmetric mask of the pairs that would gain most as edges. `excess` is used up."""
    rows = np.arange(len(W))
    deviation = np.sqrt(W.diagonal())
    for band in bands(len(W)):
        excess[band] /= np.outer(deviation[band], deviation) * (1 + 1e-12) - np.abs(W[band])
    chosen = np.zeros(W.shape, dtype=bool)
    for _ in range(JOINERS):
        worst = excess.argmax(axis=1)
        chosen[rows, worst] |= excess[rows, worst] > 0
        excess[rows, worst] = 0.0
    return chosen | chosen.T


def _bounded_step(H: Curvature, gradient: Array, room: Array) -> Array:
    """A step d ≥ −room that raises gᵀd − dᵀHd / 2, and maximises it if no bound is met.

    Coordinates that would pass their bound are held at it, all at once. If the result does not
    climb, the step instead stops at each bound in turn, which is slower but always climbs.
    """
    first = H.solve(gradient, None)
    held = first < -room
    if not held.any():
        return first
    step = first
    while True:
        step = np.where(held, -room, step)
        residual = gradient - H.times(step)
        step += H.solve(residual, np.flatnonzero(~held))
        passing = step < -room
        if not passing.any():
            break
        held |= passing
    if step @ gradient > 0.55 * (step @ H.times(step)):
        return step

    step, held, ahead = np.zeros(len(room)), np.zeros(len(room), dtype=bool), first
    for _ in range(MOST_STOPS):
        passing = np.flatnonzero(step + ahead < -room)
        if not len(passing):
            return step + ahead
        reach = (room + step)[passing] / -ahead[passing]
        held[passing[reach <= reach.min()]] = True
        step = np.where(held, -room, np.maximum(step + reach.min() * ahead, -room))
        ahead = H.solve(gradient - H.times(step), np.flatnonzero(~held))
    return step


def _as_matrix(at: Coordinates, step: Array, p: int) -> Array:
    """Σₑ step[e] aₑ aₑᵀ."""
    change = np.zeros((p, p))
    change[at.i, at.j] = change[at.j, at.i] = -at.sign * step
    change.ravel()[:: p + 1] = np.bincount(at.i, step) + np.bincount(at.j[p:], step[p:], p)
    return change
