"""Which method solves one dense block of a problem that has a maximum.

    | The block             | Method                                               |
    |-----------------------|------------------------------------------------------|
    | No bounds at all      | K = S⁻¹                                              |
    | Up to 40 columns      | Newton, on the primal                                |
    | More than 40 columns  | Sweeps, on the dual; if they stall, Newton goes on   |

Correlations near 1 slow the sweeps but not Newton's method, and many edges slow Newton's method.
"""

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import LARGE, inverse, rounding_error
from cvxgrad.gaussian.solver import starts
from cvxgrad.gaussian.solver.curvature import SPARSE_DEGREE, is_factorizable
from cvxgrad.gaussian.solver.newton import make_definite, newton
from cvxgrad.gaussian.solver.progress import Progress
from cvxgrad.util.aliases import Array


def maximize(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool
) -> Progress:
    """The best K reached from `start`, any symmetric matrix. Sweeps go first if `compiled`."""
    if bounds.is_void and (K := inverse(S)) is not None:
        return Progress(K, 1, True)
    if start is not None:
        start = starts.allowed_precision(start, S, bounds)
    swept = _sweeps(S, bounds, start, settings) if compiled else None
    if swept is None:
        K = starts.first_precision(S, bounds) if start is None else start
        return newton(S, bounds, K, settings)
    if swept.converged or swept.iterations == settings.max_iter:
        return swept
    if _is_beyond_newton(swept.K):
        make_definite(swept.K)
        return swept
    stepped = newton(S, bounds, swept.K, settings)
    return stepped._replace(iterations=swept.iterations + stepped.iterations)


def _sweeps(S: Array, bounds: Bounds, start: Array | None, settings: Settings) -> Progress | None:
    """None if there is no simple feasible W, or even exact steps leave it indefinite."""
    from cvxgrad.gaussian.solver.ascent import ascend

    for exact in (False, True):
        if (W := starts.first_covariance(S, bounds, start)) is None:
            break
        K = np.eye(len(S)) if start is None else start.copy()
        if end := ascend(S, bounds, W, K, settings, exact):
            return end
    return None


def _is_beyond_newton(K: Array) -> bool:
    """Whether K is dense and ill-conditioned, so that Newton's method would fail, and slowly.

    It needs a Hessian that is small enough to factorise, and a K that doubles can hold.
    """
    p, entries = len(K), int(np.count_nonzero(K))
    if entries <= SPARSE_DEGREE * p or K.diagonal().max() <= LARGE:
        return False
    return rounding_error(K) > DEFAULT_TOL or not is_factorizable(p, (entries + p) // 2)
