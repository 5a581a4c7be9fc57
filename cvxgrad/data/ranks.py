"""Rank correlations, transformed to estimate the correlations of a Gaussian copula.

The usual sine formulas hold only without ties. For a pair with many ties, or with missing cells,
the estimate is the ρ at which normal variables, cut to have the same ties, would have the observed
rank correlation.
"""

from collections.abc import Callable

import numpy as np

from cvxgrad.data.matrices import correlation
from cvxgrad.data.table import Table
from cvxgrad.util import dense
from cvxgrad.util.aliases import Array

# If two rows tie less often than this, the sine formulas are off by less than 0.01.
FEW_TIES = 0.03
# Beside a tied column, one with more values is cut into this many runs. That loses little.
MAX_LEVELS = 12


def spearman(table: Table) -> Array:
    """2 sin(π ρ / 6), where ρ is the correlation of the weighted mid-ranks."""
    return _allowing_for_ties(table, _spearman, by_concordance=False)


def kendall(table: Table) -> Array:
    """sin(π τ / 2), where τ is Kendall's tau."""
    return _allowing_for_ties(table, _kendall, by_concordance=True)


def _spearman(ranks: Array, table: Table) -> Array:
    scores = np.empty(ranks.shape)
    for score, column in zip(scores, ranks, strict=True):
        mass = np.bincount(column, table.frequencies)
        below = mass.cumsum()
        score[:] = (below - mass / 2 - below[-1] / 2)[column] / below[-1]
    scores *= np.sqrt(table.frequencies)
    return correlation(2 * np.sin(np.pi / 6 * correlation(dense.gram(scores.T))))


def _kendall(ranks: Array, table: Table) -> Array:
    from cvxgrad.data.concordance import concordances

    return np.sin(np.pi / 2 * correlation(concordances(ranks, table.weights)))


def _allowing_for_ties(
    table: Table, untied: Callable[[Array, Table], Array], by_concordance: bool
) -> Array:
    ranks = np.array([np.unique(column, return_inverse=True)[1] for column in table.values.T])
    tied = np.array([_tie_rate(column) > FEW_TIES for column in ranks])
    tied |= np.isnan(table.values).any(axis=0)
    R = np.zeros((table.p, table.p))
    if not tied.all():
        R[np.ix_(~tied, ~tied)] = untied(ranks[~tied], table)
    if tied.any():
        from cvxgrad.data.polychoric_tables import Item, pair_tables

        columns = enumerate(table.values.T)
        items = {j: Item.of(column, table.frequencies, MAX_LEVELS) for j, column in columns}
        R[tied, tied] = [items[j].size > 1 for j in np.flatnonzero(tied).tolist()]
        pairs = np.argwhere(np.triu(tied | tied[:, None], 1))
        for batch, tables in pair_tables(items, pairs, table.weights):
            i, j = batch.T
            R[i, j] = R[j, i] = tables.matching_ranks(by_concordance)
    return R


def _tie_rate(ranks: Array) -> float:
    """The share of the pairs of rows that tie."""
    counts = np.bincount(ranks)
    return float(counts @ (counts - 1)) / (len(ranks) * (len(ranks) - 1))
