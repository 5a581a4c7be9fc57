"""Newton's method on the weights. Each step is one pass over the rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxgrad.convex.conic.form import Witness
from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.quadratic import Expansion, Factored, Quadratic, curvature_root
from cvxgrad.errors import CvxgradError, InputError, NotCertifiedError
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.gradient.references.base import Secant
from cvxgrad.gradient.root import STIFFNESS, SUPPLE, is_affordable, row_root
from cvxgrad.util.aliases import Array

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

# Newton's method takes a dozen steps. After this many it is jammed, and other methods do better.
MAX_STEPS = 50

# The least share of the secant's curvature, its rise for each trial that a line search refuses,
# and its fall after a step that is taken at once.
LEAST_SECANT, RISE, FALL = 1e-8, 1.5, 0.1

# Where damping or an exponential tail slows the steps, a residual is the root of their decrement.
FINEST = 1e-14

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


def attempts(
    problem: Problem, start: Array | None, default: Array, settings: Settings
) -> Iterator[tuple[Point, Sequence[float]]]:
    """The answer of `solve`, and then of slower methods for a problem that is nearly degenerate.

    A very light row is a weak barrier: Newton's steps overrun it, and then crawl along the edge of
    the domain. So the second method keeps inside, and the third polishes the last answer twice.

    Raises:
        NotCertifiedError: if the last method breaks down.
    """
    last, nonnegative = default, problem.domain.nonnegative
    settings = replace(settings, max_iter=MAX_STEPS)
    with suppress(NotCertifiedError):
        yield (found := solve(problem, start, default, settings))
        last = found[0].theta
    with suppress(NotCertifiedError):
        expand = _Careful(problem, STIFFNESS)
        if end := newton.maximize_at_once(expand, default, settings, problem.forms, nonnegative):
            yield Point(end.theta, end.witnesses), end.values
            last = end.theta
    expand = _Careful(problem, SUPPLE)
    for tol in (settings.tol, FINEST):
        end = _maximize(problem, expand, last, replace(settings, tol=tol))
        yield Point(end.theta, end.witnesses), end.values
        last = end.theta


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


@dataclass
class _Careful:
    """An `Expand` that gives the curvature's root, from the rows if that is affordable.

    Far out in an exponential tail the reference has no curvature left, and Newton's step goes
    anywhere. So a `share` of the secant's is added, which adapts as Marquardt's damping does. The
    root is read only where a line search ends, so `trials` counts that search's calls.
    """

    problem: Problem
    stiffness: float
    share: float = 1.0
    trials: int = 0

    def __call__(self, theta: Array) -> Factored:
        self.trials += 1
        return Factored(*_objective(self.problem, theta), partial(self._root, theta))

    def _root(self, theta: Array) -> Array:
        factor = min(RISE**self.trials, FALL**-2) if self.trials > 1 else FALL
        self.share, self.trials = min(max(self.share * factor, LEAST_SECANT), 1.0), 0
        reference = Secant(self.problem.likelihood.reference, self.share)
        damped = replace(self.problem, likelihood=Likelihood(self.problem.potential, reference))
        if is_affordable(damped):
            return row_root(damped, theta, self.stiffness)
        return curvature_root(_expand(damped, theta))
