"""New data like the given data: rows and counts drawn again, or a covariance from a Wishart."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.counts import Counts
from cvxgrad.data.covariance import Covariance
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.inference.sandwich import covariance_root
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_rows
from cvxgrad.util.dense import gram, product

# numpy's multinomial counts in 64-bit integers, and its hypergeometric law takes fewer still.
MAX_ROWS, MAX_SUBSAMPLED = 2**62, 10**9 - 1


def redrawer(data: Any) -> Callable[[np.random.Generator], Any]:
    """A function that draws one bootstrap sample, of the same type and size as `data`."""
    n = require_rows("Resampling", data.n)
    if n > MAX_ROWS:
        raise InputError(f"The data stands for {n:g} rows, and at most 2^62 can be resampled.")
    if not isinstance(data, Covariance):
        return partial(_redraw, data)
    require_wishart(data)
    return partial(_redraw_covariance, data, covariance_root(data.matrix), n)


def subsample(data: Any, share: float, rng: np.random.Generator) -> Any:
    """This share of the people in rows or counts, drawn without replacement."""
    people = np.ceil(people_in(data)).astype(np.int64)
    if people.sum() > MAX_SUBSAMPLED:
        raise InputError(f"The data stands for {data.n:g} rows; the limit is {MAX_SUBSAMPLED:,}.")
    for own in _strata(data, len(people)):
        size = max(round(share * people[own].sum()), 2)
        people[own] = rng.multivariate_hypergeometric(people[own], size)
    return holding(data, people)


def one_row_each(table: Table) -> Table:
    """The table with a row of weight 1 for each person that a frequency stands for."""
    if table.weights is None or table.survey:
        return table
    rows = table.take(np.arange(len(table)).repeat(np.ceil(table.weights).astype(np.int64)))
    return replace(rows, weights=rows.frequencies / np.ceil(rows.frequencies))


def require_wishart(data: Any) -> None:
    """`data`, a Covariance or its fit, must vary from sample to sample as that of plain rows."""
    if getattr(data, "method", "pearson") != "pearson" or data.survey:
        what = "survey weights" if data.survey else f"{data.method} correlations"
        raise InputError(
            f"A matrix from {what} does not tell how it varies from sample to sample. Pass the "
            "rows, so that it can be computed again from each resample."
        )


def scatter(root: Array, degrees: float, rng: np.random.Generator) -> Array:
    """The sum of xxᵀ over `degrees` draws of N(0, root rootᵀ), by Bartlett's decomposition."""
    p = len(root)
    rank = min(p, int(np.ceil(degrees)))
    triangle = np.tril(rng.standard_normal((p, rank)), -1)
    np.fill_diagonal(triangle, np.sqrt(rng.chisquare(degrees - np.arange(rank))))
    return gram(product(root, triangle).T)


def _redraw_covariance(
    data: Covariance, root: Array, n: float, rng: np.random.Generator
) -> Covariance:
    S = scatter(root, n - 1, rng) / n
    mean = None if data.mean is None else data.mean + root @ rng.normal(size=data.p) / np.sqrt(n)
    return Covariance.unchecked(S, n, data.names, mean)


def _redraw(data: Any, rng: np.random.Generator) -> Any:
    people = people_in(data)
    drawn = np.zeros(len(people), dtype=np.int64)
    for own in _strata(data, len(people)):
        drawn[own] = rng.multinomial(round(people[own].sum()), people[own] / people[own].sum())
    return holding(data, drawn)


def _strata(data: Any, size: int) -> list[Array]:
    """The rows of each group, if the data has groups. Each then keeps its size in a resample."""
    strata = getattr(data, "strata", np.zeros(size))
    return [np.flatnonzero(strata == each) for each in np.unique(strata)]


def people_in(data: Any) -> Array:
    """How many independent units each row or pattern stands for."""
    if isinstance(data, Counts):
        counts = data.counts.astype(float)
        return np.rint(counts**2 / data.squares) if data.survey else counts
    return np.ones(len(data)) if data.weights is None or data.survey else data.weights


def holding(data: Any, people: Array) -> Any:
    """`data` with this many units of each row or pattern."""
    drawn = people > 0
    if isinstance(data, Counts):
        if not data.survey:
            return replace(data, cells=people[drawn], codes=data.patterns[drawn])
        shares = people / people_in(data)
        cells, squares = (shares * data.counts)[drawn], (shares * data.squares)[drawn]
        return replace(data, cells=cells, codes=data.patterns[drawn], survey_squares=squares)
    if data.weights is None or data.survey:
        return data.take(np.arange(len(data)).repeat(people.astype(np.int64)))
    return replace(data, weights=people.astype(float)).take(drawn)
