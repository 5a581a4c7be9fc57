"""Block ascent on the dual: when its sweeps have made K accurate enough, and when to give up."""

import math

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.solver.columns import precision
from cvxgrad.gaussian.solver.pace import sweeps_left
from cvxgrad.gaussian.solver.progress import Progress, accuracy_needed, longest_difference
from cvxgrad.gaussian.solver.sweeps import Sweeps
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky, factor_inverse

# Rates say little until this share of the patience is spent, and Newton's method does better from
# a settled support.
TRIAL = 0.2

# The longest row of K⁻¹ − W is cheap to estimate, but up to √p times its largest entry. Slow sweeps
# above this degree find that entry instead, unless a variance is so small that the gap would tell.
DEAR_DEGREE, TAME = 40, 1e-2

# Where each step is a tiny share of the last, K is tested once this many times the next step would
# be within the goal.
SUDDEN = 10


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

    Gives up once more than `patience` further sweeps seem to be needed on a sparse graph. Unless
    `exact`, columns are over-relaxed and solved only as well as the last sweep's steps warrant.
    That can cost a nearly singular W its positive definiteness, and then None is returned.
    """
    sweeps, goal = Sweeps(S, bounds, W, start, exact), settings.tol / 10
    steps = sweeps.steps
    while not math.isnan(step := sweeps.advance()):
        if step <= goal or (len(steps) > 1 and SUDDEN * step * step <= goal * steps[-2]):
            K = precision(sweeps.regressions)
            needed = accuracy_needed(K, settings.tol)
            is_dear = sweeps.mixing and sweeps.degree > DEAR_DEGREE and sweeps.variance > TAME
            shortfall = (_largest_difference if is_dear else longest_difference)(W, K) / needed
            if shortfall <= 1 and not is_dear:
                return Progress(K, len(steps), True)
            del K  # It takes room, and the dear test has overwritten it.
            if shortfall <= 1:
                return Progress(precision(sweeps.regressions), len(steps), True)
            goal = 0.7 * step / shortfall
        is_stuck = sweeps.is_at_rounding() or _is_slow(sweeps, goal, patience)
        if is_stuck or len(steps) == settings.max_iter:
            return Progress(precision(sweeps.regressions), len(steps), False)
        sweeps.accelerate(goal)
    return None


def _is_slow(sweeps: Sweeps, goal: float, patience: int) -> bool:
    """Whether Newton's method would reach the `goal` sooner."""
    if len(sweeps.steps) < TRIAL * patience:
        return False
    allowed = patience * sweeps.newton_cost()
    return len(sweeps.steps) >= TRIAL * allowed and sweeps_left(sweeps.steps, goal) > allowed


def _largest_difference(W: Array, K: Array) -> float:
    """The largest entry of K⁻¹ − W, or 1 if K is not definite. K is overwritten."""
    if (factor := cholesky(K, overwrite=True)) is None:
        return 1.0
    difference = factor_inverse(factor)
    difference -= W
    return float(max(difference.max(), -difference.min()))
