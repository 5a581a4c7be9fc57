"""Clusters whose covariances share a prior: EM, and merging by the evidence.

Each covariance is inverse Wishart with scale Ψ and ν degrees of freedom, and both are estimated
from all the clusters. So clusters that are alike pool their rows, and those that differ do not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln

from cvxgrad.aliases import Array
from cvxgrad.gradient.auto.mixture.student import StudentMixture, normalised, products
from cvxgrad.gradient.terms.quadratic import upper_triangle

# The tails with which clusters are searched for: nearly normal, but not dragged by stray rows.
SEARCH_DF = 30.0
# No tail is heavier than this, so that draws have a variance.
LEAST_DF = 4.0
# The values of ν − m that the evidence chooses among.
STRENGTHS = np.array([1.0, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096])
# The least variance of a cluster, in whitened units: `products` keeps six digits of it.
LEAST_VARIANCE = 1e-10
# Added to the scatter of covariates, which may be constant within a cluster.
COVARIATE_SCATTER = 0.01
# A cluster with less weight than this many rows is dropped.
LEAST_COUNT = 0.5
# Rows to a block of `products`, which then stays in the cache.
BLOCK_ROWS = 1024

Blocks = Sequence[tuple[Array, Array]]


def as_blocks(rows: Array, weights: Array) -> Blocks:
    """The `products` and the weights of the rows, a block at a time."""
    starts = range(0, len(rows), BLOCK_ROWS)
    return [(products(rows[i : i + BLOCK_ROWS]), weights[i : i + BLOCK_ROWS]) for i in starts]


@dataclass(frozen=True)
class Clusters:
    """K counts, centres and scatter matrices, with the prior Ψ and its `strength` ν.

    The scatters are those of Student laws with `df` degrees of freedom.
    """

    counts: Array
    centers: Array
    scatters: Array
    prior: Array
    strength: float
    given: int
    df: float = SEARCH_DF

    def __len__(self) -> int:
        return len(self.counts)

    @classmethod
    def of(cls, labels: Array, rows: Array, weights: Array, given: int) -> Self:
        """The clusters of whitened rows that share a label."""
        m = rows.shape[1]
        masks = [labels == label for label in np.unique(labels)]
        padded = np.column_stack([np.ones(len(rows)), rows])
        moments = np.array([padded[mask].T * weights[mask] @ padded[mask] for mask in masks])
        centers, scatters = _centred(moments, given)
        pooled = (scatters.sum(axis=0) + 0.01 * np.eye(m)) / weights.sum()
        strength = 2.0 * m + 2 if len(masks) > 1 else 1.0
        return cls(moments[:, 0, 0], centers, scatters, strength * pooled, strength, given)

    def with_tails(self, df: float) -> Self:
        """The same clusters with other tails, rescaled to keep about the same spread."""
        ratio = (1 + 2 / self.df) / (1 + 2 / df)
        return replace(self, scatters=ratio * self.scatters, prior=ratio * self.prior, df=df)

    def improved(self, blocks: Blocks) -> Self:
        """One step of EM on the joint density of all the columns."""
        m = len(self.prior)
        scales = (self.scatters + self.prior) / (self.counts + self.strength)[:, None, None]
        mixture = StudentMixture(self.counts, self.centers, scales, np.full(len(self), self.df))
        counts, sums = np.zeros(len(self)), np.zeros((len(self), len(blocks[0][0])))
        for features, weights in blocks:
            logs, spreads = mixture.terms(features)
            shares = normalised(logs)[0]
            shares *= weights
            counts += shares.sum(axis=1)
            sums += np.divide(shares, spreads, out=shares) @ features.T
        kept = counts >= min(LEAST_COUNT, counts.max())
        moments = np.empty((kept.sum(), m + 1, m + 1))
        j, k = upper_triangle(m + 1)
        moments[:, j, k] = moments[:, k, j] = sums[kept] * (1 + m / self.df)
        centers, scatters = _centred(moments, self.given)
        return replace(self, counts=counts[kept], centers=centers, scatters=scatters)

    def with_fitted_prior(self) -> Self:
        """Raise the evidence: a step of EM for Ψ, then the best ν at the same Ψ / ν."""
        N, m = self.counts, len(self.prior)
        floor = LEAST_VARIANCE * np.eye(m)
        if len(self) == 1:
            return replace(self, prior=floor, strength=0.0)
        precisions = np.linalg.inv(self.scatters + self.prior) * (N + self.strength)[:, None, None]
        typical = np.linalg.inv(precisions.mean(axis=0))
        typical = (typical + typical.T) / 2 + floor
        root = np.linalg.inv(np.linalg.cholesky(typical))
        ratios = np.maximum(np.linalg.eigvalsh(root @ self.scatters @ root.T), 0)
        nu = (m + STRENGTHS)[:, None]
        evidence = _log_gamma(nu + N, m) - _log_gamma(nu, m) - N * m / 2 * np.log(nu)
        evidence -= (nu + N) / 2 * np.log1p(ratios / nu[:, :, None]).sum(axis=2)
        strength = float(nu[evidence.sum(axis=1).argmax(), 0])
        return replace(self, prior=strength * typical, strength=strength)

    def predictive(self, trust: float) -> StudentMixture:
        """The law of a new row, which allows for the error in the estimates.

        `trust` scales Ψ down, for clusters that are thinner than any common prior expects.
        Those with too few rows for a covariance of their own keep all of Ψ.
        """
        N, m = self.counts, len(self.prior)
        rows = np.maximum(np.minimum(N + self.strength, N.sum() - len(N) + 1), m + 1)
        spare = np.maximum(rows - m, LEAST_DF)
        widening = (1 + 1 / N) * np.maximum(rows / spare, 1) / (N + self.strength)
        priors = np.where(m + 2 < N, trust, 1.0)[:, None, None] * self.prior
        scales = (self.scatters + priors) * widening[:, None, None]
        df = np.maximum(1 / (1 / self.df + 1 / spare), LEAST_DF)
        return StudentMixture(N / N.sum(), self.centers, scales, df, self.given)

    def merged(self, fewest: int) -> Self:
        """Merge the best pair again and again, down to `fewest` clusters.

        If the first merge raises the evidence, stop before one that lowers it: the clusters may be
        the true ones just there.
        """
        work = replace(
            self,
            counts=self.counts.copy(),
            centers=self.centers.copy(),
            scatters=self.scatters.copy(),
        )
        own = self._evidence(self.counts, self.scatters)
        gains = np.full((len(self), len(self)), -np.inf)
        first, second = np.triu_indices(len(self), 1)
        gains[first, second] = (
            self._evidence(*self._union(first, second)) - own[first] - own[second]
        )
        alive, gaining = np.ones(len(self), dtype=bool), gains.max() > 0
        while alive.sum() > fewest and (gains.max() > 0 or not gaining):
            a, b = np.unravel_index(gains.argmax(), gains.shape)
            count, scatter = work._union(np.array([a]), np.array([b]))
            work.centers[a] = work.counts[[a, b]] @ work.centers[[a, b]] / count
            work.counts[a], work.scatters[a] = count[0], scatter[0]
            own[a] += own[b] + gains[a, b]
            alive[b] = False
            gains[[a, b]] = gains[:, [a, b]] = -np.inf
            others = np.flatnonzero(alive & (np.arange(len(self)) != a))
            gains[a, others] = (
                work._evidence(*work._union(np.array([a]), others)) - own[a] - own[others]
            )
        return replace(
            self,
            counts=work.counts[alive],
            centers=work.centers[alive],
            scatters=work.scatters[alive],
        )

    def _union(self, a: Array, b: Array) -> tuple[Array, Array]:
        counts = self.counts[a] + self.counts[b]
        step = self.centers[a] - self.centers[b]
        step *= np.sqrt(self.counts[a] * self.counts[b] / counts)[:, None]
        return counts, self.scatters[a] + self.scatters[b] + step[:, :, None] * step[:, None, :]

    def _evidence(self, N: Array, scatters: Array) -> Array:
        """Each cluster's log-probability of its rows and labels; its centre has a unit prior."""
        nu, m = np.array(self.strength), len(self.prior)
        constant = nu / 2 * np.linalg.slogdet(self.prior)[1] - _log_gamma(nu, m) - m / 2
        spread = (nu + N - 1) / 2 * np.linalg.slogdet(scatters + self.prior)[1]
        return constant - spread + _log_gamma(nu + N - 1, m) - m / 2 * np.log(2 * N) + gammaln(N)


def _centred(moments: Array, given: int) -> tuple[Array, Array]:
    """Centres and scatter matrices, from the sums of (1, x)(1, x)ᵀ."""
    centers = moments[:, 0, 1:] / moments[:, 0, :1]
    scatters = moments[:, 1:, 1:] - moments[:, 0, 1:, None] * centers[:, None, :]
    extra = LEAST_VARIANCE * moments[:, 0, :1] + COVARIATE_SCATTER * (
        np.arange(len(centers.T)) < given
    )
    return centers, scatters + extra[:, :, None] * np.eye(len(centers.T))


def _log_gamma(nu: Array, m: int) -> Array:
    """log Γₘ(ν / 2), the multivariate gamma function, without its constant."""
    return gammaln((nu[..., None] - np.arange(m)) / 2).sum(axis=-1)
