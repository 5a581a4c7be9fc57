"""Rows that come in parts: from an iterator, a streamed file, or Dask."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from cvxgrad.data.cleaning import dropped_notice, prepare_part, require_size
from cvxgrad.data.levels import Label
from cvxgrad.data.names import positions
from cvxgrad.data.rows import Rows, T
from cvxgrad.data.table import Table, to_table
from cvxgrad.data.weights import WeightSums, unwrapped, weight_column
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name


class Source(Protocol):
    """Parts in a fixed order. A part is anything that `to_table` takes."""

    def empty(self) -> Any:
        """A part that shows the columns, without a pass over the rows."""

    def first(self) -> Any:
        """The first part."""

    def fold(self, function: Callable[[int, Any], T], merge: Callable[[T, T], T]) -> T:
        """Merge `function(index, part)` over the parts, in order."""


class Chunks:
    """The `Source` for an iterable of arrays or frames. It can be folded once."""

    def __init__(self, chunks: Iterable[Any]) -> None:
        self._rest = iter(chunks)
        self._first = next(self._rest, None)
        if self._first is None:
            raise InputError("There are no chunks, and so no rows.")

    def first(self) -> Any:
        return self._first

    empty = first

    def fold(self, function: Callable[[int, Any], T], merge: Callable[[T, T], T]) -> T:
        parts = itertools.chain([self._first], self._rest)
        return fold_in_pairs(function, merge, parts)


def fold_in_pairs(
    function: Callable[[int, Any], T], merge: Callable[[T, T], T], parts: Iterable[Any]
) -> T:
    """Merge results of like size, so that one that grows with the rows is seldom reworked."""
    pending: list[T] = []
    for index, part in enumerate(parts):
        pending.append(function(index, part))
        while index & 1:  # The merges are the carries of a binary counter.
            pending[-2:] = [merge(*pending[-2:])]
            index >>= 1
    return functools.reduce(merge, pending)


class Tally(NamedTuple):
    """What a pass learns: its result (None without rows), the rows kept by part, those dropped."""

    result: Any
    sizes: tuple[int, ...]
    dropped: int
    notices: tuple[str, ...]  # The last part's, which tell of the end of a file too.
    sums: WeightSums


@dataclass(frozen=True)
class Recipe:
    """How a part becomes a checked Table. It holds no data, and is sent to each worker.

    `weights` is a column's name. `levels` is None unless the columns are items. `columns` are the
    names that every part has, and `chosen` those that are kept.
    """

    missing: str = "keep"
    weights: str | None = None
    levels: Mapping[Name, Sequence[Label]] | None = None
    columns: tuple[Name, ...] = ()
    chosen: tuple[Name, ...] | None = None
    weighted: bool = False
    survey: bool | None = None

    def table(self, part: Any) -> Table:
        part, weights = part if isinstance(part, Weighted) else (part, self.weights)
        table = to_table(part, self.levels)
        if self.columns and set(table.names) != set(self.columns):
            raise InputError(
                f"The columns are {listing(table.names)}, not {listing(self.columns)} as before."
            )
        table = table.select(self.columns or table.names)
        table = prepare_part(table, self.missing, weights, items=self.levels is not None)
        return table if self.chosen is None else table.select(self.chosen)

    def tally(self, function: Callable[[int, Table], Any], index: int, part: Any) -> Tally:
        try:
            table = self.table(part)
        except InputError as error:
            if isinstance(part, Table) and part.lines is not None:
                raise
            raise InputError(f"In part {index} of the data: {error}") from None
        result = function(index, table) if len(table) else None
        notices = tuple(note for note in table.notices if note != dropped_notice(table.dropped))
        sums = WeightSums() if table.weights is None else WeightSums.of(table.weights)
        return Tally(result, (len(table),), table.dropped, notices, sums)


class Weighted(NamedTuple):
    """A part that brings its own weights."""

    part: Any
    weights: Any


@dataclass(frozen=True, eq=False, repr=False)
class LazyRows(Rows):
    """Rows that are read, checked and reduced a part at a time, and never gathered."""

    source: Source
    recipe: Recipe = Recipe()
    _tallies: list[Tally] = field(default_factory=list)

    @functools.cached_property
    def names(self) -> tuple[Name, ...]:  # type: ignore[override]
        return self.recipe.table(
            to_table(self.source.empty(), self.recipe.levels).take(slice(0))
        ).names

    @property
    def notices(self) -> tuple[str, ...]:  # type: ignore[override]
        tally = self._tally()
        dropped = (dropped_notice(tally.dropped),) if tally.dropped else ()
        weights = tally.sums.notices(self.recipe.survey) if self.recipe.weighted else ()
        return tally.notices + dropped + weights

    @property
    def survey(self) -> bool:  # type: ignore[override]
        return self.recipe.weighted and self._tally().sums.are_survey(self.recipe.survey)

    @property
    def weight_unit(self) -> float:  # type: ignore[override]
        return self._tally().sums.unit(self.recipe.survey) if self.survey else 1.0

    def __repr__(self) -> str:
        return f"Rows of {listing(self.names)}, read a part at a time"

    def first_part(self) -> Table:
        return self.recipe.table(self.source.first())

    def select(self, names: Iterable[Name]) -> Self:
        chosen = tuple(self.names[j] for j in positions(self.names, names))
        return replace(self, recipe=replace(self.recipe, chosen=chosen))

    def reduce_tables(self, function: Callable[[Table], T], merge: Callable[[T, T], T]) -> T:
        unit, survey = self.weight_unit, self.survey

        def scaled(_: int, table: Table) -> T:
            if survey:
                table = replace(table, weights=table.frequencies / unit, survey=True)
            return function(table)

        return self._fold(scaled, merge)

    def reduce_once(
        self, function: Callable[[Table], T], merge: Callable[[T, T], T]
    ) -> tuple[T, float]:
        return self._fold(lambda _, table: function(table), merge), self.weight_unit

    def thinned(self, size: int) -> Table:
        starts = np.cumsum([0, *self._tally().sizes])
        size = min(size, starts[-1])
        wanted = np.arange(size) * starts[-1] // size

        def share(index: int, table: Table) -> list[Table]:
            low, high = wanted.searchsorted(starts[index : index + 2])
            return [table.take(wanted[low:high] - starts[index])]

        shares = self._fold(share, list.__add__)
        values = np.concatenate([table.values for table in shares])
        weights = np.concatenate([table.frequencies for table in shares]) / self.weight_unit
        kept = weights if self.recipe.weighted else None
        return Table(values, self.names, kept, survey=self.survey, weight_unit=self.weight_unit)

    def _tally(self) -> Tally:
        if not self._tallies:
            self._fold(lambda index, table: 0, max)
        return self._tallies[0]

    def _fold(self, function: Callable[[int, Table], T], merge: Callable[[T, T], T]) -> T:
        tally = self.source.fold(
            functools.partial(self.recipe.tally, function), functools.partial(_merge_tallies, merge)
        )
        require_size(sum(tally.sizes), self.p, tally.dropped)
        self._tallies[:] = [tally._replace(result=None)]
        return tally.result


def _merge_tallies(merge: Callable[[Any, Any], Any], a: Tally, b: Tally) -> Tally:
    results = [tally.result for tally in (a, b) if tally.result is not None]
    result = functools.reduce(merge, results) if results else None
    return Tally(result, a.sizes + b.sizes, a.dropped + b.dropped, b.notices, a.sums.merge(b.sums))


def lazy_rows(
    data: Any, missing: str, weights: Any, levels: Mapping[Name, Sequence[Label]] | None = None
) -> LazyRows:
    """A Dask collection or a LazyRows, under these rules. `levels` is None unless for items."""
    named = weight_column(weights)
    weights, survey = unwrapped(weights)
    if not isinstance(data, LazyRows):
        from cvxgrad.data.dask_source import Partitions

        data = LazyRows(Partitions(data, None if named else weights))
    elif weights is not None and named is None:
        raise InputError("For rows that come in parts, weights= is the name of a column.")
    elif data.recipe.columns and weights is None:
        return data  # The rules are applied already.
    columns = to_table(data.source.empty(), levels).names
    chosen = data.recipe.chosen and tuple(name for name in data.recipe.chosen if name != named)
    recipe = Recipe(missing, named, levels, columns, chosen, weights is not None, survey)
    return LazyRows(data.source, recipe)
