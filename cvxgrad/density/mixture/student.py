"""A mixture of Student laws: the reference at the end of a chain of maps.

A gradient map must squeeze each of several separated clusters into its own cell of the normal,
which takes a great many atoms. A reference that has clusters of its own does it for free.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from cvxgrad.density.mixture.forms import Distances, Kernels, log_sum, products
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# Entries of a (components, rows) array that stay in the cache.
CELLS = 2**16


def student_constant(df: Array, m: int) -> Array:
    """The log-density at 0 of the standard Student law in m dimensions."""
    return gammaln((df + m) / 2) - gammaln(df / 2) - m / 2 * np.log(np.pi * df)


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Σₖ weightsₖ t(centersₖ, scalesₖ, dfₖ), given its first `given` columns.

    It may be an average of several mixtures, whose components begin at the indices `starts`. Each
    is conditioned on its own, and keeps its total weight whatever the given columns are.
    """

    weights: Array
    centers: Array
    scales: Array
    df: Array
    given: int = 0
    starts: tuple[int, ...] = (0,)

    @classmethod
    def average(cls, members: list["StudentMixture"], shares: Array) -> "StudentMixture":
        """The mixture of these single mixtures, in proportion to `shares`."""
        sizes = [len(member.weights) for member in members]
        weights = np.concatenate([member.weights for member in members])
        return cls(
            weights * np.repeat(shares / shares.sum(), sizes),
            np.concatenate([member.centers for member in members]),
            np.concatenate([member.scales for member in members]),
            np.concatenate([member.df for member in members]),
            members[0].given,
            tuple(np.cumsum([0, *sizes[:-1]]).tolist()),
        )

    @property
    def size(self) -> int:
        """The number of parameters."""
        count, m = self.centers.shape
        return count * (m + 1) * (m + 2) // 2

    @cached_property
    def factors(self) -> Array:
        """The Cholesky factors of the scales."""
        return np.linalg.cholesky(self.scales)

    @cached_property
    def inverse_factors(self) -> Array:
        return np.linalg.inv(self.factors)

    @cached_property
    def _kernels(self) -> Kernels:
        (forms, log_dets), m = Distances.of(self.centers, self.scales), self.centers.shape[1]
        peaks = np.log(self.weights) - log_dets + student_constant(self.df, m)
        return Kernels(forms, peaks, self.df, m)

    @cached_property
    def _of_given(self) -> "StudentMixture":
        q = self.given
        return replace(self, centers=self.centers[:, :q], scales=self.scales[:, :q, :q], given=0)

    def terms(self, rows: Array) -> Array:
        """Each component's weighted joint log-density: (K, n)."""
        return self._kernels(products(rows))[0]

    def conditioning(self, covariates: Array) -> tuple[Array, Array]:
        """The components' log-weights given these covariates, and what turns the joint `terms`
        into conditional ones: both (K, n)."""
        logs = self._of_given.terms(covariates)
        members = np.repeat(range(len(self.starts)), np.diff([*self.starts, len(logs)]))
        totals = np.log(np.add.reduceat(self.weights, self.starts))
        shifts = (totals[:, None] - np.logaddexp.reduceat(logs, self.starts))[members]
        return logs + shifts, shifts

    def blocks(self, n: int, cells: int = CELLS) -> list[slice]:
        """Slices of n rows, each of a size to work on at once."""
        return tiles(0, n, max(cells // len(self.weights), cells // 256))

    def logpdf(self, rows: Array) -> Array:
        """The log-density of the later columns of `rows`, given the first."""
        result = np.empty(len(rows))
        for block in self.blocks(len(rows)):
            logs = self.terms(rows[block])
            if self.given:
                logs += self.conditioning(rows[block, : self.given])[1]
            result[block] = log_sum(logs)
        return result

    def sample(self, covariates: Array, rng: np.random.Generator) -> Array:
        """Whole rows: each row of `covariates` (n, given), followed by a draw given it."""
        n, q = covariates.shape
        picks = self._pick(covariates, rng)
        rows = rng.standard_normal((n, self.centers.shape[1]))
        for k in np.unique(picks):
            mine = np.flatnonzero(picks == k)
            known = (covariates[mine] - self.centers[k, :q]) @ self.inverse_factors[k, :q, :q].T
            mixing = (self.df[k] + (known**2).sum(axis=1)) / rng.chisquare(
                self.df[k] + q, len(mine)
            )
            residuals = np.hstack([known, rows[mine, q:] * np.sqrt(mixing)[:, None]])
            rows[mine] = self.centers[k] + residuals @ self.factors[k].T
        return rows

    def _pick(self, covariates: Array, rng: np.random.Generator) -> Array:
        """A component for each row."""
        if not self.given:
            return rng.choice(len(self.weights), len(covariates), p=self.weights)
        picks = np.empty(len(covariates), dtype=int)
        for block in self.blocks(len(covariates)):
            totals = np.exp(self.conditioning(covariates[block])[0]).cumsum(axis=0)
            picks[block] = (totals < rng.random(totals.shape[1]) * totals[-1]).sum(axis=0)
        return picks
