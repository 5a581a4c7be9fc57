"""What the CVXPY programs of Ising models and of tables share."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.conic.program import dual_terms
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array


def user_terms(
    forms: Sequence[ConicForm], size: int
) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """The tilt, the offset and the constraints that a user's terms add to a dual."""
    return dual_terms(*forms) if forms else (cp.Constant(np.zeros(size)), cp.Constant(0.0), [])


def variable_value(problem: cp.Problem, name: str, shape: tuple[int, ...]) -> Array:
    """Raises InputError if the solved problem has no such variable."""
    variable = problem.var_dict.get(name)
    if variable is None or variable.shape != shape:
        raise _foreign(f"variable {name!r} of shape {shape}")
    return np.array(variable.value)


def multiplier(problem: cp.Problem, label: str, size: int) -> Array:
    """Raises InputError if the solved problem has no such constraint."""
    found = [c.dual_value for c in problem.constraints if c.label == label and c.size == size]
    if not found:
        raise _foreign(f"constraint {label!r} of size {size}")
    return np.ravel(found[0])


def _foreign(lacking: str) -> InputError:
    return InputError(f"This problem has no {lacking}, so it is not this model's on this data.")
