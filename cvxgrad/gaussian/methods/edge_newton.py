"""Newton's method on the primal. It needs no feasible W, and minds no correlation near 1."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.dense import cholesky, product, solve_factor, tiles
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import edges_of, inverse_and_log_det
from cvxgrad.gaussian.methods.edge_step import bounded_step, coordinates
from cvxgrad.gaussian.methods.progress import Progress, accuracy_needed
from cvxgrad.solvers import Settings

MAX_STEPS = 200
MAX_DIAGONAL_STEPS = 8
SHORTEST_STEP = 1e-12

# The share of the predicted gain that a step must deliver.
ARMIJO = 0.1

# Each gains at least the accuracy of conjugate gradients.
CORRECTIONS = 3

# Below this squared decrement, self-concordance guarantees that the full step gains. It is then
# taken untested, since the gain may be less than the rounding of log det.
FULL_STEP = 0.04

# Below this squared decrement, steps that no longer shrink it are working on rounding errors.
NOISE = 1e-8
MAX_STALLS = 4

# A gain so small is not worth a step, once the residual is within tolerance and may be rounding.
NEGLIGIBLE = 1e-12

# Rounding K to doubles moves its inverse by about this much, times the trace of K.
ROUNDING = 1e-15

# Fitted variances this many times too large mean that K is nearly singular. Newton's steps would
# creep along that boundary, so K is first moved away from it.
INFLATED = 2.0


def newton(S: Array, bounds: Bounds, K: Array, settings: Settings) -> Progress:
    """Climb from a K whose signs are allowed. It need not be definite, and is overwritten."""
    p, (W, log_det) = len(S), make_definite(K)
    linear = float(np.vdot(S, K)) + bounds.penalty(K)
    multiple = p / linear if linear > 0 else 1.0  # The best multiple of K.
    K *= multiple
    W /= multiple
    log_det, linear = log_det + p * np.log(multiple), multiple * linear
    values = [log_det - linear]
    smallest, stalls, best, best_residual = np.inf, 0, K, np.inf
    for _ in range(min(settings.max_iter or MAX_STEPS, MAX_STEPS)):
        if W.trace() > INFLATED * p:
            # The mean of the best steps in each Kᵢᵢ alone, which climbs since log det is concave.
            ridge = np.maximum(1 - 1 / W.diagonal(), 0.0) / p
            K.ravel()[:: p + 1] += ridge
            (W, log_det), linear = make_definite(K), linear + ridge.sum()
        at = coordinates(S, bounds, K, W)
        if at.residual <= settings.tol and at.residual <= accuracy_needed(K, settings.tol):
            return Progress(K, len(values) - 1, True, tuple(values))
        step = bounded_step(W, at)
        decrement = float(step @ at.gradient)
        noise = ROUNDING * K.trace()
        if decrement < NEGLIGIBLE and at.residual < min(settings.tol, noise):
            return Progress(K, len(values) - 1, True, tuple(values))
        if smallest / 2 < decrement < NOISE + noise**2 or not decrement > 0:
            if at.residual < best_residual:
                best, best_residual = K.copy(), at.residual
            if (stalls := stalls + 1) == MAX_STALLS:
                return Progress(best, len(values) - 1, best_residual < noise, tuple(values))
        smallest = min(smallest, decrement)

        # Along the step, tr(SK) and the penalty are linear, with this slope.
        change = at.entries(step, p)
        moves = change * W[at.i, at.j]
        slope = float(moves.sum() + moves[p:].sum()) - decrement
        del W  # To make room for the next.
        if (reached := _line_search(K, (at.i, at.j), change, log_det, slope, decrement)) is None:
            break
        W, log_det, linear = reached.W, reached.log_det, linear + reached.length * slope
        del reached
        values.append(log_det - linear)
    return Progress(K, len(values) - 1, False, tuple(values))


def with_matched_variances(S: Array, bounds: Bounds, K: Array) -> Array:
    """K after Newton steps on its diagonal alone, in place.

    Stalled sweeps leave K's smallest eigenvalues far off. These steps mend them at a fraction of
    the cost of steps that also move the edges. They start where KW would have a diagonal of ones,
    with W at its bounds on the edges.
    """
    i, j = edges_of(K)
    fitted = S[i, j] + np.where(K[i, j] < 0, *bounds.at(i, j))
    np.fill_diagonal(K, 1 - np.bincount(i, K[i, j] * fitted, len(K)))
    (W, log_det), diagonal = make_definite(K), np.diag_indices(len(K))
    for _ in range(MAX_DIAGONAL_STEPS):
        gradient = W.diagonal() - 1
        W *= W
        if (root := cholesky(W, overwrite=True)) is None:
            break
        step = solve_factor(root, solve_factor(root, gradient[:, None].copy()), transposed=True)[
            :, 0
        ]
        del W, root
        if not (decrement := float(step @ gradient)) > FULL_STEP:
            break
        if (reached := _line_search(K, diagonal, step, log_det, step.sum(), decrement)) is None:
            break
        W, log_det = reached.W, reached.log_det
        del reached
    return K


def corrected_inverses(S: Array, bounds: Bounds, K: Array, W: Array) -> Iterator[Array]:
    """W = K⁻¹, moved onto its bounds by each of the Newton steps Δ that K is too coarse to hold.

    A step changes W by −WΔW = −Σₑ wₑ (Waₑ)(Waₑ)ᵀ. Where K is large, that harms log det W far less
    than clipping does.
    """
    for _ in range(CORRECTIONS):
        at = coordinates(S, bounds, K, W)
        step = bounded_step(W, at)
        if not 0 < step @ at.gradient < FULL_STEP:
            return
        change = np.zeros(W.shape)
        for part in tiles(0, len(step)):
            images = W[at.i[part]] - at.sign[part, None] * W[at.j[part]]
            change += product(images.T, step[part, None] / 2 * images)
        change += change.T
        W = np.subtract(W, change, out=change)
        yield W


def make_definite(K: Array) -> tuple[Array, float]:
    """Add a ridge to K if it needs one, and return K⁻¹ and log det K."""
    ridge = 0.01
    while True:
        W, log_det = inverse_and_log_det(K)
        if W is not None:
            return W, log_det
        K.ravel()[:: len(K) + 1] += ridge
        ridge *= 3


class _Reached(NamedTuple):
    length: float
    W: Array
    log_det: float


def _line_search(
    K: Array,
    places: tuple[Array, ...],
    change: Array,
    log_det: float,
    slope: float,
    decrement: float,
) -> _Reached | None:
    """Move K's entries by a share of `change`. If none will do, K stays as it is."""
    length, old = 1.0, K[places]
    while length > SHORTEST_STEP:
        K[places] = K.T[places] = old + length * change
        W, reached = inverse_and_log_det(K)
        if W is not None and (
            decrement < FULL_STEP or reached - log_det > length * (slope + ARMIJO * decrement)
        ):
            return _Reached(length, W, reached)
        length, W = length / 2, None
    K[places] = K.T[places] = old
    return None
