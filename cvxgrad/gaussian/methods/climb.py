"""Which method solves a problem that is known to have a maximum, and when it hands over."""

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import is_definite
from cvxgrad.gaussian.methods import starts
from cvxgrad.gaussian.methods.curvature import MOST_UNCOMPILED
from cvxgrad.gaussian.methods.edge_newton import newton, with_matched_variances
from cvxgrad.gaussian.methods.progress import Progress
from cvxgrad.solvers import Settings

# Sweeps hand over to Newton's method once they seem to need more than this many more, which is
# about what its steps cost. If it then fails, they get the second number.
PATIENCE = 400
LAST_PATIENCE = 5_000

# Below the last ridge the Hessian, whose condition is the square of K's, is lost in rounding.
RIDGES = (1e-2, 1e-4, 1e-6, 1e-8)
ROUGH = Settings(tol=1e-2)


def climb(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool | None = None
) -> Progress:
    """The best K that was reached from `start`, which may be any symmetric matrix.

    Sweeps are quickest on most large problems. Newton's method is not slowed by correlations near
    1, and sweeps lose fewer digits on dense graphs, so each finishes what the other cannot.
    """
    if start is not None:
        start = starts.allowed_precision(start, S, bounds)
    swept = None
    if len(S) > MOST_UNCOMPILED if compiled is None else compiled:
        swept = _sweeps(S, bounds, start, settings, PATIENCE)
    if swept is None:
        guess = starts.first_precision(S, bounds) if start is None else start
        progress = newton(S, bounds, guess, settings)
    elif _is_over(swept, settings):
        return swept
    else:
        progress = newton(S, bounds, with_matched_variances(swept.K), settings).after(swept)
    if _is_over(progress, settings):
        return progress
    last = _sweeps(S, bounds, progress.K, settings, LAST_PATIENCE)
    return last.after(progress) if last and last.converged else progress


def _is_over(progress: Progress, settings: Settings) -> bool:
    return progress.converged or progress.iterations >= (settings.max_iter or np.inf)


def _sweeps(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, patience: int
) -> Progress | None:
    """Block ascent from a feasible W, and again with exact steps if inexact ones broke it."""
    from cvxgrad.gaussian.methods.ascent import ascend

    for exact in (False, True):
        W = None if start is None else starts.covariance_near(start, S, bounds)
        if W is None:
            W = starts.feasible_covariance(S, bounds)
        if W is None:
            W = completion(S, bounds)[0]
        if W is None:
            break
        if progress := ascend(S, bounds, W, start, settings, patience=patience, exact=exact):
            return progress
    return None


def completion(S: Array, bounds: Bounds) -> tuple[Array | None, Array | None]:
    """For a singular S, a definite W within the bounds, or a K that rules one out, or neither.

    The problem for S + ridge I is always feasible. The ridge shrinks until the fit is definite
    without it. If it never is, K grows along a direction in which the likelihood is unbounded,
    and every W within the bounds has an eigenvalue of at most (tr(SK) + penalty) / tr K.
    """
    K = None
    for ridge in RIDGES:
        K = climb(*_with_ridge(S, bounds, ridge), K, ROUGH).K
        W = starts.covariance_near(K / (1 + ridge), S, bounds)
        if W is not None and is_definite(W):
            return W, None
        eigenvalue = (np.vdot(S, K) + bounds.penalty(K)) / np.trace(K)
        if eigenvalue < len(S) * RIDGES[-1] and is_definite(K):
            return None, K
    return None, None


def _with_ridge(S: Array, bounds: Bounds, ridge: float) -> tuple[Array, Bounds]:
    """The problem for S + ridge I, rescaled to a correlation matrix."""
    shrunk = S / (1 + ridge)
    np.fill_diagonal(shrunk, 1.0)
    return shrunk, Bounds(bounds.lower / (1 + ridge), bounds.upper / (1 + ridge))
