"""The likelihood-ratio test of MTP2 against the unrestricted Gaussian.

The statistic's law depends on the tails of the rows, so it is simulated from the rows themselves.
Under a precision K that meets the hypothesis, their innovations are K^½ x. Giving these random
signs makes them uncorrelated, and keeps the size of every row, an outlier's too. A bare covariance
is taken to be of normal rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cvxgrad.data.covariance import Covariance, as_covariance
from cvxgrad.data.matrices import correlation
from cvxgrad.data.table import Table
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import is_definite, log_det, partial_correlations
from cvxgrad.gaussian.models import MTP2
from cvxgrad.gaussian.positivity import definite_correlation
from cvxgrad.gaussian.selection.signed import SignedMTP2, best_signs
from cvxgrad.gaussian.solver.native import solve
from cvxgrad.graphs.signs import describe_signs
from cvxgrad.inference.procedure import Repeats
from cvxgrad.inference.ratio_test import RatioTest, clear_margin, simulated_test
from cvxgrad.inference.redraw import one_row_each, require_wishart, scatter
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_rows
from cvxgrad.util.dense import eigh, gram

NORMAL_NOTE = (
    "From a matrix alone, the test assumes independent normal rows, and heavy tails make it reject "
    "too often. Pass the rows if you have them."
)

# Beyond 12 columns, the data and each draw get a sign search of this many fits.
SIGN_BUDGET = 30

# Draws are made from this many rows, or 20 for each column if that is more. With so many, the
# statistic's law no longer depends on their number.
POOL, ROWS_PER_COLUMN = 10_000, 20

# To estimate the mean and K, squared lengths of rows are cut to this many times their median.
LONGEST = 1.5

# Rank and polychoric correlations of coarse items vary as Pearson's do in this share of the rows.
COARSE = 0.5

Draw: TypeAlias = Callable[[np.random.Generator], tuple[Array, float]]
"""Draws a scatter matrix under the hypothesis, with the number of rows behind it."""


def mtp2_test(
    sample: Covariance, rows: Any, signed: bool, mean: Any, repeats: Repeats
) -> RatioTest:
    """The deviance of the MTP2 fit, or of the signed one, against its law under the hypothesis.

    `rows` are those behind `sample`, or None. Raises InputError if the number of rows is unknown
    or the covariance is singular.
    """
    sample = as_covariance(sample, mean=mean)
    R = definite_correlation(sample)
    n = require_rows("The test", sample.n, least=sample.p + (mean is None))
    fit: Any = (SignedMTP2(budget=SIGN_BUDGET) if signed else MTP2()).fit(sample)
    K, degrees = fit.standardized_precision, n - (mean is None)
    bounds = fit.model.bounds(fit.names)
    notes = [*sample.notices, *([describe_signs(fit.names, fit.signs)] if signed else [])]
    draw: Draw
    if rows is None:
        require_wishart(sample)
        null = solve(R, bounds.restricted(_clear(K, degrees))).precision
        draw = partial(_wishart, _power(null, -0.5), n, degrees)
        notes.append(NORMAL_NOTE)
    elif sample.method != "pearson":
        null = solve(R, bounds.restricted(_clear(K, COARSE * degrees))).precision
        method = "pearson" if sample.method == "pairwise" else sample.method
        draw = partial(_copula, _power(null, -0.5), rows, method)
    else:
        draw = _flipper(_pool(rows), K, bounds)
    statistic = n * (-log_det(R) - sample.p - fit.objective)
    simulate = partial(_simulate, draw, signed)
    return simulated_test("signed " * signed + "MTP2", statistic, simulate, repeats, notes)


def _clear(K: Array, n: float) -> Array:
    """The edges of K that could not be zero, by Fisher's z. The hypothesis keeps only these.

    A stricter margin is no safer: without its true edges a law gives smaller statistics too.
    """
    return np.abs(partial_correlations(K)) > np.tanh(clear_margin(n) / np.sqrt(n))


def _simulate(draw: Draw, signed: bool, rng: np.random.Generator) -> float:
    S, n = draw(rng)
    if not is_definite(R := correlation((S + S.T) / 2)):
        return np.inf
    bounds = Bounds.uniform(len(R), 0.0, np.inf)
    objective = best_signs(R, bounds, SIGN_BUDGET).value if signed else solve(R, bounds).objective
    return n * (-log_det(R) - len(R) - objective)


def _power(A: Array, exponent: float) -> Array:
    values, vectors = eigh(A)
    return (vectors * values**exponent) @ vectors.T


def _scatter(x: Array, weights: Array) -> Array:
    return gram((x - weights @ x / weights.sum()) * np.sqrt(weights)[:, None])


def _wishart(
    root: Array, n: float, degrees: float, rng: np.random.Generator
) -> tuple[Array, float]:
    return scatter(root, degrees, rng), n


def _copula(root: Array, rows: Table, method: str, rng: np.random.Generator) -> tuple[Array, float]:
    """Normal rows that take each column's own values in their order, and its missing cells."""
    normal, values = rng.standard_normal(rows.shape) @ root, rows.values.copy()
    for column, scores in zip(values.T, normal.T, strict=True):
        seen = np.flatnonzero(~np.isnan(column))
        column[seen[np.argsort(scores[seen])]] = np.sort(column[seen])
    found = Covariance.from_rows(replace(rows, values=values), method, missing="pairwise")
    return found.matrix, found.n or 0.0


def _pool(rows: Any) -> Table:
    """A row for each person, or for enough of them."""
    size = max(POOL, ROWS_PER_COLUMN * rows.p)
    pool = rows.thinned(size)
    if not pool.survey and pool.n > size:
        pool = replace(pool, weights=pool.frequencies * size / pool.n)
    return one_row_each(pool)


def _flipper(pool: Table, K: Array, bounds: Bounds) -> Draw:
    """Draws by random signs, from the fit K and its bounds."""
    x, weights = (pool.values - pool.mean) / np.where(pool.scale, pool.scale, 1), pool.frequencies
    n = weights.sum() ** 2 / (weights @ weights)
    # A mean or a K that is fitted to an outlier explains part of it away, and tames the draws.
    lengths = ((x @ K) * x).sum(axis=1)
    longest = LONGEST * np.median(lengths)
    shares = longest / lengths.clip(longest)
    x -= np.average(x, axis=0, weights=weights * shares)
    R = correlation(_scatter(x * np.sqrt(shares)[:, None], weights))
    null = solve(R, bounds.restricted(_clear(solve(R, bounds).precision, n))).precision
    innovations, root = x @ _power(null, 0.5), _power(null, -0.5)

    def flipped(rng: np.random.Generator) -> tuple[Array, float]:
        signs = 2 * rng.integers(2, size=x.shape, dtype=np.int8) - 1
        return root @ _scatter(signs * innovations, weights) @ root, n

    return flipped
