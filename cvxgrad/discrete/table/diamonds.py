"""The diamonds of a lattice as a linear map A, and the matrices diag(p) + Aᵀ diag(d) A."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cvxgrad.util.aliases import Array

# The six ways to choose two of a diamond's corners.
FIRST, SECOND = np.triu_indices(4, k=1)


class Pattern(NamedTuple):
    """The nonzero entries below the diagonal of AᵀA, row by row.

    `of_corners` (6 m,) tells the entry to which each two corners of each diamond contribute.
    """

    rows: Array
    columns: Array
    of_corners: Array


class Gram(NamedTuple):
    """A matrix M whose `scale` M `scale` has a unit diagonal, and `entries` on the `Pattern`.

    A row of zeros has the scale 0.
    """

    scale: Array
    entries: Array


@dataclass(frozen=True)
class Diamonds:
    """The map A with (Aθ)_d = θ(x ∧ y) + θ(x ∨ y) − θ(x) − θ(y), over `size` cells.

    `corners` is (4, m): the indices of x, y, x ∧ y and x ∨ y.
    """

    corners: Array
    size: int

    SIGNS = np.array([-1.0, -1.0, 1.0, 1.0])

    def __len__(self) -> int:
        return self.corners.shape[1]

    def log_odds(self, theta: Array) -> Array:
        """Aθ: the log odds ratio of each diamond."""
        return self.SIGNS @ theta[self.corners]

    def transfer(self, masses: Array) -> Array:
        """Aᵀλ: what each cell gains when every diamond moves λ from x and y to meet and join."""
        moved = np.outer(self.SIGNS, masses)
        return np.bincount(self.corners.ravel(), moved.ravel(), minlength=self.size)

    def matrix(self) -> Any:
        """A, as a scipy sparse array."""
        from scipy.sparse import csr_array

        entries = np.tile(self.SIGNS, len(self)), self.corners.T.ravel()
        return csr_array((*entries, 4 * np.arange(len(self) + 1)), shape=(len(self), self.size))

    @cached_property
    def pattern(self) -> Pattern:
        first, second = self.corners[FIRST], self.corners[SECOND]
        flat = np.maximum(first, second) * self.size + np.minimum(first, second)
        distinct, of_corners = np.unique(flat.ravel(), return_inverse=True)
        return Pattern(*np.divmod(distinct, self.size), of_corners)

    def gram(self, diagonal: Array, weights: Array) -> Gram:
        """diag(diagonal) + Aᵀ diag(weights) A."""
        rows, columns, of_corners = self.pattern
        full = diagonal + np.bincount(self.corners.ravel(), np.tile(weights, 4), self.size)
        scale = 1 / np.sqrt(np.where(full > 0, full, np.inf))
        products = np.outer(self.SIGNS[FIRST] * self.SIGNS[SECOND], weights).ravel()
        return Gram(scale, np.bincount(of_corners, products) * scale[rows] * scale[columns])
