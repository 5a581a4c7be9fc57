"""Block ascent on the dual: how its sweeps are sped up, and when they end.

Once the support has settled, a sweep is a Gauss-Seidel pass over the rows of W and another over
its columns. So over-relaxation takes the square root of the number of sweeps, and its best factor
follows from the rate that is observed, by Young's formula. Large slow problems are deflated, or
mixed if they are too sparse for that.
"""

import math

import numpy as np

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import EPS, LARGE
from cvxgrad.gaussian.solver.columns import sweep, symmetrize
from cvxgrad.gaussian.solver.curvature import SPARSE_DEGREE
from cvxgrad.gaussian.solver.mixing import Mixing
from cvxgrad.gaussian.solver.progress import Progress, accuracy_needed
from cvxgrad.util.aliases import Array

# Sweeps over which a rate of convergence is measured.
WINDOW = 2

# Beyond this factor, edges keep entering and leaving.
LARGEST_RELAXATION = 1.85

# Below this rate, over-relaxing saves less than it costs by disturbing the support.
FAST_ENOUGH = 0.45

# Deflation costs more than it saves unless K has this many entries. It starts after so many
# sweeps, once one leaves this share of the last step, and goes with a fixed factor.
LEAST_ENTRIES, UNDEFLATED, SLOW_RATE, DEFLATED_RELAXATION = 100_000, 4, 0.5, 1.45

# With more than this share of its entries, few directions are slow, and deflation does not pay.
CROWDED = 0.25

# Mixing pays beyond this many columns, after so many sweeps, if the factor has grown this large.
MIXED_COLUMNS, UNMIXED, MIXED_RELAXATION = 500, 24, 1.7

# It comes once in so many sweeps, as over-relaxed steps oscillate in between.
PERIOD = 6

# On a sparse graph, Newton's method costs about this many sweeps. They go on for at least this
# share of that, as their rate is a poor guide before, and unsettled edges slow Newton's method.
PATIENCE, TRIAL = 150, 0.2

# Where K is large, Newton's conjugate gradients are quick only up to this degree.
FOREST_DEGREE = 3

# Steps have stalled if so many in a row fail to halve. Below the second number, rounding is why.
STALLED, NOISE = 32, 1e-10

# K is tested a sweep early if the next step is predicted to be this many times below the goal.
SUDDEN = 10

# Enough to underestimate a length threefold in only one case of 2,000.
PROBES = 8


def ascend(
    S: Array, bounds: Bounds, W: Array, K: Array, settings: Settings, exact: bool
) -> Progress | None:
    """Sweep from a feasible W and a K whose support is tried first. Both are overwritten.

    Gives up once Newton's method seems the quicker way on. Unless `exact`, columns are over-relaxed
    and solved only as well as the last sweep's steps warrant. That can cost a nearly singular W its
    positive definiteness, and then None is returned.
    """
    relaxation, deflation = Relaxation(1.0 if exact else LARGEST_RELAXATION), None
    goal, slack = settings.tol / 10, 0.0 if exact else 1e-2
    steps: list[float] = []
    mixing: Mixing | None = None
    while not math.isnan(
        step := sweep(S, bounds.lower, bounds.upper, W, K, relaxation.factor, slack)
    ):
        steps.append(step)
        if step <= goal or (len(steps) > 1 and SUDDEN * step * step <= goal * steps[-2]):
            symmetrize(K)
            shortfall = _longest_difference(W, K) / accuracy_needed(K, settings.tol)
            if shortfall <= 1:
                return Progress(K, len(steps), True)
            goal = 0.7 * step / shortfall
        if len(steps) == settings.max_iter or _is_hopeless(steps, goal, K):
            symmetrize(K)
            return Progress(K, len(steps), False)
        if deflation is None and not exact and _calls_for_deflation(steps, K):
            from cvxgrad.gaussian.solver.deflation import Deflation

            mixing = None
            deflation, relaxation.factor = Deflation(S, bounds, W, K), DEFLATED_RELAXATION
        if not (deflation or mixing) or _has_stalled(steps):
            relaxation.observe(step)
            pays = deflation is None and _calls_for_mixing(steps, len(S), relaxation.factor)
            mixing = Mixing(W, K) if pays else None
        elif deflation and len(steps) % 3 == 0:  # A correction costs more than a sweep.
            deflation.correct(step)
        elif mixing and len(steps) % PERIOD == 0:
            mixing.mix()
        if not exact:  # Over-relaxation magnifies the errors of inexact steps.
            slack = (2 - relaxation.factor) ** 3 * step
    return None


class Relaxation:
    """The factor ω. It rises toward its best value, and falls for good if the steps grow."""

    def __init__(self, ceiling: float) -> None:
        self.factor, self.ceiling = 1.0, ceiling
        self.steps: list[float] = []

    def observe(self, step: float) -> None:
        """Take in the size of one sweep's steps under the present factor, and choose the next."""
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


def _longest_difference(W: Array, K: Array) -> float:
    """The longest row of K⁻¹ − W ≈ W − W K W, estimated from a few random combinations of them."""
    probes = W @ np.random.default_rng(0).standard_normal((len(W), PROBES))
    errors = probes - W @ (K @ probes)
    return math.sqrt(np.vecdot(errors, errors).max() / PROBES)


def _calls_for_deflation(steps: list[float], K: Array) -> bool:
    is_slow = len(steps) >= UNDEFLATED and steps[-1] > SLOW_RATE * steps[-2]
    most = CROWDED * K.size
    return is_slow and most > LEAST_ENTRIES and most > int(np.count_nonzero(K != 0)) > LEAST_ENTRIES


def _calls_for_mixing(steps: list[float], p: int, factor: float) -> bool:
    is_slow = len(steps) >= UNMIXED and factor > MIXED_RELAXATION
    return is_slow and p > MIXED_COLUMNS and not _has_stalled(steps)


def _has_stalled(steps: list[float]) -> bool:
    return min(steps[-STALLED:]) > min(steps[:-STALLED], default=math.inf) / 2


def _is_hopeless(steps: list[float], goal: float, K: Array) -> bool:
    """Whether W has no more digits to gain, or Newton's method would reach the `goal` sooner."""
    if steps[-1] < EPS or (steps[-1] < NOISE and _has_stalled(steps)):
        return True
    if len(steps) < TRIAL * PATIENCE:
        return False
    degree = np.count_nonzero(K != 0) / len(K) - 1
    sparse = SPARSE_DEGREE if K.diagonal().max() < LARGE else FOREST_DEGREE
    allowed, half = PATIENCE * max(1.0, degree / sparse) ** 2, len(steps) // 2
    rate = math.log(steps[-1 - half] / steps[-1]) / half  # That of the later sweeps.
    return len(steps) >= TRIAL * allowed and rate * allowed < math.log(steps[-1] / goal)
