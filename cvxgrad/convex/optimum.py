"""Solving a decomposed problem, deciding existence, and checking the answer."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxgrad.certificate import Certificate, Condition
from cvxgrad.convex.balance import Balance
from cvxgrad.convex.check import corrected, judge
from cvxgrad.convex.decomposition import decompose
from cvxgrad.convex.existence import PENALTIES, penalised, require_optimum
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.methods import solve_terms
from cvxgrad.convex.solver.scales import variable_units
from cvxgrad.convex.terms import Answer, Decomposition
from cvxgrad.convex.units import positive
from cvxgrad.errors import CvxgradError, NoMLEError, NotCertifiedError
from cvxgrad.util.aliases import Array

# If the check fails, the solver goes on from its answer to this share of the tolerance.
FINER = 1e-4

BREAKDOWN = (
    "The solver broke down without an answer. The problem may be too badly scaled for double "
    "precision, or have no point inside the domains of its functions."
)

# Below this squared pivot of the curvature, at a unit diagonal, rounding can fail a check.
DEPENDENT = 1e-8

NEARLY_DEPENDENT = (
    "Some variables have nearly the same effect, too nearly for double precision. Centre columns "
    "that are far from 0, and drop near-copies and wild outliers."
)


class Optimum(NamedTuple):
    """An answer with the multipliers that its certificate rests on. That may have failed.

    `problem` holds the terms that they belong to, which may have been scaled anew.
    """

    problem: Decomposition
    answer: Answer
    certificate: Certificate
    balanced: Balance


def optimum(problem: Decomposition, settings: Settings, start: Array | None = None) -> Optimum:
    """The solver's answer and its check.

    Raises:
        InputError: if no point meets the constraints.
        NoMLEError: if the optimum is not attained.
        NotCertifiedError: if the solver gives no answer, or existence cannot be decided.
    """
    found = _attempt(problem, settings, start)
    if found.certificate or problem.size == problem.free or settings.max_iter:
        return found
    # The cone forms were scaled by a guess. The answer knows better.
    sizes = {slot.variable.id: np.abs(slot.read(found.answer.x)) for slot in problem.slots}
    units = {key: positive(np.where(size > 0, size, size.mean())) for key, size in sizes.items()}
    rescaled = decompose(problem.source, units, [slot.variable for slot in problem.slots])
    with suppress(CvxgradError):
        if (again := _attempt(rescaled, settings, None)).certificate:
            return again
    return found


@np.errstate(all="ignore")  # What overflows fails the check.
def _attempt(problem: Decomposition, settings: Settings, start: Array | None) -> Optimum:
    def solve(related: Decomposition) -> Array:
        try:
            return solve_terms(related, Settings(settings.tol)).x
        except NoMLEError as error:  # It has an optimum, so the solver is wrong.
            raise NotCertifiedError(BREAKDOWN) from error

    try:
        answer = solve_terms(problem, settings, start)
    except (NoMLEError, NotCertifiedError) as error:
        x = solve(penalised(problem, PENALTIES[0], variable_units(problem)))
        require_optimum(problem, x, None, solve)
        raise NotCertifiedError(BREAKDOWN) from error
    found = _checked(problem, answer, settings.tol)
    if not found.certificate and settings.max_iter is None:
        with suppress(CvxgradError):
            answer = solve_terms(problem, Settings(settings.tol * FINER), answer.x)
            if (again := _checked(problem, answer, settings.tol)).certificate:
                found = again
    bounded = math.isfinite(found.certificate.gap)
    require_optimum(problem, found.answer.x, found.balanced if bounded else None, solve)
    return found


def _checked(problem: Decomposition, answer: Answer, tol: float) -> Optimum:
    balanced = corrected(problem, answer)
    certificate = judge(problem, answer.x, balanced, tol)
    if not certificate and balanced.pivot < DEPENDENT:
        certificate = replace(certificate, notes=(NEARLY_DEPENDENT,))
    answer = replace(answer, multipliers=balanced.multipliers)
    return Optimum(problem, answer, certificate, balanced)


def certificate_at(problem: Decomposition, x: Array, tol: float) -> Certificate:
    """Judge anybody's x. The multipliers of any optimum prove every optimum, so these are ours."""
    try:
        found = optimum(problem, Settings(tol))
    except CvxgradError as error:
        missing = Condition("existence", "an optimum exists, and is found", math.inf)
        return Certificate((missing,), math.nan, -problem.sign * math.inf, tol, notes=(str(error),))
    return judge(found.problem, found.problem.pack(problem.unpack(x)), found.balanced, tol)
