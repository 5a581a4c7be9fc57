"""Which method solves one dense block of a problem that has a maximum.

    | The block             | Method                   | If that does not converge |
    |-----------------------|--------------------------|---------------------------|
    | No bounds at all      | K = S⁻¹                  |                           |
    | Up to 40 columns      | Newton, on the primal    | Sweeps, from its last K   |
    | More than 40 columns  | Sweeps, on the dual      | Newton, from their last K |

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

# On a sparse graph, Newton's method costs about this many sweeps. They stop once they seem to need
# more, unless Newton's method has failed already: they then get the second number.
PATIENCE, LAST_PATIENCE = 150, 1_000


def maximize(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool
) -> Progress:
    """The best K reached from `start`, any symmetric matrix. Sweeps go first if `compiled`."""
    if bounds.is_void and (K := inverse(S)) is not None:
        return Progress(K, 1, True)
    if start is not None:
        start = starts.allowed_precision(start, S, bounds)
    swept = _sweeps(S, bounds, start, settings, PATIENCE) if compiled else None
    if swept is not None and _is_final(swept, settings):
        return swept
    if swept is None:
        swept = Progress(starts.first_precision(S, bounds) if start is None else start, 0, False)
    if compiled and _is_beyond_newton(swept.K):
        make_definite(swept.K)
        return swept
    stepped = newton(S, bounds, swept.K, settings).after(swept)
    if swept.iterations or _is_final(stepped, settings):
        return stepped
    last = _sweeps(S, bounds, stepped.K, settings, LAST_PATIENCE)
    return last.after(stepped) if last and last.converged else stepped


def _sweeps(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, patience: int
) -> Progress | None:
    """None if there is no feasible W to start from, or even exact steps leave it indefinite."""
    from cvxgrad.gaussian.solver.ascent import ascend

    for exact in (False, True):
        if (W := starts.first_covariance(S, bounds, start)) is None:
            break
        K = np.eye(len(S)) if start is None else start.copy()
        if end := ascend(S, bounds, W, K, settings, patience, exact):
            return end
    return None


def _is_final(progress: Progress, settings: Settings) -> bool:
    return progress.converged or progress.iterations >= (settings.max_iter or np.inf)


def _is_beyond_newton(K: Array) -> bool:
    """Whether K is dense and ill-conditioned, so that Newton's method would fail, and slowly.

    It needs a Hessian that is small enough to factorise, and a K that doubles can hold.
    """
    p, entries = len(K), int(np.count_nonzero(K))
    if entries <= SPARSE_DEGREE * p or K.diagonal().max() <= LARGE:
        return False
    return rounding_error(K) > DEFAULT_TOL or not is_factorizable(p, (entries + p) // 2)
