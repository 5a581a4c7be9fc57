"""Newton's method on the weights. Each step is one pass over the rows."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cvxgrad.convex.conic.form import Witness
from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.errors import CvxgradError, InputError
from cvxgrad.gradient.problem import Point, Problem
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
                value, gradient = problem.objective(theta, order=1)
                return Quadratic(value, gradient, known.curvature)
        place, known = theta, _expand(problem, theta)
        return known

    nonnegative = problem.domain.nonnegative
    return newton.maximize(expand, start, settings, nonnegative=nonnegative, forms=problem.forms)


def _expand(problem: Problem, theta: Array) -> Quadratic:
    value, gradient, curvature = problem.objective(theta)
    least = np.abs(gradient) / (REACH * (1 + np.abs(theta)))
    np.fill_diagonal(curvature, np.maximum(curvature.diagonal(), least))
    return Quadratic(value, gradient, curvature)
