"""`Rows`: what a model may ask of its data, whether or not that fits in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from cvxgrad.data.columns import Column
from cvxgrad.data.moments import Moments
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

T = TypeVar("T")
Part: TypeAlias = Any  # A `Table`, which is itself a kind of Rows.

BLOCK_ROWS = 4096  # Temporaries of a few columns then stay in the cache.
# Variances, and their inverses, must leave room in double precision for sums over many rows.
MIN_SCALE, MAX_SCALE = 1e-140, 1e140


def add(a: Any, b: Any) -> Any:
    """The sum of two arrays, numbers, or tuples of them."""
    return tuple(map(add, a, b)) if isinstance(a, tuple) else a + b


class Rows(ABC):
    """Weighted rows, seen only through passes over their blocks."""

    names: tuple[Name, ...]
    notices: tuple[str, ...]
    columns: tuple[Column, ...]
    survey: bool
    """Whether the weights are survey weights, divided by `weight_unit` so that they sum to n."""
    weight_unit: float
    divisor = 1.0
    """What the weights of the parts have yet to be divided by. One pass finds it."""

    @abstractmethod
    def reduce_tables(self, function: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        """Apply `function` to each part that fits in memory, and merge the results in order."""

    @abstractmethod
    def select(self, names: Iterable[Name]) -> Self:
        """These columns, in this order."""

    @abstractmethod
    def thinned(self, size: int) -> Part:
        """`size` evenly spaced rows and their weights, in memory; all, if fewer."""

    def reduce(
        self,
        function: Callable[[Array, Array], T],
        merge: Callable[[T, T], T] = add,
        size: int = BLOCK_ROWS,
    ) -> T:
        """Merge `function(values, weights)` over blocks of 1 to `size` rows, in order."""
        blocks = partial(_reduce_blocks, function, merge, size, self.divisor)
        return self.reduce_tables(blocks, merge)

    @property
    def p(self) -> int:
        """The number of columns."""
        return len(self.names)

    @property
    def n(self) -> float:
        """The sum of the weights: the number of rows, if there are none."""
        return whole(self._marginal_moments.n)

    @cached_property
    def mean(self) -> Array:
        """The weighted mean of each column."""
        return self._marginal_moments.mean

    @cached_property
    def scale(self) -> Array:
        """Standard deviations with divisor n; exactly 0 for a constant column."""
        return self._marginal_moments.scale

    @property
    def constant(self) -> tuple[Name, ...]:
        """The names of the constant columns."""
        return tuple(self.names[j] for j in np.flatnonzero(self.scale == 0))

    def moments(self, *, full: bool) -> Moments:
        """The mean and the scatter matrix, or its diagonal, in one pass.

        Raises InputError for a column whose variance double precision cannot hold.
        """
        function, size = partial(Moments.of, full=full), max(BLOCK_ROWS, self.p)
        blocks = partial(_reduce_blocks, function, Moments.merge, size, 1.0)
        moments = self.reduce_tables(blocks, Moments.merge).weighted(1 / self.divisor)
        scale, vanished = moments.scale, moments.varies & (np.abs(moments.origin) < MIN_SCALE)
        extreme = ~(scale <= MAX_SCALE) | ((scale < MIN_SCALE) & (vanished | (scale > 0)))
        if extreme.any():
            columns = listing(self.names[j] for j in np.flatnonzero(extreme))
            raise InputError(
                f"The spread of {columns} is outside {MIN_SCALE:g} to {MAX_SCALE:g}, "
                "too extreme to square. Change its units."
            )
        return moments

    @cached_property
    def _marginal_moments(self) -> Moments:
        return self.moments(full=False)


def whole(n: float) -> float:
    """`n` as an int if it is one, so that it prints as a count."""
    return int(n) if float(n).is_integer() else float(n)


def _reduce_blocks(function: Any, merge: Any, size: int, divisor: float, table: Part) -> Any:
    def result(start: int) -> Any:
        rows = slice(start, start + size)
        values = table.values[rows]
        weights = np.ones(len(values)) if table.weights is None else table.weights[rows] / divisor
        return function(values, weights)

    return reduce(merge, map(result, range(0, max(len(table), 1), size)))


def fold_in_pairs(
    parts: Iterable[Any], function: Callable[[int, Any], T], merge: Callable[[T, T], T]
) -> T:
    """Merge results of like size, so that one that grows with the rows is seldom reworked."""
    pending: list[T] = []
    for index, part in enumerate(parts):
        pending.append(function(index, part))
        while index & 1:  # The merges are the carries of a binary counter.
            pending[-2:] = [merge(*pending[-2:])]
            index >>= 1
    return reduce(merge, pending)
