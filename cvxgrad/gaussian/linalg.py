"""Symmetric matrices: their entries, their blocks and their inverses."""

from typing import Any

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky, eigh, factor_inverse, factor_log_det

# An eigenvalue of a correlation matrix that is below this is taken for zero. It is well above
# their rounding errors, and a fit that depends on a smaller one cannot be certified in doubles.
SINGULAR = 1e-11

# Smaller shares of a null vector are rounding error.
INVOLVED = 1e-6

# From this diagonal entry of K on, on the correlation scale, a problem counts as ill-conditioned.
LARGE = 1e5

EPS = float(np.finfo(float).eps)


def rounding_error(K: Array) -> float:
    """How far K⁻¹ and log det K may move when K is rounded to doubles, or factorised.

    Either changes each entry in its last digits, and those errors add up at random. K is on the
    correlation scale, so that no entry of its inverse is much above 1.
    """
    diagonal = K.diagonal()
    return 3 * EPS * float(diagonal.dot(diagonal)) ** 0.5


def is_definite(S: Array) -> bool:
    """Whether every eigenvalue is above `SINGULAR`."""
    shifted = S.copy()
    shifted.ravel()[:: len(S) + 1] -= SINGULAR
    return cholesky(shifted, overwrite=True) is not None


def log_det(A: Array, *, overwrite: bool = False) -> float:
    """log det A, or −∞ if A is not positive definite."""
    factor = cholesky(A, overwrite=overwrite)
    return -np.inf if factor is None else factor_log_det(factor)


def inverse_and_log_det(A: Array) -> tuple[Array | None, float]:
    """A⁻¹ and log det A for a symmetric A; None and −∞ if it is not positive definite."""
    factor = cholesky(A)
    if factor is None:
        return None, -np.inf
    value = factor_log_det(factor)
    return factor_inverse(factor), value


def inverse(A: Array) -> Array | None:
    """A⁻¹, or None if A is not positive definite."""
    return inverse_and_log_det(A)[0]


def among(A: Any, columns: Any) -> Any:
    """The block of a dense or a CSR array on these rows and columns. It beats `np.ix_`."""
    if not isinstance(A, np.ndarray):
        return A[columns][:, columns]
    return A.take(columns, 0).take(columns, 1)


def set_among(A: Array, columns: Array, block: Array) -> None:
    """Overwrite that block of a C-contiguous A."""
    A.ravel()[columns[:, None] * len(A) + columns] = block


def scaled(A: Any, d: Array) -> Any:
    """diag(d) A diag(d), for a dense or a CSR array. It is exactly symmetric if A is."""
    if not isinstance(A, np.ndarray):
        factors = np.repeat(d, np.diff(A.indptr)) * d[A.indices]
        return type(A)((factors * A.data, A.indices, A.indptr), shape=A.shape)
    result = np.multiply.outer(d, d)
    result *= A
    return result


def partial_correlations(K: Array) -> Array:
    """−Kᵢⱼ / √(Kᵢᵢ Kⱼⱼ), with ones on the diagonal."""
    partial = 0.0 - scaled(K, K.diagonal() ** -0.5)
    np.fill_diagonal(partial, 1.0)
    return partial


def dependent_columns(S: Array) -> Array:
    """The columns that take part in the most nearly null vector of a correlation matrix."""
    null = np.abs(eigh(S)[1][:, 0])
    return np.flatnonzero(null > INVOLVED * null.max())


def edges_of(K: Any) -> tuple[Array, Array]:
    """The rows and columns of the nonzero entries off the diagonal, of a dense or a CSR array."""
    if not isinstance(K, np.ndarray):
        i, j = (ends.astype(np.int64) for ends in K.nonzero())
        return i[i != j], j[i != j]
    present = (K != 0).ravel()
    present[:: len(K) + 1] = False
    return np.divmod(present.nonzero()[0], len(K))


def off_diagonal(A: Array) -> Array:
    """The entries off the diagonal, as a view of shape (p − 1, p)."""
    p = len(A)
    return A.ravel()[:-1].reshape(p - 1, p + 1)[:, 1:]
