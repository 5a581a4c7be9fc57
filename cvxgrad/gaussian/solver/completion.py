"""For a singular S, a positive definite W within the bounds, or a sign that there is none.

The problem for S + ridge I always has a maximum. The ridge shrinks until the fit's covariance is
definite without it. If it never is, K grows along a direction in which the likelihood is unbounded.
"""

import numpy as np

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import is_definite
from cvxgrad.gaussian.solver import methods, starts
from cvxgrad.gaussian.solver.curvature import MAX_UNCOMPILED
from cvxgrad.gaussian.solver.newton import make_definite
from cvxgrad.util.aliases import Array

# Below the last ridge the Hessian, whose condition is the square of K's, is lost in rounding.
RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
ROUGH = Settings(tol=1e-2)

# With no maximum, the bound on the margin falls as the ridge does. If it falls by less than this
# factor, it is levelling off, and a smaller ridge may yet find a W.
FALLING = 5


def margin_bound(S: Array, bounds: Bounds, K: Array) -> float:
    """Every W within the bounds has an eigenvalue of at most this, if K ⪰ 0 has allowed signs.

    That is since λmin(W) tr K ≤ tr(WK) ≤ tr(SK) + penalty.
    """
    return (float(np.vdot(S, K)) + bounds.penalty(K)) / float(K.trace())


def complete(S: Array, bounds: Bounds, margin: float = RIDGES[-1]) -> tuple[Array, bool]:
    """Search until a W is found, or K proves that any W has an eigenvalue below `margin`.

    Returns a definite K with allowed signs, and whether K⁻¹ stays definite within the bounds.
    """
    K, bound = None, np.inf
    for ridge in RIDGES:
        ridged = (S + ridge * np.eye(len(S))) / (1 + ridge)  # A correlation matrix again.
        shrunk = Bounds(bounds.lower / (1 + ridge), bounds.upper / (1 + ridge))
        K = methods.maximize(ridged, shrunk, K, ROUGH, len(S) > MAX_UNCOMPILED).K
        W = starts.covariance_near(K / (1 + ridge), S, bounds)
        if W is not None and is_definite(W):
            return K / (1 + ridge), True
        make_definite(K)
        earlier, bound = bound, margin_bound(S, bounds, K)
        if bound < min(margin, earlier / FALLING):
            break
    assert K is not None
    return K, False
