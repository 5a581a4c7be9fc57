"""Newton's steps from the fit of a graph toward the fits of its neighbours, all from one factor.

A step is a vector over the `support`, which lists the diagonal and the edges, and then the pair.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from cvxgrad.gaussian.linalg import inverse_and_log_det
from cvxgrad.gaussian.linalg import EPS
from cvxgrad.gaussian.selection.neighbours import MAX_TRACE, Graph, Neighbours
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky, tiles

# Steps are computed for this many neighbours at a time, as one matrix product.
BATCH = 64

# A refit ends at this squared decrement. The next bounds are then off by about its root times
# the length of a step. If so many steps do not reach it, the usual solver takes over.
SETTLED, MAX_STEPS = 1e-15, 40

# From this squared decrement on, the curvature at K says too little of that at the new fit.
FAR = 10.0


class NewtonSteps:
    """For the graphs of `near`."""

    def __init__(self, near: Neighbours) -> None:
        self.near, self.support = near, np.nonzero(np.triu(near.graph.mask))

    def variances(self, batch: Array) -> tuple[Array, Array]:
        """The variances of the score or Wald statistics, and the steps half solved."""
        W, (rows, columns) = self.near.W, self.support
        i, j, adds = self.near.i[batch], self.near.j[batch], self.near.adds[batch]
        cross = self._information(i, j)
        cross[:, ~adds] = (rows[:, None] == i[~adds]) & (columns[:, None] == j[~adds])
        if len(batch) == 1:  # The routine for matrices would first copy the factor.
            whitened = blas.dtrsv(self._factor, cross[:, 0], lower=True)[None]
        else:
            whitened = blas.dtrsm(1.0, self._factor, cross.T, side=1, lower=True, trans_a=True)
        explained = np.einsum("bm,bm->b", whitened, whitened)
        own = W[i, i] * W[j, j] + W[i, j] ** 2
        return np.maximum(np.where(adds, own - explained, explained), EPS), whitened

    def toward(self, k: int) -> tuple[Array, float]:
        """The step toward neighbour `k` is this vector, times its signal over this variance."""
        (variance,), (whitened,) = self.variances(np.array([k]))
        rest = blas.dtrsv(self._factor, whitened, lower=True, trans=True)
        return np.append(-rest, self.near.adds[k]), variance

    def matrix(self, k: int, step: Array) -> Array:
        """The change (p, p) in K."""
        half = np.zeros(self.near.K.shape)
        half[self.support] = step[:-1]
        half[self.near.i[k], self.near.j[k]] += step[-1]
        return half + half.T

    def refit(self, k: int) -> Graph | None:
        """As `Neighbours.refit`, by BFGS from the curvature at K: it minds no correlation."""
        near, mask, (unit, variance) = self.near, self.near.mask(k), self.toward(k)
        at = np.append(self.support[0], near.i[k]), np.append(self.support[1], near.j[k])
        border = unit / (variance if near.adds[k] else -variance)
        secants: list[tuple[Array, Array]] = []
        start, before = near.K, None
        position, step = np.zeros(len(unit)), near.signal[k] / variance * unit
        for _ in range(MAX_STEPS if 2 * near.signal[k] ** 2 < FAR * variance else 0):
            K = (near.K + self.matrix(k, position + step)) * mask
            W, log_det = inverse_and_log_det(K)
            if W is None:
                step = step / 2
                continue
            start, gradient = K, (W[at] - near.R[at]) * mask[at]
            if before is not None and (bend := step @ (before - gradient)) > 0:
                secants.append((step / bend**0.5, (before - gradient) / bend**0.5))
            position, before = position + step, gradient
            step = _bfgs(gradient, secants, lambda g: self._solved(g) + unit @ g * border)
            if (decrement := 2 * abs(step @ gradient)) < SETTLED:
                if len(K) * K.trace() > MAX_TRACE:  # The test of existence may yet refuse it.
                    break
                return Graph(mask, K, log_det - float(np.vdot(near.R, K)))
            step /= max(1.0, decrement**0.5)
        return near.refit(k, start)

    def _solved(self, gradient: Array) -> Array:
        """Newton's step on the support alone."""
        half = blas.dtrsv(self._factor, gradient[:-1], lower=True)
        return np.append(blas.dtrsv(self._factor, half, lower=True, trans=True), 0.0)

    def _information(self, i: Array, j: Array, first: int = 0) -> Array:
        """Wₖᵢ Wₗⱼ + Wₖⱼ Wₗᵢ, with a row for each (k, l) of the support from the `first` on."""
        rows, columns = (index[first:] for index in self.support)
        left, right = self.near.W.take(i, 1), self.near.W.take(j, 1)
        return left[rows] * right[columns] + right[rows] * left[columns]

    @cached_property
    def _factor(self) -> Array:
        """The lower Cholesky factor of the information on the support.

        Its condition is the square of W's. If rounding leaves it indefinite, the diagonal grows
        as little as will do, since that makes Newton's steps too short.
        """
        rows, columns = self.support
        H, shift = np.zeros((len(rows), len(rows)), order="F"), EPS
        while True:
            for band in tiles(0, len(H), BATCH):  # A band of the lower triangle fits in the cache.
                H[band.start :, band] = self._information(rows[band], columns[band], band.start)
            H[np.diag_indices_from(H)] *= 1 + shift
            if (factor := cholesky(H.T, overwrite=True)) is not None:
                return factor
            shift *= 2 * len(H)


def _bfgs(
    gradient: Array, secants: list[tuple[Array, Array]], solved: Callable[[Array], Array]
) -> Array:
    """The step of `solved`, corrected by earlier steps s and falls y of the gradient, sᵀy = 1."""
    if not secants:
        return solved(gradient)
    s, y = secants[-1]
    along = s @ gradient
    rest = _bfgs(gradient - along * y, secants[:-1], solved)
    return rest + (along - y @ rest) * s
