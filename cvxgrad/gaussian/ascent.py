"""Block ascent on the dual: sweeps of `columns`, over-relaxed, until K is accurate enough.

Once the support has settled, a sweep is a Gauss-Seidel pass over the rows of W and another over
its columns. So over-relaxation takes the square root of the number of sweeps, and its best factor
follows from the rate that is observed (Hageman and Young, Applied Iterative Methods).
"""

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.columns import Regressions, precision, sweep
from cvxgrad.gaussian.progress import Progress, accuracy_needed
from cvxgrad.solvers import Settings

# Sweeps over which a rate of convergence is measured.
WINDOW = 2

LARGEST_RELAXATION = 1.95

# The root mean square of steps that are rounding errors.
ROUNDING = 3e-16

# Entries of W that one compiled call updates, so that Ctrl-C is heard between calls.
CALL_ENTRIES = 100_000

PROBES = 8


def ascend(
    S: Array,
    bounds: Bounds,
    W: Array,
    start: Array | None,
    settings: Settings,
    *,
    patience: int,
    relax: bool = True,
) -> Progress | None:
    """Sweep from a feasible W, which is overwritten. `start` is a K whose support is tried first.

    Gives up once more than `patience` further sweeps seem to be needed. Returns None if W lost its
    positive definiteness.
    """
    p, tol = len(S), settings.tol
    regressions = Regressions.empty(p) if start is None else Regressions.of(start)
    scratch = np.empty((p + 4, p + 4))
    width = max(1, CALL_ENTRIES // p)
    steps: list[float] = []
    relaxation, changed, step, goal = 1.0, 0, 1e-2, tol / 100
    while True:
        moved = sum(
            sweep(
                *(S, bounds.lower, bounds.upper, W, regressions),
                *(first, min(first + width, p), relaxation, step, scratch),
            )
            for first in range(0, p, width)
        )
        step = moved**0.5 / p
        if np.isnan(step):
            return None
        steps.append(step)
        if step <= goal:
            K = precision(regressions)
            shortfall = _distance_from_inverse(W, K) / accuracy_needed(K, tol)
            if shortfall <= 1 or step <= ROUNDING:
                return Progress(K, len(steps), shortfall <= 1)
            goal = max(0.7 * step / shortfall, ROUNDING)
        if relax and len(steps) > changed + WINDOW:
            better = _better_relaxation(relaxation, (step / steps[-1 - WINDOW]) ** (1 / WINDOW))
            if better > relaxation:
                relaxation, changed = better, len(steps)
        if len(steps) == settings.max_iter or _too_slow(steps, goal, patience):
            return Progress(precision(regressions), len(steps), False)


def _better_relaxation(relaxation: float, rate: float) -> float:
    """The factor that would be best, if the steps shrink by `rate` a sweep under this one."""
    one_pass = min(rate, 0.9999) ** 0.5
    if rate >= 1 or one_pass <= (relaxation - 1) ** 0.75 or rate < 0.2:
        return relaxation
    jacobi = (one_pass + relaxation - 1) ** 2 / (one_pass * relaxation**2)
    return min(2 / (1 + (1 - jacobi) ** 0.5), LARGEST_RELAXATION)


def _too_slow(steps: list[float], goal: float, patience: int) -> bool:
    """Whether the rate over the later half of the sweeps leaves more than `patience` to go."""
    if len(steps) < patience // 8:
        return False
    half = len(steps) // 2
    gained = np.log(steps[-1 - half] / steps[-1]) / half
    return bool(np.log(steps[-1] / goal) > patience * gained)


def _distance_from_inverse(W: Array, K: Array) -> float:
    """The longest row of K⁻¹ − W ≈ W − W K W, estimated from a few random combinations of them."""
    probes = W @ np.random.default_rng(0).standard_normal((len(W), PROBES))
    return float(np.linalg.norm(probes - W @ (K @ probes), axis=1).max()) / PROBES**0.5
