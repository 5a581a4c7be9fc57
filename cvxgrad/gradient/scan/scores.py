"""Normal scores: each column replaced by the normal quantiles of its ranks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cvxgrad.util.aliases import Array

# Up to here a polynomial in the levels, or a table of them, describes a column better than a
# smooth density does.
MAX_LEVELS = 12


def normal_scores(column: Array, weights: Array) -> Array:
    """Φ⁻¹(rank / (n + 1)), where a row counts by its weight, and ties share their mean rank."""
    _, level = np.unique(column, return_inverse=True)
    counts = np.bincount(level, weights)
    mean_ranks = np.cumsum(counts) - (counts - 1) / 2
    return ndtri(mean_ranks / (counts.sum() + 1))[level]


def untied(column: Array, rng: np.random.Generator) -> Array:
    """The column's ranks, where ties are broken at random.

    Breaking them in row order would tie the columns together. Independent noise adds only a
    function of one column to the log-density, so it neither makes nor removes an interaction.
    """
    return np.lexsort((rng.random(len(column)), column)).argsort()


@dataclass(frozen=True)
class Scores:
    """The columns as the pairwise-null test reads them.

    `values` is (p, n). `smooth` (p,) is False for a column with few levels: it keeps its ties, and
    the test never differentiates along it. `weights` (n,) are survey weights, or ones.
    """

    values: Array
    smooth: Array
    weights: Array

    @classmethod
    def of(cls, rows: Array, weights: Array, rng: np.random.Generator) -> "Scores":
        """The scores of the (n, p) array `rows`."""
        few = min(MAX_LEVELS, len(rows) // 2)
        smooth = np.array([len(np.unique(column)) > few for column in rows.T])
        values = [
            normal_scores(untied(column, rng) if is_smooth else column, weights)
            for column, is_smooth in zip(rows.T, smooth, strict=True)
        ]
        return cls(np.array(values), smooth, weights)
