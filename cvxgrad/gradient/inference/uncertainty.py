"""Standard errors and confidence intervals for a g-model's parameters."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from cvxgrad.data.alignment import align
from cvxgrad.data.rows import Rows
from cvxgrad.data.table import Table, as_rows, as_table
from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.inference.sandwich import RowScores
from cvxgrad.gradient.sample import Sample
from cvxgrad.inference.procedure import Repeats
from cvxgrad.inference.sandwich import rows_left
from cvxgrad.inference.uncertainty import StandardErrors
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_choice
from cvxgrad.util.threads import one_thread

# Relative. Other rows would change the log-likelihood by far more, and another order by far less.
SAME_LOGLIK = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty(StandardErrors):
    """How far a g-model's parameters would move in another sample of the same size.

    `skewness` is that of each estimate, from the rows' influence.
    """

    skewness: Array | float = field(default=0.0, kw_only=True)

    @property
    def estimates(self) -> Array:
        return self.fit.distribution.theta

    def unpack(self, vector: Array) -> dict[str, Any]:
        return self.fit.distribution.layout.unpack(vector)

    def ends(self, level: float) -> Array:
        """Each interval is longer on the side of the skewness, by Cornish and Fisher's term.

        A sample that misses a long tail gives an estimate that errs away from it, and too small an
        error as well.
        """
        layout, z = self.fit.distribution.layout, NormalDist().inv_cdf((1 + level) / 2)
        shift = self.skewness * (2 * z * z + 1) / 6 * self.errors
        ends, extra = super().ends(level), np.array([np.minimum(shift, 0), np.maximum(shift, 0)])
        if self.draws is not None:  # An end stays where the draws pile up against a bound.
            extra[ends == np.array([self.draws.min(axis=0), self.draws.max(axis=0)])] = 0.0
        ends = ends + extra
        nonnegative = self.fit.model.domain(layout, np.ones(layout.m)).nonnegative
        return np.where(nonnegative, ends.clip(0), ends)


@one_thread()
def uncertainty(
    fit: Any, data: Any = None, *, method: str = "auto", weights: Any = None, **resampling: Any
) -> Uncertainty:
    """See `GFit.uncertainty`. Raises InputError if the rows are not those that were fitted."""
    require_choice("method", method, ("auto", "sandwich", "bootstrap"))
    repeats = Repeats(**resampling)
    rows, obstacle = fitted_rows(fit, data, weights), _irregularity(fit)
    if method == "sandwich" and obstacle:
        raise InputError(f"The sandwich does not hold, as {obstacle}. Use method='bootstrap'.")
    law, standardised = fit.distribution, fit.model.standardize
    sample = Sample(rows, rows.n, fit.center, fit.scale)
    scores = RowScores(Likelihood(law.layout, fit.reference), sample, law.theta, standardised)
    if method != "bootstrap" and not obstacle:
        found, size = scores.influence(), law.layout.size
        # Each row holds m numbers, and the fit has used up as many as it has weights.
        covariance = found.covariance / rows.n / rows_left(rows.n, size / law.layout.m, size)
        note = "They allow for the estimated means and scales, and" if standardised else "They"
        note += " do not assume that the model is right."
        return Uncertainty(
            fit, covariance, None, (note,), freedom=found.freedom, skewness=found.skewness
        )

    draws = _bootstrap(fit, rows, repeats)
    notes = [f"From {len(draws)} refits, each standardised afresh."]
    if obstacle:
        notes.append(f"The sandwich does not hold, as {obstacle}.")
    skewness = np.zeros(len(law.theta))
    with suppress(InputError):  # Only a penalty or a constraint identifies the weights.
        skewness = scores.influence().skewness
    fields: Any = {
        "method": "bootstrap",
        "penalized": "penalty" in fit.active,
        "skewness": skewness,
    }
    return Uncertainty(fit, np.atleast_2d(np.cov(draws.T)), draws, tuple(notes), **fields)


def fitted_rows(fit: Any, data: Any = None, weights: Any = None) -> Rows:
    """The rows that a `GFit` was fitted to: `data`, or else those that it refers to."""
    rows = fit.data if data is None else as_rows(data, missing="drop", weights=weights)
    if rows is None:
        raise InputError(
            "A saved or pickled fit does not hold its rows. Pass them, as in "
            "fit.uncertainty(data) or likelihood_ratio_test(smaller, larger, data)."
        )
    if isinstance(rows, Table) and rows.names != fit.names:
        rows = replace(rows, values=align(rows, fit.names), names=fit.names)
    rows, law = rows.select(fit.names), fit.distribution
    loglik = rows.reduce(lambda values, counts: counts @ law.logpdf(values))
    if not np.isclose(loglik, fit.loglik, rtol=SAME_LOGLIK, atol=SAME_LOGLIK * rows.n):
        raise InputError(
            "These are not the rows and weights that were fitted, or they have been changed in "
            "place since. Pass the original ones as data and weights=, or fit again."
        )
    return rows


def _irregularity(fit: Any) -> str:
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


def _bootstrap(fit: Any, rows: Rows, repeats: Repeats) -> Array:
    """The weights (draws, P) of the refits whose parameters have the same shapes as the fit's."""
    refit = partial(fit.model.fit, start=fit, tol=fit.certificate.tol)
    found = repeats.bootstrap(lambda sample: refit(sample).distribution.theta, as_table(rows))
    alike = [theta for theta in found if len(theta) == len(fit.distribution.theta)]
    if len(alike) < 2:
        raise InputError(
            "The terms took another form in nearly every resample. Fix their form, as with "
            "Spline(places=...)."
        )
    return np.array(alike)
