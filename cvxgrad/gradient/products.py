"""Products with the loadings and Hessians of a wide `Quadratic`, which are nearly all zeros."""

import numpy as np

from cvxgrad.util.aliases import Array

# A smaller matrix is multiplied sooner than it is converted, and scipy.sparse need not be loaded.
SPARSE_FROM = 100_000

# Above this share of nonzeros, BLAS is quicker.
SPARSE_SHARE = 0.02


def sparse_product(left: Array, right: Array) -> Array:
    """left @ right, skipping the zeros of `left` where that pays."""
    if left.size < SPARSE_FROM or right.ndim != 2:
        return left @ right
    if np.count_nonzero(left) > SPARSE_SHARE * left.size:
        return left @ right
    from scipy.sparse import csr_array

    return csr_array(left) @ right
