"""A g-model together with its data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.conic.form import ConicForm, Witnessed
from cvxgrad.convex.extension import Extension
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.rows import Rows, whole
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.fit import SolverStats
from cvxgrad.gradient import check, existence, units
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.freedom import count_weights
from cvxgrad.gradient.misfit import heavy_ties, worst_misfit
from cvxgrad.gradient.penalties import SmoothPenalty, split_smooth
from cvxgrad.gradient.problem import Point, Problem, view
from cvxgrad.gradient.sample import Sample
from cvxgrad.gradient.solver import native
from cvxgrad.gradient.solver.start import default_start
from cvxgrad.util.aliases import Array

if TYPE_CHECKING:
    import cvxpy as cp

    from cvxgrad.gradient.models import GModel

# An interior-point solver leaves about a hundredth of this on a constraint that does not bind.
BINDING = 1e-7

TEST_POINTS = 200


class GInstance:
    """Turns a model and rows into a `Problem`, and hands that to the solvers and the check."""

    def __init__(self, model: "GModel", rows: Rows) -> None:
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
        if potential.covariates:
            sample.mean(partial(_test_covariates, potential), potential.block_rows)

        self.potential = potential = potential.adapted(sample.points)
        _test_users_terms(potential, sample.points)
        spread = (np.hypot(moments.mean - center, moments.scale) / scale)[potential.variable_rows]
        self._spread = spread
        domain = model.domain(potential, np.where(spread > 0, spread, 1.0))
        smooth, conic = split_smooth(model.extension, potential.terms)
        penalty = SmoothPenalty.of(smooth, potential)
        likelihood = Likelihood(potential, model.reference)
        self.problem = Problem(likelihood, sample, domain, penalty, self._compiled(conic))
        self._findings: dict[Point, check.Findings] = {}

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
        """The first of the native attempts that passes its check, or else the last."""
        problem, given = self.problem, start.theta if start else None
        if settings.max_iter:
            return native.solve(problem, given, self.start, settings)
        failed = None
        try:
            for attempt in native.attempts(problem, given, self.start, settings):
                if self.check(attempt[0], settings.tol).ok:
                    return attempt
                if failed:
                    existence.require_no_runaway(problem, self.moments, attempt[0].theta)
                failed = attempt
        except NotCertifiedError as error:
            breakdown = error
        if not self.model.standardize:
            units.require_near_origin(self.potential, self.moments, problem.sample.points)
        if not failed:
            raise breakdown
        return failed

    def check(self, point: Point, tol: float) -> Certificate:
        if point not in self._findings or self._findings[point].certificate.tol != tol:
            self._findings[point] = check.check(self.problem, point, tol)
        return self._findings[point].certificate

    def report(self, point: Point, certificate: Certificate, stats: SolverStats) -> GFit:
        problem, sample, findings = self.problem, self.problem.sample, self._findings[point]
        df, redundant = count_weights(problem, point, findings.information)
        overlap = f"The terms overlap: {redundant} combination(s) of the weights change nothing."
        notices = [*self.rows.notices, *[overlap] * bool(redundant), *heavy_ties(problem)]
        if not certificate.ok:
            notices += units.beyond_doubles(problem, point.theta, certificate.tol)
        multipliers = self._multipliers(point, findings.signs)
        active = [name for name, y in multipliers.items() if np.abs(y).max() > BINDING]
        fit = GFit(
            model=self.model,
            names=self.rows.names,
            params=self.potential.unpack(point.theta),
            multipliers=multipliers,
            loglik=float(sample.n * (findings.mean_logpdf - np.log(sample.scale).sum())),
            df=df,
            nobs=whole(sample.n),
            certificate=certificate,
            solver_stats=stats,
            notices=tuple(notices),
            terms=self.potential.terms,
            center=sample.center,
            scale=sample.scale,
            active=(*active, "penalty") if self.model.extension.penalties else tuple(active),
            misfit=worst_misfit(problem, point.theta),
            data=self.rows,
        )
        vars(fit.distribution).update(layout=self.potential)
        return fit

    def _multipliers(self, point: Point, signs: Array) -> dict[str, Any]:
        domain = self.problem.domain
        found = domain.multipliers(point.witnesses[0] if domain.form else None)
        for slot in self.potential.slots:
            if domain.nonnegative[slot.span].any():
                found[f"{slot.name}_nonnegative"] = slot.unpack(signs[slot.span])
        return found | Witnessed(point.theta, self.problem.forms, point.witnesses).labelled

    def _compiled(self, extension: Extension) -> ConicForm | None:
        if not extension:
            return None
        return extension.compile(self.potential.size, partial(view, self.potential))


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


def _test_covariates(potential: Potential, block: Array, weights: Array) -> float:
    potential.require_covariates(potential.split(block)[1])
    return 0.0
