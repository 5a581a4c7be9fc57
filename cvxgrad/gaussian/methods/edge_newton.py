"""Newton's method on the primal, in the coordinates of `curvature`.

Each step works on the diagonal, the present edges, and the pairs whose Wᵢⱼ is furthest outside its
bounds. There the penalty is linear, and the sign of Kᵢⱼ is the constraint wₑ ≥ 0. The method needs
no feasible W, and is not slowed by correlations near 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from cvxgrad.aliases import Array
from cvxgrad.dense import cholesky, factor_inverse, factor_log_det
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import SINGULAR, bands
from cvxgrad.gaussian.methods.curvature import Curvature, curvature
from cvxgrad.gaussian.methods.progress import Progress, accuracy_needed
from cvxgrad.solvers import Settings

MOST_STEPS = 200
MOST_DIAGONAL_STEPS = 8
SHORTEST_STEP = 1e-12

# The share of the predicted gain that a step must deliver.
ARMIJO = 0.1

# Bounds at which one step may stop in turn. Each costs a solve.
MOST_STOPS = 20

# Each gains at least the accuracy of conjugate gradients.
CORRECTIONS = 3

# Below this squared decrement, self-concordance guarantees that the full step gains. It is then
# taken untested, since the gain may be less than the rounding of log det.
FULL_STEP = 0.04

# Below this squared decrement, steps that no longer shrink it are working on rounding errors.
NOISE = 1e-8
MOST_STALLS = 4

# Rounding K to doubles moves its inverse by about this much, times the trace of K.
ROUNDING = 1e-15

# Fitted variances this many times too large mean that K is nearly singular. Newton's steps would
# creep along that boundary, so K is first moved away from it.
INFLATED = 2.0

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
    """Climb from a K whose signs are allowed. It need not be definite, and is overwritten."""
    factor = _make_definite(K)
    linear = float(np.vdot(S, K)) + bounds.penalty(K)
    multiple = len(S) / linear if linear > 0 else 1.0  # The best multiple of K.
    K *= multiple
    factor *= multiple**0.5
    log_det, linear = factor_log_det(factor), multiple * linear
    values = [log_det - linear]
    smallest, stalls, best, best_residual = np.inf, 0, K, np.inf
    for _ in range(min(settings.max_iter or MOST_STEPS, MOST_STEPS)):
        W = factor_inverse(factor)
        if W.diagonal().sum() > INFLATED * len(W):
            # The mean of the best steps in each Kᵢᵢ alone, which climbs since log det is concave.
            ridge = np.maximum(1 - 1 / W.diagonal(), 0.0) / len(W)
            K.ravel()[:: len(K) + 1] += ridge
            factor = _make_definite(K)
            log_det, linear = factor_log_det(factor), linear + ridge.sum()
            W = factor_inverse(factor)
        at = _coordinates(S, bounds, K, W)
        if at.residual <= settings.tol and at.residual <= accuracy_needed(K, settings.tol):
            return Progress(K, len(values) - 1, True, tuple(values))
        step = _bounded_step(curvature(W, at.i, at.j, at.sign), at.gradient, at.room)
        decrement = float(step @ at.gradient)
        if smallest / 2 < decrement < NOISE or not decrement > 0:
            if at.residual < best_residual:
                best, best_residual = K.copy(), at.residual
            if (stalls := stalls + 1) == MOST_STALLS:
                at_rounding = best_residual < ROUNDING * np.trace(K)
                return Progress(best, len(values) - 1, at_rounding, tuple(values))
        smallest = min(smallest, decrement)

        # Along the step, tr(SK) and the penalty are linear, with this slope.
        change = _as_matrix(at, step, len(S))
        slope = float(np.vdot(W, change)) - decrement
        length, factor = _line_search(K, log_det, change, slope, decrement)
        if not length:
            break
        K += length * change
        log_det, linear = factor_log_det(factor), linear + length * slope
        values.append(log_det - linear)
        del change
    return Progress(K, len(values) - 1, False, tuple(values))


def with_matched_variances(K: Array) -> Array:
    """K after Newton steps on its diagonal alone, in place.

    Stalled sweeps leave K's smallest eigenvalues far off. These steps mend them at a fraction of
    the cost of steps that also move the edges.
    """
    factor = _make_definite(K)
    for _ in range(MOST_DIAGONAL_STEPS):
        log_det, W = factor_log_det(factor), factor_inverse(factor)
        gradient = W.diagonal() - 1
        W *= W
        if (root := cholesky(W, overwrite=True)) is None:
            break
        step = lapack.dpotrs(root, gradient, lower=True)[0]
        del W, root
        if not (decrement := float(step @ gradient)) > FULL_STEP:
            break
        length, factor = _line_search(K, log_det, np.diag(step), step.sum(), decrement)
        if not length:
            break
        K.ravel()[:: len(K) + 1] += length * step
    return K


def corrected_inverse(S: Array, bounds: Bounds, K: Array, W: Array) -> Array:
    """W = K⁻¹, moved onto its bounds by the Newton steps Δ that are too fine for K to hold.

    A step changes W by −WΔW. Where K is large, that harms log det W far less than clipping does.
    """
    for _ in range(CORRECTIONS):
        at = _coordinates(S, bounds, K, W)
        step = _bounded_step(curvature(W, at.i, at.j, at.sign), at.gradient, at.room)
        if not 0 < step @ at.gradient < FULL_STEP:
            break
        change = W @ _as_matrix(at, step, len(S)) @ W
        W = W - (change + change.T) / 2
    return W


def _line_search(
    K: Array, log_det: float, change: Array, slope: float, decrement: float
) -> tuple[float, Array]:
    """A step length, 0 if none will do, and the Cholesky factor at its end."""
    length = 1.0
    while length > SHORTEST_STEP:
        factor = cholesky(K + length * change, overwrite=True)
        if factor is not None and (
            decrement < FULL_STEP
            or factor_log_det(factor) - log_det > length * (slope + ARMIJO * decrement)
        ):
            return length, factor
        length /= 2
    return 0.0, K


def _make_definite(K: Array) -> Array:
    """Add a ridge to K if it needs one, and return its Cholesky factor."""
    ridge = 0.01
    while (factor := cholesky(K)) is None:
        K.ravel()[:: len(K) + 1] += ridge
        ridge *= 3
    return factor


def _coordinates(S: Array, bounds: Bounds, K: Array, W: Array) -> Coordinates:
    """The coordinates that the next step may move, and the gradient along each."""
    p = len(S)
    G = W - S
    present = K != 0
    lower, upper = bounds.rows(slice(None))
    joining = ((lower > G) | (upper < G)) > present
    if np.count_nonzero(joining) > 2 * JOINERS * p:
        joining = _worst_in_each_row(G, bounds, W, joining)
    diagonal = np.arange(p)
    i, j = ((present | joining) & (diagonal[:, None] < diagonal)).nonzero()

    entries, slack, variance_slack = K[i, j], G[i, j], G.diagonal()
    sign = np.copysign(1.0, -np.where(entries, entries, slack))
    if not bounds.is_uniform:
        lower, upper = bounds.at(i, j)
    slack -= np.where(sign > 0, lower, upper)
    return Coordinates(
        np.concatenate((diagonal, i)),
        np.concatenate((diagonal, j)),
        np.concatenate((np.zeros(p), sign)),
        np.concatenate((np.full(p, np.inf), np.where(lower < upper, np.abs(entries), np.inf))),
        np.concatenate((variance_slack, variance_slack[i] + variance_slack[j] - 2 * sign * slack)),
        np.abs(np.concatenate((variance_slack, slack))).max(),
    )


def _worst_in_each_row(G: Array, bounds: Bounds, W: Array, joining: Array) -> Array:
    """A symmetric mask of those `joining` pairs that would gain most as edges."""
    deviation = np.sqrt(W.diagonal())
    chosen = np.zeros(W.shape, dtype=bool)
    for band in bands(len(W)):
        lower, upper = bounds.rows(band)
        excess = np.where(joining[band], np.maximum(lower - G[band], G[band] - upper), 0.0)
        excess /= deviation[band, None] * deviation + SINGULAR - np.abs(W[band])
        rows = np.arange(len(excess))
        for _ in range(JOINERS):
            worst = excess.argmax(axis=1)
            chosen[band][rows, worst] |= excess[rows, worst] > 0
            excess[rows, worst] = 0.0
    return chosen | chosen.T


def _bounded_step(H: Curvature, gradient: Array, room: Array) -> Array:
    """A step d ≥ −room that raises gᵀd − dᵀHd / 2, and maximises it if no bound is met.

    Coordinates that would pass their bound are held at it, all at once. If the result does not
    climb, the step instead stops at each bound in turn, which is slower but always climbs.
    """
    first = H.solve(gradient, None)
    held = first < -room
    if not np.count_nonzero(held):
        return first
    step = first
    while True:
        step = np.where(held, -room, step)
        residual = gradient - H.times(step)
        step += H.solve(residual, (~held).nonzero()[0])
        passing = step < -room
        if not np.count_nonzero(passing):
            break
        held |= passing
    if step @ gradient > 0.55 * (step @ H.times(step)):
        return step

    step, held, ahead = np.zeros(len(room)), np.zeros(len(room), dtype=bool), first
    for _ in range(MOST_STOPS):
        blocked = np.flatnonzero(step + ahead < -room)
        if not len(blocked):
            return step + ahead
        reach = (room + step)[blocked] / -ahead[blocked]
        held[blocked[reach <= reach.min()]] = True
        step = np.where(held, -room, np.maximum(step + reach.min() * ahead, -room))
        ahead = H.solve(gradient - H.times(step), np.flatnonzero(~held))
    return step


def _as_matrix(at: Coordinates, step: Array, p: int) -> Array:
    """Σₑ step[e] aₑ aₑᵀ."""
    change = np.zeros((p, p))
    change[at.i, at.j] = change[at.j, at.i] = -at.sign * step
    change.ravel()[:: p + 1] = np.bincount(at.i, step) + np.bincount(at.j[p:], step[p:], p)
    return change
