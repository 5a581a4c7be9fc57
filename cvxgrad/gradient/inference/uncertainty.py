"""Standard errors and confidence intervals for a g-model's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.alignment import align
from cvxgrad.data.rows import Rows
from cvxgrad.data.table import Table, as_rows
from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.inference.sandwich import sandwich
from cvxgrad.gradient.sample import Sample
from cvxgrad.inference.resampling import replicates
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import require_choice, require_level
from cvxgrad.util.frozen import freeze
from cvxgrad.util.threads import one_thread

# Relative. Other rows would change the log-likelihood by far more, and another order by far less.
SAME_LOGLIK = 1e-8
# Refits that the same bound stops agree to about a tenth of this.
AT_BOUND = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty(Tabular):
    """How far a fit's parameters would move in another sample of the same size.

    `covariance` is (P, P), in the order of the rows of `to_frame()`. `draws` holds the bootstrap's
    estimates (draws, P), or None if the sandwich was used. `notes` say how and why.
    """

    fit: GFit
    covariance: Array
    draws: Array | None
    notes: tuple[str, ...]

    @property
    def method(self) -> str:
        """Where the errors come from: "sandwich" or "bootstrap"."""
        return "sandwich" if self.draws is None else "bootstrap"

    @cached_property
    def standard_errors(self) -> Mapping[str, Any]:
        """Keyed like the fit's `params`."""
        return freeze(self.fit.distribution.layout.unpack(self._errors))

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """name → (lower, upper): Student intervals, or the bootstrap's symmetric ones."""
        lower, upper = map(self.fit.distribution.layout.unpack, self._ends(level))
        return {name: (lower[name], upper[name]) for name in lower}

    def report(self) -> Report:
        title = f"Standard errors and 95% intervals, by the {self.method}"
        return Report(title, [Grid.of(self.to_dict()), *self.notes])

    @property
    def _errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal().clip(0))

    def _ends(self, level: float) -> Array:
        from scipy.special import stdtrit

        require_level(level)
        theta = self.fit.distribution.theta
        if self.draws is None:
            freedom = (self.fit.nobs or 0) - len(theta) / len(self.fit.variables)
            ends = theta + np.outer([-1, 1], stdtrit(freedom, (1 + level) / 2) * self._errors)
        else:
            ends = _symmetric(theta, self.draws, level)
        return np.where(nonnegative_weights(self.fit), ends.clip(0), ends)

    def to_dict(self) -> dict[str, Any]:
        """A row for each weight, with its standard error and its 95% interval."""
        lower, upper = self._ends(0.95)
        found = {"standard_error": self._errors, "lower_95": lower, "upper_95": upper}
        return {**self.fit.to_dict(), **found}


@one_thread()
def uncertainty(
    fit: GFit,
    data: Any = None,
    *,
    method: str = "auto",
    weights: Any = None,
    draws: int = 200,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Uncertainty:
    """See `GFit.uncertainty`. Raises InputError if the rows are not those that were fitted."""
    require_choice("method", method, ("auto", "sandwich", "bootstrap"))
    rows, obstacle = fitted_rows(fit, data, weights), irregularity(fit)
    if method == "sandwich" and obstacle:
        raise InputError(f"The sandwich does not hold, as {obstacle}. Use method='bootstrap'.")
    if method == "bootstrap" or obstacle:
        found = _bootstrap(fit, rows, draws=draws, rng=rng, n_jobs=n_jobs, progress=progress)
        notes = [f"From {len(found)} refits to resampled rows, each standardised afresh."]
        notes += [f"The sandwich does not hold, as {obstacle}."] * bool(obstacle)
        if "penalty" in fit.active:
            notes.append("A penalty biases the estimates, and the intervals do not allow for that.")
        return Uncertainty(fit, np.atleast_2d(np.cov(found.T)), found, tuple(notes))
    law, standardised = fit.distribution, fit.model.standardize
    sample = Sample(rows, rows.n, fit.center, fit.scale)
    covariance = sandwich(Likelihood(law.layout, fit.reference), sample, law.theta, standardised)
    note = "They allow for the estimated means and scales, and" if standardised else "They"
    return Uncertainty(fit, covariance, None, (f"{note} do not assume that the model is right.",))


def irregularity(fit: GFit) -> str:
    """Why the estimates are not asymptotically a smooth function of means, or "" if they are."""
    if constraints := [label for label in fit.active if label != "penalty"]:
        return f"the constraint {listing(constraints)} binds"
    if fit.active:
        return "the fit is penalised"
    x = np.random.default_rng(0).standard_normal((len(fit.variables), 100))
    for term in fit.model.terms:
        if term.adapt(x[: len(term.columns or x)]) is not term:
            return f"the term {term.label!r} takes its form from the data"
    return ""


def nonnegative_weights(fit: GFit) -> Array:
    """Which of the weights cannot be negative."""
    layout = fit.distribution.layout
    return fit.model.domain(layout, np.ones(layout.m)).nonnegative


def fitted_rows(fit: GFit, data: Any = None, weights: Any = None) -> Rows:
    """The rows that `fit` was fitted to: `data`, or else those that it refers to."""
    rows = fit.data if data is None else as_rows(data, missing="drop", weights=weights)
    if rows is None:
        raise InputError("A saved fit does not hold its rows. Pass them to fit.uncertainty(data).")
    if isinstance(rows, Table):
        rows = Table(align(rows, fit.names), fit.names, rows.weights)
    rows, law = rows.select(fit.names), fit.distribution
    loglik = rows.reduce(lambda values, counts: counts @ law.logpdf(values))
    if not np.isclose(loglik, fit.loglik or 0.0, rtol=SAME_LOGLIK, atol=SAME_LOGLIK * rows.n):
        raise InputError(
            "These are not the rows and weights that were fitted, or they have been changed in "
            "place since. Pass the original ones to fit.uncertainty(data), or fit again."
        )
    return rows


def _bootstrap(fit: GFit, rows: Rows, **options: Any) -> Array:
    """The weights (draws, P) of the refits whose parameters have the same shapes as the fit's."""
    size, tol = len(fit.distribution.theta), fit.certificate.tol
    found = replicates(fit.model, rows, _weights, start=fit, tol=tol, **options)
    alike = [theta for theta in found if len(theta) == size]
    if len(alike) < 2:
        raise InputError(
            "The terms took another form in nearly every resample. Fix their form, as with "
            "Spline(places=...)."
        )
    return np.array(alike)


def _symmetric(theta: Array, draws: Array, level: float) -> Array:
    """θ ± a quantile of |θ* − θ|, cut short where the draws pile up against a bound.

    Plain percentiles cover too seldom where an estimate errs to one side, as the diagonal of K does
    for uncorrelated columns.
    """
    reach = np.quantile(np.abs(draws - theta), level, axis=0, method="weibull")
    ordered = np.sort(draws, axis=0)
    least = np.where(ordered[1] - ordered[0] < AT_BOUND, ordered[0], -np.inf)
    most = np.where(ordered[-1] - ordered[-2] < AT_BOUND, ordered[-1], np.inf)
    return np.clip([theta - reach, theta + reach], np.fmin(least, theta), np.fmax(most, theta))


def _weights(fit: GFit) -> Array:
    return fit.distribution.theta
