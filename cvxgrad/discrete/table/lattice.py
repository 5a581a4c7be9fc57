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


@dataclass(frozen=True, eq=False)
class Lattice:
    """Distinct `cells` of a table of this `shape`, as (k, p) level codes.

    Heights, covers and diamonds need the cells to be closed, which `open_pairs` tells.
    """

    cells: Array
    shape: tuple[int, ...]

    @classmethod
    def full(cls, shape: tuple[int, ...]) -> "Lattice":
        """Every cell of a table, in C order."""
        columns = np.indices(shape, dtype=np.min_scalar_type(-max(shape))).reshape(len(shape), -1)
        return cls(columns.T, shape)

    def closure(self, limit: int) -> "Lattice | None":
        """The smallest lattice that holds the cells, by height. None if it passes `limit` cells."""
        cells = self._generators[0][:1]
        for generator in np.concatenate(self._generators):
            cells = np.vstack([cells, np.maximum(cells, generator)])
            cells = cells[np.unique(self._keys(cells), return_index=True)[1]]
            if len(cells) > limit:
                return None
        heights = Lattice(cells, self.shape).heights
        return Lattice(cells[np.argsort(heights, kind="stable")], self.shape)

    def _keys(self, cells: Array) -> Array:
        if math.prod(self.shape) > MAX_FLAT_INDEX:
            rows = np.ascontiguousarray(cells, dtype=np.int32)
            return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
        keys = np.zeros(len(cells), dtype=np.int64)
        for column, size in zip(cells.T, self.shape, strict=True):
            keys *= size
            keys += column
        return keys

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        """The cells' keys in order, and the row of each."""
        return np.unique(self._keys(self.cells), return_index=True)

    def find(self, cells: Array) -> Array:
        """The row of each of these cells, or −1 where it is absent."""
        keys, (known, rows) = self._keys(cells), self._sorted
        at = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[at] == keys, rows[at], -1)

    @cached_property
    def is_full(self) -> bool:
        """Whether these are all the cells of the table, in C order."""
        size = math.prod(self.shape)
        return len(self.cells) == size and np.array_equal(self._keys(self.cells), np.arange(size))

    @cached_property
    def _generators(self) -> list[Array]:
        """[i][a] is m(i, a), for a up to the highest level of variable i that occurs."""
        columns, generators = np.ascontiguousarray(self.cells.T), []
        for column in columns:
            order = np.argsort(column, kind="stable")
            starts = np.searchsorted(column[order], np.arange(int(column.max()) + 1))
            by_level = np.minimum.reduceat(columns.take(order, axis=1), starts, axis=1).T
            generators.append(np.minimum.accumulate(by_level[::-1])[::-1])
        return generators

    @property
    def heights(self) -> Array:
        """The covering steps from the bottom to each cell: one for each generator below it."""
        places = {
            generator.tobytes(): (i, a)
            for i, generators in enumerate(self._generators)
            for a, generator in enumerate(generators)
        }
        heights = np.full(len(self.cells), -1)
        for i, a in places.values():
            heights += self.cells[:, i] >= a
        return heights

    def _raised(self, i: int) -> Array:
        """The row of x ∨ m(i, xᵢ + 1) for each cell x, or x's own if xᵢ is at its highest."""
        lifts = self._generators[i].take(self.cells[:, i] + 1, axis=0, mode="clip")
        return self.find(np.maximum(self.cells, lifts))

    def open_pairs(self, i: int) -> Array:
        """(2, n) rows whose meet or join is absent. The cells are closed if no variable has any.

        For they are closed if they hold each generator, and its join with each of them.
        """
        generators = self.find(self._generators[i])
        if generators.min() >= 0:
            rows = np.flatnonzero(self._raised(i) < 0)
            return np.array([rows, generators[self.cells[rows, i] + 1]])
        # Meets taken one row at a time lead to the absent generator, so one is the first out.
        rows = np.flatnonzero(self.cells[:, i] >= np.flatnonzero(generators < 0)[-1])
        meets = self.find(np.minimum.accumulate(self.cells[rows]))
        step = np.argmax(meets < 0)
        return np.array([[meets[step - 1]], [rows[step]]])

    def _covers(self) -> Array:
        """[i, x]: the row of the cell that covers x, and first differs from it at i; or −1."""
        cells, shape = self.cells, self.shape
        covers = np.empty(cells.T.shape, dtype=np.int32)
        if self.is_full:
            rows = np.arange(len(cells), dtype=np.int32)
            for i, size in enumerate(shape):
                covers[i] = np.where(cells[:, i] < size - 1, rows + math.prod(shape[i + 1 :]), -1)
            return covers
        heights = self.heights
        for i in range(len(shape)):
            upper = self._raised(i)
            first = (cells[upper] > cells).argmax(axis=1)
            covers[i] = np.where((heights[upper] == heights + 1) & (first == i), upper, -1)
        return covers

    def diamonds_by_pair(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """The rows of x, y, x ∧ y and x ∨ y, for one pair of variables at a time."""
        up = self._covers()
        rises = up >= 0
        for i, j in combinations(np.flatnonzero(rises.any(axis=1)), 2):
            meet = np.flatnonzero(rises[i] & rises[j])
            if len(meet):
                x = up[i].take(meet)
                yield x, up[j].take(meet), meet, up[j].take(x)

    @cached_property
    def diamonds(self) -> Diamonds:
        """All the diamonds at once."""
        corners = [np.empty((4, 0), dtype=np.intp), *map(np.array, self.diamonds_by_pair())]
        return Diamonds(np.concatenate(corners, axis=1), len(self.cells))
