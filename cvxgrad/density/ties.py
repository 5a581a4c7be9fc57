"""From a user's rows to rows that have a density: duplicates merged, and ties spread out.

The likelihood of tied values has no bound, as a spike on each can be made ever narrower. So each
tied value is moved by a uniform draw over the interval that was rounded to it.
"""

import numpy as np

from cvxgrad.util.aliases import Array

# A column is on a grid if this share of the gaps between its values equal the median gap.
GRID_SHARE = 0.3
# Gaps this close are equal: decimal steps are not exact in binary, nor after a change of units.
GAP_TOL = 1e-3
# A value among untied ones, such as the zero of a zero-inflated column, has no rounding to go by.
# It is spread over this fraction of the width that its share of the rows would usually take up.
LONE_WIDTH = 0.04
# Copies of a row count as separate draws if independent columns would give it this often.
CHANCE_REPEATS = 0.05
# Rows that frequencies are expanded to, at most. A mixture is quick, and gains from them all.
MAX_COPIES = 100_000
# For a dearer fit: so many for each distinct row, or in all if that is more.
FEW_EACH, FEW_IN_ALL = 20, 3_000


def untie(
    values: Array, weights: Array, given: int, rng: np.random.Generator, *, few: bool = False
) -> tuple[Array, Array, Array]:
    """Rows in random order, their weights, and for each column the typical width of its ties.

    The first `given` columns are covariates, and stay as they are. The weights sum to Kish's
    effective number of rows. Neither the order of the rows matters, nor whether a row comes twice
    or with the weight 2. With `few`, large weights make no more rows than moderate ones.
    """
    values, weights = _distinct(values, weights)
    widths, chance = np.zeros_like(values), np.full(len(values), weights.sum())
    for j, column in enumerate(values.T):
        levels, index, rows = np.unique(column, return_inverse=True, return_counts=True)
        masses = np.bincount(index, weights)
        chance *= masses[index] / weights.sum()
        if j >= given:
            widths[:, j] = _widths(levels, rows, masses)[index]
    # Other duplicates stay one row, or cross-validation would reward a spike on each.
    separate = widths[:, given:].all(axis=1) & (chance > CHANCE_REPEATS)
    total = np.clip(FEW_EACH * len(values), FEW_IN_ALL, MAX_COPIES) if few else MAX_COPIES
    wanted = np.ceil(weights * min(1, total / weights.sum()))
    copies = np.where(separate, wanted, 1).astype(int)
    order = rng.permutation(np.repeat(np.arange(len(values)), copies))
    rows = values[order] + widths[order] * rng.uniform(-0.5, 0.5, (len(order), values.shape[1]))
    weights = (weights / weights.max() / copies)[order]
    typical = [np.median(column[column > 0]) if column.any() else 0.0 for column in widths.T]
    return rows, weights * weights.sum() / (weights @ weights), np.array(typical)


def _distinct(values: Array, weights: Array) -> tuple[Array, Array]:
    order = np.lexsort(values.T)
    values = values[order]
    starts = np.flatnonzero(np.append(True, (values[1:] != values[:-1]).any(axis=1)))
    return values[starts], np.add.reduceat(weights[order], starts)


def _widths(levels: Array, rows: Array, masses: Array) -> Array:
    """The width for each of a column's values, from its number of distinct rows and its weight."""
    gaps, shares = np.diff(levels), masses / masses.sum()
    step = np.quantile(gaps, 0.5, method="lower")
    on_grid = np.isclose(gaps, step, rtol=GAP_TOL, atol=0).sum() > GRID_SHARE * len(gaps)
    tied = (rows > 1) | (shares > max(0.05, 10 * np.median(shares)))
    if on_grid and (tied.any() or masses.max() > 1):
        return np.full(len(levels), step)
    between = np.where(tied[1:] & tied[:-1], gaps, np.inf)
    nearest = np.minimum(np.append(between, np.inf), np.append(np.inf, between))
    # A normal law of these quartiles has the density 1 / reach at its peak.
    reach = 1.86 * np.subtract(*np.quantile(levels, [0.75, 0.25]))
    widths = np.where(
        nearest < np.inf, np.minimum(nearest, shares * reach), LONE_WIDTH * shares * reach
    )
    return np.where(tied, np.maximum(widths, step), 0.0)
