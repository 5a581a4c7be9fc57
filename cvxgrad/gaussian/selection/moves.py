"""The best edge to add to a graph or drop from it, found without refitting every candidate.

Any positive definite matrix that equals R on a graph's edges and diagonal is dual feasible, so it
bounds that graph's objective from above. Newton's step Δ from the present fit toward a neighbour's
gives such a matrix, W − WΔW. The candidate with the highest bound is refitted, until no bound is
above the best refit. That is the move that refitting them all would have chosen.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import blas

from cvxgrad.gaussian.linalg import EPS, log_det
from cvxgrad.gaussian.selection.neighbours import MIN_GAIN, Graph, Neighbours
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import ridged_cholesky, solve_factor, tiles

# Steps are computed for this many neighbours at a time, as one matrix product.
BATCH = 64

# Times the length of a step, this stands for no bound, so that the longest step is tried first.
UNBOUNDED = 1e100


def best_move(near: Neighbours, price: float) -> Graph | None:
    """The neighbour that raises objective − price × edges most, or None if none raises it."""
    cost, steps = np.where(near.adds, price, -price), NewtonSteps(near)
    gain = pair_bounds(near) - cost
    waiting = np.flatnonzero(gain > MIN_GAIN)
    waiting = waiting[np.argsort(-gain[waiting])]
    batches = [waiting[batch] for batch in tiles(0, len(waiting), BATCH)]
    bounded, best, to_beat = np.full(len(gain), -np.inf), None, MIN_GAIN
    while True:
        highest = bounded.max(initial=-np.inf)
        if batches and gain[batches[0][0]] > max(highest, to_beat):
            batch = batches.pop(0)
            bounded[batch] = np.fmin(gain[batch], steps.length_bounds(batch) - cost[batch])
            continue
        if highest <= to_beat:
            return best
        bounded[k := int(bounded.argmax())] = -np.inf
        if steps.bound(k) - cost[k] > to_beat and (found := near.refit(k)):
            net = found.objective - near.graph.objective - cost[k]
            if net > to_beat:
                best, to_beat = found, net


def pair_bounds(near: Neighbours) -> Array:
    """A first bound for every neighbour, which spares most of them a step.

    It is from moving only the pair's own two rows of W.
    """
    diagonal = near.K.diagonal()
    size = diagonal[near.i] * diagonal[near.j]
    squared_partial = near.signal**2 / size
    dropped = -2 * np.log1p(squared_partial) - _log_one_minus(squared_partial)
    return np.where(near.adds, -_log_one_minus(near.signal**2 * size), dropped)


class NewtonSteps:
    """Newton's steps from the fit of a graph toward those of its neighbours, from one factor.

    The `support` lists the diagonal and the edges.
    """

    def __init__(self, near: Neighbours) -> None:
        self.near, self.support = near, np.nonzero(np.triu(near.graph.mask))

    def bound(self, k: int) -> float:
        """The most by which neighbour `k` can raise the objective: from W (K − Δ) W."""
        near = self.near
        (variance,), whitened = self._variances(np.array([k]))
        half = np.zeros(near.K.shape)
        half[self.support] = -blas.dtrsv(self._factor, whitened[:, 0], lower=True, trans=True)
        half[near.i[k], near.j[k]] += near.adds[k]
        step = near.signal[k] / variance * (half + half.T)
        return near.log_det - log_det(near.K - step, overwrite=True)

    def statistics(self, batch: Array | slice) -> Array:
        """The score or Wald statistics for one row: about the size of each change."""
        return self.near.signal[batch] ** 2 / self._variances(batch)[0]

    def length_bounds(self, batch: Array) -> Array:
        """Looser bounds that need only a step's length λ, where λ² = Σ μ² for the spectrum of WΔ.

        Let f(x) = −x − log(1 − x). A removal loses at least f(−λ), as −log det is self-concordant.
        For an addition, the 2 x 2 block of the pair shows that one μ is above some a, which leaves
        f(−a) + f(√(λ² − a²)).
        """
        near, signal = self.near, self.near.signal[batch]
        length = np.sqrt(2 * self.statistics(batch))
        spread = np.maximum(1 - np.sign(signal) * near.W[near.i[batch], near.j[batch]], EPS)
        a = np.minimum(np.abs(signal) / spread, length)
        gained = _below_tangent(-a) + _below_tangent(np.sqrt(length**2 - a**2))
        bounds = np.where(near.adds[batch], gained, -_below_tangent(-length))
        return np.fmin(bounds, UNBOUNDED * length)

    def _variances(self, batch: Array | slice) -> tuple[Array, Array]:
        """The variances of the signals, and the steps half solved."""
        W, (rows, columns) = self.near.W, self.support
        i, j, adds = self.near.i[batch], self.near.j[batch], self.near.adds[batch]
        cross = self._information(i, j)
        cross[:, ~adds] = (rows[:, None] == i[~adds]) & (columns[:, None] == j[~adds])
        whitened = solve_factor(self._factor, cross)
        explained = np.einsum("mb,mb->b", whitened, whitened)
        own = W[i, i] * W[j, j] + W[i, j] ** 2
        return np.maximum(np.where(adds, own - explained, explained), EPS), whitened

    def _information(self, i: Array, j: Array, first: int = 0) -> Array:
        """Wₖᵢ Wₗⱼ + Wₖⱼ Wₗᵢ, with a row for each (k, l) of the support from the `first` on."""
        rows, columns = (index[first:] for index in self.support)
        left, right = self.near.W.take(i, 1), self.near.W.take(j, 1)
        return left[rows] * right[columns] + right[rows] * left[columns]

    @cached_property
    def _factor(self) -> Array:
        """The lower Cholesky factor of the information on the support."""
        rows, columns = self.support
        H = np.zeros((len(rows), len(rows)), order="F")
        for band in tiles(0, len(H), BATCH):  # A band of the lower triangle fits in the cache.
            H[band.start :, band] = self._information(rows[band], columns[band], band.start)
        return ridged_cholesky(H.T)


def _log_one_minus(x: Array) -> Array:
    """log(1 − x), or −∞."""
    return np.log1p(-x, out=np.full(x.shape, -np.inf), where=x < 1)


def _below_tangent(x: Array) -> Array:
    """f(x): how far log(1 − x) lies below its tangent at 0."""
    return -x - _log_one_minus(x)
