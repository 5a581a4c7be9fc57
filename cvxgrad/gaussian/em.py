"""`missing="em"`: fit a Gaussian model to the observed cells of incomplete rows.

Each step fits the model to the moments that the last fit expects of the complete rows. By
Fisher's identity, a fit that is optimal for the moments which it itself expects is a stationary
point of the observed likelihood, so that is what the certificate checks.
"""

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.certificate import DEFAULT_TOL, Rule
from cvxgrad.data.covariance import Covariance, is_covariance
from cvxgrad.data.table import Table, as_table
from cvxgrad.display import listing
from cvxgrad.em import STATIONARY_CLAIM, STATIONARY_NOTE, Chart, expectation_maximisation
from cvxgrad.errors import NoMLEError
from cvxgrad.fit import SolverStats
from cvxgrad.gaussian.check import Answer
from cvxgrad.gaussian.collapse import require_no_collapse
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.imputation import IncompleteRows
from cvxgrad.gaussian.linalg import scaled
from cvxgrad.model import certified
from cvxgrad.solvers import Settings

if TYPE_CHECKING:
    from cvxgrad.gaussian.base import GaussianModel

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

EPS = np.finfo(float).eps

# EM runs for so many steps in turn, but not on once K is too large for doubles to certify.
STAGES = (60, 200, 2000)


def fit_em(
    model: "GaussianModel",
    data: Any,
    *,
    weights: Any = None,
    start: GaussianFit | None = None,
    tol: float = DEFAULT_TOL,
    **options: Any,
) -> GaussianFit:
    """As `model.fit`, for rows whose cells are missing at random."""
    began = time.perf_counter()
    table = incomplete_rows(data, "em", weights)
    if table is None:
        return model.fit(data, weights=weights, start=start, tol=tol, **options)
    problem = Completion(model, table)
    point = problem.first_moments()
    fit = model.fit(problem.covariance(point), start=start, tol=tol)
    point = problem.expect(*problem.parameters(start or fit))[0]
    point, values = problem.iterate(point, MARGIN * tol)
    fit = model.fit(problem.covariance(point), start=problem.last_fit(point), tol=tol, **options)
    fit = problem.judged(fit, point, tol)
    seconds = time.perf_counter() - began
    stats = replace(fit.solver_stats, iterations=len(values), seconds=seconds, values=tuple(values))
    return certified(replace(fit, solver_stats=stats))


def incomplete_rows(data: Any, missing: str, weights: Any) -> Table | None:
    """The rows, if EM is asked for and has cells to fill in."""
    if missing != "em" or is_covariance(data):
        return None
    table = as_table(data, missing="keep", weights=weights)
    return table if np.isnan(table.values).any() else None


