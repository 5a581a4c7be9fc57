"""Newton's method on the weights. Each step is one pass over the rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from cvxgrad import newton
from cvxgrad.aliases import Array
from cvxgrad.conic.form import Witness
from cvxgrad.errors import CvxgradError, InputError
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.gradient.references.base import Secant
from cvxgrad.gradient.root import is_affordable, row_root
from cvxgrad.quadratic import Expansion, Factored, Quadratic
from cvxgrad.solvers import Settings

# A pilot fit pays when it has under a quarter of the rows.
PILOT_SHARE = 0.25

# For fits that only find a start. They may have no optimum, so they are given few steps.
ROUGH = Settings(tol=1e-2, max_iter=40)

# An atom that is nearly flat at every row has a curvature as small as 1e-300. That is raised until
# a step would change its weight by at most this factor, which a line search can undo.
REACH = 1e8

# From this many weights on, the curvature is most of a pass. It is kept over a step with ΔᵀHΔ below
# this multiple of `tol`, which leaves the last step's residual at about a tenth of `tol`.
COSTLY, UNCHANGED = 50, 10

# A row with a smaller share of the weight is lost in the rounding of the objective.
LIGHTEST = 1e-12

# This much of the secant's curvature keeps a step within the reach of a line search.
LEAST_SECANT = 1e-6

Expand = Callable[[Array], Expansion]


def solve(
    problem: Problem, start: Array | None, default: Array, settings: Settings
) -> tuple[Point, Sequence[float]]:
    """The optimum, from `start` if the objective is finite there, and the values on the way."""
    if start is None and problem.sample.pilot.n < PILOT_SHARE * problem.sample.n:
        with suppress(CvxgradError):
            pilot = _ascend(replace(problem, sample=problem.sample.pilot), [default], ROUGH)
            start = pilot.theta if pilot.converged else None
    ascent = _ascend(problem, [default] if start is None else [start, default], settings)
    return Point(ascent.theta, ascent.witnesses), ascent.values


def refine(problem: Problem, start: Array, settings: Settings) -> tuple[Point, Sequence[float]]:
    """`solve` by slower steps, for a problem that is nearly degenerate.

    They use the curvature's root, if that is affordable, and come by way of easier problems.
    """
    expand = _factored if is_affordable(problem) else _expand
    values: list[float] = []
    for share, least, goal in [*_easier(problem), (LEAST_SECANT, 0.0, settings)]:
        likelihood = Likelihood(problem.potential, Secant(problem.likelihood.reference, share))
        stage = replace(problem, likelihood=likelihood, sample=replace(problem.sample, least=least))
        end = _maximize(problem, partial(expand, stage), start, goal)
        start, values = end.theta, [*values, *end.values]
    return Point(end.theta, end.witnesses), values


def _easier(problem: Problem) -> Iterator[tuple[float, float, Settings]]:
    """Stages that lead up to the problem: the secant's share, a row's least, and how far to solve.

    Far out in an exponential tail the reference has no curvature left, and Newton's step goes
    anywhere: the first stage takes the secant's. A very light row is a weak barrier, along which
    the steps crawl: the stages give it more weight, and then less and less.
    """
    shares = problem.sample.pilot.whole[1] * (problem.sample.pilot.n / problem.sample.n)
    least, lightest = float(shares.mean()), shares[shares > 0].min()
    yield 1.0, least, ROUGH
    while (least := least / 10) > max(lightest, LIGHTEST):
        yield LEAST_SECANT, least, replace(ROUGH, tol=least)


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
    """Newton's method from the first of the `starts` at which the objective is finite."""
    for start in starts:
        if math.isfinite((known := _expand(problem, start)).value):
            break
    else:
        raise InputError(
            "The log-density is not finite at weights that should make the potential convex. "
            "If it has a term of your own, test that with check_term."
        )
    place = start

    def expand(theta: Array) -> Quadratic:
        nonlocal place, known
        if theta is place:
            return known
        if len(theta) >= COSTLY and math.isfinite(known.value):
            moved = theta - place
            if moved @ known.curvature @ moved < UNCHANGED * settings.tol:
                return Quadratic(*_objective(problem, theta), known.curvature)
        place, known = theta, _expand(problem, theta)
        return known

    return _maximize(problem, expand, start, settings)


def _maximize(problem: Problem, expand: Expand, start: Array, settings: Settings) -> newton.Ascent:
    nonnegative = problem.domain.nonnegative
    return newton.maximize(expand, start, settings, nonnegative=nonnegative, forms=problem.forms)


def _objective(problem: Problem, theta: Array) -> tuple[float, Array]:
    value, gradient = problem.means(theta, order=1)
    return value - problem.penalty.value(theta), gradient - problem.penalty.gradient(theta)


def _expand(problem: Problem, theta: Array) -> Quadratic:
    value, gradient, curvature = problem.means(theta)
    penalty = problem.penalty
    gradient = gradient - penalty.gradient(theta)
    least = np.abs(gradient) / (REACH * (1 + np.abs(theta)))
    np.fill_diagonal(curvature, np.maximum(curvature.diagonal() + penalty.diagonal, least))
    return Quadratic(value - penalty.value(theta), gradient, curvature)


def _factored(problem: Problem, theta: Array) -> Factored:
    value, gradient = _objective(problem, theta)
    root = row_root(problem, theta) if math.isfinite(value) else np.eye(len(theta))
    return Factored(value, gradient, root)
