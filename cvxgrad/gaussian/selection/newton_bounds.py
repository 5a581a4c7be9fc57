"""Bounds on what one edge changes in the objective, from Newton's step toward the new fit.

They need the factor of a matrix with a row for every edge, but stay tight where correlations are
near 1, as those of `row_bounds` do not.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import blas

from cvxgrad.aliases import Array
from cvxgrad.dense import cholesky, factor_log_det, tiles
from cvxgrad.gaussian.refinement import EPS
from cvxgrad.gaussian.selection.neighbours import Neighbours
from cvxgrad.gaussian.selection.row_bounds import log_one_minus

# Newton's steps are computed for this many candidates at a time, as one matrix product.
BATCH = 64


class NewtonBounds:
    """For the graphs of `near`. The `support` lists the diagonal and the edges."""

    def __init__(self, near: Neighbours) -> None:
        self.R, self.K, self.W, self.log_det = near.R, near.K, near.W, near.log_det
        self.i, self.j, self.adds = near.i, near.j, near.adds
        self.support = np.nonzero(np.triu(near.graph.mask))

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


def _below_tangent(x: Array) -> Array:
    """How far log(1 − x) lies below its tangent at 0."""
    return -x - log_one_minus(x)
