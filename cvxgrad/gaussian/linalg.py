"""Symmetric matrices: their entries, their blocks, and their inverses block by block."""

from collections.abc import Callable, Iterator

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.dense import cholesky, factor_inverse, factor_log_det

# An eigenvalue of a correlation matrix that is below this is taken for zero. It is well above
# their rounding errors, and a fit that depends on a smaller one cannot be certified in doubles.
SINGULAR = 1e-11

# Smaller shares of a null vector are rounding error.
INVOLVED = 1e-6

# Entries in a band of rows: the temporaries of an elementwise formula then stay in the cache.
BAND_ENTRIES = 16_384

# Below this many columns, a matrix is worked on whole in less time than it takes to split it.
SMALLEST_BLOCK = 64


def is_definite(S: Array) -> bool:
    """Whether every eigenvalue is above `SINGULAR`."""
    shifted = S.copy()
    shifted.ravel()[:: len(S) + 1] -= SINGULAR
    return cholesky(shifted, overwrite=True) is not None


def log_det(A: Array, *, overwrite: bool = False) -> float:
    """log det A, or −∞ if A is not positive definite."""
    parts = blocks(len(A), lambda: A != 0)
    if len(parts) == 1:
        factor = cholesky(A, overwrite=overwrite)
        return -np.inf if factor is None else factor_log_det(factor)
    factors = (cholesky(among(A, part), overwrite=True) for part in parts)
    return sum(-np.inf if factor is None else factor_log_det(factor) for factor in factors)


def inverse_and_log_det(A: Array) -> tuple[Array | None, float]:
    """A⁻¹ and log det A, block by block; None and −∞ if A is not positive definite."""
    parts = blocks(len(A), lambda: A != 0)
    if len(parts) == 1:
        return _whole_inverse(A)
    result, total = np.zeros(A.shape), 0.0
    for part in parts:
        block, value = _whole_inverse(among(A, part))
        if block is None:
            return None, -np.inf
        result[np.ix_(part, part)] = block
        total += value
    return result, total


def _whole_inverse(A: Array) -> tuple[Array | None, float]:
    factor = cholesky(A)
    if factor is None:
        return None, -np.inf
    value = factor_log_det(factor)
    return factor_inverse(factor), value


def inverse(A: Array) -> Array | None:
    """A⁻¹, or None if A is not positive definite."""
    return inverse_and_log_det(A)[0]


def among(A: Array, columns: Array) -> Array:
    """A's block on these rows and columns. It is quicker than indexing by `np.ix_`."""
    return A.take(columns, 0).take(columns, 1)


def scaled(A: Array, d: Array) -> Array:
    """diag(d) A diag(d), which is exactly symmetric if A is."""
    product = np.outer(d, d)
    product *= A
    return product


def partial_correlations(K: Array) -> Array:
    """−Kᵢⱼ / √(Kᵢᵢ Kⱼⱼ), with ones on the diagonal."""
    partial = 0.0 - scaled(K, K.diagonal() ** -0.5)
    np.fill_diagonal(partial, 1.0)
    return partial


def dependent_columns(S: Array) -> Array:
    """The columns that take part in the most nearly null vector of a correlation matrix."""
    null = np.abs(np.linalg.eigh(S)[1][:, 0])
    return np.flatnonzero(null > INVOLVED * null.max())


def edges_of(K: Array) -> tuple[Array, Array]:
    """The rows and columns of the nonzero entries off the diagonal, in order of rows."""
    present = (K != 0).ravel()
    present[:: len(K) + 1] = False
    return np.divmod(present.nonzero()[0], len(K))


def off_diagonal(A: Array) -> Array:
    """The entries off the diagonal, as a view of shape (p − 1, p)."""
    p = len(A)
    return A.ravel()[:-1].reshape(p - 1, p + 1)[:, 1:]


def bands(p: int) -> Iterator[slice]:
    """Slices that cut a (p, p) matrix into bands of rows."""
    height = max(1, BAND_ENTRIES // p)
    return (slice(first, min(first + height, p)) for first in range(0, p, height))


def blocks(p: int, links: Callable[[], Array]) -> list[Array]:
    """Sets of columns with no link between any two sets. `links` gives a symmetric (p, p) mask.

    They are the connected components, with the small ones pooled.
    """
    if p < 2 * SMALLEST_BLOCK or np.count_nonzero(linked := links()) > 0.25 * p * p:
        return [np.arange(p)]
    from scipy.sparse import csgraph, csr_array

    i, j = np.divmod(np.flatnonzero(linked), p)
    graph = csr_array((np.ones(len(j)), j, np.searchsorted(i, np.arange(p + 1))), shape=(p, p))
    labels = csgraph.connected_components(graph, connection="strong")[1]
    sizes = np.bincount(labels)
    small = sizes < SMALLEST_BLOCK
    pools = np.where(
        small, len(sizes) + np.cumsum(sizes * small) // SMALLEST_BLOCK, np.arange(len(sizes))
    )[labels]
    if np.bincount(pools).max() > 0.9 * p:
        return [np.arange(p)]
    return [np.flatnonzero(pools == pool) for pool in np.unique(pools)]
