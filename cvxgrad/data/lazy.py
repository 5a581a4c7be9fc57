"""Rows that come in parts: from an iterator, a streamed file, or Dask.

The first part decides which columns are used.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from cvxgrad.data.cells import Declared
from cvxgrad.data.cleaning import ITEMS, chosen, cleaned, dropped_notice, too_small
from cvxgrad.data.columns import NUMERIC, Column
from cvxgrad.data.levels import Levels, joint_order, known_ranks, plain_order
from cvxgrad.data.memory import Table, to_table
from cvxgrad.data.rows import Rows, T, fold_in_pairs
from cvxgrad.data.weights import WeightSums, unwrapped, weight_column
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name

MIN_EMPTY_ROWS = 100  # A shorter first part does not show that a column is empty.


class Source(NamedTuple):
    """Parts in a fixed order. A part is anything that `to_table` takes.

    `first` is a part that shows the columns. `fold(function, merge)` merges `function(index, part)`
    over the parts, and passes a part's weights too if it has some. Chunks can be folded `once`.
    """

    first: Any
    fold: Callable[..., Any]
    once: bool = False


class Tally(NamedTuple):
    """What a pass learns. `result` is None without rows, and `sizes` are the rows of each part."""

    result: Any
    sizes: tuple[int, ...]
    dropped: int
    notices: tuple[str, ...]
    sums: WeightSums
    columns: dict[Name, Column]

    def merge(self, other: "Tally", merge: Callable[[Any, Any], Any]) -> "Tally":
        results = [tally.result for tally in (self, other) if tally.result is not None]
        columns = {name: c.merge(other.columns.get(name, c)) for name, c in self.columns.items()}
        return Tally(
            functools.reduce(merge, results) if results else None,
            self.sizes + other.sizes,
            self.dropped + other.dropped,
            tuple(dict.fromkeys(self.notices + other.notices)),
            self.sums.merge(other.sums),
            columns or other.columns,
        )


@dataclass(frozen=True)
class Recipe:
    """How a part becomes a checked Table. It holds no data, and is sent to each worker.

    Every part has the columns `names`. Of those, `used` are checked, and the `empty` ones must stay
    empty. `weights` is the name of a column.
    """

    declared: Declared
    names: tuple[Name, ...]
    used: tuple[Name, ...]
    empty: tuple[Name, ...]
    missing: str
    kinds: Collection[str]
    weights: str | None
    survey: bool | None
    notices: tuple[str, ...]

    def table(self, part: Any, weights: Any) -> Table:
        table = to_table(part, self.declared).whole()
        if set(table.names) != set(self.names):
            raise InputError(
                f"The columns are {listing(table.names)}, not {listing(self.names)} as before."
            )
        if self.empty and not (gaps := table.select(self.empty).missing).all():
            row, j = np.argwhere(~gaps)[0]
            raise InputError(
                f"Column {self.empty[j]!r} is empty at first, but not in {table.place(row)}. "
                "Choose the columns with columns=."
            )
        if weights is not None:
            table = table.weighted(weights, gaps=self.missing == "drop")
        return cleaned(table.select(self.used), self.missing, self.kinds)

    def tally(self, function: Any, index: int, part: Any, weights: Any = None) -> Tally:
        try:
            table = self.table(part, self.weights or weights)
        except InputError as error:
            message = str(error).replace("cg.Table(data", "cg.stream_table(data")
            from_file = isinstance(part, Table) and part.lines is not None
            raise InputError(f"In part {index} of the data: " * (not from_file) + message) from None
        result = function(index, table) if len(table) else None
        notices = tuple(note for note in table.notices if note != dropped_notice(table.dropped))
        sums = WeightSums() if table.weights is None else WeightSums.of(table.weights, self.survey)
        columns = {c.name: c for c in table.columns} if len(table) and self.kinds != ITEMS else {}
        return Tally(result, (len(table),), table.dropped, self.notices + notices, sums, columns)


@dataclass(frozen=True, eq=False, repr=False)
class LazyRows(Rows):
    """Rows that are read, checked and reduced a part at a time, and never gathered.

    `wanted` are the columns handed on. Until a model gives its `recipe`, missing cells are kept.
    """

    source: Source
    declared: Declared = field(default_factory=Declared)
    wanted: tuple[Name, ...] | None = None
    recipe: Recipe | None = None
    _tallies: list[Tally] = field(default_factory=list)

    @functools.cached_property
    def head(self) -> Table:
        """The first rows as they were given, in the columns that are wanted."""
        head = to_table(self.source.first, self.declared)
        return head if self.wanted is None else head.select(self.wanted)

    @property
    def names(self) -> tuple[Name, ...]:  # type: ignore[override]
        return self.head.names

    @property
    def columns(self) -> tuple[Column, ...]:  # type: ignore[override]
        return tuple(self._tally.columns.get(name) or Column(name) for name in self.names)

    @property
    def notices(self) -> tuple[str, ...]:  # type: ignore[override]
        dropped = (dropped_notice(self._tally.dropped),) if self._tally.dropped else ()
        return self._tally.notices + dropped + self._tally.sums.notices

    @property
    def survey(self) -> bool:  # type: ignore[override]
        return self._tally.sums.survey

    @property
    def weight_unit(self) -> float:  # type: ignore[override]
        return self._tally.sums.unit

    divisor = weight_unit

    def __repr__(self) -> str:
        return f"Rows of {listing(self.names)}, read a part at a time"

    def select(self, names: Iterable[Name]) -> Self:
        tallies = list(self._tallies) if self.recipe else []
        return replace(self, wanted=self.head.select(names).names, _tallies=tallies)

    def reduce_tables(self, function: Callable[[Table], T], merge: Callable[[T, T], T]) -> T:
        names = self.names
        return self._fold(lambda _, table: function(table.select(names)), merge)

    def thinned(self, size: int) -> Table:
        names, starts = self.names, np.cumsum([0, *self._tally.sizes])
        size = min(size, starts[-1])
        wanted = np.arange(size) * starts[-1] // size

        def share(index: int, table: Table) -> list[Table]:
            low, high = wanted.searchsorted(starts[index : index + 2])
            return [table.select(names).take(wanted[low:high] - starts[index])]

        shares = self._fold(share, list.__add__)
        weights = np.concatenate([table.frequencies for table in shares]) / self.weight_unit
        return Table.of(
            values=np.concatenate([table.values for table in shares]),
            names=names,
            weights=None if shares[0].weights is None else weights,
            survey=self.survey,
            weight_unit=self.weight_unit,
            known=dict(zip(names, self.columns, strict=True)),
            pinned=True,
        )

    def prepared(
        self,
        missing: str,
        weights: Any,
        kinds: Collection[str] = NUMERIC,
        keep: Iterable[Name] = (),
    ) -> "LazyRows":
        """Under the rules of `as_table`."""
        declared = self.declared if kinds == ITEMS else self._with_all_levels()
        head, named = to_table(self.source.first, declared).whole(), weight_column(weights)
        table = head if self.wanted is None else head.select(self.wanted)
        if named is not None:
            table = table.without(head.select([named]).names)
        empty = [c.name for c in table.columns if c.dtype == "empty" and not table.pinned]
        table = chosen(table, kinds, [*keep, *empty] if len(table) < MIN_EMPTY_ROWS else keep)
        unused = tuple(name for name in empty if name not in table.names)
        rules = missing, kinds, named, unwrapped(weights)[1]
        recipe = Recipe(declared, head.names, table.names, unused, *rules, table.notices)
        return LazyRows(self.source, declared, table.names, recipe)

    def _with_all_levels(self) -> Declared:
        """Answers in words must get the same scores in every part, so their levels are found first.

        Chunks can be read only once, and so their first part must show them all.
        """
        head = to_table(self.source.first, self.declared).whole()
        declared = self.declared.under(head.names)
        levels = {
            c.name: c.levels
            for c in head.columns
            if c.dtype in ("str", "bool") and c.name in head.levels.keys() - declared.levels.keys()
            if c.kind == "ordered" or (c.kind == "category" and known_ranks(c.levels))
        }

        def found(_: int, part: Any, weights: Any = None) -> dict[Name, Levels]:
            table = to_table(part, declared).whole()
            return {name: table.levels.get(name, ()) for name in levels}

        def merge(a: dict[Name, Levels], b: dict[Name, Levels]) -> dict[Name, Levels]:
            return {name: joint_order(a[name], b[name], name) for name in levels}

        if levels and not self.source.once:
            levels = self.source.fold(found, merge)
        plain = {name: each for name, each in levels.items() if len(each) > 1 and plain_order(each)}
        return replace(declared, levels={**declared.levels, **plain})

    @property
    def _tally(self) -> Tally:
        if not self._tallies:
            self._fold(lambda index, table: 0, max)
        return self._tallies[0]

    def _fold(self, function: Callable[[int, Table], T], merge: Callable[[T, T], T]) -> T:
        recipe: Any = self.recipe or self.prepared("keep", None, ITEMS, self.names).recipe
        tally = self.source.fold(
            functools.partial(recipe.tally, function), functools.partial(Tally.merge, merge=merge)
        )
        if sum(tally.sizes) < 2 or not self.p:
            raise too_small(self.head, sum(tally.sizes), tally.dropped)
        self._tallies[:] = [tally._replace(result=None)]
        return tally.result


def from_chunks(chunks: Iterable[Any]) -> LazyRows:
    """An iterable of arrays or frames."""
    rest = iter(chunks)
    if (first := next(rest, None)) is None:
        raise InputError("There are no chunks, and so no rows.")
    fold = functools.partial(fold_in_pairs, itertools.chain([first], rest))
    return LazyRows(Source(first, fold, once=True))


def in_parts(data: Any, weights: Any = None) -> LazyRows:
    """A Dask collection, with any weights that it does not hold itself, or a LazyRows as it is."""
    weights = None if weight_column(weights) else unwrapped(weights)[0]
    if not isinstance(data, LazyRows):
        from cvxgrad.data.dask_source import partitions

        return LazyRows(Source(*partitions(data, weights)))
    if weights is not None:
        raise InputError("For rows that come in parts, weights= is the name of a column.")
    return data
