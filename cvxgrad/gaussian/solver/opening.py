"""For a singular S, a definite W within the bounds, or a proof that any is nearly singular."""

import sys
from typing import NamedTuple

import numpy as np

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import is_definite
from cvxgrad.gaussian.solver.edge_newton import make_definite
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import eigh

# A tiny ridge is enough for most problems. A large one keeps W far from singular, and is shrunk by
# stages to at most this share of itself.
FIRST_RIDGES, SHRUNK = (1e-9, 1e-2), 1e-4

# Each stage takes a few sweeps, and then this share of W's least eigenvalue off the ridge.
FEW_SWEEPS, SHARE = Settings(tol=1e-2, max_iter=8), 0.9

# The sweeps have fallen behind once that eigenvalue is below this share of the ridge.
CENTRED = 0.3


class Opening(NamedTuple):
    """A definite W within the bounds. If none was found, the fit K to S with a tiny ridge."""

    W: Array | None
    K: Array | None = None


def margin_bound(S: Array, bounds: Bounds, K: Array) -> float:
    """Every W within the bounds has an eigenvalue of at most this, if K ⪰ 0 has allowed signs.

    That is since λmin(W) tr K ≤ tr(WK) ≤ tr(SK) + penalty.
    """
    return (float(np.vdot(S, K)) + bounds.penalty(K)) / float(K.trace())


def swept_opening(S: Array, bounds: Bounds, margin: float) -> Opening | None:
    """A W, or a K that rules out the `margin`, if a few sweeps on S + ridge I find either."""
    return next(filter(None, (_follow(S, bounds, margin, ridge) for ridge in FIRST_RIDGES)), None)


def _follow(S: Array, bounds: Bounds, margin: float, ridge: float) -> Opening | None:
    """Shrink the ridge after every few sweeps, for as long as they keep up.

    They raise W's least eigenvalue. Taking most of that off the diagonal keeps W definite.
    """
    from cvxgrad.gaussian.solver.ascent import ascend

    identity = np.eye(len(S))
    W, K, least, last = S + ridge * identity, None, ridge, max(SHRUNK * ridge, FIRST_RIDGES[0])

    def is_open() -> bool:
        return is_definite(W - ridge * identity)

    while ridge >= last and least > CENTRED * ridge:
        shifted = S + ridge * identity
        end = ascend(
            shifted, bounds, W, K, FEW_SWEEPS, patience=sys.maxsize, exact=True, until=is_open
        )
        if end is None:
            break
        if is_open():
            return Opening(W - ridge * identity)
        make_definite(K := end.K)
        if margin_bound(S, bounds, K) < margin:
            return Opening(None, K)
        least = eigh(W)[0][0]
        W, ridge = W - SHARE * least * identity, ridge - SHARE * least
    return None
