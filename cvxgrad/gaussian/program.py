"""The bounded problem and its dual, as CVXPY programs.

Masks cover both triangles, so the multipliers of the primal are entries of W − S, and those of
the dual are entries of K, in the order of `numpy.nonzero`.
"""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.util.aliases import Array

PRECISION = "scaled_precision"
COVARIANCE = "scaled_covariance"


def primal(S: Array, bounds: Bounds) -> tuple[cp.Variable, cp.Expression, list[cp.Constraint]]:
    """Maximum likelihood: the variable K, the objective to maximise, and the constraints."""
    K = cp.Variable(S.shape, symmetric=True, name=PRECISION)
    L, U = bounds.full()
    no_positive, no_negative = np.inf == U, -np.inf == L

    objective = cp.log_det(K) - cp.trace(cp.Constant(S, name="S") @ K)
    constraints = {
        "nonpositive": (no_positive & ~no_negative, lambda at: K[at] <= 0),
        "nonnegative": (no_negative & ~no_positive, lambda at: K[at] >= 0),
        "absent": (no_positive & no_negative, lambda at: K[at] == 0),
    }

    L, U = np.where(no_negative, 0.0, L), np.where(no_positive, 0.0, U)
    if (at := L < U).any():
        objective -= cp.sum(cp.maximum(cp.multiply(L[at], K[at]), cp.multiply(U[at], K[at])))
    return K, objective, _labelled(constraints)


def dual(S: Array | cp.Expression, bounds: Bounds) -> tuple[cp.Expression, list[cp.Constraint]]:
    """Maximum entropy: the objective to minimise over W, and the constraints."""
    W = cp.Variable(S.shape, symmetric=True, name=COVARIANCE)
    L, U = bounds.full()
    p = len(L)
    diagonal = np.eye(p, dtype=bool)

    objective = -cp.log_det(W) - p
    constraints = {
        "variances": (diagonal, lambda at: W[at] == S[at]),
        "matched": ((L == U) & ~diagonal, lambda at: W[at] == S[at]),
        "lower": ((L < U) & np.isfinite(L), lambda at: W[at] >= S[at] + L[at]),
        "upper": ((L < U) & np.isfinite(U), lambda at: W[at] <= S[at] + U[at]),
    }
    return objective, _labelled(constraints)


def _labelled(constraints: dict[str, tuple[Any, Any]]) -> list[cp.Constraint]:
    """Each constraint on the entries of its mask, unless there are none."""
    return [on(mask).set_label(label) for label, (mask, on) in constraints.items() if mask.any()]
