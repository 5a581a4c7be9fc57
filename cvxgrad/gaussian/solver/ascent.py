"""Block ascent on the dual: when its sweeps have made K accurate enough, and when to give up."""

import math

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.solver.columns import precision
from cvxgrad.gaussian.solver.pace import sweeps_left
from cvxgrad.gaussian.solver.progress import Progress, accuracy_needed, longest_difference
from cvxgrad.gaussian.solver.sweeps import Sweeps
from cvxgrad.util.aliases import Array

# Sweeps go on for at least this share of `patience`. Before that their rate is a poor guide, and
# the edges have not settled, which would slow Newton's method.
TRIAL = 0.2

# K is tested a sweep early if the next step is predicted to be this many times below the goal.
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
            shortfall = longest_difference(W, K) / accuracy_needed(K, settings.tol)
            if shortfall <= 1:
                return Progress(K, len(steps), True)
            del K  # To make room.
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
