"""Sets of cells that are closed under the coordinatewise minimum ∧ and maximum ∨.

The support of an MTP2 table is such a lattice. On it, a positive table is MTP2 exactly when
p(x) p(y) ≤ p(x ∧ y) p(x ∨ y) on every *diamond*: a pair x, y that both cover x ∧ y. In a full
table the diamonds are the adjacent 2 x 2 minors.

Everything follows from the *generators* m(i, a), the minimum of the cells whose variable i is at
least a. Each cell is a maximum of generators, and each cover of x is x ∨ m(i, xᵢ + 1) for some i.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.util.aliases import Array

# Cells are found by their flat index while that fits an int64, and by their bytes beyond.
MAX_FLAT_INDEX = 2**62


class CellIndex:
    """Finds cells among the distinct rows of `cells`, a (k, p) array of level codes."""

    def __init__(self, cells: Array, shape: tuple[int, ...]) -> None:
        self._shape = shape
        keys = self._keys(cells)
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]

    def _keys(self, cells: Array) -> Array:
        if math.prod(self._shape) > MAX_FLAT_INDEX:
            rows = np.ascontiguousarray(cells, dtype=np.int32)
            return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
        keys = np.zeros(len(cells), dtype=np.int64)
        for column, size in zip(cells.T, self._shape, strict=True):
            keys *= size
            keys += column
        return keys

    def find(self, cells: Array) -> Array:
        """The row of each cell, or −1 where it is absent."""
        keys = self._keys(cells)
        at = np.searchsorted(self._sorted, keys).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[at] == keys, self._order[at], -1)


class Generators:
    """The generators of the smallest lattice that holds the rows of `cells`.

    `least[i][a]` is m(i, a), for a up to the highest level of variable i that occurs. Several
    variables may share a generator; the first of them owns it.
    """

    def __init__(self, cells: Array) -> None:
        columns = np.ascontiguousarray(cells.T)
        self.least = [_least_cells(columns, i) for i in range(len(columns))]
        self.bottom = self.least[0][0]
        owners = {self.bottom.tobytes(): -1}
        self._owned = [
            np.array([owners.setdefault(cell.tobytes(), i) == i for cell in least])
            for i, least in enumerate(self.least)
        ]
        self._heights = np.zeros((len(columns), int(cells.max()) + 1), dtype=np.int32)
        for i, (owned, least) in enumerate(zip(self._owned, self.least, strict=True)):
            self._heights[i, 1 : len(least)] = np.cumsum(owned[1:] & (np.diff(least[:, i]) > 0))

    def height(self, cells: Array) -> Array:
        """The number of covering steps from the bottom to each cell of the lattice."""
        return self._heights[np.arange(cells.shape[1]), cells].sum(axis=1)

    def lift(self, cells: Array, i: int) -> tuple[Array, Array]:
        """The rows whose variable i can rise, and for each of them m(i, xᵢ + 1)."""
        rows = np.flatnonzero(cells[:, i] < len(self.least[i]) - 1)
        return rows, self.least[i][cells[rows, i] + 1]

    def covers(self, cells: Array, i: int) -> tuple[Array, Array]:
        """The rows that are covered by adding a generator of variable i, and their covers."""
        rows, lifts = self.lift(cells, i)
        lower = cells[rows]
        upper = np.maximum(lower, lifts)
        is_cover = self._owned[i][upper[:, i]] & (self.height(upper) == self.height(lower) + 1)
        return rows[is_cover], upper[is_cover]


def _least_cells(columns: Array, i: int) -> Array:
    """m(i, a) for a = 0, 1, ..., as rows."""
    order = np.argsort(columns[i], kind="stable")
    levels = columns[i][order]
    starts = np.searchsorted(levels, np.arange(int(levels[-1]) + 1))
    by_level = np.minimum.reduceat(columns.take(order, axis=1), starts, axis=1).T
    return np.minimum.accumulate(by_level[::-1])[::-1]


@dataclass(frozen=True)
class Lattice:
    """`cells` is (k, p), bottom first. `up[i, x]` is the cell that covers x along i, or −1."""

    cells: Array
    up: Array

    @classmethod
    def full(cls, shape: tuple[int, ...]) -> "Lattice":
        """Every cell of a table, in C order."""
        columns = np.indices(shape, dtype=np.min_scalar_type(-max(shape))).reshape(len(shape), -1)
        flat = np.arange(columns.shape[1], dtype=np.int32)
        up = np.empty(columns.shape, dtype=np.int32)
        for i, size in enumerate(shape):
            up[i] = np.where(columns[i] < size - 1, flat + math.prod(shape[i + 1 :]), -1)
        return cls(columns.T, up)

    @classmethod
    def of(cls, cells: Array, generators: Generators, index: CellIndex) -> "Lattice":
        """The covers among `cells`, which must be closed already."""
        up = np.full(cells.shape[::-1], -1, dtype=np.int32)
        for i in range(len(up)):
            rows, upper = generators.covers(cells, i)
            up[i, rows] = index.find(upper)
        return cls(cells, up)

    @classmethod
    def generated(cls, sample: Array, shape: tuple[int, ...], limit: int) -> "Lattice | None":
        """The smallest lattice that holds `sample`, by height. None if it passes `limit` cells."""
        generators = Generators(sample)
        layers = [generators.bottom[None]]
        size = 1
        while len(layers[-1]):
            steps = [generators.covers(layers[-1], i) for i in range(len(shape))]
            # A cell with c covers lies under a cube of 2^c cells.
            most_covers = np.bincount(np.concatenate([rows for rows, _ in steps])).max(initial=0)
            if most_covers > math.log2(limit):
                return None
            layers.append(np.unique(np.concatenate([upper for _, upper in steps]), axis=0))
            size += len(layers[-1])
            if size > limit:
                return None
        cells = np.concatenate(layers)
        return cls.of(cells, generators, CellIndex(cells, shape))

    def diamonds_by_pair(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """The indices of x, y, x ∧ y and x ∨ y, for one pair of variables at a time."""
        rises = self.up >= 0
        for i, j in combinations(np.flatnonzero(rises.any(axis=1)), 2):
            meet = np.flatnonzero(rises[i] & rises[j])
            if len(meet):
                x = self.up[i].take(meet)
                yield x, self.up[j].take(meet), meet, self.up[j].take(x)

    @cached_property
    def diamonds(self) -> Diamonds:
        """All the diamonds at once."""
        corners = [np.empty((4, 0), dtype=np.intp), *map(np.array, self.diamonds_by_pair())]
        return Diamonds(np.concatenate(corners, axis=1), len(self.cells))
