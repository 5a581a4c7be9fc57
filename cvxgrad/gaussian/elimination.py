"""Inverting a sparse matrix by its columns of low degree, each in O(p) steps.

They are eliminated in order of least degree. Once the dense core that is left has been inverted,
they are restored in reverse, each by its regression on the neighbours that it had.
"""

from typing import NamedTuple

import numpy as np
from numpy import int32, uint64

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel, lean_kernel

# Once every column that is left has more neighbours than this, LAPACK is the quicker.
MAX_NEIGHBOURS = 16

GONE = 2**30


class Eliminated(NamedTuple):
    """Column `order[t]` has the coefficients `betas[t, :sizes[t]]` on `near[t, :sizes[t]]`."""

    order: Array
    near: Array
    betas: Array
    sizes: Array
    pivots: Array


@kernel
def eliminate(A: Array) -> tuple[Eliminated, Array, float]:
    """Overwrite the symmetric A by its Schur complement on the core, with zeros elsewhere.

    Returns the steps, the core's columns, and the sum of the pivots' logarithms, which is NaN if
    A turns out not to be positive definite.
    """
    p = len(A)
    order, sizes, pivots = np.empty(p, np.int64), np.empty(p, np.int64), np.empty(p)
    near, betas = np.empty((p, MAX_NEIGHBOURS), np.uint32), np.empty((p, MAX_NEIGHBOURS))
    keys, turns, log_det = np.empty(p, int32), 0, 0.0  # A key is p · degree + the column.
    for j in range(p):
        degree = -1
        for i in range(uint64(p)):
            degree += A[j, i] != 0
        keys[j] = p * max(degree, 0) + j
    while turns < p:
        least = int32(GONE)
        for i in range(uint64(p)):
            least = min(least, keys[i])
        if least >= p * (MAX_NEIGHBOURS + 1):
            break
        j, degree, size = int(least) % p, int(least) // p, 0
        pivot, A[j, j] = A[j, j], 0.0
        if not pivot > 0:
            log_det = np.nan
            break
        for i in range(uint64(p)):
            if size == degree:
                break
            if A[j, i] != 0:
                near[turns, size] = i
                size += 1
        for m in range(size):
            a = near[turns, m]
            beta = betas[turns, m] = -A[j, a] / pivot
            A[a, a] += beta * A[j, a]
            for b in near[turns, :m]:
                before = A[a, b]
                A[a, b] = A[b, a] = after = before + beta * A[j, b]
                change = p * (int(after != 0) - int(before != 0))
                keys[a] += change
                keys[b] += change
            keys[a] -= p
        for a in near[turns, :size]:
            A[j, a] = A[a, j] = 0.0
        order[turns], sizes[turns], pivots[turns], keys[j] = j, size, pivot, GONE
        log_det += np.log(pivot)
        turns += 1
    core, count = np.empty(p - turns, np.int64), 0
    for j in range(p):
        if keys[j] != GONE:
            core[count] = j
            count += 1
    return Eliminated(order[:turns], near, betas, sizes, pivots), core, log_det


@lean_kernel
def restore(W: Array, steps: Eliminated) -> None:
    """Complete the inverse W, which holds that of the core and zeros elsewhere."""
    p, (order, near, betas, sizes, pivots) = len(W), steps
    for t in range(len(order) - 1, -1, -1):
        j, variance = uint64(order[t]), 1 / pivots[t]
        for m in range(sizes[t]):
            a, beta = near[t, m], betas[t, m]
            for i in range(uint64(p)):
                W[j, i] += beta * W[a, i]
        for m in range(sizes[t]):
            variance += betas[t, m] * W[j, near[t, m]]
        for i in range(uint64(p if sizes[t] else 0)):
            W[i, j] = W[j, i]
        W[j, j] = variance
