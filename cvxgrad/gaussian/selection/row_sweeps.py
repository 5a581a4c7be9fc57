"""Compiled regressions of the columns of W on given sets of the others."""

from typing import Any

import numpy as np
from numpy import uint64

from cvxgrad.gaussian.solver.subsystems import PADDING, combine_rows, factorize, substitute
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel


@kernel
def _factor_among(W: Array, chosen: Array, j: int, rows: Array, pivots: Array) -> Any:
    """List the `chosen` columns but j in `rows`. Returns W's factor on them, and their number."""
    size = np.int64(0)
    for i in range(len(W)):
        if chosen[i] and i != j:
            rows[size] = i
            size += 1
    F = np.empty((size + PADDING, size + PADDING))
    factorize(W, rows, np.int64(0), size, F, pivots)
    return F, size


@kernel
def regress_rows(W: Array, mask: Array, order: Array) -> None:
    """In turn, make each row of W in `order` the best that keeps its entries on the graph `mask`.

    That is the row of its regression on its neighbours, or NaN if W is not definite on those.
    """
    p = len(W)
    rows, work = np.zeros(p + PADDING, np.uint32), np.zeros((4, p + PADDING))
    target, beta, pivots, row = work[0], work[1], work[2], work[3, :p]
    for j in order:
        F, size = _factor_among(W, mask[j], j, rows, pivots)
        for m in range(size):
            target[m] = W[j, rows[m]]
        substitute(F, pivots, size, target, beta)
        combine_rows(W, rows, beta, size, row)
        row[j] = W[j, j]
        for i in range(uint64(p)):
            W[j, i] = W[i, j] = row[i]


@kernel
def variances_given(W: Array, sets: Array, first: int, last: int) -> Array:
    """[j − first, i]: the variance of i given the columns of `sets[j]` other than i and j.

    j runs up to `last`. Its row is NaN if W is not definite on those.
    """
    p = len(W)
    rows, pivots = np.zeros(p + PADDING, np.uint32), np.zeros(p + PADDING)
    variances, earlier = np.empty((last - first, p)), np.arange(p + PADDING).astype(np.uint32)
    for j in range(first, last):
        F, size = _factor_among(W, sets[j], j, rows, pivots)
        Z, work = np.zeros((size + PADDING, p + size)), np.zeros((2, p + size))
        row, squares = work[0], work[1]
        for m in range(size):  # Z = F⁻¹ [W[rows], I]
            combine_rows(Z, earlier, F[m], np.int64(m), row)
            row[p + m], source, pivot = -1.0, W[rows[m]], pivots[m]
            for i in range(uint64(p)):
                row[i] -= source[i]
            for i in range(uint64(p + size)):
                Z[m, i] = value = -row[i] * pivot
                squares[i] += value * value
        for i in range(uint64(p)):
            variances[j - first, i] = W[i, i] - squares[i]
        for m in range(size):
            variances[j - first, rows[m]] = 1 / squares[p + m]
    return variances
