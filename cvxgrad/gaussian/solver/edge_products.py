"""The compiled product with the Hessian of `curvature`. Importing this module imports numba.

Rows of W are subtracted before they are scaled, which keeps the digits of nearly equal columns.
"""

import numpy as np
from numpy import uint64

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

# A matrix is transposed this many rows at a time, which fills a line of the cache.
PANEL = 8


@kernel
def hessian_product(W: Array, i: Array, j: Array, sign: Array, T: Array, step: Array) -> Array:
    """aₑᵀ W Δ W aₑ for each e, where Δ = Σₑ step[e] aₑ aₑᵀ. T is (p, p) scratch, for WΔ."""
    p, image = len(W), np.empty(len(step))
    for a in range(p):
        for m in range(uint64(p)):
            T[a, m] = step[a] * W[a, m]
    for e in range(p, len(step)):
        a, b, s, weight = i[e], j[e], sign[e], step[e]
        for m in range(uint64(p if weight else 0)):
            x = weight * (W[a, m] - s * W[b, m])
            T[a, m] += x
            T[b, m] -= s * x
    for first in range(0, p, PANEL):
        for b in range(first, p):
            for a in range(first, min(first + PANEL, b)):
                T[a, b], T[b, a] = T[b, a], T[a, b]
    for e in range(len(step)):
        a, b, s, total = i[e], j[e], sign[e], 0.0
        for m in range(uint64(p)):
            total += (W[a, m] - s * W[b, m]) * (T[a, m] - s * T[b, m])
        image[e] = total
    return image
