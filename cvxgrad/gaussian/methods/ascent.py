"""Block ascent on the dual: sweeps of `columns`, over-relaxed, until K is accurate enough.

Once the support has settled, a sweep is a Gauss-Seidel pass over the rows of W and another over
its columns. So over-relaxation takes the square root of the number of sweeps, and its best factor
follows from the rate that is observed, by Young's formula.
"""

from functools import lru_cache

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.methods.columns import FULL, Regressions, precision, sweep
from cvxgrad.gaussian.methods.progress import Progress, accuracy_needed
from cvxgrad.solvers import Settings

# Sweeps over which a rate of convergence is measured.
WINDOW = 2

# Earlier rates say little, and Newton's method does better from a settled support.
FEWEST_SWEEPS = 50

LARGEST_RELAXATION = 1.9

# Below this rate, over-relaxing saves less than it costs by disturbing the support.
FAST_ENOUGH = 0.45

# The root mean square of steps that are rounding errors.
ROUNDING = 3e-16

# Entries of W that one compiled call updates, so that Ctrl-C is heard between calls.
CALL_ENTRIES = 100_000

# Newton's steps get dearer faster than sweeps do with the degree, so patience grows beyond this.
SPARSE_DEGREE = 25

# Enough to underestimate a length threefold in only one case of 2,000.
PROBES = 8


class Relaxation:
    """The factor ω. It rises toward its best value, and falls for good if the steps grow."""

    def __init__(self, ceiling: float) -> None:
        self.factor, self.ceiling = 1.0, ceiling
        self.steps: list[float] = []

    def observe(self, step: float) -> None:
        """Take in the size of one sweep's steps under the present factor."""
        self.steps.append(step)
        omega, settling = self.factor, round(3 / (2 - self.factor))
        if omega > 1 and len(self.steps) > 2 * settling and step > self.steps[-1 - settling]:
            self.factor = self.ceiling = max(1.0, 2 - 1.5 * (2 - omega))
        elif len(self.steps) > WINDOW:
            rate = (step / self.steps[-1 - WINDOW]) ** (0.5 / WINDOW)  # Of one pass.
            if max(FAST_ENOUGH, (omega - 1) ** 0.75) < rate < 1:
                jacobi = (rate + omega - 1) ** 2 / (rate * omega**2)
                self.factor = min(2 / (1 + (1 - jacobi) ** 0.5), 1 + omega / 2, self.ceiling)
        if self.factor != omega:
            self.steps.clear()


def ascend(
    S: Array,
    bounds: Bounds,
    W: Array,
    start: Array | None,
    settings: Settings,
    *,
    patience: int,
    exact: bool,
) -> Progress | None:
    """Sweep from a feasible W, which is overwritten. `start` is a K whose support is tried first.

    Gives up once more than `patience` further sweeps seem to be needed. Unless `exact`, columns
    are over-relaxed and solved only as well as the last sweep's steps warrant. That can cost a
    nearly singular W its positive definiteness, and then None is returned.
    """
    p, tol = len(S), settings.tol
    regressions = Regressions.empty(p) if start is None else Regressions.of(start)
    width = max(1, CALL_ENTRIES // p)
    steps: list[float] = []
    relaxation, step, goal = Relaxation(1.0 if exact else LARGEST_RELAXATION), 1e-2, tol / 10
    while True:
        # Over-relaxation magnifies the errors of inexact steps.
        slack = 0.0 if exact else step * (2 - relaxation.factor) ** 3
        moved = 0.0
        for first in range(0, p, width):
            span = first, min(first + width, p), relaxation.factor, slack
            while (more := sweep(S, bounds.lower, bounds.upper, W, regressions, *span)) == FULL:
                regressions = regressions.widened()
            moved += more
        step = moved**0.5 / p
        if np.isnan(step):
            return None
        steps.append(step)
        if step <= goal:
            K = precision(regressions)
            shortfall = _distance_from_inverse(W, K) / accuracy_needed(K, tol)
            if shortfall <= 1 or step <= ROUNDING:
                return Progress(K, len(steps), shortfall <= 1)
            del K
            goal = max(0.7 * step / shortfall, ROUNDING)
        relaxation.observe(step)
        density = max(1.0, regressions.sizes.sum() / (p * SPARSE_DEGREE))
        if len(steps) == settings.max_iter or _too_slow(steps, goal, patience * density):
            return Progress(precision(regressions), len(steps), False)


def _too_slow(steps: list[float], goal: float, patience: float) -> bool:
    """Whether the rate over the later half of the sweeps leaves more than `patience` to go."""
    if len(steps) < FEWEST_SWEEPS:
        return False
    half = len(steps) // 2
    gained = np.log(steps[-1 - half] / steps[-1]) / half
    return bool(np.log(steps[-1] / goal) > patience * gained)


@lru_cache(maxsize=16)
def _probes(p: int) -> Array:
    return np.random.default_rng(0).standard_normal((p, PROBES))


def _distance_from_inverse(W: Array, K: Array) -> float:
    """The longest row of K⁻¹ − W ≈ W − W K W, estimated from a few random combinations of them."""
    probes = W @ _probes(len(W))
    return float(np.linalg.norm(probes - W @ (K @ probes), axis=1).max()) / PROBES**0.5
