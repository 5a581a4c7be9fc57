"""Which method solves a problem's terms.

    The problem                                Method
    a function or cone of a large matrix       operator splitting
    most rows are in smooth terms              Newton's, with the other terms in each step
    anything else                              Clarabel on all the terms as cones, and then Newton
                                               steps to polish its answer

If a method does not converge, the next that is affordable is tried, unless `max_iter` was given.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from cvxgrad.convex.atoms.cones import ConeAtom
from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.atoms.smooth import Square
from cvxgrad.convex.forms import conic_form
from cvxgrad.convex.solver import newton, splitting
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.convex.solver.scales import (
    divided,
    entry_sizes,
    objective_scale,
    typical,
    variable_units,
)
from cvxgrad.convex.solver.smooth import Local, Smooth, conjugate_gradient_step, is_dense
from cvxgrad.convex.solver.splitting import Attempt
from cvxgrad.convex.solver.step import conic_step
from cvxgrad.convex.terms import Answer, Decomposition, Term
from cvxgrad.errors import NotCertifiedError
from cvxgrad.util.aliases import Array

# Newton's method takes about ten steps. After this many it is jammed, or there is no optimum.
MAX_STEPS = 100

# With more variables than this, a dense curvature takes too long to form and factor.
MAX_DENSE = 5000

# A step with fewer rows than this is quick, however few rows the smooth terms have.
MANY_ROWS = 80

# Clarabel would need minutes and gigabytes for dense designs with more entries than this.
MAX_CONE_ENTRIES = 5_000_000

# From this many rows and columns on, a matrix is quicker by splitting. Up to the second, a Newton
# step or a cone program in its entries is still affordable.
LARGE_MATRIX, MAX_MATRIX = 8, 50

# With this few variables, Newton's method is the quicker on a log det of any order up to that.
FEW_VARIABLES = 200

# Tolerances are relative to the objective's size at the start. If that changes by more than this
# factor on the way, the method runs again from its answer.
RESCALE, MAX_RUNS = 100, 4

# A log-likelihood has a unit of its own. Above this size its tolerance stops growing with it, or
# the mean of some small counts would be left unfinished beside very large ones.
LARGE_LOGLIK = 1e6


def solve_terms(problem: Decomposition, settings: Settings, start: Array | None = None) -> Answer:
    """The best point that was found, for the check to judge. `start` may be infeasible.

    Raises:
        InputError: if no point meets the constraints.
        NoMLEError: if the objective is unbounded.
        NotCertifiedError: if every method breaks down.
    """
    found = []
    for method in _methods(problem, start)[: 1 if settings.max_iter else None]:
        with suppress(NotCertifiedError):
            found.append(method(problem, settings, start))
            if found[-1].converged:
                return found[-1].answer
    if not found:
        raise NotCertifiedError(
            "The solver broke down without an answer. The problem may be too badly scaled for "
            "double precision, or have no point inside the domains of its functions."
        )
    # An interior-point answer that could not be polished is still better than a jammed one.
    return max(found, key=lambda attempt: attempt.answer.solver == "CLARABEL").answer


def _methods(problem: Decomposition, start: Array | None) -> list[Callable[..., Attempt]]:
    order = max((sum(t.b.shape) // 2 for t in problem.terms if t.atom.axes == 2), default=0)
    if order < LARGE_MATRIX:
        return _second_order_methods(problem, start) + [_by_splitting] * (order > 0)
    if order > MAX_MATRIX:
        return [_by_splitting]
    if any(isinstance(term.atom, LogDet) for term in problem.terms):
        # As a cone, log det would take twice the order.
        is_smooth = all(term.atom.smooth for term in problem.terms if term.atom.axes == 2)
        if is_smooth and problem.size <= FEW_VARIABLES:
            return [by_newton, _by_splitting]
        return [_by_splitting, by_newton]
    return [_by_splitting, *_second_order_methods(problem, start)]


def _second_order_methods(
    problem: Decomposition, start: Array | None
) -> list[Callable[..., Attempt]]:
    smooth = [term for term in problem.terms if term.atom.smooth]
    rows = sum(term.b.size for term in smooth)
    other_rows = sum(term.b.size for term in problem.terms) - rows
    entries = sum(block.size for term in smooth for block in term.A.blocks)
    if not _newton_is_affordable(problem):
        return [_by_cones]
    if other_rows and not entries and all(isinstance(term.atom, Square) for term in smooth):
        return [_by_cones]
    if start is None and other_rows >= max(rows / 2, MANY_ROWS):
        return [_by_cones, by_newton]
    return [by_newton, _by_cones] if entries <= MAX_CONE_ENTRIES else [by_newton]


def _newton_is_affordable(problem: Decomposition) -> bool:
    smooth = [term for term in problem.terms if term.atom.smooth]
    return bool(smooth) and (problem.size <= MAX_DENSE or not any(map(is_dense, smooth)))


def by_newton(problem: Decomposition, settings: Settings, start: Array | None) -> Attempt:
    smooth = [term for term in problem.terms if term.atom.smooth]
    # Without constraints, Newton's steps are the same in any units.
    units = np.ones(problem.size) if len(smooth) == len(problem.terms) else variable_units(problem)
    return _ascend(problem, smooth, settings, _start(problem, start, units), units)


@np.errstate(all="ignore")
def _by_splitting(problem: Decomposition, settings: Settings, start: Array | None) -> Attempt:
    return next(splitting.attempts(problem, settings, start))


def _by_cones(problem: Decomposition, settings: Settings, start: Array | None) -> Attempt:
    units = variable_units(problem)
    found = _ascend(
        problem, [], settings, np.zeros(problem.size) if start is None else start, units
    )
    curved = any(term.atom.smooth and not isinstance(term.atom, Square) for term in problem.terms)
    if curved and _newton_is_affordable(problem):
        with suppress(NotCertifiedError):
            smooth = [term for term in problem.terms if term.atom.smooth]
            if (polished := _ascend(problem, smooth, settings, found.answer.x, units)).converged:
                return polished
        return found._replace(converged=False)
    return found


def _ascend(
    problem: Decomposition, smooth: Sequence[Term], settings: Settings, x: Array, units: Array
) -> Attempt:
    """Newton's method on the `smooth` terms. With none, its one step solves the whole problem."""
    rest = [term for term in problem.terms if term not in smooth]
    c = problem.c if smooth else np.zeros(problem.size)
    forms = [conic_form(rest, problem.c - c, units)] if rest or not smooth else []
    is_loglik = not all(term.atom.polyhedral for term in smooth)
    scale, values = objective_scale(problem, x, units), []
    for _ in range(MAX_RUNS):
        function, used = Smooth(smooth, c, units, scale), scale
        tol = settings.tol * (np.clip(LARGE_LOGLIK / scale, settings.tol, 1) if is_loglik else 1)
        limits = Settings(tol, settings.max_iter or MAX_STEPS)
        costs = [divided(form, scale) for form in forms]
        direction = conjugate_gradient_step if function.is_sparse and not forms else None
        end = newton.maximize(
            function, x / units, limits, forms=costs, longest=Local.longest, direction=direction
        )
        x = units * end.theta
        values += [problem.sign * (problem.d - scale * value) for value in end.values]
        scale = objective_scale(problem, x, units)
        if not end.converged or 1 / RESCALE < scale / used < RESCALE:
            break
    multipliers = dict(zip(smooth, function(end.theta).multipliers, strict=True))
    for form, witness in zip(forms, end.witnesses, strict=True):
        assert form.read is not None
        pulls = form.read(replace(witness, multipliers=used * witness.multipliers))
        multipliers.update(zip(rest, pulls, strict=True))
    ordered = tuple(multipliers[term] for term in problem.terms)
    answer = Answer(x, ordered, "native" if smooth else "CLARABEL", len(values), tuple(values))
    return Attempt(answer, end.converged)


