"""The pairwise-null test: is log p(x₁, x₂, x₃) a sum of functions of two columns each?"""

import numpy as np
from scipy.special import ndtr, ndtri

from cvxgrad.gradient.scan.loglinear import loglinear_statistics
from cvxgrad.gradient.scan.matching import matching_statistic
from cvxgrad.util.aliases import Array

# Up to here a polynomial in the levels, or a table of them, describes a column better than a
# smooth density does.
MAX_LEVELS = 12


class PairwiseTest:
    """The test on the columns of `rows` (n, p), whose `weights` are survey weights, or ones.

    It reads their normal `scores` (p, n). `smooth` (p,) is False for a column with few levels: it
    keeps its ties, and the test never differentiates along it.
    """

    def __init__(self, rows: Array, weights: Array, rng: np.random.Generator) -> None:
        few = min(MAX_LEVELS, len(rows) // 2)
        self.smooth = np.array([len(np.unique(column)) > few for column in rows.T])
        columns = (_untied(x, rng) if self.smooth[j] else x for j, x in enumerate(rows.T))
        self.scores = np.array([normal_scores(column, weights) for column in columns])
        self.weights = weights

    def statistics(self, triplets: Array) -> Array:
        """For each of the (T, 3) triplets, a statistic that is standard normal if it is."""
        found, smooth = np.empty(len(triplets)), self.smooth[triplets].any(axis=1)
        found[smooth] = [
            matching_statistic(self.scores[each], self.smooth[each], self.weights)
            for each in triplets[smooth]
        ]
        if not smooth.all():
            found[~smooth] = loglinear_statistics(self.scores, triplets[~smooth], self.weights)
        return found


def two_sided(statistics: Array) -> Array:
    """The p-values of standard normal statistics."""
    return 2 * ndtr(-np.abs(statistics))


def normal_scores(column: Array, weights: Array) -> Array:
    """Φ⁻¹(rank / (n + 1)), where a row counts by its weight, and ties share their mean rank."""
    _, level = np.unique(column, return_inverse=True)
    counts = np.bincount(level, weights)
    mean_ranks = np.cumsum(counts) - (counts - 1) / 2
    return ndtri(mean_ranks / (counts.sum() + 1))[level]


def _untied(column: Array, rng: np.random.Generator) -> Array:
    """The column's ranks, where ties are broken at random.

    Breaking them in row order would tie the columns together. Independent noise adds only a
    function of one column to the log-density, so it neither makes nor removes an interaction.
    """
    return np.lexsort((rng.random(len(column)), column)).argsort()
