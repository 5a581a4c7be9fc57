"""Bounds on what one edge changes in the objective, from dual points that differ in few rows of W.

W is the fitted covariance, and K its inverse.
"""

from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.gaussian.linalg import among, log_det
from cvxgrad.gaussian.selection.neighbours import Neighbours
from cvxgrad.gaussian.solver.curvature import MAX_UNCOMPILED
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky, factor_log_det, solve_factor, tiles

SWEEPS = 2  # With one, near ties are left to refits.

# If the balls of a larger share of the pairs touch, their boundaries are too long to be worth it.
MAX_JOINED = 0.9

STRIP = 32  # Rows to a compiled call, so that Ctrl-C is heard.


def two_row_bounds(near: Neighbours) -> Array:
    """For every neighbour, from moving the pair's own two rows."""
    i, j, K, drops = near.i, near.j, near.K, ~near.adds
    variances = _variances_given(near, near.graph.mask)
    bounds = _additions(near.signal, 1 / K.diagonal(), variances, i, j)
    bounds[drops] = _removals(K, variances, i[drops], j[drops])
    return bounds


def ball_bounds(near: Neighbours, radius: int) -> Array:
    """From moving the rows within `radius` edges of the pair; ∞ unless the two balls lie apart."""
    i, j, edges = near.i, near.j, near.graph.mask.astype(np.float32)
    inner, outer, joined = (
        np.linalg.matrix_power(edges, length) > 0 for length in (radius, radius + 1, 2 * radius + 1)
    )
    if joined[i, j].mean() > MAX_JOINED:
        return np.full(len(i), np.inf)
    variances = _variances_given(near, outer & ~inner)
    bounds = _additions(near.signal, variances.diagonal(), variances, i, j)
    return np.where(joined[i, j], np.inf, bounds)


class SweptBounds:
    """For one neighbour at a time, from block ascent outward from its pair and back."""

    def __init__(self, near: Neighbours) -> None:
        self.near, self.scratch = near, near.W.copy()

    def local(self, k: int) -> float:
        """From moving T, the pair and the columns next to it.

        If W moves by U Eᵀ + E Uᵀ, where E picks T, the covariance of T given the rest moves from
        C = (EᵀKE)⁻¹ to (I + G)ᵀ C (I + G) − UᵀKU, with G = EᵀKU.
        """
        W, T = self.scratch, self._around(k)
        before = W[T]
        self._ascend(k, W, T)
        U = W[T] - before
        W[T], W[:, T] = before, before.T
        U[:, T] /= 2
        KU = self._sparse_precision @ U.T
        if (factor := cholesky(among(self.near.K, T))) is None:
            return np.inf
        whitened = solve_factor(factor, np.eye(len(T)) + KU[T])
        return -factor_log_det(factor) - log_det(whitened.T @ whitened - U @ KU)

    def whole(self, k: int) -> float:
        """From moving every row."""
        W, T = self.near.W.copy(), self._around(k)
        self._ascend(k, W, np.concatenate([T, *[np.arange(len(W)), T] * SWEEPS]))
        return -self.near.log_det - log_det(W, overwrite=True)

    def _around(self, k: int) -> Array:
        mask = self.near.graph.mask
        return np.flatnonzero(mask[self.near.i[k]] | mask[self.near.j[k]])

    def _ascend(self, k: int, W: Array, rows: Array) -> None:
        from cvxgrad.gaussian.selection.row_sweeps import regress_rows

        # W's other edges are off the data by rounding. A large K would magnify mending only some.
        i, j = self.near.i[k], self.near.j[k]
        W[i, j] = W[j, i] = self.near.R[i, j]
        regress_rows(W, self.near.mask(k), np.concatenate([[i, j], rows, [i, j]]))

    @cached_property
    def _sparse_precision(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(self.near.K)


def log_one_minus(x: Array) -> Array:
    """log(1 − x), or −∞."""
    return np.log1p(-x, out=np.full(x.shape, -np.inf), where=x < 1)


def _variances_given(near: Neighbours, sets: Array) -> Array:
    """`variances_given`, or on few columns just their floor 1 / Kᵢᵢ, which needs no compiling."""
    least = np.broadcast_to(1 / near.K.diagonal(), near.K.shape)
    if len(least) <= MAX_UNCOMPILED:
        return least
    from cvxgrad.gaussian.selection.row_sweeps import variances_given

    strips = [variances_given(near.W, sets, s.start, s.stop) for s in tiles(0, len(sets), STRIP)]
    return np.fmax(np.concatenate(strips), least)


def _removals(K: Array, variances: Array, i: Array, j: Array) -> Array:
    """For dropping edges (i, j), with `variances` given each column's neighbours.

    The best rows i and j are the regressions on their other neighbours. That of i leaves the
    variance (1 + Kᵢⱼ² Vᵢⱼ / Kᵢᵢ) / Kᵢᵢ, where the two together left the determinant
    1 / (Kᵢᵢ Kⱼⱼ − Kᵢⱼ²).
    """
    square, first, second = K[i, j] ** 2, K[i, i], K[j, j]
    regained = np.log1p(square * variances[i, j] / first)
    regained += np.log1p(square * variances[j, i] / second)
    return -regained - log_one_minus(square / (first * second))


def _additions(shift: Array, own: Array, variances: Array, i: Array, j: Array) -> Array:
    """For moving Wᵢⱼ by `shift`, where i and j lie in balls that no edge joins.

    Given the boundary of the ball around i, `own[i]` is the variance of i and `variances[i]` that
    of each column. In units of `own`, let the shift be δ, and let j keep the variance 1 + a given
    the boundary of i, and i keep 1 + b. The residual of i takes on t times what its boundary leaves
    of the mean of j, and likewise that of j, with t = δ / (1 + a + b). Their covariance makes up
    the rest of δ, and the determinant keeps at least the share 1 − tδ − 2t³√(ab). If only one
    residual moves, it keeps 1 − δ² / (1 + a).
    """
    first, second = own[i], own[j]
    a, b = np.maximum(variances[i, j] / second - 1, 0), np.maximum(variances[j, i] / first - 1, 0)
    delta = np.abs(shift) / np.sqrt(first * second)
    t = delta / (1 + a + b)
    lost = np.minimum(t * (delta + 2 * t * t * np.sqrt(a * b)), delta**2 / (1 + np.maximum(a, b)))
    return -log_one_minus(lost)
