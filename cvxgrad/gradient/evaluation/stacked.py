"""Linear algebra on stacks of small symmetric matrices, of shape (m, m, n).

Each step acts on all n matrices at once, which is several times faster than calling LAPACK on
each. A matrix that is not positive definite gives NaN, and leaves the others alone.
"""

import numpy as np

from cvxgrad.util.aliases import Array


def cholesky(G: Array) -> Array:
    """Lower triangular L with LLᵀ = G. Only the lower triangles of G and of L are meaningful."""
    L = np.empty_like(G)
    with np.errstate(invalid="ignore", divide="ignore"):
        for j in range(len(G)):
            column = G[j:, j] - np.einsum("ikn,kn->in", L[j:, :j], L[j, :j]) if j else G[:, 0]
            np.divide(column, np.sqrt(column[0]), out=L[j:, j])
    return L


def log_det(L: Array) -> Array:
    """log det(LLᵀ), of shape (n,)."""
    return 2 * np.log(L.diagonal().T).sum(axis=0)


def inverse_factor(L: Array) -> Array:
    """L⁻¹, with its upper triangle zero."""
    inverse = np.zeros_like(L)
    for j in range(len(L)):
        np.divide(1, L[j, j], out=inverse[j, j])
        if j:
            row = np.einsum("kn,kin->in", L[j, :j], inverse[:j, :j])
            np.multiply(row, -inverse[j, j], out=inverse[j, :j])
    return inverse


def inverse(G: Array) -> Array:
    """G⁻¹."""
    return gram(inverse_factor(cholesky(G)))


def solve(L: Array, b: Array) -> Array:
    """(LLᵀ)⁻¹b for b of shape (m, n)."""
    x = b.copy()
    for j in range(len(L)):
        x[j] /= L[j, j]
        x[j + 1 :] -= L[j + 1 :, j] * x[j]
    for j in reversed(range(len(L))):
        x[j] /= L[j, j]
        x[:j] -= L[j, :j] * x[j]
    return x


def gram(A: Array) -> Array:
    """AᵀA."""
    return np.einsum("kin,kjn->ijn", A, A)


def sandwich(A: Array, B: Array) -> Array:
    """ABAᵀ. B may have leading axes."""
    return np.einsum("...ikn,jkn->...ijn", np.einsum("ikn,...kjn->...ijn", A, B), A)
