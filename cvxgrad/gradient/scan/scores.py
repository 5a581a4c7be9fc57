"""Normal scores: each column replaced by the normal quantiles of its ranks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cvxgrad.util.aliases import Array

# Up to here a polynomial in the levels, or a table of them, describes a column better than a
# smooth density does.
MAX_LEVELS = 12


def normal_scores(column: Array) -> Array:
    """Φ⁻¹(rank / (n + 1)), where tied values share their mean rank."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    mean_ranks = np.cumsum(counts) - (counts - 1) / 2
    return ndtri(mean_ranks / (len(column) + 1))[level]


def untied_scores(column: Array, rng: np.random.Generator) -> Array:
    """Φ⁻¹(rank / (n + 1)), where ties are broken at random.

    Breaking them in row order would tie the columns together. Independent noise adds only a
    function of one column to the log-density, so it neither makes nor removes an interaction.
    """
    n = len(column)
    scores = np.empty(n)
    shuffled = np.argsort(rng.random(n))
    order = shuffled[np.argsort(column[shuffled], kind="stable")]
    scores[order] = ndtri(np.arange(1, n + 1) / (n + 1))
    return scores


@dataclass(frozen=True)
class Scores:
    """The columns as the pairwise-null test reads them.

    `values` is (p, n). `smooth` (p,) is False for a column with few levels: it keeps its ties, and
    the test never differentiates along it.
    """

    values: Array
    smooth: Array

    @classmethod
    def of(cls, rows: Array, rng: np.random.Generator) -> "Scores":
        """The scores of the (n, p) array `rows`."""
        few = min(MAX_LEVELS, len(rows) // 2)
        smooth = np.array([len(np.unique(column)) > few for column in rows.T])
        values = [
            untied_scores(column, rng) if is_smooth else normal_scores(column)
            for column, is_smooth in zip(rows.T, smooth, strict=True)
        ]
        return cls(np.array(values), smooth)
