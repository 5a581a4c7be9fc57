"""The best edge to add to a graph or drop from it, found without refitting every candidate.

Any positive definite W that equals R on a graph's edges and diagonal is dual feasible, so
−log det W − p bounds that graph's objective from above. Each candidate starts with a cheap bound.
The candidate with the highest bound gets a tighter one, and in the end a refit. Once a refitted
candidate is highest, it is the move that refitting them all would have chosen.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_factor

from cvxgrad.aliases import Array, Name
from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse, log_det
from cvxgrad.gaussian.native import solve

# A move must raise the objective by more than the error of a refit, or the search could cycle.
LEAST_GAIN = 1e-9

# Rounding a K with a larger trace can move its inverse by the certificate's tolerance.
LARGEST_TRACE = 1e8

# Newton decrements are computed for this many candidates at a time, as one matrix product.
BATCH = 64

ONE_ENTRY, DECREMENT, DUAL_POINT = range(3)


@dataclass(frozen=True)
class Graph:
    """A graph as a boolean (p, p) mask that is true on the diagonal, with its fit."""

    mask: Array
    precision: Array
    objective: float

    @classmethod
    def fitted(
        cls,
        R: Array,
        mask: Array,
        start: Array | None = None,
        names: tuple[Name, ...] | None = None,
    ) -> "Graph":
        """Raises NoMLEError if the likelihood has no maximum on this graph."""
        solution = solve(
            R, Bounds.uniform(len(R), 0.0, 0.0).restricted(mask), start, LEAST_GAIN, names
        )
        return cls(mask, solution.precision, solution.objective)


class Neighbours:
    """The graphs that differ from `graph` in one of the pairs where `movable` (p, p) is true."""

    def __init__(self, R: Array, graph: Graph, movable: Array) -> None:
        self.R, self.graph = R, graph
        self.K, self.W = graph.precision, np.asarray(inverse(graph.precision))
        self.support = np.nonzero(np.triu(graph.mask))
        self.i, self.j = np.nonzero(np.triu(movable, 1))
        self.adds = ~graph.mask[self.i, self.j]
        self.steps: dict[int, tuple[Array, float]] = {}

    def best(self, price: float) -> Graph | None:
        """The neighbour that most raises objective − price × edges, or None if none does."""
        cost = np.where(self.adds, price, -price)
        gain = self.one_entry_bounds() - cost
        stage = np.full(len(gain), ONE_ENTRY)
        leader, to_beat = None, LEAST_GAIN
        while gain.max(initial=0.0) > to_beat:
            k = int(gain.argmax())
            if stage[k] == ONE_ENTRY:
                fresh = np.flatnonzero((stage == ONE_ENTRY) & (gain > to_beat))
                batch = fresh[np.argsort(-gain[fresh])[:BATCH]]
                gain[batch] = np.fmin(gain[batch], self.decrement_bounds(batch) - cost[batch])
                stage[batch] = DECREMENT
            elif stage[k] == DECREMENT:
                gain[k] = min(gain[k], self.dual_point_bound(k) - cost[k])
                stage[k] = DUAL_POINT
            else:
                gain[k], neighbour = -np.inf, self.refit(k)
                if neighbour and neighbour.objective - self.graph.objective - cost[k] > to_beat:
                    leader, to_beat = (
                        neighbour,
                        neighbour.objective - self.graph.objective - cost[k],
                    )
        return leader

    def one_entry_bounds(self) -> Array:
        """Bounds on each change in the objective, from moving Wᵢⱼ alone.

        For an addition it moves to Rᵢⱼ, and for a removal to where log det W is greatest.
        """
        i, j, K = self.i, self.j, self.K
        scale = K[i, i] * K[j, j]
        share = np.where(self.adds, (self.R - self.W)[i, j] ** 2 * scale, K[i, j] ** 2 / scale)
        return np.where(self.adds, -1, 1) * _log_one_minus(share)

    def decrement_bounds(self, batch: Array) -> Array:
        """Bounds from the length λ of Newton's step, as −log det is self-concordant.

        An addition gains at most −λ − log(1 − λ), and a removal loses at least λ − log(1 + λ).
        """
        length = self.newton_steps(batch)
        signed = np.where(self.adds[batch], length, -length)
        return np.where(self.adds[batch], -1, 1) * (signed + _log_one_minus(signed))

    def dual_point_bound(self, k: int) -> float:
        """The bound from W − WΔW, where Δ is Newton's step to neighbour `k`."""
        W = self.W - self.W @ self.direction(k) @ self.W
        W = np.where(self.mask_of(k), self.R, W)
        return -log_det(W) - len(W) - self.graph.objective

    def refit(self, k: int) -> Graph | None:
        """Neighbour `k` with its fit, or None if it has no maximum that doubles can certify."""
        mask = self.mask_of(k)
        start = (self.K + self.direction(k)) * mask
        try:
            found = Graph.fitted(self.R, mask, start if log_det(start) > -np.inf else self.K)
        except NoMLEError:
            return None
        return found if found.precision.trace() <= max(LARGEST_TRACE, self.K.trace()) else None

    def mask_of(self, k: int) -> Array:
        mask = self.graph.mask.copy()
        mask[self.i[k], self.j[k]] = mask[self.j[k], self.i[k]] = self.adds[k]
        return mask

    def direction(self, k: int) -> Array:
        """Newton's step Δ (p, p) from K toward the fit of neighbour `k`."""
        if k not in self.steps:
            self.newton_steps(np.array([k]))
        whitened, size = self.steps[k]
        half = np.zeros_like(self.K)
        half[self.support] = -size * blas.dtrsv(self.factor, whitened, lower=True, trans=True)
        half[self.i[k], self.j[k]] += self.adds[k] * size
        return half + half.T

    def newton_steps(self, batch: Array) -> Array:
        """The lengths of Newton's steps. The steps are kept half solved, as few are used.

        The squared length is the score statistic of an addition, or the Wald statistic of a
        removal, times 2 / n.
        """
        i, j, adds = self.i[batch], self.j[batch], self.adds[batch]
        rows, columns = self.support
        cross = self.information(i, j)
        cross[:, ~adds] = (rows[:, None] == i[~adds]) & (columns[:, None] == j[~adds])
        whitened = blas.dtrsm(1.0, self.factor, cross.T, side=1, lower=True, trans_a=True)
        explained = np.einsum("bm,bm->b", whitened, whitened)
        own = self.W[i, i] * self.W[j, j] + self.W[i, j] ** 2
        variance = np.maximum(np.where(adds, own - explained, explained), np.finfo(float).eps)
        signal = np.where(adds, self.W[i, j] - self.R[i, j], self.K[i, j])
        size = signal / variance
        self.steps.update(zip(batch.tolist(), zip(whitened, size, strict=True), strict=True))
        return np.sqrt(2 * signal * size)

    def information(self, i: Array, j: Array, first: int = 0) -> Array:
        """Wₖᵢ Wₗⱼ + Wₖⱼ Wₗᵢ, with a row for each (k, l) of the support from the `first` on."""
        rows, columns = (index[first:] for index in self.support)
        left, right = self.W.take(i, 1), self.W.take(j, 1)
        return left[rows] * right[columns] + right[rows] * left[columns]

    @cached_property
    def factor(self) -> Array:
        """The lower Cholesky factor of the information on the support, shifted by its rounding."""
        rows, columns = self.support
        H = np.empty((len(rows), len(rows)), order="F")
        for first in range(0, len(H), BATCH):  # A band of the lower triangle fits in the cache.
            band = slice(first, first + BATCH)
            H[first:, band] = self.information(rows[band], columns[band], first)
        H[np.diag_indices_from(H)] *= 1 + len(H) ** 2 * np.finfo(float).eps
        return cho_factor(H, lower=True, overwrite_a=True, check_finite=False)[0]


def _log_one_minus(x: Array) -> Array:
    return np.log1p(-x, out=np.full(len(x), -np.inf), where=x < 1)
