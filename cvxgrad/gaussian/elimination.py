"""The inverse of a matrix whose graph is nearly a forest, in O(p²) steps. No solver uses it."""

import numpy as np
from numpy import uint64

from cvxgrad.aliases import Array
from cvxgrad.compiled import kernel

# Once every column that is left has more neighbours than this, LAPACK is the quicker.
MOST_NEIGHBOURS = 16


@kernel
def invert_sparse(A: Array) -> float:
    """Overwrite the symmetric A by its inverse, and return log det A.

    Columns are eliminated in order of least degree, and then restored in reverse, each by its
    regression on the neighbours that it had. Returns NaN, with A spoilt, if A is not positive
    definite or fills in too much.
    """
    p = len(A)
    order, degrees, pivots = np.empty(p, np.int64), np.empty(p, np.int64), np.empty(p)
    near, betas = np.empty((p, MOST_NEIGHBOURS + 1), np.uint32), np.empty((p, MOST_NEIGHBOURS))
    sizes, log_det = np.empty(p, np.int64), 0.0
    for j in range(p):
        pivots[j], A[j, j], degree = A[j, j], 0.0, 0
        for i in range(uint64(p)):
            degree += A[j, i] != 0
        degrees[j] = degree
    for turn in range(p):
        j = order[turn] = int(degrees.argmin())
        size = 0
        for i in range(uint64(p)):
            near[j, min(size, MOST_NEIGHBOURS)] = i
            size += A[j, i] != 0
        if size > MOST_NEIGHBOURS or not pivots[j] > 0:
            return np.nan
        sizes[j], degrees[j] = size, p * p
        log_det += np.log(pivots[j])
        for m in range(size):
            a = near[j, m]
            beta = betas[j, m] = -A[j, a] / pivots[j]
            pivots[a] += beta * A[j, a]
            for b in near[j, :m]:
                degrees[a] += A[a, b] == 0
                degrees[b] += A[a, b] == 0
                A[a, b] = A[b, a] = A[a, b] + beta * A[j, b]
            A[a, j] = 0.0
            degrees[a] -= 1
        for m in range(size):
            A[j, near[j, m]] = 0.0

    for j in order[::-1]:
        variance = 1 / pivots[j]
        for m in range(sizes[j]):
            a, beta = near[j, m], betas[j, m]
            for i in range(uint64(p)):
                A[j, i] += beta * A[a, i]
        for m in range(sizes[j]):
            variance += betas[j, m] * A[j, near[j, m]]
        for i in range(uint64(p if sizes[j] else 0)):
            A[i, j] = A[j, i]
        A[j, j] = variance
    return log_det
