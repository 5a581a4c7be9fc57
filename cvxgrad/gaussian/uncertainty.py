"""The uncertainty of a Gaussian fit's partial correlations.

The free entries θ of K are its diagonal and the edges. For standardised rows x, their score is
Σ − xxᵀ, halved on the diagonal. A partial correlation ρᵢⱼ = −Kᵢⱼ / √(Kᵢᵢ Kⱼⱼ) does not depend on
the units, so the standardising adds nothing to its error.
"""

from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.correlations import FLOOR
from cvxgrad.data.covariance import Covariance, as_covariance, is_covariance
from cvxgrad.data.table import Table, narrowed
from cvxgrad.errors import InputError
from cvxgrad.gaussian.linalg import scaled
from cvxgrad.graphs.uncertainty import REMEDY, EdgeInference, EdgeUncertainty
from cvxgrad.inference.redraw import require_wishart
from cvxgrad.inference.sandwich import Spread, inverse_information
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_rows

# Even for a sparse graph, the errors need dense matrices with a row for each column.
MAX_COLUMNS = 1000

NORMAL_NOTE = (
    "Without the rows, the errors assume independent normal rows, and heavy tails make them too "
    "small. Pass the rows to uncertainty()."
)


def uncertainty(fit: Any, rows: Any, weights: Any, **resampling: Any) -> EdgeUncertainty:
    """See `GaussianFit.uncertainty`."""
    if (p := len(fit.names)) > MAX_COLUMNS:
        raise InputError(f"The fit has {p:,} columns; the limit is {MAX_COLUMNS:,}. {REMEDY}")
    if (n := require_rows("Inference on the edges", fit.nobs)) <= p + 1 and fit.biased:
        raise InputError(
            "The usual errors do not apply after a penalty, a search or a constraint, and "
            f"{n:g} rows are too few to fit {p} columns without them. {REMEDY}"
        )
    allowed = (
        np.ones((p, p), dtype=bool) if fit.biased else np.equal(*fit.model.bounds(fit.names).full())
    )
    relaxed = fit.model.saturated()
    if rows is None or is_covariance(rows):
        require_wishart(fit)
        if fit.incomplete:
            raise InputError("With missing cells the errors need the rows. Pass them.")
        sample = _sample_of(fit) if rows is None else as_covariance(rows).select(fit.names)
        return _from_matrix(EdgeInference.of(fit, sample, relaxed, allowed))
    table = narrowed(rows, fit.names, "keep", weights).select(fit.names)
    if fit.incomplete:
        table = table.take(~np.isnan(table.values).all(axis=1))
        edges = EdgeInference.of(fit, table, relaxed, allowed, missing="em")
        refit = partial(edges.reference.model.fit, start=edges.reference, missing="em")
        return edges.by_bootstrap(refit, table, _tails(edges, table), **resampling)
    complete = narrowed(table, None, "drop", None) if _was_dropped(fit, table) else table
    if fit.method == "pearson":
        return _from_rows(EdgeInference.of(fit, complete, relaxed, allowed), complete)
    method = "pearson" if fit.method == "pairwise" else fit.method
    estimate = partial(Covariance.from_rows, method=method, missing="pairwise")
    if is_repaired(sample := estimate(complete)) and fit.biased:
        raise InputError(
            "The usual errors do not apply after a penalty, a search or a constraint, and these "
            f"correlations are too near to indefinite to be fitted without them. {REMEDY}"
        )
    edges = EdgeInference.of(fit, sample, relaxed, allowed)
    model = edges.reference.model
    tails = np.inf if method in ("kendall", "spearman") else _tails(edges, complete)
    return edges.by_bootstrap(lambda rows: model.fit(estimate(rows)), complete, tails, **resampling)


def is_repaired(sample: Covariance) -> bool:
    """Whether correlations that were estimated pair by pair are as singular as a repair leaves."""
    return bool(np.linalg.eigvalsh(sample.correlation())[0] <= FLOOR)


