"""Conjugate gradients for diag(p) + Aᵀ diag(d) A, on a lattice too wide to factor quickly.

Scaled, the matrix is I + L + Lᵀ with L strictly lower. Symmetric Gauss-Seidel preconditions it by
F Fᵀ, where F = I + L. Since the matrix is F + Fᵀ − I, a product with F⁻¹ (I + L + Lᵀ) F⁻ᵀ takes
just the two triangular solves (Eisenstat's trick).
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cvxgrad.discrete.table.diamonds import Gram, Pattern
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

# The residual falls by this factor. The interior-point method corrects what is left at each step.
REDUCTION = 1e-2


class ConjugateGradients:
    """Solves systems of one matrix, each from the last solution and in at most `budget` products.

    `converged` is false once a system has needed more.
    """

    def __init__(self, pattern: Pattern, gram: Gram, budget: int) -> None:
        size = len(gram.scale)
        starts = np.searchsorted(pattern.rows, np.arange(size + 1))
        self._lower = starts.astype(np.uint64), pattern.columns.astype(np.uint32), gram.entries
        self._scale, self._budget, self._last = gram.scale, budget, np.zeros(size)
        self.converged = True

    def _product(self, v: Array) -> Array:
        t = _backward(*self._lower, v)
        return t + _forward(*self._lower, v - t)

    def solve(self, right: Array) -> Array:
        matrix = LinearOperator((len(right),) * 2, self._product, dtype=float)
        target = _forward(*self._lower, right * self._scale)
        self._last, short = cg(matrix, target, self._last, rtol=REDUCTION, maxiter=self._budget)
        self.converged &= not short
        return _backward(*self._lower, self._last) * self._scale


@kernel
def _forward(starts: Array, columns: Array, entries: Array, right: Array) -> Array:
    """F⁻¹ right."""
    x = right.copy()
    for i in range(len(x)):
        known = 0.0
        for k in range(starts[i], starts[i + 1]):
            known += entries[k] * x[columns[k]]
        x[i] -= known
    return x


@kernel
def _backward(starts: Array, columns: Array, entries: Array, right: Array) -> Array:
    """F⁻ᵀ right."""
    x = right.copy()
    for i in range(len(x) - 1, -1, -1):
        known = x[i]
        for k in range(starts[i], starts[i + 1]):
            x[columns[k]] -= entries[k] * known
    return x
