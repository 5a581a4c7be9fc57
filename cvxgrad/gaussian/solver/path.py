"""A whole path of penalties on few columns.

With few columns, a fit's time goes to Python and not to arithmetic. Here each penalty starts from
the last two solutions, extrapolated, and takes a few plain sweeps of `columns`.
"""

import numpy as np

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.solver.columns import sweep, symmetrize
from cvxgrad.util.aliases import Array

# Where sweeps need more than this many, correlations are near 1 and Newton's method is quicker.
MAX_SWEEPS = 200

# The residuals that a sweep leaves are about a tenth of its step, as a share of a variance.
LAST_STEP = 3.0


def sweep_path(S: Array, unit: Bounds, alphas: Array, tol: float) -> tuple[Array, Array]:
    """K (m, p, p) for the bounds `unit` times each of the first m `alphas`, and each one's sweeps.

    The penalties are positive. It stops at one for which the sweeps fail. Nothing is checked.
    """
    found, sweeps = np.empty((len(alphas), *S.shape)), np.zeros(len(alphas), dtype=np.int64)
    K, W, before = np.eye(len(S)), np.eye(len(S)), np.eye(len(S))
    for k, alpha in enumerate(alphas.tolist()):
        reach = (alpha - alphas[k - 1]) / (alphas[k - 1] - alphas[k - 2]) if k > 1 else 0.0
        lower, upper = alpha * unit.lower, alpha * unit.upper
        W, before = W + min(reach, 1.0) * (W - before), W
        goal, count = LAST_STEP * tol / (len(S) * K.diagonal().max()), 1
        while not (step := sweep(S, lower, upper, W, K, 1.0, 0.0)) <= goal:
            if np.isnan(step) or (count := count + 1) > MAX_SWEEPS:
                return found[:k], sweeps[:k]
        symmetrize(K)
        found[k], sweeps[k] = K, count
    return found, sweeps
