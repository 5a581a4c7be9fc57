"""The exact solution of a small quadratic program, from a guess of which rows bind.

With the binding rows known, the KKT conditions are linear equations. A row that the solution breaks
joins the guess, and one with a negative multiplier leaves it: the primal-dual active-set method.
From the last Newton step's rows that takes a solve or two, but it can cycle.
"""

import numpy as np
from scipy.linalg import lapack

from cvxgrad.convex.solver.cone_program import ConeProgram, Solution
from cvxgrad.util.aliases import Array

# The KKT matrix of a scaled program gets this on its diagonal, so that repeated rows and flat
# directions can be factored. Iterative refinement takes its effect out again.
REGULARISATION, REFINEMENTS = 1e-11, 3

# Residuals below this are rounding.
EXACT = 1e-13

# How often the number of wrong guesses may fail to fall before the method gives way.
PATIENCE = 3


def solve(program: ConeProgram, binding: Array) -> Solution | None:
    """The optimum of a dense, scaled, polyhedral program, or None if the guess leads nowhere."""
    equal = program.rows_of("zero")
    binding, fewest, patience = binding | equal, len(equal) + 1, PATIENCE
    while patience:
        x, y, error = _on_face(program, binding)
        noise = EXACT * max(1.0, np.abs(x).max(initial=0.0), np.abs(y).max(initial=0.0))
        wrong = ~equal & (np.where(binding, y, program.b - program.A @ x) < -noise)
        if not (count := int(np.count_nonzero(wrong))):
            solution = Solution("Solved", x, np.where(equal, y, y.clip(0)), error)
            return solution if error <= min(noise, REGULARISATION) else None
        fewest, patience = (count, PATIENCE) if count < fewest else (fewest, patience - 1)
        binding = binding ^ wrong
    return None


def _on_face(program: ConeProgram, binding: Array) -> tuple[Array, Array, float]:
    """The optimum with the `binding` rows as equalities, its multipliers, and its residual."""
    A, size = program.A[binding], len(program.q)
    K = np.zeros((size + len(A),) * 2)
    K[:size, :size], K[size:, :size], K[:size, size:] = program.Q, A, A.T
    signs = np.where(np.arange(len(K)) < size, 1.0, -1.0)
    factor, pivots, _ = lapack.dgetrf(K + np.diag(REGULARISATION * signs))
    residual = target = np.concatenate([-program.q, program.b[binding]])
    both, y = np.zeros(len(K)), np.zeros(len(binding))
    for _ in range(REFINEMENTS):
        both += lapack.dgetrs(factor, pivots, residual)[0]
        residual = target - K @ both
    y[binding] = both[size:]
    return both[:size], y, float(np.abs(residual).max())
