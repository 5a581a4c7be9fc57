"""The linear step of the splitting method, whose matrix is Aᵀ diag(ρ) A."""

from dataclasses import replace

import numpy as np
import qdldl
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from cvxgrad.convex.linear import Linear, scale_rows
from cvxgrad.util.aliases import Array

# A longer row would fill the matrix, so it gets an unknown of its own.
LONGEST_ROW = 8

# This share of the diagonal is added, since a variable may be in no short row.
RIDGE = 1e-8

# With a dense block, conjugate gradients reduce each step's residual by this much.
REDUCTION, MAX_ITERATIONS = 1e-4, 200


class System:
    """Factors the sparse rows. If there are dense blocks too, that is a preconditioner."""

    def __init__(self, A: Linear) -> None:
        self._A = A
        self._is_long = np.diff(A.plain.indptr) > LONGEST_ROW
        self._short, self._long = A.plain[~self._is_long], A.plain[self._is_long]

    def set_stiffness(self, rho: Array) -> None:
        A, self._rho = self._A, rho
        diagonal = A.adjoint_size(rho, 2)
        added = RIDGE * np.where(diagonal > 0, diagonal, 1.0)
        if A.blocks:
            added += replace(A, plain=0 * A.plain).adjoint_size(rho, 2)
        G = self._short.T @ scale_rows(self._short, rho[~self._is_long]) + sparse.diags_array(added)
        if self._is_long.any():
            corner = sparse.diags_array(-1 / rho[self._is_long])
            G = sparse.block_array([[G, self._long.T], [None, corner]])
        self._factor = qdldl.Solver(sparse.triu(G, format="csc"), upper=True)

    def solve(self, r: Array) -> Array:
        if not self._A.blocks:
            return self._by_factor(r)
        A, shape = self._A, (len(r), len(r))
        system = LinearOperator(shape, lambda v: A.adjoint(self._rho * (A @ v)), dtype=float)
        factor = LinearOperator(shape, self._by_factor, dtype=float)
        return cg(system, r, rtol=REDUCTION, maxiter=MAX_ITERATIONS, M=factor)[0]

    def _by_factor(self, r: Array) -> Array:
        return self._factor.solve(np.concatenate([r, np.zeros(self._long.shape[0])]))[: len(r)]
