"""Products, Cholesky factors and inverses, of any size.

Small matrices go to LAPACK directly, since scipy's wrappers cost more than a small solve. Large
ones are worked in tiles, which share the cores and let Ctrl-C in: see `threads`.
"""

import math
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from cvxgrad.util.aliases import Array
from cvxgrad.util.foreign import interruptibly
from cvxgrad.util.threads import for_each, one_thread

# Products of this width run at BLAS's full speed.
TILE = 256

# Up to this many columns, one call to LAPACK takes a few hundredths of a second.
WHOLE = 4 * TILE


def tiles(first: int, last: int, width: int = TILE) -> list[slice]:
    """Slices that cover first, ..., last − 1."""
    return [slice(start, min(start + width, last)) for start in range(first, last, width)]


def product(A: Array, B: Array) -> Array:
    """A @ B, for matrices."""
    if A.size * B.shape[1] <= WHOLE**3:
        return A @ B
    result = np.empty((len(A), B.shape[1]))
    places = [(i, j) for i in tiles(0, len(A), 2 * TILE) for j in tiles(0, B.shape[1], WHOLE)]
    for_each(lambda at: np.matmul(A[at[0]], B[:, at[1]], out=result[at]), places)
    return result


def gram(X: Array) -> Array:
    """XᵀX, exactly symmetric."""
    n, p = X.shape
    if n * p * p <= WHOLE**3:
        return X.T @ X
    result, strips = np.zeros((p, p)), tiles(0, p, 2 * TILE)

    def add(rows: Array, at: tuple[slice, slice]) -> None:
        i, j = at
        result[i, j] += rows[:, i].T @ rows[:, j]
        result[j, i] = result[i, j].T

    places = [(i, j) for k, i in enumerate(strips) for j in strips[: k + 1]]
    for rows in tiles(0, n, 16 * WHOLE):
        for_each(partial(add, X[rows]), places)
    return result


def cholesky(A: Array, *, overwrite: bool = False) -> Array | None:
    """The lower Cholesky factor of a symmetric matrix, or None if it is not positive definite."""
    if len(A) > WHOLE:
        return _tiled_cholesky((A if overwrite else A.copy()).T)
    factor, info = lapack.dpotrf(A.T, lower=True, overwrite_a=overwrite)
    return factor if info == 0 and factor[-1, -1] > 0 else None  # LAPACK may let NaN through.


@one_thread()
def _tiled_cholesky(L: Array) -> Array | None:
    """A strip of columns at a time, less what the earlier columns explain."""

    def eliminate(strip: slice, rows: slice) -> None:
        left = L[rows, strip].T - L[strip, : strip.start] @ L[rows, : strip.start].T
        L[rows, strip] = blas.dtrsm(
            1.0, corner, left.T, side=1, lower=True, trans_a=True, overwrite_b=True
        )

    with np.errstate(all="ignore"):
        for strip in tiles(0, len(L)):
            earlier = L[strip, : strip.start]
            if (corner := cholesky(L[strip, strip].T - earlier @ earlier.T)) is None:
                return None
            L[strip, strip], L[: strip.start, strip] = corner, 0.0
            for_each(partial(eliminate, strip), tiles(strip.stop, len(L), 2 * TILE))
    return L


def factor_log_det(factor: Array) -> float:
    """log det of the matrix that has this Cholesky factor."""
    return 2 * sum(map(math.log, factor.diagonal().tolist()))


def solve_factor(factor: Array, B: Array, *, transposed: bool = False) -> Array:
    """L⁻¹B, or L⁻ᵀB, for a lower Cholesky factor L. B may be overwritten."""
    solve = partial(blas.dtrsm, 1.0, factor, lower=True, trans_a=transposed, overwrite_b=True)
    width = max(TILE, WHOLE**3 // factor.size)
    if B.shape[1] <= width:
        return solve(B)
    for columns in tiles(0, B.shape[1], width):
        B[:, columns] = solve(B[:, columns])
    return B


def eigh(A: Array) -> tuple[Array, Array]:
    """`numpy.linalg.eigh`, which cannot be tiled, and so is left to finish alone after Ctrl-C."""
    return interruptibly(partial(np.linalg.eigh, A)) if len(A) > WHOLE else np.linalg.eigh(A)


def factor_inverse(factor: Array) -> Array:
    """The exactly symmetric inverse of the matrix with this Cholesky factor, in its place."""
    if len(factor) > WHOLE:
        return _tiled_inverse(factor.T)
    triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    whole = triangle.T
    whole += triangle
    whole.ravel()[:: len(whole) + 1] *= 0.5
    return whole


@one_thread()
def _tiled_inverse(Z: Array) -> Array:
    """From the upper factor, last strip first. As variables, each regresses on the later ones."""

    def covary(strip: slice, later: slice, rows: slice) -> None:
        Z[strip, rows] = block = slopes @ Z[later, rows]
        Z[rows, strip] = block.T

    for strip in reversed(tiles(0, len(Z))):
        later, corner = slice(strip.stop, None), Z[strip, strip].T.copy(order="F")
        slopes = blas.dtrsm(-1.0, corner, Z[strip, later].T, side=1, lower=True).T
        for_each(partial(covary, strip, later), tiles(strip.stop, len(Z), 2 * TILE))
        explained = Z[strip, later] @ slopes.T
        Z[strip, strip] = factor_inverse(corner) + (explained + explained.T) / 2
    return Z
