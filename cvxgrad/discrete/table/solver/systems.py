"""The linear systems of the interior-point steps, with the matrix diag(p) + Aᵀ diag(d) A.

With cells ordered by height, a diamond joins only cells at most two heights apart, so the matrix is
banded. A narrow band is factored. A wide one, as of 12 or more binary items, is left to conjugate
gradients for as long as they cost less than a factor would.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.linalg import LinearOperator, cg, splu

from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import threads_for

# Conjugate gradients are tried if a factor costs as much as this many of their iterations.
MIN_ITERATIONS = 500

# An iteration costs, for each entry, about this many of a factor's multiplications.
ITERATION_WORK = 50

# Conjugate gradients cut the residual by this factor. The next step corrects what is left.
REDUCTION = 1e-2

# This is added to a unit diagonal, so that rounding cannot make a pivot negative.
RIDGE = 1e-14

# The six ways to choose two of a diamond's corners.
FIRST, SECOND = np.triu_indices(4, k=1)


class Systems:
    """Solves the system of each step in turn: if `exact`, by a factor."""

    def __init__(self, diamonds: Diamonds) -> None:
        self._corners, self._size = diamonds.corners.ravel(), diamonds.size
        first, second = diamonds.corners[FIRST], diamonds.corners[SECOND]
        flat = np.minimum(first, second) * diamonds.size + np.maximum(first, second)
        # The entries below the diagonal, and the one to which each two corners contribute.
        entries, self._entry = np.unique(flat.ravel(), return_inverse=True)
        self._columns, self._rows = np.divmod(entries, diamonds.size)
        self._band = int((self._rows - self._columns).max()) + 1
        self._work = diamonds.size * self._band**2 // 2
        self._max_iterations = self._work // (ITERATION_WORK * len(entries))
        self.exact = self._max_iterations <= MIN_ITERATIONS

    def solver(self, diagonal: Array, weights: Array) -> Callable[[Array], Array]:
        """The inverse of diag(diagonal) + Aᵀ diag(weights) A, as a function."""
        products = np.outer(Diamonds.SIGNS[FIRST] * Diamonds.SIGNS[SECOND], weights)
        scale = 1 / np.sqrt(diagonal + np.bincount(self._corners, np.tile(weights, 4), self._size))
        entries = scale[self._rows] * scale[self._columns]
        entries *= np.bincount(self._entry, products.ravel())
        solve = self._factored(entries) if self.exact else self._iterated(entries)
        return lambda right: scale * solve(scale * right)

    def _factored(self, entries: Array) -> Callable[[Array], Array]:
        """The inverse of I + L + Lᵀ, where L has these entries."""
        band = np.zeros((self._band, self._size), order="F")
        band[0], band[self._rows - self._columns, self._columns] = 1 + RIDGE, entries
        with threads_for(self._work):
            factor = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
        return lambda right: cho_solve_banded((factor, True), right, check_finite=False)

    def _iterated(self, entries: Array) -> Callable[[Array], Array]:
        """The same, roughly. Each solve starts from the last one's answer.

        Symmetric Gauss-Seidel preconditions the matrix by F Fᵀ, where F = I + L. Since the matrix
        is F + Fᵀ − I, a product then takes just two triangular solves (Eisenstat's trick).
        """
        shape, last = (self._size, self._size), np.zeros(self._size)
        L = sparse.csc_array((entries, (self._rows, self._columns)), shape=shape)
        F = splu(L + sparse.eye_array(self._size, format="csc"), "NATURAL", diag_pivot_thresh=0)

        def product(v: Array) -> Array:
            back = F.solve(v, "T")
            return back + F.solve(v - back)

        def solve(right: Array) -> Array:
            matrix, most = LinearOperator(shape, product, dtype=float), self._max_iterations
            last[:], unfinished = cg(matrix, F.solve(right), last, rtol=REDUCTION, maxiter=most)
            self.exact |= bool(unfinished)
            return F.solve(last, "T")

        return solve