def _start(problem: Decomposition, given: Array | None, units: Array) -> Array:
    """A point inside the objective's domain: the given one, 0, or the better of two guesses.

    The feasible point nearest to (1, …, 1) suits mixture weights. The one whose arguments are
    nearest to their `typical` values suits a precision matrix.
    """
    smooth, zero = [term for term in problem.terms if term.atom.smooth], np.zeros(problem.size)
    objective = Smooth(smooth, problem.c, np.ones(problem.size), 1.0)
    if given is not None and math.isfinite(objective(given).value):
        return given
    targets = {t: z for t in smooth if (z := typical(t, problem.c)) is not None}
    if not targets or math.isfinite(objective(zero).value):
        return zero
    cones = [term for term in problem.terms if isinstance(term.atom, ConeAtom)]
    forms = [conic_form(cones, zero, units)] if cones else []
    enters = np.sum([term.A.adjoint_size(np.ones(term.b.size)) for term in targets], axis=0) > 0
    ones = Quadratic(0.0, enters * units, sparse.diags_array(units**2, format="csr"))
    distances = [
        Term(Square(1 / z.size / entry_sizes(term, z) ** 2), term.argument.shifted(-z))
        for term, z in targets.items()
    ]
    guesses = []
    for model in ones, Smooth(distances, zero, units, 1.0)(zero):
        with suppress(NotCertifiedError):
            guesses.append(units * conic_step(zero, model, forms)[0])
    return max(guesses, key=lambda x: objective(x).value, default=zero)
