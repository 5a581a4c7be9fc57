"""`missing="em"`: fit a Gaussian model to the observed cells of incomplete rows.

Each step fits the model to the moments that the last fit expects of the complete rows. By
Fisher's identity, a fit that is optimal for the moments which it itself expects is a stationary
point of the observed likelihood, so that is what the certificate checks.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL, Certificate, Rule
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.table import Table
from cvxgrad.errors import NoMLEError
from cvxgrad.fit import SolverStats
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.linalg import is_definite, rounding_error, scaled
from cvxgrad.gaussian.missing.collapse import require_no_collapse
from cvxgrad.gaussian.missing.completion import Completion
from cvxgrad.gaussian.missing.information import MAX_NEWTON_COLUMNS, Information
from cvxgrad.inference.em import (
    STATIONARY_CLAIM,
    STATIONARY_NOTE,
    Leap,
    expectation_maximisation,
    squarem,
)
from cvxgrad.model import certified
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array
from cvxgrad.util.threads import one_thread

SELF_CONSISTENCY = Rule(
    "self-consistency",
    "E[moments | observed cells, fit] = the moments fitted",
    r"\mathbb{E}[\bar x, S \mid x_\mathrm{obs}, \mu, K] = (\bar x, S)",
)

# The loop, and each fit inside it, aim this far inside the tolerance of what contains them.
MARGIN = 0.1

# A fit can collapse onto a subspace by ever smaller steps, while its likelihood grows for ever. So
# a direction whose variance is below this share has its steps magnified in proportion.
COLLAPSING = 1e-3

# Added to a covariance before its root is taken, which would magnify the rounding of a zero.
RIDGE = 1e-12

# Each stage of EM has a number of steps, and a multiple of the tolerance: if K's rounding error is
# above that when the stage ends, EM stops. Later stages extrapolate by Newton's method, which costs
# more than SQUAREM.
STAGES = ((40, 100.0), (500, 3.0), (1500, 0.0))

# The unrestricted fit is needed only for its likelihood, whose error is of second order.
SATURATED_TOL = 1e-7

# Shares of missing information that are nearer 1 than its inverse are lost in rounding.
LONGEST_REACH = 1e12


@one_thread()
def fit_em(model: Any, table: Table, **options: Any) -> GaussianFit:
    """As `model.fit`, for rows whose cells are missing at random."""
    problem = Completion(model, table)
    return with_deviance(problem, stationary_fit(problem, **options))


def stationary_fit(
    problem: Completion,
    *,
    start: GaussianFit | None = None,
    tol: float = DEFAULT_TOL,
    **options: Any,
) -> GaussianFit:
    """The certified fit, without its deviance."""
    began, model = time.perf_counter(), problem.model
    first = model.fit(problem.covariance(problem.first_moments()), start=start, tol=tol)
    iteration = _Iteration(problem, first, MARGIN * tol)
    point, values = iteration.run(problem.expected_by(start or first), STAGES)
    fit = model.fit(problem.covariance(point), start=iteration.last_fit(), tol=tol, **options)
    certificate, loglik = _judged(problem, point, fit.standardized_precision, fit.certificate)
    seconds = time.perf_counter() - began
    stats = replace(fit.solver_stats, iterations=len(values), seconds=seconds, values=tuple(values))
    notices = (*fit.notices, *problem.notices())
    return certified(
        replace(fit, certificate=certificate, loglik=loglik, notices=notices, solver_stats=stats)
    )


def with_deviance(problem: Completion, fit: GaussianFit) -> GaussianFit:
    """The fit with the likelihood of the unrestricted Gaussian, if the observed cells fix that."""
    table, full = problem.table, problem.under(problem.model.saturated())
    if len(table) <= table.p or not problem.together.all():
        return fit
    iteration = _Iteration(full, fit, SATURATED_TOL)
    try:
        point, _ = iteration.run(full.expected_by(fit), STAGES[:2])
    except NoMLEError:
        return fit
    solved = iteration.instance.check(iteration.answer, SATURATED_TOL / MARGIN)
    certificate, loglik = _judged(full, point, iteration.answer.K, solved)
    return replace(fit, saturated_loglik=loglik) if certificate.ok else fit


@one_thread()
def certify_em(model: Any, table: Table, params: Mapping[str, Any], tol: float) -> Certificate:
    """As `model.certify`. The mean is taken to be the best one for the given matrix."""
    problem = Completion(model, table)

    def step(point: Array) -> tuple[Array, float]:
        instance = model.bind_dense(problem.covariance(point))
        K = instance.standardized(params)[0]
        return problem.expect(problem.split(point)[0], K, instance.sample.scale)[0], 0.0

    point = problem.first_moments()
    if definite := is_definite(model.bind_dense(problem.covariance(point)).standardized(params)[0]):
        point, _ = expectation_maximisation(step, point, tol=MARGIN**3 * tol)
    instance = model.bind_dense(problem.covariance(point))
    answer = instance.given(params)
    certificate = instance.check(answer, tol)
    return _judged(problem, point, answer.K, certificate)[0] if definite else certificate


def _judged(
    problem: Completion, point: Array, K: Array, completed: Certificate
) -> tuple[Certificate, float]:
    """The certificate of stationarity and the observed likelihood, for the fit K to `point`."""
    scale, names = problem.covariance(point).scale, problem.table.names
    following, loglik = problem.expect(problem.split(point)[0], K, scale)
    errors = _changes(problem, point, following, K, scale)
    condition = SELF_CONSISTENCY.measured(errors.max(), listing([names[errors.argmax()]]))
    certificate = replace(
        completed,
        conditions=(*completed.conditions, condition),
        claim=STATIONARY_CLAIM,
        notes=(*completed.notes, STATIONARY_NOTE),
    )
    return certificate, problem.table.n * loglik


def _changes(problem: Completion, old: Array, new: Array, K: Array, scale: Array) -> Array:
    """How far each column's moments moved, magnified along the directions where K is large.

    K and the result are on the correlation scale of the completed columns, whose deviations are
    `scale`, as the model's own conditions are. The observed cells may spread far less.
    """
    shift, change = map(np.subtract, problem.split(new), problem.split(old))
    units = problem.scale / scale
    shift, change = shift * units, scaled(change, units)
    if COLLAPSING * K.trace() > 1:
        sizes, axes = np.linalg.eigh(K)
        lens = (axes * np.sqrt(np.maximum(1.0, COLLAPSING * sizes))) @ axes.T
        shift, change = lens @ shift, lens @ change @ lens
    return np.maximum(np.abs(change).max(axis=1), np.abs(shift))


class _Iteration:
    """EM's steps and leaps. The last M step has `instance` and `answer`, and follows `earlier`."""

    def __init__(self, problem: Completion, first: GaussianFit, tol: float) -> None:
        self.problem, self.model, self.tol = problem, problem.model, tol
        self.instance = self.model.bind_dense(problem.covariance(problem.first_moments()))
        self.answer = self.instance.resume(first)
        self.earlier = self.instance, self.answer

    def run(self, point: Array, stages: Sequence[tuple[int, float]]) -> tuple[Array, list[float]]:
        """Run EM until its steps, magnified as the latest fit requires, are below `tol`."""
        values: list[float] = []
        suits_newton = len(self.answer.K) <= MAX_NEWTON_COLUMNS and not self.model.extension
        try:
            for steps, roughest in stages:
                point, more = expectation_maximisation(
                    self._step,
                    point,
                    tol=self.tol,
                    max_steps=steps,
                    distance=self._distance,
                    extrapolate=self._newton if values and suits_newton else self._squarem,
                    may_fall=bool(self.model.extension),
                    drift=self._drift,
                )
                values += more
                if len(more) <= steps // 2 or rounding_error(self.answer.K) > roughest * self.tol:
                    break
        except NoMLEError as error:
            message = f"Once the missing cells are filled in to suit the observed ones: {error}"
            raise NoMLEError(message, error.columns) from None
        return point, values

    def last_fit(self) -> GaussianFit:
        """The last M step, as a fit to start from."""
        certificate = self.instance.check(self.answer, DEFAULT_TOL)
        return self.instance.report(self.answer, certificate, SolverStats("native", "", 0, 0.0))

    @property
    def _units(self) -> Array:
        """What takes the problem's rows to the last M step's correlation scale."""
        return self.problem.scale / self.instance.sample.scale

    def _step(self, point: Array) -> tuple[Array, float]:
        """An M step, then an E step. The value is on the scale of half the model's objective."""
        instance = self.model.bind_dense(self.problem.covariance(point))
        instance.require_maximum()
        self.earlier = self.instance, self.answer
        self.answer = instance.solve(self.answer, Settings(MARGIN * self.tol))[0]
        self.instance, K, scale = instance, self.answer.K, instance.sample.scale
        if (K.diagonal() * self._units**2).max() > 1 / COLLAPSING:
            rows, centred = self.problem.rows.values * self._units, self.model.mean is not None
            require_no_collapse(rows, K, instance.bounds, instance.names, centred=centred)
        following, loglik = self.problem.expect(self.problem.split(point)[0], K, scale)
        return following, loglik - instance.bounds.penalty(K) / 2

    def _distance(self, old: Array, new: Array) -> float:
        """The size of a step, less the part that rounding K may account for."""
        size = _changes(self.problem, old, new, self.answer.K, self.instance.sample.scale).max()
        return float(size) - MARGIN * rounding_error(self.answer.K)

    def _drift(self) -> float:
        """What the last step lost because the penalty's scale moved, by the trapezoid rule."""
        (old, before), new, K = self.earlier, self.instance, self.answer.K
        ratio = new.sample.scale / old.sample.scale
        at_new = new.bounds.penalty(K) + new.bounds.penalty(scaled(before.K, ratio))
        at_old = old.bounds.penalty(before.K) + old.bounds.penalty(scaled(K, 1 / ratio))
        return (at_new - at_old) / 4

    def _squarem(self, a: Array, b: Array, c: Array, reach: float) -> Leap:
        """In the root of the covariance: a line in the moments soon leaves the definite ones."""

        def as_root(point: Array) -> Array:
            mean, covariance = self.problem.split(point)
            variances, axes = np.linalg.eigh(covariance)
            return np.vstack([mean, (axes * np.sqrt(np.maximum(variances, 0.0) + RIDGE)) @ axes.T])

        leap = squarem(as_root(a), as_root(b), as_root(c), reach)
        mean, root = leap.point[0], leap.point[1:]
        covariance = root @ root.T - RIDGE * np.eye(len(root))
        return Leap(self.problem.point(mean, covariance), leap.length)

    def _newton(self, a: Array, b: Array, c: Array, reach: float) -> Leap:
        """From the last M step, which was taken at `b`."""
        K, units = self.answer.K, self._units
        slopes = np.select([K < 0, K > 0], self.instance.bounds.full())
        local = Information(
            self.problem.rows,
            self.problem.split(b)[0],
            scaled(K, units),
            scaled(np.where(np.isinf(slopes), 0.0, slopes), 1 / units),
            known=self.model.mean is not None,
        )
        return Leap(self.problem.point(*local.moments_after(2 * reach)), min(reach, LONGEST_REACH))
