"""A whole path of penalties on few columns, in one compiled call.

With few columns, a fit's time goes to Python and not to arithmetic. Here each penalty starts from
the last two solutions, extrapolated, and takes a few sweeps of `columns`.
"""

import numpy as np

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.solver.columns import Regressions, Scratch, precision, sweep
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
    lower, upper = (np.array(side) for side in unit.full())
    regressions = Regressions.empty(len(S))
    found, sweeps = np.empty((len(alphas), *S.shape)), np.zeros(len(alphas), dtype=np.int64)
    scratch = Scratch.of(regressions)
    solved = _follow(S, lower, upper, alphas, float(tol), regressions, scratch, found, sweeps)
    return found[:solved], sweeps[:solved]


@kernel
def _follow(
    S: Array,
    lower: Array,
    upper: Array,
    alphas: Array,
    tol: float,
    regressions: Regressions,
    scratch: Scratch,
    found: Array,
    sweeps: Array,
) -> int:
    p = len(S)
    W, before = np.eye(p), np.eye(p)
    L, U = np.empty((p, p)), np.empty((p, p))
    for k in range(len(alphas)):
        reach = (alphas[k] - alphas[k - 1]) / (alphas[k - 1] - alphas[k - 2]) if k > 1 else 0.0
        for i in range(p):
            for j in range(p):
                L[i, j], U[i, j] = alphas[k] * lower[i, j], alphas[k] * upper[i, j]
                guess = W[i, j] + min(reach, 1.0) * (W[i, j] - before[i, j])
                before[i, j] = W[i, j]
                W[i, j] = 1.0 if i == j else min(max(guess, S[i, j] + L[i, j]), S[i, j] + U[i, j])
        step = np.inf
        while step > LAST_STEP * tol * regressions.variances.min():
            step = np.sqrt(sweep(S, L, U, W, regressions, scratch, 0, p, 1.0, 0.0))
            sweeps[k] += 1
            if np.isnan(step) or sweeps[k] > MAX_SWEEPS:
                return k
        K = precision(regressions)
        for i in range(p):
            for j in range(p):
                found[k, i, j] = K[i, j]
    return len(alphas)
