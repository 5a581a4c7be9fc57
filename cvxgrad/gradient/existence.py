"""Whether a g-model's likelihood has a maximum.

It has none exactly when the weights can move for ever along a direction Δ, at no cost, that leaves
each g(xᵢ) in place and enlarges some G(xᵢ). Such a Δg is monotone and equal at all the rows, so
its Hessian there annihilates their differences: without covariates, the rows lie in a hyperplane.
"""

import numpy as np

from cvxgrad.data.moments import Moments
from cvxgrad.errors import NoMLEError
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.problem import Problem
from cvxgrad.gradient.recession import INVOLVED, SINGULAR, null_space, receding
from cvxgrad.gradient.terms.quadratic import Linear, Quadratic
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Array, Name


def require_maximum(problem: Problem, moments: Moments) -> None:
    """Raise NoMLEError, naming the columns, if the objective is unbounded."""
    potential = problem.potential
    if not potential.covariates and not null_space(_standardized(potential, moments)[0]).size:
        return
    if blamed := _spanned_by_quadratic(problem, moments) or receding(problem):
        raise _no_maximum(potential, moments, blamed)


def _standardized(potential: Potential, moments: Moments) -> tuple[Array, Array]:
    """The variables' correlations, which are 0 for a constant; and their deviations."""
    rows = potential.variable_rows
    spread = np.where(moments.scale > 0, moments.scale, np.inf)[rows]
    correlation = moments.scatter[np.ix_(rows, rows)] / moments.n / spread / spread[:, None]
    return correlation, moments.scale[rows]


def _no_maximum(potential: Potential, moments: Moments, blamed: list[Name]) -> NoMLEError:
    constant = [name for name in blamed if moments.scale[potential.names.index(name)] == 0]
    if constant:
        blamed, fault = constant, f"{'is' if len(constant) == 1 else 'are'} constant"
    elif potential.covariates:
        fault = "can be predicted from the covariates, exactly or to seven digits"
    else:
        fault = "is collinear with others" if len(blamed) == 1 else "are collinear"
        fault += ", exactly or to seven digits"
        fault += " (there are too few rows)" if moments.n <= potential.m else ""
    return NoMLEError(
        f"{opening(blamed)} {fault}, so the likelihood has no maximum. Drop a column, or penalise "
        "the curvature, as in .penalized(RidgePenalty(0.01, 'quadratic')).",
        blamed,
    )


def _spanned_by_quadratic(problem: Problem, moments: Moments) -> list[Name]:
    """The usual case, which needs no solver: an unrestricted K can grow along a null vector."""
    potential, penalty = problem.potential, problem.penalty
    if problem.user is not None:
        return []
    free = [
        slot
        for slot in potential.slots
        if slot.covariate is None
        and slot.term.weight_domain in ("free", "psd")
        and not penalty.diagonal[slot.span].any()
    ]
    correlation, spread = _standardized(potential, moments)
    offsets = (moments.mean - problem.sample.center)[potential.variable_rows]
    offsets /= np.where(spread > 0, spread, np.where(offsets, np.abs(offsets), 1.0))
    shifted = {j for slot in free if isinstance(slot.term, Linear) for j in slot.columns}
    blamed: set[int] = set()
    for slot in free:
        if isinstance(slot.term, Quadratic):
            null = null_space(correlation[np.ix_(slot.columns, slot.columns)])
            if not shifted.issuperset(slot.columns):
                null = _through_origin(null, offsets[slot.columns])
            blamed.update(np.compress(np.linalg.norm(null, axis=1) > INVOLVED, slot.columns))
    return [potential.variables[j] for j in sorted(blamed)]


def _through_origin(null: Array, offsets: Array) -> Array:
    """The null vectors whose hyperplanes hold the origin, which is `offsets` from the mean."""
    misses = offsets @ null
    if misses @ misses <= SINGULAR:
        return null
    return null @ np.linalg.svd(misses[None])[2][1:].T
