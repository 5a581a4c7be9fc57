"""Newton's method on the weights. Each step is one pass over the rows."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from cvxgrad import newton
from cvxgrad.aliases import Array
from cvxgrad.conic.form import Witness
from cvxgrad.display import listing
from cvxgrad.errors import CvxgradError, InputError
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.gradient.references.base import Secant
from cvxgrad.gradient.root import row_root
from cvxgrad.quadratic import Factored
from cvxgrad.solvers import Settings

# A pilot fit pays when it has under a quarter of the rows. Its optimum is off by its sampling
# error, so it is solved roughly; and it may have none, so it is given few steps.
PILOT_SHARE = 0.25
PILOT_SETTINGS = Settings(tol=1e-2, max_iter=40)

# An atom that is nearly flat at every row has a curvature as small as 1e-300. That is raised until
# a step would change its weight by at most this factor, which a line search can undo.
REACH = 1e8

# The terms' own starts suit standardised columns. Values beyond this can make their maps huge.
FAR = 30.0


def solve(
    problem: Problem, start: Array | None, default: Array, settings: Settings
) -> tuple[Point, Sequence[float]]:
    """The optimum, from `start` if the objective is finite there, and the values on the way."""
    if start is None and problem.sample.pilot.n < PILOT_SHARE * problem.sample.n:
        with suppress(CvxgradError):
            pilot = _ascend(
                replace(problem, sample=problem.sample.pilot), [default], PILOT_SETTINGS
            )
            start = pilot.theta if pilot.converged else None
    ascent = _ascend(problem, [default] if start is None else [start, default], settings)
    return Point(ascent.theta, ascent.witnesses), ascent.values


def refine(problem: Problem, start: Array, settings: Settings) -> tuple[Point, Sequence[float]]:
    """`solve` by slower steps, for a problem that is nearly degenerate.

    They keep twice the digits of the curvature. The first ones are also cautious: far out in an
    exponential tail the reference has no curvature left, and Newton's step goes anywhere.
    """
    nonnegative = problem.domain.nonnegative
    values: tuple[float, ...] = ()
    cautious = Likelihood(problem.potential, Secant(problem.likelihood.reference))
    for stage, goal in (replace(problem, likelihood=cautious), PILOT_SETTINGS), (problem, settings):
        expand = partial(_factored, stage)
        ascent = newton.maximize(expand, start, goal, nonnegative=nonnegative, forms=problem.forms)
        start, values = ascent.theta, values + ascent.values
    return Point(ascent.theta, ascent.witnesses), values


def _factored(problem: Problem, theta: Array) -> Factored:
    value, gradient = problem.means(theta, order=1)
    penalty = problem.penalty
    gradient = gradient - penalty.gradient(theta)
    if not math.isfinite(value):
        return Factored(value, gradient, np.eye(len(theta)))
    root = row_root(problem, theta, penalty.diagonal)
    return Factored(value - penalty.value(theta), gradient, root)


def default_start(problem: Problem) -> Array:
    """The terms' own starting weights, moved into the domain. Raises InputError if it is empty."""
    potential, domain = problem.potential, problem.domain
    x = potential.split(problem.sample.points)[0]
    theta = np.zeros(potential.size)
    for slot in potential.slots:
        theta[slot.span] = slot.term.start(x[slot.columns])
    theta[domain.nonnegative] = np.maximum(theta[domain.nonnegative], 0.0)
    if np.abs(x).max() > FAR:
        theta = _tamed(problem, theta)
    if domain.form is None or all(each.violation(theta) <= 0 for each in domain.binding):
        return theta
    nearest = newton.Quadratic(0.0, np.zeros(len(theta)), np.eye(len(theta)))
    try:
        return theta + newton.newton_step(theta, nearest, domain.nonnegative, [domain.form])[0]
    except InputError:
        covered = {j for slot in potential.curved_slots for j in slot.columns}
        bare = [name for j, name in enumerate(potential.variables) if j not in covered]
        raise InputError(
            "No weights make this potential convex everywhere, with a gradient that is onto"
            + (f": no curved term is on {listing(bare)}. " if bare else ". ")
            + "Add Quadratic() to its terms."
        ) from None


def _tamed(problem: Problem, theta: Array) -> Array:
    """θ with each term shrunk, if need be, until its map has at most unit size on the rows."""
    basis, tamed = problem.potential.basis(problem.sample.points), theta.copy()
    for slot in problem.potential.slots:
        alone = np.zeros(len(theta))
        alone[slot.span] = theta[slot.span]
        tamed[slot.span] /= max(1.0, np.sqrt(np.mean(basis.gradient(alone, held=False) ** 2)))
    return tamed


def with_witnesses(problem: Problem, theta: Array) -> Point:
    """An answer that came without multipliers, with those of a Newton step from it."""
    if not problem.forms:
        return Point(theta)
    local = _expand(problem, theta)
    if math.isfinite(local.value):
        nonnegative = problem.domain.nonnegative
        return Point(theta, newton.witnesses_at(theta, local, problem.forms, nonnegative))
    blank = [
        Witness(np.zeros(form.auxiliary_count), np.zeros(len(form.b)), np.zeros(form.A.shape[1]))
        for form in problem.forms
    ]
    return Point(theta, tuple(blank))


def _ascend(problem: Problem, starts: list[Array], settings: Settings) -> newton.Ascent:
    for start in starts:
        first = _expand(problem, start)
        if math.isfinite(first.value):
            break
    else:
        raise InputError(
            "The log-density is not finite at weights that should make the potential convex. "
            "If it has a term of your own, test that with check_term."
        )
    return newton.maximize(
        lambda theta: first if theta is start else _expand(problem, theta),
        start,
        settings,
        nonnegative=problem.domain.nonnegative,
        forms=problem.forms,
    )


def _expand(problem: Problem, theta: Array) -> newton.Quadratic:
    value, gradient, curvature = problem.means(theta)
    penalty = problem.penalty
    gradient = gradient - penalty.gradient(theta)
    least = np.abs(gradient) / (REACH * (1 + np.abs(theta)))
    np.fill_diagonal(curvature, np.maximum(curvature.diagonal() + penalty.diagonal, least))
    return newton.Quadratic(value - penalty.value(theta), gradient, curvature)