def _sample_of(fit: Any) -> Covariance:
    """The covariance that was fitted, which the fit and its multipliers add up to."""
    excess = fit.multipliers["bounds"]
    S = fit.covariance - (scaled(excess, fit.scale) if fit.model.standardize else excess)
    return Covariance.unchecked(S, fit.nobs, fit.names, fit.mean)


def _tails(edges: EdgeInference, table: Table) -> Array:
    """The degrees of freedom that heavy tails leave, from the products of each pair's residuals."""
    from cvxgrad.data.polychoric import standard_scores

    x = np.nan_to_num(standard_scores(table.values, table.frequencies))
    residuals, (i, j) = x @ edges.reference.standardized_precision, edges.pairs

    def products(rows: slice) -> Array:
        return residuals[rows, i] * residuals[rows, j]

    return Spread.in_blocks(products, table.frequencies, table.squares).freedom


def _was_dropped(fit: Any, table: Table) -> bool:
    """Whether the fit saw only the complete rows."""
    complete = table.take(~np.isnan(table.values).any(axis=1))
    weights = complete.frequencies
    n = weights.sum() ** 2 / max(complete.squares.sum(), np.finfo(float).tiny)
    return fit.method == "pearson" or bool(np.isclose(n, fit.nobs))


def _from_matrix(edges: EdgeInference) -> EdgeUncertainty:
    change = _Linearisation(edges)
    freedom = edges.fit.nobs - change.used - 1
    covariance = change.of_edges(change.slopes) / freedom
    return edges.result("Fisher information", covariance, freedom, NORMAL_NOTE)


def _from_rows(edges: EdgeInference, table: Table) -> EdgeUncertainty:
    change, fit = _Linearisation(edges), edges.reference
    i, j = change.entries

    def influence(rows: slice) -> Array:
        x = (table.values[rows] - fit.mean) / fit.scale
        scores = (change.W[i, j] - x[:, i] * x[:, j]) * change.halves
        # A row of high leverage has pulled the fit to itself. The jackknife undoes that.
        distances = ((x @ change.K) * x).sum(axis=1) * change.used / table.p
        own = table.frequencies[rows] if table.survey else 1.0
        leverages = (own * (1 + distances) / table.n).clip(max=0.99)
        return scores @ change.slopes.T / (1 - leverages[:, None])

    return edges.by_sandwich(influence, table.frequencies, table.squares)


class _Linearisation:
    """How the partial correlations of the reference respond to its score.

    Attributes:
        entries: (2, P), the places of θ in K.
        slopes: (E, P), the change in each edge for a unit of each score.
        used: the mean number of parameters in a column's regression on its neighbours.
    """

    def __init__(self, edges: EdgeInference) -> None:
        fit, p = edges.reference, len(edges.fit.names)
        self.K, self.W = fit.standardized_precision, scaled(fit.covariance, 1 / fit.scale)
        self.pairs, self.used = edges.pairs, 1 + 2 * edges.pairs.shape[1] / p
        self.entries = i, j = np.hstack([np.tile(np.arange(p), (2, 1)), edges.pairs])
        self.halves = np.where(i == j, 0.5, 1.0)
        if len(i) == p * (p + 1) // 2:  # The inverse is known when every pair is joined.
            covariance = self._products(self.K)
        else:
            information = self._products(self.W) * np.outer(self.halves, self.halves)
            names = fit.names
            covariance = inverse_information(information, lambda k: f"{names[i[k]]!r}'s edges")
        self.slopes = self.of_edges(covariance)

    def _products(self, A: Array) -> Array:
        """Aᵢₖ Aⱼₗ + Aᵢₗ Aⱼₖ for each two entries (i, j) and (k, l)."""
        i, j = self.entries
        return A[i][:, i] * A[j][:, j] + A[i][:, j] * A[j][:, i]

    def of_edges(self, changes: Array) -> Array:
        """The changes (E, m) in the partial correlations, for the changes (m, P) in θ."""
        (i, j), diagonal = self.pairs, self.K.diagonal()
        relative = changes[:, : len(diagonal)] / diagonal
        moved = changes[:, len(diagonal) :] - self.K[i, j] * (relative[:, i] + relative[:, j]) / 2
        return (-moved / np.sqrt(diagonal[i] * diagonal[j])).T
