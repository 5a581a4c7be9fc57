"""Rank correlations, transformed to estimate the correlations of a Gaussian copula."""

import numpy as np

from cvxgrad.data.matrices import correlation
from cvxgrad.data.table import Table
from cvxgrad.util import dense
from cvxgrad.util.aliases import Array


def spearman(table: Table) -> Array:
    """2 sin(π ρ / 6), where ρ is the correlation of the weighted mid-ranks."""
    weights = table.frequencies
    scores = np.empty(table.shape[::-1])
    for score, ranks in zip(scores, _dense_ranks(table), strict=True):
        mass = np.bincount(ranks, weights)
        below = mass.cumsum()
        score[:] = (below - mass / 2 - below[-1] / 2)[ranks] / below[-1]
    scores *= np.sqrt(weights)
    return correlation(2 * np.sin(np.pi / 6 * correlation(dense.gram(scores.T))))


def kendall(table: Table) -> Array:
    """sin(π τ / 2), where τ is Kendall's tau-b."""
    from cvxgrad.data.concordance import concordances

    return np.sin(np.pi / 2 * correlation(concordances(_dense_ranks(table), table.weights)))


def _dense_ranks(table: Table) -> Array:
    """(p, n): each value's position among the distinct values of its column."""
    return np.array([np.unique(column, return_inverse=True)[1] for column in table.values.T])
