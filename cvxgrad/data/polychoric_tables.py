"""Two-way tables of ordered columns, and their law if each column is a normal variable, cut up."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from cvxgrad.util.aliases import Array

# An estimate stops here, as lavaan's does, if its table has no discordant pair.
MAX_CORRELATION = 0.999
# Newton's method squares the error, so a step this short leaves about 1e-8.
LAST_STEP = 1e-4
# Cutting variables into a few levels lowers their correlation by about this factor.
ATTENUATION = 1.08
# Bisection alone needs 15 steps.
MAX_STEPS = 60
# Pairs are taken in batches that hold about this many numbers at once.
BATCH_ENTRIES = 2**20

Equation = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Item:
    """An ordered column with k levels.

    Attributes:
        codes: (n,), from 0 to k − 1, and k for a missing cell.
        thresholds: (k − 1,), where a standard normal variable is cut to give the levels' shares.
    """

    codes: Array
    thresholds: Array

    @classmethod
    def of(cls, column: Array, weights: Array, most: int | None = None) -> Self:
        """Only levels that occur count. More than `most` are merged into runs of similar size."""
        seen = ~np.isnan(column) & (weights > 0)
        found = np.unique(column[seen], return_inverse=True)[1]
        shares = np.bincount(found, weights[seen]) / weights[seen].sum()
        if most is not None and len(shares) > most:
            runs = ((shares.cumsum() - shares / 2) * most).astype(int)
            runs = np.unique(runs, return_inverse=True)[1]
            found, shares = runs[found], np.bincount(runs, shares)
        codes = np.full(len(column), len(shares))
        codes[seen] = found
        return cls(codes, ndtri(shares.cumsum()[:-1]))

    @property
    def size(self) -> int:
        return len(self.thresholds) + 1


@dataclass(frozen=True)
class Tables:
    """The counts (m, a, b) of m pairs of items, with their thresholds (m, a − 1) and (m, b − 1)."""

    counts: Array
    first: Array
    second: Array

    def take(self, pairs: Array) -> "Tables":
        return Tables(self.counts[pairs], self.first[pairs], self.second[pairs])

    def probabilities(self, rho: Array) -> tuple[Array, Array, Array]:
        """The cells' probabilities at the correlations `rho` (m,), and two derivatives in ρ.

        The distribution function is Owen's formula. Its derivative in ρ is the density.
        """
        # The formula divides by the thresholds, and is continuous where one is 0.
        h, k = (np.where(np.abs(t) < 1e-12, 1e-12, t) for t in (self.first, self.second))
        h, k, r = h[:, :, None], k[:, None, :], rho[:, None, None]
        variance = 1 - r**2
        root = np.sqrt(variance)
        below = (ndtr(h) + ndtr(k) - (h * k < 0)) / 2
        below -= owens_t(h, (k - r * h) / (h * root)) + owens_t(k, (h - r * k) / (k * root))
        square = (h**2 - 2 * r * h * k + k**2) / variance
        density = np.exp(-square / 2) / (2 * np.pi * root)
        slope = density * (r + h * k - r * square) / variance
        corners = np.zeros((3, len(rho), h.shape[1] + 2, k.shape[2] + 2))
        corners[:, :, 1:-1, 1:-1] = below, density, slope
        corners[0, :, 1:-1, -1], corners[0, :, -1, 1:-1] = ndtr(self.first), ndtr(self.second)
        corners[0, :, -1, -1] = 1.0
        cells = np.diff(np.diff(corners, axis=2), axis=3)
        return cells[0], cells[1], cells[2]

    def pearson(self) -> Array:
        """The correlations (m,) of the codes."""
        shares = self.counts / self.counts.sum(axis=(1, 2), keepdims=True)
        x, y = np.indices(shares.shape[1:])[:, None]
        x, y = (v - (shares * v).sum(axis=(1, 2), keepdims=True) for v in (x, y))
        xx, xy, yy = ((shares * v).sum(axis=(1, 2)) for v in (x * x, x * y, y * y))
        return xy / np.sqrt(xx * yy)

    def solve(self, equation: Equation) -> Array:
        """The correlations (m,) that solve `equation`; ±1 where one item is a copy of the other."""
        start = self.pearson()
        copied = np.abs(start) > 1 - 1e-12
        return np.where(copied, np.sign(start), solve_correlations(equation, ATTENUATION * start))

    def matching_ranks(self, by_concordance: bool) -> Array:
        """The correlations that give the observed Kendall's tau-a, or covariance of mid-ranks.

        With A and B the signs of the differences between levels, the first is Σ π ∘ AπBᵀ. The
        second is the same with the product of the margins of π between A and B.
        """
        A, B = (np.sign(np.subtract.outer(range(k), range(k))) for k in self.counts.shape[1:])

        def scores(cells: Array) -> Array:
            if not by_concordance:
                cells = cells.sum(axis=2, keepdims=True) * cells.sum(axis=1, keepdims=True)
            return A @ cells @ B.T

        shares = self.counts / self.counts.sum(axis=(1, 2), keepdims=True)
        observed = (shares * scores(shares)).sum(axis=(1, 2))

        def shortfall(rho: Array, which: Array) -> tuple[Array, Array]:
            cells, change, _ = self.take(which).probabilities(rho)
            value, slope = (np.array([cells, change]) * scores(cells)).sum(axis=(2, 3))
            return observed[which] - value, -slope * (2 if by_concordance else 1)

        return self.solve(shortfall)


def pair_tables(
    items: dict[int, Item], pairs: Array, weights: Array | None
) -> Iterator[tuple[Array, Tables]]:
    """Batches of the `pairs` (m, 2) of keys of `items`, with their tables.

    A pair is left out unless both items vary in the rows that have both.
    """
    shapes = np.array([(items[i].size, items[j].size) for i, j in pairs.tolist()]).reshape(-1, 2)
    for a, b in sorted(set(map(tuple, shapes.tolist()))):
        alike = pairs[(shapes == (a, b)).all(axis=1)]
        for batch in np.array_split(alike, 1 + len(alike) * a * b // BATCH_ENTRIES):
            ends = [(items[i], items[j]) for i, j in batch.tolist()]
            counts = np.array([_count(x, y, weights) for x, y in ends], dtype=float)
            first, second = ([end[side].thresholds for end in ends] for side in (0, 1))
            varies = _levels_seen(counts) > 1
            tables = Tables(_off_the_boundary(counts), np.array(first), np.array(second))
            if varies.any():
                yield batch[varies], tables.take(varies)


def _count(x: Item, y: Item, weights: Array | None) -> Array:
    shape = x.size + 1, y.size + 1
    counts = np.bincount(x.codes * shape[1] + y.codes, weights, shape[0] * shape[1])
    return counts.reshape(shape)[:-1, :-1]


def _off_the_boundary(counts: Array) -> Array:
    """Put half a row into the empty cells of a table whose pairs of rows all agree in direction.

    Otherwise one rare answer would give a correlation of ±1. The table moves toward independence,
    which keeps its margins. For a 2 x 2 table this is lavaan's rule. A copy is left as it is.
    """
    earlier = (counts.cumsum(axis=1) - counts > 0).astype(int)  # Is there a row above this cell?
    rising = counts[:, :, 1:] * earlier.cumsum(axis=2)[:, :, :-1]
    falling = counts[:, :, ::-1][:, :, 1:] * earlier[:, :, ::-1].cumsum(axis=2)[:, :, :-1]
    monotone = ~(rising.any(axis=(1, 2)) & falling.any(axis=(1, 2)))
    copied = (counts > 0).sum(axis=(1, 2)) == _levels_seen(counts)
    for k in np.flatnonzero(monotone & ~copied):
        table = counts[k]
        change = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum() - table
        if change[table == 0].any():
            room = (table[change < 0] / -change[change < 0]).min()
            table += change * min(0.5 / change[table == 0].sum(), room / 2)
    return counts


def _levels_seen(counts: Array) -> Array:
    """For each table, the fewer of its rows and of its columns that are not empty."""
    return np.minimum(*(np.count_nonzero(counts.sum(axis=axis), axis=1) for axis in (1, 2)))


def solve_correlations(equation: Equation, start: Array) -> Array:
    """The roots of many falling functions of ρ, by Newton's method inside a shrinking bracket.

    `equation(rho, which)` gives the values and the slopes of the functions with indices `which`.
    """
    rho = start.clip(-0.95, 0.95)
    low, high = np.full((2, len(rho)), [[-MAX_CORRELATION], [MAX_CORRELATION]])
    active = np.arange(len(rho))
    for _ in range(MAX_STEPS):
        now = rho[active]
        value, slope = equation(now, active)
        low[active] = np.where(value > 0, now, low[active])
        high[active] = np.where(value < 0, now, high[active])
        newton = now - np.divide(value, slope, out=np.full(len(now), np.inf), where=slope < 0)
        inside = (low[active] <= newton) & (newton <= high[active])
        rho[active] = np.where(inside, newton, (low[active] + high[active]) / 2)
        active = active[np.abs(rho[active] - now) > LAST_STEP]
        if not len(active):
            break
    return rho
