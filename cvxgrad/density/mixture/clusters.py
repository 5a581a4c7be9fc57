"""Clusters whose covariances share a prior: EM, and merging by the evidence.

Each covariance is inverse Wishart with scale Ψ and ν degrees of freedom, and both are estimated
from all the clusters. So clusters that are alike pool their rows, and those that differ do not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from cvxgrad.density.mixture.forms import (
    Blocks,
    Distances,
    Kernels,
    exponentiate,
    log_sum,
    places,
)
from cvxgrad.density.mixture.student import StudentMixture, student_constant
from cvxgrad.util.aliases import Array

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
# A cluster that holds fewer people is dropped: its centre would give one or two away.
LEAST_COUNT = 2.5
# In single precision, the squares are raised by this share, so that no scatter is indefinite.
SINGLE_ROUNDING = 1e-6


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
        forms, log_dets = Distances.of(self.centers, scales)
        parts = blocks.suiting(forms)
        dtype = parts[0][0].dtype
        kernels = Kernels(forms, np.log(self.counts) - log_dets, self.df, m, dtype)
        (counts, people), sums = np.zeros((2, len(self))), np.zeros(forms.shape)
        for features, weights, heads in parts:
            shares, spreads = kernels(features)
            totals, _ = exponentiate(shares)
            people += shares @ (heads / totals)
            shares *= weights / totals
            counts += shares.sum(axis=1)
            sums += np.divide(shares, spreads, out=shares) @ features.T
        if people.min() < LEAST_COUNT:
            kept = people >= min(LEAST_COUNT, people.max())
            counts, sums = counts[kept], sums[kept]
        sums *= 1 + m / self.df
        rounding = SINGLE_ROUNDING * (dtype == np.float32)
        centers, scatters = _centred(sums.take(places(m), axis=1), self.given, rounding)
        return type(self)(counts, centers, scatters, self.prior, self.strength, self.given, self.df)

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
        widening, df = self._uncertainty(self.df)
        scales = self._pooled(trust) * widening[:, None, None]
        shares = self.counts / self.counts.sum()
        return StudentMixture(shares, self.centers, scales, df, self.given)

    def scores(self, tails: Sequence[float], trust: float, blocks: Blocks) -> Array:
        """`with_tails(df).predictive(trust).logpdf` of the rows, for each df: (tails, n).

        The scales differ only by a factor, so one set of distances serves them all.
        """
        asked = np.array(tails)[:, None]
        widening, df = self._uncertainty(asked)
        widening = widening * (1 + 2 / self.df) / (1 + 2 / asked)
        pooled = self._pooled(trust)

        def joint(m: int, rows: Blocks) -> Array:
            forms, log_dets = Distances.of(self.centers[:, :m], pooled[:, :m, :m])
            forms = (forms[:, None] / widening.T[:, :, None]).reshape(df.size, -1)
            peaks = np.log(self.counts / self.counts.sum()) - log_dets - m / 2 * np.log(widening)
            peaks += student_constant(df, m)
            parts = rows.suiting(forms)
            kernels = Kernels(forms, peaks.T.ravel(), df.T.ravel(), m, parts[0][0].dtype)
            logs = (
                kernels(features)[0].reshape(len(self), len(tails), -1) for features, *_ in parts
            )
            return np.hstack(list(map(log_sum, logs)), dtype=float)

        whole = joint(len(self.prior), blocks)
        return whole - joint(self.given, blocks.leading(self.given)) if self.given else whole

    def _pooled(self, trust: float) -> Array:
        trusts = np.where(len(self.prior) + 2 < self.counts, trust, 1.0)
        return self.scatters + trusts[:, None, None] * self.prior

    def _uncertainty(self, df: Array | float) -> tuple[Array, Array]:
        """What turns each pooled scatter into a predictive scale, and the predictive tails."""
        N, m = self.counts, len(self.prior)
        rows = np.maximum(np.minimum(N + self.strength, N.sum() - len(N) + 1), m + 1)
        spare = np.maximum(rows - m, LEAST_DF)
        widening = (1 + 1 / N) * np.maximum(rows / spare, 1) / (N + self.strength)
        return widening, np.maximum(1 / (1 / df + 1 / spare), LEAST_DF)

    def merged(self, fewest: int) -> Self:
        """Merge the best pair again and again, down to `fewest` clusters.

        If the first merge raises the evidence, stop before one that lowers it: the clusters may be
        the true ones just there.
        """
        N, centers, scatters = self.counts.copy(), self.centers.copy(), self.scatters.copy()
        nu, m = self.strength, len(self.prior)
        constant = nu / 2 * _log_det(self.prior) - _log_gamma(np.array(nu), m) - m / 2

        def union(a: Any, b: Any) -> tuple[Array, Array]:
            counts = N[a] + N[b]
            step = (centers[a] - centers[b]) * np.sqrt(N[a] * N[b] / counts)[..., None]
            return counts, scatters[a] + scatters[b] + step[..., None] * step[..., None, :]

        def evidence(N: Array, scatters: Array) -> Array:
            """A cluster's log-probability of its rows and labels; its centre has a unit prior."""
            spread = (nu + N - 1) / 2 * _log_det(scatters + self.prior)
            return (
                constant - spread + _log_gamma(nu + N - 1, m) - m / 2 * np.log(2 * N) + gammaln(N)
            )

        own, gains = evidence(N, scatters), np.full((len(N), len(N)), -np.inf)
        first, second = np.nonzero(np.tri(len(N), k=-1).T)
        gains[first, second] = evidence(*union(first, second)) - own[first] - own[second]
        alive, gaining = list(range(len(N))), gains.max() > 0
        while gains.max() > 0 or not gaining:
            a, b = divmod(int(gains.argmax()), len(N))
            count, scatters[a] = union(a, b)
            centers[a], N[a] = (N[a] * centers[a] + N[b] * centers[b]) / count, count
            alive.remove(b)
            if len(alive) <= fewest:
                break
            own[a] += own[b] + gains[a, b]
            gains[[a, b]] = gains[:, [a, b]] = -np.inf
            others = np.array([k for k in alive if k != a])
            gains[a, others] = evidence(*union(a, others)) - own[a] - own[others]
        return replace(self, counts=N[alive], centers=centers[alive], scatters=scatters[alive])


def _centred(moments: Array, given: int, rounding: float = 0.0) -> tuple[Array, Array]:
    """Centres and scatter matrices, from the sums of (1, x)(1, x)ᵀ."""
    totals, sums, squares = moments[:, 0, :1], moments[:, 0, 1:], moments[:, 1:, 1:]
    centers = sums / totals
    scatters = squares - sums[:, :, None] * centers[:, None, :]
    variances = scatters.reshape(len(sums), -1)[:, :: sums.shape[1] + 1]
    variances += LEAST_VARIANCE * totals + rounding * squares.diagonal(0, 1, 2)
    if given:
        variances[:, :given] += COVARIATE_SCATTER
    return centers, scatters


def _log_det(matrices: Array) -> Array:
    return 2 * np.log(np.linalg.cholesky(matrices).diagonal(0, -2, -1)).sum(axis=-1)


def _log_gamma(nu: Array, m: int) -> Array:
    """log Γₘ(ν / 2), the multivariate gamma function, without its constant."""
    return gammaln((nu[..., None] - np.arange(m)) / 2).sum(axis=-1)
