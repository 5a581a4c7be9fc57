"""Newton's method on the primal. It needs no feasible W, and strong correlations do not slow it."""

import math

import numpy as np

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse_and_log_det, rounding_error
from cvxgrad.gaussian.solver.edge_step import bounded_step, coordinates
from cvxgrad.gaussian.solver.progress import Progress, accuracy_needed
from cvxgrad.util.aliases import Array

MAX_STEPS, MAX_HALVINGS = 200, 40

# The share of the predicted gain that a step must deliver.
ARMIJO = 0.1

# Below this squared decrement, self-concordance guarantees that the full step gains. It is then
# taken untested, since the gain may be less than the rounding of log det.
FULL_STEP = 0.04

# Below this squared decrement, steps that no longer shrink it are working on rounding errors.
NOISE = 1e-8
MAX_STALLS = 4


def newton(S: Array, bounds: Bounds, K: Array, settings: Settings) -> Progress:
    """Maximise from a K whose signs are allowed. It need not be definite, and is overwritten."""
    p, tol, (W, log_det) = len(S), settings.tol, make_definite(K)
    if (linear := float(np.vdot(S, K)) + bounds.penalty(K)) > 0:
        K *= p / linear  # The best multiple of K.
        W *= linear / p
        log_det, linear = log_det + p * math.log(p / linear), p
    values, smallest, stalls = [log_det - linear], np.inf, 0
    for _ in range(min(settings.max_iter or MAX_STEPS, MAX_STEPS)):
        at = coordinates(S, bounds, K, W)
        if at.residual <= accuracy_needed(K, tol):
            return Progress(K, len(values) - 1, True, tuple(values))
        step = bounded_step(W, at)
        decrement = float(step @ at.gradient)
        stalls += smallest / 2 < decrement < NOISE or not decrement > 0
        if stalls == MAX_STALLS:
            is_rounding = at.residual < max(tol, rounding_error(K))
            return Progress(K, len(values) - 1, is_rounding, tuple(values))
        smallest = min(smallest, decrement)

        # Along the step, tr(SK) and the penalty are linear, with this slope.
        change, old, fitted = at.entries(step, p), K[at.i, at.j], W[at.i, at.j]
        slope = float(change @ fitted + change[p:] @ fitted[p:]) - decrement
        for length in (0.5**halvings for halvings in range(MAX_HALVINGS)):
            K[at.i, at.j] = K[at.j, at.i] = old + length * change
            found, reached = inverse_and_log_det(K)
            gains = reached - log_det > length * (slope + ARMIJO * decrement)
            if found is not None and (gains or decrement < FULL_STEP):
                break
        else:
            K[at.i, at.j] = K[at.j, at.i] = old
            break
        W, log_det, linear = found, reached, linear + length * slope
        values.append(log_det - linear)
    return Progress(K, len(values) - 1, False, tuple(values))


def make_definite(K: Array) -> tuple[Array, float]:
    """Add a ridge to K if it needs one, and return K⁻¹ and log det K."""
    ridge = 0.01
    while True:
        W, log_det = inverse_and_log_det(K)
        if W is not None:
            return W, log_det
        K.ravel()[:: len(K) + 1] += ridge
        ridge *= 3
