"""Polychoric, polyserial and Pearson correlations, each from the rows that have both columns.

An ordered column is taken to be a standard normal variable, cut at thresholds. The estimates are
Olsson's two-step ones: each column's thresholds, or its mean and variance, come from its own cells,
and each correlation then maximises the likelihood of its pair.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from cvxgrad.data.polychoric_tables import Item, Tables, pair_tables, solve_correlations
from cvxgrad.data.table import Table
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# A cell's probability is a difference of four numbers near 1, so below this it is rounding error.
LEAST_PROBABILITY = 1e-13
# Stands for an infinite threshold, whose product with a density of 0 would not be a number.
FAR = 1e4


def mixed_correlations(table: Table, ordered: Sequence[bool]) -> tuple[Array, tuple[str, ...]]:
    """The correlations (p, p), which may be indefinite, and notices of the pairs that have none.

    Missing cells are NaN. The row and column of a constant are zero.
    """
    values, weights = table.values, table.frequencies
    counted = values[weights > 0]
    varies = np.fmin.reduce(counted) < np.fmax.reduce(counted)
    is_item = np.asarray(ordered, dtype=bool)
    items = {j: Item.of(values[:, j], weights) for j in np.flatnonzero(varies & is_item).tolist()}
    measured = np.flatnonzero(varies & ~is_item)
    z = standard_scores(values[:, measured], weights)
    R = np.full((table.p, table.p), np.nan)
    R[np.ix_(measured, measured)] = _pearson(z, weights, two_step=bool(items))
    pairs = np.argwhere(np.triu(np.outer(varies & is_item, varies & is_item), 1))
    for batch, tables in pair_tables(items, pairs, table.weights):
        i, j = batch.T
        R[i, j] = R[j, i] = _polychoric(tables)
    if len(measured):
        for j, item in items.items():
            R[j, measured] = R[measured, j] = _polyserial(item, z, weights)
    np.fill_diagonal(R, varies)
    unknown = np.argwhere(np.triu(np.isnan(R) & np.outer(varies, varies)))
    notices = [
        f"Pairs that too few rows answer together: {len(unknown)}, such as "
        f"{listing(table.names[j] for j in pair)}. Their correlations are taken to be 0."
        for pair in unknown[:1]
    ]
    return np.nan_to_num(R), tuple(notices)


def standard_scores(values: Array, weights: Array) -> Array:
    """Columns that vary, with mean 0 and variance 1 over their own cells. NaN stays."""
    shares = ~np.isnan(values) * weights[:, None]
    shares /= shares.sum(axis=0)
    centred = values - np.nansum(shares * values, axis=0)
    return centred / np.sqrt(np.nansum(shares * centred**2, axis=0))


def _pearson(z: Array, weights: Array, two_step: bool) -> Array:
    """Each pair's covariance, over the deviations of the whole columns; or else in two steps."""
    seen, z = 1.0 - np.isnan(z), np.nan_to_num(z)
    total = (seen.T * weights) @ seen
    total[seen.T @ seen < 2] = np.nan
    products = (z.T * weights) @ z / total
    means, squares = ((v.T * weights) @ seen / total for v in (z, z**2))
    R = (products - means * means.T) * total / np.maximum(total - 1, total / 2)
    R = (R / np.sqrt(np.outer(R.diagonal(), R.diagonal()))).clip(-1, 1)
    if two_step and not seen.all():
        i, j = np.nonzero(np.triu(np.isfinite(R), 1))
        cross, both = products[i, j], squares[i, j] + squares[j, i]

        def score(r: Array, k: Array) -> tuple[Array, Array]:
            value = r * (1 - r**2) + cross[k] * (1 + r**2) - r * both[k]
            return value, 1 - 3 * r**2 + 2 * r * cross[k] - both[k]

        R[i, j] = R[j, i] = solve_correlations(score, R[i, j])
    return (R + R.T) / 2


def _score(counts: Array, cells: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Two derivatives of Σ counts log cells, for each pair along the first axis."""
    ratio = first / cells
    axes = tuple(range(1, cells.ndim))
    return (counts * ratio).sum(axis=axes), (counts * (second / cells - ratio**2)).sum(axis=axes)


def _polychoric(tables: Tables) -> Array:
    def score(rho: Array, which: Array) -> tuple[Array, Array]:
        cells, first, second = tables.take(which).probabilities(rho)
        counts = tables.counts[which]
        value, slope = _score(counts, cells.clip(LEAST_PROBABILITY), first, second)
        # A row in a cell that ρ makes impossible says that |ρ| is too large.
        impossible = ((cells < LEAST_PROBABILITY) & (counts > 0)).any(axis=(1, 2))
        return np.where(impossible, -rho, value), np.where(impossible, 0.0, slope)

    return tables.solve(score)


def _polyserial(item: Item, z: Array, weights: Array) -> Array:
    """The item's correlation with each column of `z`.

    Given z, the item is below the threshold τ with probability Φ(u), for u = (τ − ρz) / √(1 − ρ²).
    """
    answered = item.codes < item.size
    codes, z, weights = item.codes[answered], z[answered].T, weights[answered]
    counts, z = ~np.isnan(z) * weights, np.nan_to_num(z)
    edges = np.concatenate([[-FAR], item.thresholds, [FAR]])
    tau = np.array([edges[codes], edges[codes + 1]])[:, None]

    def score(rho: Array, which: Array) -> tuple[Array, Array]:
        r, x = rho[:, None], z[which]
        root = np.sqrt(1 - r**2)
        u, slope = (tau - r * x) / root, (r * tau - x) / root**3
        bend = tau / root**3 + 3 * r * slope / root**2
        density = np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi)
        side = np.where(u[0] > 0, -1.0, 1.0)  # Differences in the lower tail keep their digits.
        cells = (side * (ndtr(side * u[1]) - ndtr(side * u[0]))).clip(np.finfo(float).tiny)
        first, second = density * slope, density * (bend - u * slope**2)
        return _score(counts[which], cells, first[1] - first[0], second[1] - second[0])

    known = np.count_nonzero(counts, axis=1) > 2
    return np.where(known, solve_correlations(score, np.zeros(len(z))), np.nan)
