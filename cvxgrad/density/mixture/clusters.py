"""Clusters whose covariances share a prior, fitted by EM.

Each covariance is inverse Wishart with the scale νΨ and ν degrees of freedom, where Ψ is estimated
from all the clusters. So a cluster of few rows borrows its shape from the others.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from cvxgrad.density.mixture.student import StudentMixture, normalize
from cvxgrad.gradient.terms.quadratic import upper_triangle
from cvxgrad.util.aliases import Array

# No tail is heavier than this, so that draws have a variance.
LEAST_DF = 4.0
# The least variance of a cluster, in whitened units: `products` keeps six digits of it.
LEAST_VARIANCE = 1e-10
# Added to the scatter of covariates, which may be constant within a cluster.
COVARIATE_SCATTER = 0.01
# A cluster that holds fewer people is dropped: its centre would give one or two away.
LEAST_COUNT = 2.5

# For each block of whitened rows: their `products`, their weights, and their shares of a person.
Blocks: TypeAlias = list[tuple[Array, Array, Array]]


class Setting(NamedTuple):
    """The Student laws' degrees of freedom, and the prior's beyond the number of columns."""

    df: float
    pooling: float


# While clusters are searched for, they are nearly normal, but not dragged by stray rows.
SEARCH = Setting(df=30, pooling=3)


@dataclass(frozen=True)
class Clusters:
    """K counts, centres and scatter matrices, with the `typical` scale Ψ."""

    counts: Array
    centers: Array
    scatters: Array
    typical: Array
    given: int
    setting: Setting

    @classmethod
    def of(cls, labels: Array, rows: Array, weights: Array, given: int) -> Self:
        """The clusters of whitened rows that share a label."""
        masks = [labels == label for label in np.unique(labels)]
        padded = np.column_stack([np.ones(len(rows)), rows])
        moments = np.array([padded[mask].T * weights[mask] @ padded[mask] for mask in masks])
        centers, scatters = _centred(moments, given)
        pooled = (scatters.sum(axis=0) + 0.01 * np.eye(rows.shape[1])) / weights.sum()
        return cls(moments[:, 0, 0], centers, scatters, pooled, given, SEARCH)

    @property
    def strength(self) -> float:
        """ν. A single cluster has no others to borrow from."""
        return len(self.typical) + self.setting.pooling if len(self.counts) > 1 else 0.0

    @property
    def scales(self) -> Array:
        """Those of the Student laws: (K, m, m)."""
        nu = self.strength
        return (self.scatters + nu * self.typical) / (self.counts + nu)[:, None, None]

    def under(self, setting: Setting) -> Self:
        """The same clusters, rescaled to keep about the same spread with the new tails."""
        ratio = (1 + 2 / self.setting.df) / (1 + 2 / setting.df)
        scatters, typical = ratio * self.scatters, ratio * self.typical
        return replace(self, scatters=scatters, typical=typical, setting=setting)

    def improved(self, blocks: Blocks) -> Self:
        """One step of EM on the joint density of all the columns."""
        (size, m), df = self.centers.shape, self.setting.df
        mixture = StudentMixture(self.counts, self.centers, self.scales, np.full(size, df))
        j, k = upper_triangle(m + 1)
        (counts, people), sums = np.zeros((2, size)), np.zeros((size, len(j)))
        for features, weights, heads in blocks:
            shares, spreads = mixture.terms(features)
            normalize(shares)
            people += shares @ heads
            shares *= weights
            counts += shares.sum(axis=1)
            sums += np.divide(shares, spreads, out=shares) @ features.T
        moments = np.empty((size, m + 1, m + 1))
        moments[:, j, k] = moments[:, k, j] = sums * (1 + m / df)
        kept = people >= min(LEAST_COUNT, people.max())
        centers, scatters = _centred(moments[kept], self.given)
        # Ψ is the harmonic mean of the scales.
        inverse = mixture.inverse_factors[kept]
        typical = np.linalg.inv((inverse.mT @ inverse).mean(axis=0))
        typical = (typical + typical.T) / 2 + LEAST_VARIANCE * np.eye(m)
        return type(self)(counts[kept], centers, scatters, typical, self.given, self.setting)

    def predictive(self) -> StudentMixture:
        """The law of a new row, which allows for the error in the estimates."""
        N, m = self.counts, len(self.typical)
        rows = np.maximum(np.minimum(N + self.strength, N.sum() - len(N) + 1), m + 1)
        spare = np.maximum(rows - m, LEAST_DF)
        widening = (1 + 1 / N) * np.maximum(rows / spare, 1)
        scales = self.scales * widening[:, None, None]
        df = np.maximum(1 / (1 / self.setting.df + 1 / spare), LEAST_DF)
        return StudentMixture(N / N.sum(), self.centers, scales, df, self.given)

    def pruned(self, size: int, blocks: Blocks) -> Self:
        """Down to `size` clusters, dropping in turn the one that has the fewest rows to itself.

        The first block of rows is enough to tell.
        """
        features, weights, _ = blocks[0]
        shares, _ = self.predictive().terms(features)
        normalize(shares)
        kept = np.arange(len(shares))
        while len(kept) > size:
            own = shares[kept]
            kept = np.delete(kept, np.argmin((own / own.sum(axis=0)) ** 2 @ weights))
        return replace(
            self, counts=self.counts[kept], centers=self.centers[kept], scatters=self.scatters[kept]
        )


def _centred(moments: Array, given: int) -> tuple[Array, Array]:
    """Centres and scatter matrices, from the sums of (1, x)(1, x)ᵀ."""
    totals, sums, squares = moments[:, 0, :1], moments[:, 0, 1:], moments[:, 1:, 1:]
    centers = sums / totals
    scatters = squares - sums[:, :, None] * centers[:, None, :]
    variances = np.einsum("kjj->kj", scatters)
    variances += LEAST_VARIANCE * totals
    variances[:, :given] += COVARIATE_SCATTER
    return centers, scatters
