"""The EM loop behind `missing="em"`, for any family."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.errors import CvxgradError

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


class Chart(NamedTuple):
    """Maps to and from the coordinates in which steps are extrapolated, and a step's size."""

    to: Callable[[Array], Array]
    back: Callable[[Array], Array]
    distance: Callable[[Array, Array], float]


PLAIN = Chart(np.asarray, np.asarray, lambda old, new: np.abs(new - old).max())


def expectation_maximisation(
    step: Step, start: Array, *, tol: float, max_steps: int = 2000, chart: Chart = PLAIN
) -> tuple[Array, list[float]]:
    """Iterate `step` until it moves by no more than `tol`, or `max_steps` are spent.

    `step(point)` returns the next point and the objective at `point`. Each pair of steps is
    extrapolated as in Varadhan and Roland's SQUAREM. The extrapolated point is dropped if its
    objective is lower, or if `step` raises there, so the objective never falls. The exception is
    a penalty whose scale follows the point. Plain steps may then lower the objective, and an
    extrapolation may lose as much as the steps that it stands for.

    Returns the last point and the objective by iteration. The caller checks convergence.
    """
    point, reach = start, 1.0
    first, value = step(point)
    values = [value]
    for _ in range(max_steps // 2):
        if chart.distance(point, first) <= tol:
            break
        second, value = step(first)
        fall = max(values[-1] - value, 0.0)
        a, b, c = map(chart.to, (point, first, second))
        move, bend = b - a, c - 2 * b + a
        curvature = max(np.linalg.norm(bend), np.linalg.norm(move) / reach)
        length = max(float(np.linalg.norm(move) / curvature), 1.0)
        point = chart.back(a + 2 * length * move + length**2 * bend)
        first, leap_value = _attempt(step, point)
        if leap_value >= value - ROUNDING - 2 * length * fall:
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
