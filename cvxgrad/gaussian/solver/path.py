"""A whole path of penalties on few columns, in one compiled call.

With few columns, a fit's time goes to Python and not to arithmetic. Here each penalty starts from
the last two solutions, extrapolated, and takes a few plain sweeps of `columns`.
"""

import numpy as np

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.solver.columns import sweep, symmetrize
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

# Where sweeps need more than this many, correlations are near 1 and Newton's method is quicker.
MAX_SWEEPS = 200

# The residuals that a sweep leaves are about a tenth of its step, as a share of a variance.
LAST_STEP = 3.0


def sweep_path(S: Array, unit: Bounds, alphas: Array, tol: float) -> tuple[Array, Array]:
    """K (m, p, p) for the bounds `unit` times each of the first m `alphas`, and each one's sweeps.

    The penalties are positive. It stops at one for which the sweeps fail. Nothing is checked.
    """
    found, sweeps = np.empty((len(alphas), *S.shape)), np.zeros(len(alphas), dtype=np.int64)
    solved = _follow(S, unit.lower, unit.upper, alphas, float(tol), found, sweeps)
    return found[:solved], sweeps[:solved]


@kernel
def _follow(
    S: Array, L: Array, U: Array, alphas: Array, tol: float, found: Array, sweeps: Array
) -> int:
    K, W, before = np.eye(len(S)), np.eye(len(S)), np.eye(len(S))
    for k, alpha in enumerate(alphas):
        reach = (alpha - alphas[k - 1]) / (alphas[k - 1] - alphas[k - 2]) if k > 1 else 0.0
        W, before = W + min(reach, 1.0) * (W - before), W
        step = np.inf
        while step * len(S) * K.max() > LAST_STEP * tol:
            step = sweep(S, alpha * L, alpha * U, W, K, 1.0, 0.0)
            sweeps[k] += 1
            if np.isnan(step) or sweeps[k] > MAX_SWEEPS:
                return k
        symmetrize(K)
        for i, j in np.ndindex(K.shape):
            found[k, i, j] = K[i, j]
    return len(alphas)
