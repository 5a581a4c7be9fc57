"""Newton's method on the primal. It needs no feasible W, and strong correlations do not slow it."""

import math

import numpy as np

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse_and_log_det
from cvxgrad.gaussian.solver.edge_step import bounded_step, coordinates
from cvxgrad.gaussian.solver.progress import Progress, accuracy_needed
from cvxgrad.util.aliases import Array

MAX_STEPS = 200
SHORTEST_STEP = 1e-12

# The share of the predicted gain that a step must deliver.
ARMIJO = 0.1

# Below this squared decrement, self-concordance guarantees that the full step gains. It is then
# taken untested, since the gain may be less than the rounding of log det.
FULL_STEP = 0.04

# Below this squared decrement, steps that no longer shrink it are working on rounding errors.
NOISE = 1e-8
MAX_STALLS = 4

# A gain so small is not worth a step, once the residual is within tolerance and may be rounding.
NEGLIGIBLE = 1e-12

# Rounding K to doubles moves its inverse by about this much, times the trace of K.
INVERSE_ERROR = 1e-15

# Fitted variances this many times too large mean that K is nearly singular. Newton's steps would
# creep along that boundary, so K is first moved away from it.
INFLATED = 2.0


def newton(S: Array, bounds: Bounds, K: Array, settings: Settings) -> Progress:
    """Maximise from a K whose signs are allowed. It need not be definite, and is overwritten."""
    p, point, tol = len(S), _Point(K), settings.tol
    linear = float(np.vdot(S, K)) + bounds.penalty(K)
    if linear > 0:
        point.multiply(p / linear)  # The best multiple of K.
        linear = p
    values = [point.log_det - linear]
    smallest, stalls, best, best_residual = np.inf, 0, K, np.inf
    for _ in range(min(settings.max_iter or MAX_STEPS, MAX_STEPS)):
        if point.W.diagonal().sum() > INFLATED * p:
            linear += point.shrink_variances()
        at = coordinates(S, bounds, K, point.W)
        if at.residual <= tol and at.residual <= accuracy_needed(K, tol):
            return Progress(K, len(values) - 1, True, tuple(values))
        step = bounded_step(point.W, at)
        decrement, noise = float(step @ at.gradient), INVERSE_ERROR * float(K.diagonal().sum())
        if decrement < NEGLIGIBLE and at.residual < min(tol, noise):
            return Progress(K, len(values) - 1, True, tuple(values))
        if smallest / 2 < decrement < NOISE + noise**2 or not decrement > 0:
            if at.residual < best_residual:
                best, best_residual = K.copy(), at.residual
            if (stalls := stalls + 1) == MAX_STALLS:
                return Progress(best, len(values) - 1, best_residual < noise, tuple(values))
        smallest = min(smallest, decrement)

        # Along the step, tr(SK) and the penalty are linear, with this slope.
        change = at.entries(step, p)
        fitted = point.W[at.i, at.j]
        slope = float(change @ fitted + change[p:] @ fitted[p:]) - decrement
        if not (length := point.search((at.i, at.j), change, slope, decrement)):
            break
        linear += length * slope
        values.append(point.log_det - linear)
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


class _Point:
    """A definite K, which is changed in place, with W = K⁻¹ and log det K."""

    def __init__(self, K: Array) -> None:
        self.K = K
        self.W, self.log_det = make_definite(K)

    def multiply(self, factor: float) -> None:
        self.K *= factor
        self.W /= factor
        self.log_det += len(self.K) * math.log(factor)

    def shrink_variances(self) -> float:
        """Add the mean of the best steps in each Kᵢᵢ alone, and return their trace.

        That raises the objective, since log det is concave.
        """
        ridge = np.maximum(1 - 1 / self.W.diagonal(), 0.0) / len(self.K)
        self.K.ravel()[:: len(self.K) + 1] += ridge
        self.W, self.log_det = make_definite(self.K)
        return float(ridge.sum())

    def search(
        self, places: tuple[Array, ...], change: Array, slope: float, decrement: float
    ) -> float:
        """Move these entries by a share of `change`, and return it: 0 if none will do."""
        K, length, old = self.K, 1.0, self.K[places]
        del self.W  # To make room for the next.
        while length > SHORTEST_STEP:
            K[places] = K.T[places] = old + length * change
            W, log_det = inverse_and_log_det(K)
            gains = log_det - self.log_det > length * (slope + ARMIJO * decrement)
            if W is not None and (gains or decrement < FULL_STEP):
                self.W, self.log_det = W, log_det
                return length
            length, W = length / 2, None
        K[places] = K.T[places] = old
        self.W, self.log_det = make_definite(K)
        return 0.0