class Completion:
    """Incomplete rows, standardised by their observed cells, and a model for them.

    A point holds the means of x (p,) and of xxᵀ (p, p), flattened together.
    """

    def __init__(self, model: "GaussianModel", table: Table) -> None:
        seen = ~np.isnan(table.values)
        self.table = table = table.take(seen.any(axis=1))
        self.model, self.seen = model, seen[seen.any(axis=1)]
        if empty := [
            name for name, cells in zip(table.names, seen.T, strict=True) if not cells.any()
        ]:
            raise NoMLEError(f"No value of {listing(empty)} is observed. Drop such columns.", empty)
        columns = [table.select([name]).take(self.seen[:, j]) for j, name in enumerate(table.names)]
        self.center = np.concatenate([column.mean for column in columns])
        variances = np.concatenate([column.scale for column in columns]) ** 2
        margins = Covariance.unchecked(np.diag(variances), table.n, table.names, self.center)
        margins = model.bind(margins).sample
        self.center, self.scale = np.asarray(margins.mean), margins.scale
        self.rows = IncompleteRows((table.values - self.center) / self.scale, table.frequencies)
        self.answer: Answer | None = None

    def first_moments(self) -> Array:
        """The moments expected of independent columns."""
        return self.expect(np.zeros(self.table.p), np.eye(self.table.p))[0]

    def completed(self, fit: GaussianFit) -> Covariance:
        """The covariance that `fit` expects of the complete rows."""
        return self.covariance(self.expect(*self.parameters(fit))[0])

    def parameters(self, fit: GaussianFit) -> tuple[Array, Array]:
        """The fit's mean and precision, on the scale of the rows here."""
        law = fit.marginal(self.table.names)
        return (law.mean - self.center) / self.scale, scaled(law.precision, self.scale)

    def expect(self, mean: Array, K: Array) -> tuple[Array, float]:
        """The E step: the next point, and the mean observed log-density in the data's units."""
        found = self.rows.expected(mean, K)
        first = mean + found.first
        second = found.second - np.outer(found.first, found.first) + np.outer(first, first)
        jacobian = self.rows.shares @ self.seen @ np.log(self.scale)
        return np.concatenate([first, second.ravel()]), found.loglik - float(jacobian)

    def split(self, point: Array) -> tuple[Array, Array]:
        """The mean that the model takes from `point`, and the covariance about it."""
        p = self.table.p
        mean = point[:p] if self.model.mean is None else np.zeros(p)
        return mean, point[p:].reshape(p, p) - np.outer(mean, mean)

    def covariance(self, point: Array) -> Covariance:
        mean, S = self.split(point)
        if not (S.diagonal() > 0).all():
            raise np.linalg.LinAlgError("An extrapolated variance is not positive.")
        center = self.center + self.scale * mean
        table = self.table
        return Covariance.unchecked(
            scaled(S, self.scale), table.n, table.names, center, table.notices
        )

    def step(self, point: Array, tol: float) -> tuple[Array, float]:
        """An M step, then an E step. The value is on the scale of half the model's objective."""
        instance = self.model.bind(self.covariance(point))
        instance.require_maximum()
        self.answer = instance.solve(self.answer, Settings(MARGIN * tol))[0]
        K = scaled(self.answer.K, self.scale / instance.sample.scale)
        if K.diagonal().max() > 1 / COLLAPSING:
            rows = self.rows.values * (self.scale / instance.sample.scale)
            centred = self.model.mean is not None
            require_no_collapse(
                rows, self.answer.K, instance.bounds, self.table.names, centred=centred
            )
        following, loglik = self.expect(self.split(point)[0], K)
        return following, loglik - instance.bounds.penalty(self.answer.K) / 2

    def iterate(self, point: Array, tol: float) -> tuple[Array, list[float]]:
        """Run EM until its steps, magnified as the latest fit requires, are below `tol`."""
        step, values = partial(self.step, tol=tol), []
        chart = Chart(self._as_root, self._as_moments, self._distance)
        try:
            for steps in STAGES:
                point, more = expectation_maximisation(
                    step, point, tol=tol, max_steps=steps, chart=chart
                )
                values += more
                assert self.answer is not None
                if len(more) <= steps // 2 or MARGIN**2 * EPS * self.answer.K.trace() > tol:
                    break
        except NoMLEError as error:
            message = f"Once the missing cells are filled in to suit the observed ones: {error}"
            raise NoMLEError(message, error.columns) from None
        return point, values

    def _changes(self, old: Array, new: Array, K: Array) -> Array:
        """How far each column's moments moved, magnified along the directions where K is large."""
        shift, change = map(np.subtract, self.split(new), self.split(old))
        if COLLAPSING * K.trace() > 1:
            sizes, axes = np.linalg.eigh(K)
            lens = (axes * np.sqrt(np.maximum(1.0, COLLAPSING * sizes))) @ axes.T
            shift, change = lens @ shift, lens @ change @ lens
        return np.maximum(np.abs(change).max(axis=1), np.abs(shift))

    def _distance(self, old: Array, new: Array) -> float:
        assert self.answer is not None
        K = scaled(self.answer.K, self.split(old)[1].diagonal() ** -0.5)
        return float(self._changes(old, new, K).max())

    def _as_root(self, point: Array) -> Array:
        """The mean, and the square root of the covariance.

        Near a singular covariance, a straight line in the moments soon leaves the definite ones.
        """
        variances, axes = np.linalg.eigh(self.split(point)[1])
        root = (axes * np.sqrt(np.maximum(variances, 0.0) + RIDGE)) @ axes.T
        return np.concatenate([point[: self.table.p], root.ravel()])

    def _as_moments(self, coordinates: Array) -> Array:
        p = self.table.p
        root, mean = coordinates[p:].reshape(p, p), self.split(coordinates)[0]
        second = root @ root.T - RIDGE * np.eye(p) + np.outer(mean, mean)
        return np.concatenate([coordinates[:p], second.ravel()])

    def last_fit(self, point: Array) -> GaussianFit:
        """The last M step, which was taken at `point`, as a fit to start from."""
        assert self.answer is not None
        instance, stats = self.model.bind(self.covariance(point)), SolverStats("native", "", 0, 0.0)
        return instance.report(self.answer, instance.check(self.answer, DEFAULT_TOL), stats)

    def judged(self, fit: GaussianFit, point: Array, tol: float) -> GaussianFit:
        """A fit to `point`, with the observed likelihood and a certificate of stationarity."""
        mean, K = self.split(point)[0], scaled(fit.precision, self.scale)
        following, loglik = self.expect(mean, K)
        errors = self._changes(point, following, K)
        condition = SELF_CONSISTENCY.measured(errors.max(), listing([fit.names[errors.argmax()]]))
        certificate = replace(
            fit.certificate,
            conditions=(*fit.certificate.conditions, condition),
            tol=tol,
            claim=STATIONARY_CLAIM,
            notes=(*fit.certificate.notes, STATIONARY_NOTE),
        )
        notices = (*fit.notices, *self.notices())
        return replace(fit, certificate=certificate, loglik=self.table.n * loglik, notices=notices)

    def notices(self) -> list[str]:
        gaps = ~self.seen
        notices = [
            f"Used EM for {gaps.sum():,} missing cells in {gaps.any(axis=1).sum():,} rows, taken "
            "to be missing at random. The log-likelihood is that of the observed cells; the "
            "objective, deviance and misfit refer to the completed data."
        ]
        together = self.seen.T.astype(float) @ self.seen
        if len(apart := np.argwhere(np.triu(together == 0))):
            pair = listing(self.table.names[j] for j in apart[0])
            notices.append(
                f"Pairs never observed together: {len(apart)}, such as {pair}. The data cannot "
                "tell how they depend on each other, so other fits may be as good."
            )
        return notices
