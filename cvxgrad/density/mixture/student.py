"""A mixture of Student laws: the reference at the end of a chain of maps.

A gradient map must squeeze each of several separated clusters into its own cell of the normal,
which takes a great many atoms. A reference that has clusters of its own does it for free.

Squared distances are linear in the products of a row's entries. The distances to all the
components, and all their moments, are then one matrix product each.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from cvxgrad.gradient.terms.quadratic import upper_triangle
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# Entries of a (components, rows) array that stay in the cache.
CELLS = 2**16
# exp(−40) is lost beside 1, and stopping there keeps clear of slow subnormal numbers.
NEGLIGIBLE = -40.0
# Rows beyond this are evaluated here, so that their squares stay finite.
FARTHEST = 1e100


def products(rows: Array) -> Array:
    """The upper triangle of (1, x)(1, x)ᵀ for each row x: ((m + 1)(m + 2) / 2, n)."""
    padded = np.ones((rows.shape[1] + 1, len(rows)))
    padded[1:] = np.clip(rows.T, -FARTHEST, FARTHEST)
    return np.vstack([row * padded[j:] for j, row in enumerate(padded)])


def normalize(logs: Array) -> Array:
    """Overwrite (K, n) `logs` with each column's shares, and return the log of its sum."""
    top = logs.max(axis=0)
    logs -= top
    total = np.exp(np.maximum(logs, NEGLIGIBLE, out=logs), out=logs).sum(axis=0)
    logs /= total
    return top + np.log(total)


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
    def average(cls, parts: list[tuple[float, "StudentMixture"]]) -> "StudentMixture":
        """The mixture of these single mixtures, in proportion to the share that each comes with."""
        shares, members = zip(*parts, strict=True)
        sizes = [len(member.weights) for member in members]
        weights = np.concatenate([member.weights for member in members])
        return cls(
            weights * np.repeat(shares, sizes) / sum(shares),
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
    def _kernels(self) -> tuple[Array, Array]:
        """Each 1 + distance² / df as a form in the `products`, and each weighted log-peak."""
        inverse, m = self.inverse_factors, self.centers.shape[1]
        affine = np.concatenate([inverse @ -self.centers[:, :, None], inverse], axis=2)
        j, k = upper_triangle(m + 1)
        forms = (affine.mT @ affine)[:, j, k] * (2 - (j == k)) / self.df[:, None]
        forms[:, 0] += 1
        heights = np.log(self.weights) + np.log(inverse.diagonal(0, 1, 2)).sum(axis=1)
        return forms, heights + student_constant(self.df, m)

    @cached_property
    def _of_given(self) -> "StudentMixture":
        q = self.given
        return replace(self, centers=self.centers[:, :q], scales=self.scales[:, :q, :q], given=0)

    def terms(self, features: Array) -> tuple[Array, Array]:
        """Each component's weighted joint log-density, and its 1 + distance² / df: both (K, n).

        `features` are the rows' `products`.
        """
        forms, peaks = self._kernels
        spreads = forms @ features
        logs = np.log(np.maximum(spreads, 1, out=spreads))
        logs *= -(self.df[:, None] + self.centers.shape[1]) / 2
        logs += peaks[:, None]
        return logs, spreads

    def conditioning(self, covariates: Array) -> tuple[Array, Array]:
        """The components' log-weights given these covariates, and what turns the joint `terms`
        into conditional ones: both (K, n)."""
        logs, _ = self._of_given.terms(products(covariates))
        members = np.repeat(range(len(self.starts)), np.diff([*self.starts, len(logs)]))
        totals = np.log(np.add.reduceat(self.weights, self.starts))
        shifts = (totals[:, None] - np.logaddexp.reduceat(logs, self.starts))[members]
        return logs + shifts, shifts

    def blocks(self, n: int) -> list[slice]:
        """Slices of n rows, each of a size to work on at once."""
        return tiles(0, n, max(CELLS // len(self.weights), CELLS // 256))

    def logpdf(self, rows: Array) -> Array:
        """The log-density of the later columns of `rows`, given the first."""
        result = np.empty(len(rows))
        for block in self.blocks(len(rows)):
            logs, _ = self.terms(products(rows[block]))
            if self.given:
                logs += self.conditioning(rows[block, : self.given])[1]
            result[block] = normalize(logs)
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
