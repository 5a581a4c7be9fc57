"""The linear system of an interior-point iteration, whose matrix is H + P + Aᵀ(W⁻¹W⁻ᵀ + E)A.

W is the cones' scaling, and the diagonal E holds the `penalties` on the equalities.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrs

from cvxgrad.convex.solver.problem import ConeProgram
from cvxgrad.convex.solver.quadratic import Expansion, curvature_root, psd_solver
from cvxgrad.convex.solver.scaling import Layout, Scaling
from cvxgrad.util.aliases import Array

# A smaller set of variables is factored densely sooner than it is eliminated.
FEWEST = 100

# Eliminating a variable with more neighbours than this would fill the sparse matrix.
MAX_NEIGHBOURS = 200

# Above this share of nonzeros, BLAS is quicker.
SPARSE_SHARE = 0.05

Solver = Callable[[Array], Array]


class SquareRoot:
    """For small programs: the QR factors of the terms' roots, which keep twice the digits."""

    def __init__(self, program: ConeProgram, penalties: Array) -> None:
        self.program, self.A = program, program.A.toarray()
        values, vectors = np.linalg.eigh(program.P.toarray())
        held = (np.sqrt(penalties)[:, None] * self.A)[penalties > 0]
        self.constant = np.vstack([(vectors[:, values > 0] * np.sqrt(values[values > 0])).T, held])

    def solver(self, local: Expansion, scaling: Scaling) -> Solver:
        root = np.zeros((self.program.size, len(self.program.q)))
        root[:, : len(root)] = curvature_root(local)
        rows = np.vstack([scaling.scale(self.A.T).T, self.constant, root])
        # Householder's method keeps the digits of light rows if the heavy ones come first.
        R = np.linalg.qr(rows[np.argsort(-np.abs(rows).max(axis=1))], mode="r")
        return lambda c: dpotrs(R, c)[0]


class Eliminated:
    """For large programs: Cholesky's method, once most auxiliary variables are eliminated.

    A lasso has an auxiliary for each entry, and no two of them meet in the matrix. Such a set has a
    diagonal block, so sparse products remove it.
    """

    def __init__(self, program: ConeProgram, penalties: Array, layout: Layout) -> None:
        self.A = A = program.A
        self.constant = program.P + A.T @ (sparse.diags_array(penalties) @ A)
        dense, loose = np.arange(len(program.q)) < program.size, np.ones(len(program.b))
        for rows in layout.matrices:
            dense[A[rows].indices], loose[rows] = True, 0.0
        places = layout.first, np.arange(len(loose))
        cones = sparse.csr_array((loose, places), (len(loose), len(loose))) @ abs(A)
        self.rounds, left = elimination_rounds(cones.T @ cones + abs(program.P), dense)
        self.count = len(left)
        self.columns = [_compact(A[rows][:, left].T) for rows in layout.matrices]

    def solver(self, local: Expansion, scaling: Scaling) -> Solver:
        dense, size = np.zeros((self.count, self.count)), len(local.gradient)
        dense[:size, :size] = local.curvature
        for part, columns in zip(scaling.matrices, self.columns, strict=True):
            dense += part.curvature(columns)
        rest = sum((part.curvature(self.A) for part in scaling.vectors), self.constant)
        return _eliminating(sparse.csr_array(rest), dense, self.rounds)


def elimination_rounds(pattern: Any, dense: Array) -> tuple[list[Array], Array]:
    """A mask for each round, over the variables left by then; and the indices of the last ones.

    `pattern` is positive where the matrix is not zero, and the mask `dense` is never eliminated.
    """
    left, pattern = np.arange(len(dense)), sparse.csr_array(pattern)
    rounds: list[Array] = []
    while np.count_nonzero(~dense[left]) >= FEWEST:
        neighbours = np.diff(pattern.indptr)
        loose = ~dense[left] & (neighbours <= MAX_NEIGHBOURS)
        # Of neighbours, the one with the fewest goes first. Chance breaks ties, and so long chains.
        rank = loose / (neighbours + np.random.default_rng(0).random(len(left)))
        gone = loose & (rank >= (pattern.sign() * rank).max(axis=1).toarray())
        if gone.sum() < FEWEST:
            break
        rest = pattern[~gone]
        pattern = rest[:, ~gone] + rest[:, gone] @ rest[:, gone].T
        left, rounds = left[~gone], [*rounds, gone]
    return rounds, left


def _compact(A: Any) -> Any:
    """A sparse matrix in the form that multiplies fastest."""
    return A.toarray() if A.nnz > SPARSE_SHARE * A.shape[0] * A.shape[1] else A.tocsr()


def _eliminating(M: Any, D: Array, rounds: list[Array]) -> Solver:
    """c ↦ (M + D)⁻¹c, for sparse M, and dense D on the variables that outlast the `rounds`."""
    if not rounds:
        return psd_solver(M + D)
    gone = rounds[0]
    rest, pivots = M[~gone], M.diagonal()[gone]
    links = rest[:, gone]
    ratios = links @ sparse.diags_array(1 / pivots)
    inner = _eliminating(rest[:, ~gone] - ratios @ links.T, D, rounds[1:])

    def solve(c: Array) -> Array:
        x = np.empty(len(c))
        x[~gone] = inner(c[~gone] - ratios @ c[gone])
        x[gone] = c[gone] / pivots - x[~gone] @ ratios
        return x

    return solve
