"""The EM loop behind `missing="em"`, for any family."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from cvxgrad.errors import CvxgradError
from cvxgrad.util.aliases import Array

STATIONARY_CLAIM = "this is a stationary point only, not proven to be the maximum"
STATIONARY_NOTE = (
    "With values missing the likelihood is not concave. The conditions are those of the data as "
    "the fit itself would complete them, and the duality gap is that of the completed data."
)

# The longest extrapolation allowed grows by this factor when it succeeds, and shrinks if not.
REACH_FACTOR = 4.0

# Near the limit, values differ by rounding alone, which must not veto an extrapolation.
ROUNDING = 1e-11

Step: TypeAlias = Callable[[Array], tuple[Array, float]]


class Leap(NamedTuple):
    """A point that stands for about twice `length` steps, and the rounding error of objectives."""

    point: Array
    length: float
    rounding: float = ROUNDING


def squarem(a: Array, b: Array, c: Array, reach: float) -> Leap:
    """Varadhan and Roland's extrapolation of three points in a row, no longer than `reach`."""
    move, bend = b - a, c - 2 * b + a
    curvature = max(np.linalg.norm(bend), np.linalg.norm(move) / reach)
    length = max(float(np.linalg.norm(move) / curvature), 1.0)
    return Leap(a + 2 * length * move + length**2 * bend, length)


def expectation_maximisation(
    step: Step,
    start: Array,
    *,
    tol: float,
    max_steps: int = 2000,
    distance: Callable[[Array, Array], float] = lambda old, new: np.abs(new - old).max(),
    extrapolate: Callable[[Array, Array, Array, float], Leap] = squarem,
    may_fall: bool = True,
    drift: Callable[[], float] = lambda: 0.0,
) -> tuple[Array, list[float]]:
    """Iterate `step` until it moves a `distance` of at most `tol`, or `max_steps` are spent.

    `step(point)` returns the next point and the objective at `point`. Each pair of steps is
    extrapolated. The leap is dropped if its objective is lower, or if `step` raises there, so the
    objective never falls, but for two things. Where a penalty's scale follows the point, a leap may
    lose the `drift` that this alone has just cost. Where the objective leaves out a penalty, plain
    steps `may_fall`, and a leap may lose as much as the steps that it stands for.

    Returns the last point and the objective by iteration. The caller checks convergence.
    """
    point, reach = start, 1.0
    first, value = step(point)
    values = [value]
    for _ in range(max_steps // 2):
        if distance(point, first) <= tol:
            break
        second, value = step(first)
        point, length, rounding = extrapolate(point, first, second, reach)
        fall = may_fall * max(values[-1] - value - rounding, 0.0)
        first, leap_value = _attempt(step, point)
        if leap_value + drift() >= value - rounding - 2 * length * fall:
            reach = max(reach, length * REACH_FACTOR)
        else:
            point, reach = second, max(length / REACH_FACTOR, 1.0)
            first, leap_value = step(point)
        values.append(leap_value)
    return point, values


def _attempt(step: Step, point: Array) -> tuple[Array, float]:
    """A step from an extrapolated point, which may lie outside the model."""
    try:
        return step(point)
    except (CvxgradError, np.linalg.LinAlgError):
        return point, -np.inf
