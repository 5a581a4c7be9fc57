"""The best edge to add to a graph or drop from it, found without refitting every candidate.

Any positive definite W that equals R on a graph's edges and diagonal is dual feasible, so
−log det W − p bounds that graph's objective from above. Each candidate starts with a cheap bound.
The candidate with the highest bound gets a tighter one, and in the end a refit. Once a refitted
candidate is highest, it is the move that refitting them all would have chosen.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cvxgrad.aliases import Array, Name
from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse, log_det
from cvxgrad.gaussian.native import solve

# A move must raise the objective by more than the error of a refit, or the search could cycle.
LEAST_GAIN = 1e-9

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
        length = self.newton_steps(batch)[2]
        signed = np.where(self.adds[batch], length, -length)
        return np.where(self.adds[batch], -1, 1) * (signed + _log_one_minus(signed))

    def dual_point_bound(self, k: int) -> float:
        """The bound from W − WΔW, where Δ is Newton's step to neighbour `k`."""
        W = self.W - self.W @ self.direction(k) @ self.W
        W = np.where(self.mask_of(k), self.R, W)
        return -log_det(W) - len(W) - self.graph.objective

    def refit(self, k: int) -> Graph | None:
        """Neighbour `k` with its fit, or None if it has no maximum."""
        mask = self.mask_of(k)
        start = (self.K + self.direction(k)) * mask
        try:
            return Graph.fitted(self.R, mask, start if log_det(start) > -np.inf else self.K)
        except NoMLEError:
            return None

    def mask_of(self, k: int) -> Array:
        mask = self.graph.mask.copy()
        mask[self.i[k], self.j[k]] = mask[self.j[k], self.i[k]] = self.adds[k]
        return mask

    def direction(self, k: int) -> Array:
        """Newton's step Δ (p, p) from K toward the fit of neighbour `k`."""
        on_support, on_new_edge, _ = self.newton_steps(np.array([k]))
        half = np.zeros_like(self.K)
        half[self.support] = on_support[:, 0]
        half[self.i[k], self.j[k]] += on_new_edge[0]
        return half + half.T

    def newton_steps(self, batch: Array) -> tuple[Array, Array, Array]:
        """Newton's steps on the present support (m, b) and on the new edge (b,), and their lengths.

        The squared length is the score statistic of an addition, or the Wald statistic of a
        removal, times 2 / n.
        """
        i, j, adds = self.i[batch], self.j[batch], self.adds[batch]
        rows, columns = self.support
        dropped = (rows[:, None] == i) & (columns[:, None] == j)
        cross = np.where(adds, self.information(i, j), dropped)
        response = cho_solve(self.factor, cross, check_finite=False)
        explained = (cross * response).sum(axis=0)
        own = self.W[i, i] * self.W[j, j] + self.W[i, j] ** 2
        variance = np.maximum(np.where(adds, own - explained, explained), np.finfo(float).eps)
        signal = np.where(adds, self.W[i, j] - self.R[i, j], self.K[i, j])
        size = signal / variance
        return -response * size, adds * size, np.sqrt(2 * signal * size)

    def information(self, i: Array, j: Array) -> Array:
        """Wₖᵢ Wₗⱼ + Wₖⱼ Wₗᵢ, with a row for each (k, l) of the support."""
        rows, columns = self.support
        left, right = self.W[:, i], self.W[:, j]
        return left[rows] * right[columns] + right[rows] * left[columns]

    @cached_property
    def factor(self) -> tuple[Array, bool]:
        """The information on the support, factored after a shift as large as its rounding."""
        H = self.information(*self.support)
        H[np.diag_indices_from(H)] *= 1 + len(H) ** 2 * np.finfo(float).eps
        return cho_factor(H.T, overwrite_a=True, check_finite=False)


def _log_one_minus(x: Array) -> Array:
    return np.log1p(-x, out=np.full(len(x), -np.inf), where=x < 1)
