"""Plain Newton steps for a few columns, where each call to numpy costs more than its arithmetic.

The edges are sought among the pairs whose bounds exclude Wᵢⱼ = 0, with the signs of their
correlations. For MTP2 no others can be edges. In the coordinates of `curvature`, H maps the present
weights to d = (aₑᵀ W aₑ), so a step ends at H⁻¹(2d − c), where c is d at the bounds.

There is no line search. The steps stop when they no longer climb, and `edge_newton` takes over.
"""

from functools import cache

import numpy as np
from scipy.linalg.lapack import dposv

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.solver.progress import Progress, accuracy_needed
from cvxgrad.gaussian.solver.starts import LEAST_VARIANCE
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import factor_log_det

# Up to this many columns, a step can afford every pair as an edge.
MAX_PLAIN = 16

MAX_STEPS = 10

# The last step may gain less than the rounding of the objective.
ROUNDING = 1e-13


@cache
def _pairs(p: int) -> tuple[Array, Array, Array]:
    """The identity, and the rows and columns of its diagonal and then of its upper triangle."""
    i, j = np.hstack((np.diag_indices(p), np.triu_indices(p, 1)))
    return np.eye(p), i, j


def plain_steps(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings
) -> Progress | None:
    """The last K that climbed, from `start` or else from near S⁻¹. None if there is none."""
    p, nearest = len(S), bounds.clipped(np.zeros(S.shape), S)
    identity, i, j = _pairs(p)
    given = np.where(nearest == 0, S, nearest) if start is None else start
    _, inverted, failed = dposv(given, identity)
    K, W = (inverted, given) if start is None else (given, inverted)
    if failed or not K.diagonal().max() < 1 / LEAST_VARIANCE:
        return None

    r = nearest[i, j]
    sign, c = np.sign(r), 2 - 2 * np.abs(r)
    signed, possible = np.less(*bounds.at(i, j)), r != 0
    sign[:p], c[:p], signed[:p] = 0.0, 1.0, False
    A = identity[i] - sign[:, None] * identity[j]
    free = (possible & ((sign * K[i, j] < 0) | ~signed)).nonzero()[0]
    values: list[float] = []
    best, converged = None, False
    while len(values) < min(settings.max_iter or MAX_STEPS, MAX_STEPS):
        rows = A.take(free, 0)
        M = rows @ W @ rows.T
        _, w, failed = dposv(M * M, 2 * M.diagonal() - (cost := c[free]))
        if np.count_nonzero(wrong := (w <= 0) & signed[free]):
            free = free[~wrong]
            continue
        K = (rows.T * w) @ rows
        factor, W, indefinite = dposv(K, identity)
        value = -np.inf if failed or indefinite else factor_log_det(factor) - float(w @ cost)
        if not value > (values[-1] if values else -np.inf) - ROUNDING:
            break
        values.append(value)
        best, excess = K, np.einsum("ij,ij->i", A @ W, A) - c
        joining = (excess > 0) & possible
        joining[free] = True
        free = joining.nonzero()[0]
        if (residual := np.abs(excess[free]).max()) < settings.tol:
            outside = np.abs(bounds.clipped(W.copy(), S) - W).max()
            converged = max(2 * residual, outside) < accuracy_needed(K, settings.tol)
            break
    if best is None:
        return None
    return Progress((best + best.T) / 2, len(values), bool(converged), tuple(values))
