"""Products, Cholesky factors and inverses.

They call LAPACK directly, since scipy's wrappers cost more than a small solve. Inside a fit BLAS
keeps to one thread, so these lift that limit for a large call: see `threads`.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from cvxgrad.errors import NotCertifiedError
from cvxgrad.util.aliases import Array
from cvxgrad.util.threads import all_threads

# Products of this width run at BLAS's full speed.
TILE = 256

# A call of this many multiplications takes some hundredths of a second, which repays threads.
LARGE_CALL = 10**9

# The multiples of its diagonal that are added in turn to a matrix that may be singular.
RIDGES = (0.0, 1e-13, 1e-11, 1e-9, 1e-6, 1e-3)

# A squared pivot below this share of its diagonal entry is rounding error.
SMALLEST_PIVOT = 1e-14


def tiles(first: int, last: int, width: int = TILE) -> list[slice]:
    """Slices that cover first, ..., last − 1."""
    return [slice(start, min(start + width, last)) for start in range(first, last, width)]


def threads_for(multiplications: float) -> AbstractContextManager[Any]:
    """A block around one call to BLAS, which may use every core if the call is large."""
    return all_threads() if multiplications > LARGE_CALL else nullcontext()


def product(A: Array, B: Array) -> Array:
    """A @ B, for matrices."""
    with threads_for(A.size * B.shape[1]):
        return A @ B


def gram(X: Array) -> Array:
    """XᵀX, exactly symmetric."""
    return product(X.T, X)


def cholesky(A: Array, *, overwrite: bool = False) -> Array | None:
    """The lower Cholesky factor of a symmetric matrix, or None if it is not positive definite."""
    with threads_for(len(A) ** 3):
        factor, info = lapack.dpotrf(A.T, lower=True, overwrite_a=overwrite)
    return factor if info == 0 and factor[-1, -1] > 0 else None  # LAPACK may let NaN through.


def ridged_cholesky(H: Array) -> Array:
    """The lower factor of H + r diag(H), for a semidefinite H and the least of `RIDGES` that works.

    A zero on the diagonal counts as 1. Raises NotCertifiedError if no ridge is enough.
    """
    diagonal = np.where(H.diagonal() > 0, H.diagonal(), 1.0)
    for ridge in RIDGES:
        factor = cholesky(H + np.diag(ridge * diagonal) if ridge else H)
        if factor is not None and np.all(factor.diagonal() ** 2 > SMALLEST_PIVOT * diagonal):
            return factor
    raise NotCertifiedError("The objective's curvature overflowed, so no step can be taken.")


def factor_log_det(factor: Array) -> float:
    """log det of the matrix that has this Cholesky factor."""
    return 2 * sum(map(math.log, factor.diagonal().tolist()))


def solve_factor(factor: Array, B: Array, *, transposed: bool = False) -> Array:
    """L⁻¹B, or L⁻ᵀB, for a lower Cholesky factor L. B may be overwritten."""
    with threads_for(factor.size * B.shape[1]):
        return blas.dtrsm(1.0, factor, B, lower=True, trans_a=transposed, overwrite_b=True)


def eigh(A: Array) -> tuple[Array, Array]:
    """The eigenvalues of a symmetric matrix, in increasing order, and its eigenvectors."""
    with threads_for(len(A) ** 3):
        return np.linalg.eigh(A)


def factor_inverse(factor: Array) -> Array:
    """The exactly symmetric inverse of the matrix with this Cholesky factor, in its place."""
    with threads_for(len(factor) ** 3):
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    # The upper triangle is mirrored by strips, as numpy would otherwise copy the whole matrix.
    for rows in tiles(0, len(inverse)):
        inverse[rows, : rows.stop] += inverse[: rows.stop, rows].T
    inverse.ravel()[:: len(inverse) + 1] *= 0.5
    return inverse
