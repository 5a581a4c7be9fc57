"""The proximal map of the fused penalty, by the taut string."""

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel


@kernel
def fuse(y: Array, penalties: Array) -> Array:
    """For each column of y (G, m), the x that minimises ½ ‖x − y‖² + penalty Σ |x_g+1 − x_g|.

    The running sums of x are the shortest string that stays within the penalty of those of y. Each
    straight piece goes on while some slope, from `low` to `high`, keeps it within.
    """
    G, x = len(y), np.empty_like(y)
    for j in range(y.shape[1]):
        start, offset = 0, 0.0
        while start < G:
            total, low, high, low_end, high_end = -offset, -np.inf, np.inf, start, start
            slope, end = 0.0, G - 1
            for g in range(start, G):
                total += y[g, j]
                room, length = penalties[j] if g < G - 1 else 0.0, g - start + 1
                least, most = (total - room) / length, (total + room) / length
                if least > high:
                    slope, end, offset = high, high_end, penalties[j]
                    break
                if most < low:
                    slope, end, offset = low, low_end, -penalties[j]
                    break
                if least >= low:
                    low, low_end = least, g
                if most <= high:
                    high, high_end = most, g
                slope = total / length
            for g in range(start, end + 1):
                x[g, j] = slope
            start = end + 1
    return x
