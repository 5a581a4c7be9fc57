"""The test for a three-way interaction among three columns that each have few levels.

Such columns have no density to differentiate, but their table of counts can be fitted exactly by
the log-linear model with all pairwise terms. This is the score test of adding x₁x₂x₃ to it, shrunk
by √(n / (n + k)) for the k parameters fitted, which matters in a sparse table.
"""

import numpy as np

from cvxgrad.util.aliases import Array

# In rows. The statistic's error is the product of the errors of the two fits below.
MARGIN_TOLERANCE = 1e-2
# Where fitted cells tend to zero, the margins' error falls only as 1/sweeps.
MAX_SWEEPS = 200
# With less variance than this left, the pairwise margins all but fix the table.
MIN_VARIANCE = 1e-2

CELLS = (1, 2, 3)


def loglinear_statistics(columns: Array, triplets: Array, weights: Array) -> Array:
    """The statistic of each triplet of the (p, n) columns: standard normal if it is pairwise."""
    counts, squares, products = _tables(columns, triplets, weights)
    fitted = _match_pairwise_margins(counts)
    contrast = _without_pairwise_part(products, fitted)
    score = np.sum((counts - fitted) * contrast, axis=CELLS)
    # A survey weight multiplies one row, so the variance of a count is the sum of their squares.
    per_count = np.divide(squares, counts, out=np.ones_like(counts), where=counts > 0)
    expected = np.sum(fitted * per_count * contrast**2, axis=CELLS)
    observed = np.sum(squares * contrast**2, axis=CELLS)
    # A few rows in a cell that should be all but empty would otherwise give absurd p-values.
    variance = np.maximum(expected, (expected + observed) / 2)
    n = weights.sum()
    inflation = (n + _parameters(counts > 0)) / n
    return (variance > MIN_VARIANCE) * score / np.sqrt(inflation * variance.clip(MIN_VARIANCE))


def _tables(columns: Array, triplets: Array, weights: Array) -> Array:
    """Σw, Σw² and x₁x₂x₃ in each cell, as (3, triplets, levels, levels, levels), padded with 0."""
    coded = {j: np.unique(columns[j], return_inverse=True) for j in np.unique(triplets)}
    shape = [max(len(coded[j][0]) for j in place) for place in triplets.T]
    tables = np.zeros((3, len(triplets), *shape))
    for counts, squares, product, triplet in zip(*tables, triplets, strict=True):
        (x, y, z), codes = zip(*(coded[j] for j in triplet), strict=True)
        cells = np.ravel_multi_index(codes, counts.shape)
        counts.flat = np.bincount(cells, weights, counts.size)
        squares.flat = np.bincount(cells, weights**2, counts.size)
        product[: len(x), : len(y), : len(z)] = np.einsum("i,j,k->ijk", x, y, z)
    return tables


def _parameters(seen: Array) -> Array:
    """How many parameters the pairwise model has, counting only margins that are not empty."""
    pairs = sum(seen.any(axis=axis).sum(axis=(1, 2)) for axis in CELLS)
    singles = sum(seen.any(axis=axes).sum(axis=1) for axes in ((1, 2), (1, 3), (2, 3)))
    return np.maximum(pairs - singles, 0)


def _ratio(top: Array, bottom: Array, axis: int) -> Array:
    """The ratio of two tables' sums along an axis, and 0 where the second is empty."""
    top, bottom = top.sum(axis, keepdims=True), bottom.sum(axis, keepdims=True)
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _unsettled(residual: Array) -> Array:
    """Which tables still miss the margin that a sweep fits first."""
    return np.abs(residual.sum(axis=1)).max(axis=(1, 2)) > MARGIN_TOLERANCE


def _match_pairwise_margins(counts: Array) -> Array:
    """The pairwise model's fitted counts, by iterative proportional fitting."""
    fitted, live = np.ones_like(counts), np.arange(len(counts))
    for _ in range(MAX_SWEEPS):
        part, target = fitted[live], counts[live]
        for axis in CELLS:
            part *= _ratio(target, part, axis)
        fitted[live] = part
        if not len(live := live[_unsettled(target - part)]):
            break
    return fitted


def _without_pairwise_part(tables: Array, weights: Array) -> Array:
    """The residuals of the weighted least-squares fits by pairwise terms, by backfitting."""
    residuals, live = tables.copy(), np.arange(len(tables))
    for _ in range(MAX_SWEEPS):
        part, weight = residuals[live], weights[live]
        for axis in CELLS:
            part -= _ratio(weight * part, weight, axis)
        residuals[live] = part
        if not len(live := live[_unsettled(weight * part)]):
            break
    return residuals
