"""Sizes at which rounding swamps a g-model, and what to tell the user about them."""

import math
from itertools import compress

import numpy as np

from cvxgrad.data.moments import Moments
from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.problem import Problem
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# Without standardising, the terms' offsets and scales and the tolerances on constraints are in the
# data's units, and a far centre cancels in g. Beyond these sizes, rounding swamps them.
RAW_RANGE, RAW_OFFSET = 1e12, 1e6

# The rounding of a sum of terms, as a share of their size: a few units in the last place.
ROUNDING = 1e-15


def require_usable(potential: Potential, moments: Moments) -> None:
    """Raise InputError for columns that cannot be fitted as they are."""
    size = np.hypot(moments.mean, moments.scale)
    far = (size > RAW_OFFSET * moments.scale) & (moments.scale > 0)
    extreme = (size > RAW_RANGE) | ((size < 1 / RAW_RANGE) & (size > 0)) | far
    if blamed := list(compress(potential.variables, extreme[potential.variable_rows])):
        raise InputError(
            f"With standardize=False, a column's size must be within {1 / RAW_RANGE:g} to "
            f"{RAW_RANGE:g}, and at most {RAW_OFFSET:g} times its standard deviation. That fails "
            f"for {listing(blamed)}. Rescale and centre the data, or leave standardize at True."
        )


@np.errstate(invalid="ignore")
def beyond_doubles(problem: Problem, theta: Array, tol: float) -> list[str]:
    """A notice, if rounding alone can fail the check at θ."""
    basis = problem.potential.basis(problem.sample.pilot.whole[0])
    size = (basis.gradient_size(theta) + np.abs(basis.gradient(0 * theta)).sum(axis=0)).max()
    value, _, curvature = problem.means(theta)
    units = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1.0))
    curvature = curvature / units / units[:, None]
    if size * ROUNDING > tol:
        cause = f"The terms of the map reach {size:.0e} on these rows, which is too large"
    elif math.isfinite(value) and np.linalg.cond(curvature) * ROUNDING > tol:
        cause = "The terms are too nearly dependent on these rows"
    else:
        return []
    return [
        f"{cause} for double precision at this tolerance. Leave standardize at True, and drop a "
        "wild row, or a column or a term that nearly repeats the others."
    ]
