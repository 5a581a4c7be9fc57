"""The diamonds of a lattice as a linear map A."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf
from scipy.sparse.linalg import spsolve_triangular

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# The rank of diamonds is that of an integer matrix, whose true pivots are far larger than this.
DEPENDENT = 1e-9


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

    def matrix(self) -> sparse.csr_array:
        entries = np.tile(self.SIGNS, len(self)), self.corners.T.ravel()
        return sparse.csr_array((*entries, 4 * np.arange(len(self) + 1)), (len(self), self.size))

    def nullity(self, chosen: Array) -> int:
        """The dimension of the θ with Aθ = 0 on the `chosen` diamonds. Cells must go by height.

        A diamond fixes θ at its join, given the lower cells. So θ is a function of its values on
        the cells that are no join, and only these enter a dense factorisation.
        """
        A, identity = self.matrix()[chosen], sparse.eye_array(self.size, format="csr")
        joins, first = np.unique(self.corners[3, chosen], return_index=True)
        free = np.setdiff1d(np.arange(self.size), joins)
        involved = np.intersect1d(free, self.corners[:, chosen])
        if len(joins) == A.shape[0]:
            return len(free)
        steps = (identity[:, joins] @ A[first] + identity[:, free] @ identity[free]).tocsr()
        units = (identity[:, involved[some]].toarray() for some in tiles(0, len(involved)))
        basis = sparse.hstack([sparse.csr_array(spsolve_triangular(steps, E)) for E in units])
        gram = (basis.T @ (A.T @ A) @ basis).toarray()
        scale = np.sqrt(gram.diagonal().clip(1))
        gram /= scale
        gram /= scale[:, None]
        return len(free) - int(dpstrf(gram.T, tol=DEPENDENT, overwrite_a=True)[2])
