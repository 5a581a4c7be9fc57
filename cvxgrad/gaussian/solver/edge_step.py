"""One Newton step in the coordinates of `curvature`: which of them move, and how far.

A step works on the diagonal, the present edges, and the pairs whose Wᵢⱼ is furthest outside its
bounds. There the penalty is linear, and the sign of Kᵢⱼ is the constraint wₑ ≥ 0.
"""

from typing import NamedTuple

import numpy as np

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import EPS
from cvxgrad.gaussian.solver.curvature import curvature
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# Pairs that may join in one step, for each column.
JOINERS = 2

# Below this many entries to a column of K, pairs leave their bounds in clusters whose members are
# nearly the same coordinate, and that stalls conjugate gradients. So a pair then joins only if it
# is the worst of both its columns. Up to so many columns, a factorisation is a cheap way out.
THIN, THIN_COLUMNS = 7, 200

MAX_SOLVES = 20

# A step with gᵀd below this share of dᵀHd goes too far for a line search to accept it whole.
LEAST_SLOPE = 0.55


class Coordinates(NamedTuple):
    """The p diagonal entries, then the edges. `room` is how far each wₑ may fall."""

    i: Array
    j: Array
    sign: Array
    room: Array
    gradient: Array
    residual: float

    def entries(self, step: Array, p: int) -> Array:
        """Σₑ step[e] aₑ aₑᵀ, at the places (i, j)."""
        change = -self.sign * step
        change[:p] = np.bincount(self.i, step) + np.bincount(self.j[p:], step[p:], p)
        return change


def coordinates(S: Array, bounds: Bounds, K: Array, W: Array) -> Coordinates:
    """The coordinates that the next step may move, and the gradient along each."""
    p = len(S)
    G = W - S
    present = K != 0
    lower, upper = bounds.at()
    joining = ((lower > G) | (upper < G)) > present
    if p > THIN_COLUMNS and np.count_nonzero(present) < THIN * p:
        joining = _worst_in_each_row(G, bounds, W, joining, 1)
        joining = joining & joining.T
    elif np.count_nonzero(joining) > 2 * JOINERS * p:
        joining = _worst_in_each_row(G, bounds, W, joining, JOINERS)
        joining = joining | joining.T
    diagonal = np.arange(p)
    i, j = np.divmod(((present | joining) & (diagonal[:, None] < diagonal)).ravel().nonzero()[0], p)

    entries, slack, variance_slack = K[i, j], G[i, j], G.diagonal()
    sign = np.copysign(1.0, -np.where(entries, entries, slack))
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


def _worst_in_each_row(G: Array, bounds: Bounds, W: Array, joining: Array, count: int) -> Array:
    """A mask of the `count` joining pairs in each row that would gain most as edges."""
    deviation = np.sqrt(W.diagonal())
    chosen = np.zeros(W.shape, dtype=bool)
    for band in tiles(0, len(W)):
        lower, upper = bounds.at(band)
        excess = np.where(joining[band], np.maximum(lower - G[band], G[band] - upper), 0.0)
        excess /= np.maximum(deviation[band, None] * deviation - np.abs(W[band]), EPS)
        worst = np.argpartition(-excess, count, axis=1)[:, :count]
        np.put_along_axis(chosen[band], worst, True, axis=1)
    return chosen & joining


def bounded_step(W: Array, at: Coordinates) -> Array:
    """A step d ≥ −room that raises gᵀd − dᵀHd / 2, and maximises it if no bound is met.

    It needs H only as a product, and stops short of the exact answer. Coordinates that would cross
    their bounds are held at them: all at once, or if that does not gain, one after another.
    """
    H, g, floor = curvature(W, at.i, at.j, at.sign), at.gradient, -at.room
    for greedy in (True, False):
        step, residual, free = np.zeros(len(g)), g, (floor < 0) | (g > 0)
        for solves in range(MAX_SOLVES):
            ahead = H.solve(residual, free)
            blocked = (step + ahead < floor).nonzero()[0]
            if not len(blocked) and not solves:
                return ahead
            if len(blocked) and not greedy:
                reach = (floor - step)[blocked] / ahead[blocked]
                blocked, ahead = blocked[reach <= reach.min()], reach.min() * ahead
            free[blocked] = False
            step = np.where(free, np.maximum(step + ahead, floor), floor)
            residual = g - H.times(step)
            if not len(blocked):
                break
        if step @ g > LEAST_SLOPE * step @ (g - residual):
            break
    return step
