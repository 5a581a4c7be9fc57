"""A g-model together with its data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.extension import Extension, Parameters
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.rows import Rows, whole
from cvxgrad.errors import InputError
from cvxgrad.fit import SolverStats
from cvxgrad.gradient import check, existence, units
from cvxgrad.gradient.correction import BINDING
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.misfit import heavy_ties, worst_misfit
from cvxgrad.gradient.overlap import count_weights
from cvxgrad.gradient.penalties import smooth_sum, split_smooth
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.gradient.sample import Sample
from cvxgrad.gradient.solver import native
from cvxgrad.gradient.solver.start import default_start
from cvxgrad.util.aliases import Array

if TYPE_CHECKING:
    import cvxpy as cp

TEST_POINTS = 200


class GInstance:
    """Turns a `GModel` and rows into a `Problem`, and hands that to the solvers and the check."""

    def __init__(self, model: Any, rows: Rows) -> None:
        self.model, self.rows = model, rows
        potential = Potential(model.full_terms, rows.names)
        self.moments = moments = rows.moments(full=True)
        if not model.standardize:
            units.require_usable(potential, moments)
        scaled = np.zeros(rows.p, dtype=bool)
        scaled[potential.variable_rows] = model.standardize
        center = np.where(scaled, moments.mean, 0.0)
        scale = np.where(scaled & (moments.scale > 0), moments.scale, 1.0)
        sample = Sample(rows, moments.n, center, scale)

        self.potential = potential = potential.adapted(sample.points)
        _test_users_terms(potential, sample.points)
        spread = (np.hypot(moments.mean - center, moments.scale) / scale)[potential.variable_rows]
        self._spread = spread
        domain = model.domain(potential, np.where(spread > 0, spread, 1.0))
        smooth, conic = split_smooth(model.extension, potential.terms)
        penalty = smooth_sum(smooth, potential)
        likelihood = Likelihood(potential, model.reference)
        self.problem = Problem(likelihood, sample, domain, penalty, self._compiled(conic))

    @cached_property
    def start(self) -> Array:
        return default_start(self.problem, self._spread)

    def require_maximum(self) -> None:
        _ = self.start  # This raises if the domain is empty.
        existence.require_maximum(self.problem, self.moments)

    def primal(self) -> "cp.Problem":
        from cvxgrad.gradient import program

        return program.primal(self.problem, self.model.extension)

    def dual(self) -> "cp.Problem":
        from cvxgrad.gradient import program

        return program.dual(self.problem, self._compiled(self.model.extension))

    def read(self, problem: "cp.Problem") -> Point:
        from cvxgrad.gradient import program

        return native.with_witnesses(self.problem, program.read(problem, self.potential.size))

    def given(self, params: Mapping[str, Any]) -> Point:
        return native.with_witnesses(self.problem, self.potential.pack(params))

    def resume(self, fit: Any) -> Point:
        """The parameters in a fit or a dictionary that suit this model; the rest start anew."""
        if not isinstance(fit, Mapping) and (type(fit) is not GFit or fit.names != self.rows.names):
            raise InputError("start must be a g-model's fit on the same columns.")
        params, theta = fit if isinstance(fit, Mapping) else fit.params, self.start.copy()
        for slot in self.potential.slots:
            with suppress(KeyError, InputError):
                theta[slot.span] = slot.pack(params[slot.name])
        return Point(theta)

    def solve(self, start: Point | None, settings: Settings) -> tuple[Point, Sequence[float]]:
        return native.solve(self.problem, start.theta if start else None, self.start, settings)

    def check(self, point: Point, tol: float) -> Certificate:
        return check.check(self.problem, point, tol)

    def report(self, point: Point, certificate: Certificate, stats: SolverStats) -> GFit:
        problem, sample = self.problem, self.problem.sample
        own = OwnTerms.at(point.theta, problem.forms, point.witnesses)
        mean_logpdf = certificate.primal + problem.penalty.value(point.theta) + own.cost
        multipliers, held = _multipliers(problem, point)
        multipliers |= own.labelled
        df, redundant = count_weights(problem, point, held)
        overlap = f"The terms overlap: {redundant} combination(s) of the weights change nothing."
        notices = [*self.rows.notices, *heavy_ties(problem)]
        if not certificate.ok:
            notices += units.beyond_doubles(problem, point.theta, certificate.tol)
        elif redundant:
            notices.append(overlap)
        active = [name for name, y in multipliers.items() if np.abs(y).max() > BINDING]
        fit = GFit(
            model=self.model,
            names=self.rows.names,
            params=self.potential.unpack(point.theta) | own.variables,
            multipliers=multipliers,
            loglik=float(sample.n * (mean_logpdf - np.log(sample.scale).sum())),
            df=df,
            nobs=whole(sample.n),
            certificate=certificate,
            solver_stats=stats,
            notices=tuple(notices),
            columns=self.rows.columns,
            terms=self.potential.terms,
            center=sample.center,
            scale=sample.scale,
            active=(*active, "penalty") if self.model.extension.penalties else tuple(active),
            misfit=worst_misfit(problem, point.theta),
            data=self.rows,
        )
        vars(fit.distribution).update(layout=self.potential)
        return fit

    def _compiled(self, extension: Extension) -> ConicForm | None:
        if not extension:
            return None
        return extension.compile(self.potential.size, self._view)

    def _view(self, theta: Any) -> Parameters:
        """The named parameters, as expressions of a CVXPY vector θ."""
        expressions = {
            slot.name: theta[slot.span][slot.layout().ravel()].reshape(slot.shape, order="C")
            for slot in self.potential.slots
        }
        return Parameters(expressions, self.potential.variables)


def _multipliers(problem: Problem, point: Point) -> tuple[dict[str, Any], Array]:
    """The domain's multipliers by label, and which non-negative weights are held at 0.

    An interior-point step leaves traces of such weights. A Newton step in one alone takes it to 0.
    """
    domain, theta = problem.domain, point.theta
    found = domain.multipliers(point.witnesses[0] if domain.form else None)
    signs, held = np.zeros(len(theta)), domain.nonnegative & (theta <= 0)
    has_traces = domain.nonnegative.any() and any(w.multipliers.any() for w in point.witnesses)
    if held.any() or has_traces:
        pull = problem.tilt(point.witnesses) - problem.objective(theta, order=1)[1]
        if has_traces:
            stiffness = problem.abridged.objective(theta)[2].diagonal().clip(1)
            held |= domain.nonnegative & (theta * stiffness < pull)
        signs[held] = np.maximum(pull[held], 0.0)
    for slot in problem.potential.slots:
        if domain.nonnegative[slot.span].any():
            found[f"{slot.name}_nonnegative"] = slot.unpack(signs[slot.span])
    return found, held


def _test_users_terms(potential: Potential, block: Array) -> None:
    """The check takes a term's formulas on trust, so try those that a user wrote near the data."""
    for slot in potential.slots + potential.held:
        if slot.term.holds_users_code():
            from cvxgrad.gradient.terms.check_term import check_term_at

            x, generator = potential.split(block)[0][slot.columns], np.random.default_rng(0)
            # Drawing between the rows keeps the points off any kink at a round number.
            ends = x[:, generator.integers(x.shape[1], size=(2, TEST_POINTS))]
            points = ends[:, 0] + 0.1 * generator.random(TEST_POINTS) * (ends[:, 1] - ends[:, 0])
            check_term_at(slot.term, points, generator)
