"""The best edge to add to a graph or drop from it, found without refitting every candidate.

Any positive definite W that equals R on a graph's edges and diagonal is dual feasible, so
−log det W − p bounds that graph's objective from above. Each candidate starts with a cheap bound.
The candidate with the highest bound gets a tighter one, and in the end a refit. Once a refitted
candidate is highest, it is the move that refitting them all would have chosen.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from cvxgrad.aliases import Array, Name
from cvxgrad.dense import cholesky, factor_log_det, tiles
from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse_and_log_det, log_det
from cvxgrad.gaussian.native import solve
from cvxgrad.gaussian.refinement import EPS

# A move must raise the objective by more than the error of a refit, or the search could cycle.
LEAST_GAIN = 1e-9

# Rounding a K with a larger trace can move its inverse by the certificate's tolerance.
LARGEST_TRACE = 1e8

# Newton decrements are computed for this many candidates at a time, as one matrix product.
BATCH = 64


REGRESSION, DECREMENT, DUAL_POINT = range(3)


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
        W, self.log_det = inverse_and_log_det(graph.precision)
        self.K, self.W = graph.precision, np.asarray(W)
        self.support = np.nonzero(np.triu(graph.mask))
        self.i, self.j = np.nonzero(np.triu(movable, 1))
        self.adds = ~graph.mask[self.i, self.j]

    def best(self, price: float) -> Graph | None:
        """The neighbour that most raises objective − price × edges, or None if none does."""
        cost = np.where(self.adds, price, -price)
        gain = self.regression_bounds() - cost
        moves = np.flatnonzero(gain > LEAST_GAIN)
        gain, cost, stage = gain[moves], cost[moves], np.full(len(moves), REGRESSION)
        leader, to_beat = None, LEAST_GAIN
        while gain.max(initial=0.0) > to_beat:
            k = int(gain.argmax())
            if stage[k] == REGRESSION:
                fresh = np.flatnonzero((stage == REGRESSION) & (gain > to_beat))
                batch = fresh[np.argsort(-gain[fresh])[:BATCH]]
                bounds = self.decrement_bounds(moves[batch])
                gain[batch], stage[batch] = np.fmin(gain[batch], bounds - cost[batch]), DECREMENT
            elif stage[k] == DECREMENT:
                gain[k] = min(gain[k], self.dual_point_bound(moves[k]) - cost[k])
                stage[k] = DUAL_POINT
            else:
                gain[k], found = -np.inf, self.refit(moves[k])
                if found and (net := found.objective - self.graph.objective - cost[k]) > to_beat:
                    leader, to_beat = found, net
        return leader

    def regression_bounds(self) -> Array:
        """Bounds on each change in the objective, from moving one row of W alone.

        The best row i is the regression of column i on its new neighbours, and log det W changes
        as the log of the variance that this leaves.
        """
        i, j, K = self.i, self.j, self.K
        precisions = K.diagonal()[:, None] * self.precisions_given_neighbours()
        scale = np.minimum(precisions[i, j], precisions[j, i])
        explained = np.where(
            self.adds, (self.R - self.W)[i, j] ** 2 * scale, -(K[i, j] ** 2) / scale
        )
        return -_log_one_minus(explained)

    def precisions_given_neighbours(self) -> Array:
        """[i, j]: one over the variance of j given the other neighbours of i. It is at most Kⱼⱼ."""
        W, least = self.W, 1 / self.K.diagonal()
        variances = np.zeros(W.shape)
        for i, row in enumerate(self.graph.mask & ~np.eye(len(W), dtype=bool)):
            rows = W.take(near := row.nonzero()[0], 0)
            if len(near) and (factor := cholesky(rows.take(near, 1))) is not None:
                root = lapack.dtrtri(factor, lower=True)[0]
                whitened = root @ rows
                variances[i] = W.diagonal() - np.einsum("kj,kj->j", whitened, whitened)
                variances[i, near] = 1 / np.einsum("kj,kj->j", root, root)
        return 1 / np.maximum(variances, least)

    def decrement_bounds(self, batch: Array) -> Array:
        """Bounds from the length λ of Newton's step Δ. Let f(x) = −x − log(1 − x).

        A removal loses at least f(−λ), as −log det is self-concordant. An addition gains at most
        Σ f(μ) over the eigenvalues of ΔW, whose squares sum to λ². The 2 x 2 block of the pair
        shows that one is below some −a, so that is at most f(−a) + f(√(λ² − a²)).
        """
        length, pairs = self.newton_steps(batch)[0], (self.i[batch], self.j[batch])
        shift = self.R[pairs] - self.W[pairs]
        spread = np.maximum(1 + np.sign(shift) * self.W[pairs], EPS)
        a = np.minimum(np.abs(shift) / spread, length)
        gained = _below_tangent(-a) + _below_tangent(np.sqrt(length**2 - a**2))
        return np.where(self.adds[batch], gained, -_below_tangent(-length))

    def dual_point_bound(self, k: int) -> float:
        """The bound from W − WΔW = W (K − Δ) W, where Δ is Newton's step to neighbour `k`."""
        factor = cholesky(self.K - self.direction(k), overwrite=True)
        return np.inf if factor is None else self.log_det - factor_log_det(factor)

    def refit(self, k: int) -> Graph | None:
        """Neighbour `k` with its fit, or None if it has no maximum that doubles can certify."""
        mask = self.graph.mask.copy()
        mask[self.i[k], self.j[k]] = mask[self.j[k], self.i[k]] = self.adds[k]
        start = (self.K + self.direction(k)) * mask
        try:
            found = Graph.fitted(self.R, mask, start if log_det(start) > -np.inf else self.K)
        except NoMLEError:
            return None
        return found if found.precision.trace() <= max(LARGEST_TRACE, self.K.trace()) else None

    def direction(self, k: int) -> Array:
        """Newton's step Δ (p, p) from K toward the fit of neighbour `k`."""
        _, (size,), (whitened,) = self.newton_steps(np.array([k]))
        half = np.zeros(self.K.shape)
        half[self.support] = -size * blas.dtrsv(self.factor, whitened, lower=True, trans=True)
        half[self.i[k], self.j[k]] += self.adds[k] * size
        return half + half.T

    def newton_steps(self, batch: Array) -> tuple[Array, Array, Array]:
        """The lengths of Newton's steps, their sizes on the pairs, and the rest half solved.

        The squared length is the score statistic of an addition, or the Wald statistic of a
        removal, times 2 / n.
        """
        i, j, adds = self.i[batch], self.j[batch], self.adds[batch]
        rows, columns = self.support
        cross = self.information(i, j)
        cross[:, ~adds] = (rows[:, None] == i[~adds]) & (columns[:, None] == j[~adds])
        if len(batch) == 1:  # The routine for matrices would first copy the factor.
            whitened = blas.dtrsv(self.factor, cross[:, 0], lower=True)[None]
        else:
            whitened = blas.dtrsm(1.0, self.factor, cross.T, side=1, lower=True, trans_a=True)
        explained = np.einsum("bm,bm->b", whitened, whitened)
        own = self.W[i, i] * self.W[j, j] + self.W[i, j] ** 2
        variance = np.maximum(np.where(adds, own - explained, explained), EPS)
        signal = np.where(adds, self.W[i, j] - self.R[i, j], self.K[i, j])
        size = signal / variance
        return np.sqrt(2 * signal * size), size, whitened

    def information(self, i: Array, j: Array, first: int = 0) -> Array:
        """Wₖᵢ Wₗⱼ + Wₖⱼ Wₗᵢ, with a row for each (k, l) of the support from the `first` on."""
        rows, columns = (index[first:] for index in self.support)
        left, right = self.W.take(i, 1), self.W.take(j, 1)
        return left[rows] * right[columns] + right[rows] * left[columns]

    @cached_property
    def factor(self) -> Array:
        """The lower Cholesky factor of the information on the support.

        Its condition is the square of W's. If rounding leaves it indefinite, the diagonal grows
        as little as will do, since that makes Newton's steps too short.
        """
        rows, columns = self.support
        H, shift = np.zeros((len(rows), len(rows)), order="F"), EPS
        while True:
            for band in tiles(0, len(H), BATCH):  # A band of the lower triangle fits in the cache.
                H[band.start :, band] = self.information(rows[band], columns[band], band.start)
            H[np.diag_indices_from(H)] *= 1 + shift
            if (factor := cholesky(H.T, overwrite=True)) is not None:
                return factor
            shift *= 2 * len(H)


def _log_one_minus(x: Array) -> Array:
    return np.log1p(-x, out=np.full(len(x), -np.inf), where=x < 1)


def _below_tangent(x: Array) -> Array:
    """How far log(1 − x) lies below its tangent at 0."""
    return -x - _log_one_minus(x)
