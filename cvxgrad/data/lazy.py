"""Rows that come in parts: from an iterator, a streamed file, or Dask.

The first part decides which columns are used.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from cvxgrad.data.cells import Declared
from cvxgrad.data.cleaning import ITEMS, chosen, cleaned, dropped_notice, require_size
from cvxgrad.data.columns import Column
from cvxgrad.data.levels import Levels, joint_order, known_ranks, plain_order
from cvxgrad.data.memory import Table, to_table
from cvxgrad.data.names import positions
from cvxgrad.data.rows import Rows, T
from cvxgrad.data.weights import WeightedPart, WeightSums, unwrapped, weight_column
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name

MIN_EMPTY_ROWS = 100  # A shorter first part does not show that a column is empty.


class Source(Protocol):
    """Parts in a fixed order. A part is anything that `to_table` takes."""

    def first(self) -> Any:
        """A part that shows the columns."""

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

    def fold(self, function: Callable[[int, Any], T], merge: Callable[[T, T], T]) -> T:
        return fold_in_pairs(function, merge, itertools.chain([self._first], self._rest))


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
    """What a pass learns. `result` is None without rows, and `sizes` are the rows of each part."""

    result: Any
    sizes: tuple[int, ...]
    dropped: int
    notices: tuple[str, ...]
    sums: WeightSums
    columns: tuple[Column, ...]

    def merge(self, other: "Tally", merge: Callable[[Any, Any], Any]) -> "Tally":
        results = [tally.result for tally in (self, other) if tally.result is not None]
        columns = tuple(map(Column.merge, self.columns, other.columns))
        return Tally(
            functools.reduce(merge, results) if results else None,
            self.sizes + other.sizes,
            self.dropped + other.dropped,
            tuple(dict.fromkeys(self.notices + other.notices)),
            self.sums.merge(other.sums),
            columns or self.columns or other.columns,
        )


@dataclass(frozen=True)
class Recipe:
    """How a part becomes a checked Table. It holds no data, and is sent to each worker.

    Every part has the columns `names`. Of those, `used` are checked and `kept` are handed on, and
    the `empty` ones must stay empty.
    """

    declared: Declared
    missing: str
    weights: str | None
    weighted: bool
    survey: bool | None
    kinds: Collection[str]
    names: tuple[Name, ...]
    used: tuple[Name, ...]
    kept: tuple[Name, ...]
    empty: tuple[Name, ...]
    notices: tuple[str, ...]

    def table(self, part: Any, first_pass: bool) -> Table:
        part, weights = part if isinstance(part, WeightedPart) else (part, self.weights)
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
        table = table.select(self.used)
        if not first_pass:
            table = replace(
                table, suspects=(), known={n: Column(n) for n in self.used} | table.known
            )
        return cleaned(table, self.missing, self.kinds).select(self.kept)

    def tally(self, function: Callable[..., Any], first_pass: bool, index: int, part: Any) -> Tally:
        try:
            table = self.table(part, first_pass)
        except InputError as error:
            message = str(error).replace("cg.Table(data", "cg.stream_table(data")
            from_file = isinstance(part, Table) and part.lines is not None
            raise InputError(f"In part {index} of the data: " * (not from_file) + message) from None
        result = function(index, table) if len(table) else None
        notices = tuple(note for note in table.notices if note != dropped_notice(table.dropped))
        sums = WeightSums() if table.weights is None else WeightSums.of(table.weights)
        described = first_pass and len(table) and self.kinds != ITEMS
        columns = table.columns if described else ()
        return Tally(result, (len(table),), table.dropped, notices, sums, columns)


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """A source of parts, with what its user has said of the columns. No model has seen it yet."""

    source: Source
    declared: Declared = field(default_factory=Declared)
    wanted: tuple[Name, ...] | None = None

    @functools.cached_property
    def head(self) -> Table:
        part = self.source.first()
        return to_table(part.part if isinstance(part, WeightedPart) else part, self.declared)


@dataclass(frozen=True, eq=False, repr=False)
class LazyRows(Rows):
    """Rows that are read, checked and reduced a part at a time, and never gathered.

    `rules` are those of a model; until one gives them, its missing cells are kept.
    """

    parts: Parts
    rules: Recipe | None = None
    _tallies: list[Tally] = field(default_factory=list)

    @functools.cached_property
    def recipe(self) -> Recipe:
        return self.rules or _recipe(self.parts, "keep", None, ITEMS, ())

    @property
    def names(self) -> tuple[Name, ...]:  # type: ignore[override]
        return self.rules.kept if self.rules else self.first_part().names

    @property
    def columns(self) -> tuple[Column, ...]:  # type: ignore[override]
        known = {column.name: column for column in self._tally().columns}
        return tuple(known.get(name) or Column(name) for name in self.names)

    @property
    def notices(self) -> tuple[str, ...]:  # type: ignore[override]
        tally = self._tally()
        dropped = (dropped_notice(tally.dropped),) if tally.dropped else ()
        weights = tally.sums.notices(self.recipe.survey) if self.recipe.weighted else ()
        return tuple(dict.fromkeys(self.recipe.notices + tally.notices + dropped + weights))

    @property
    def survey(self) -> bool:  # type: ignore[override]
        return self.recipe.weighted and self._tally().sums.are_survey(self.recipe.survey)

    @property
    def weight_unit(self) -> float:  # type: ignore[override]
        return self._tally().sums.unit(self.recipe.survey) if self.survey else 1.0

    def __repr__(self) -> str:
        return f"Rows of {listing(self.names)}, read a part at a time"

    def first_part(self) -> Table:
        """The first rows as they were given."""
        head, wanted = self.parts.head, self.parts.wanted
        return head if wanted is None else head.select(wanted)

    def select(self, names: Iterable[Name]) -> Self:
        if self.rules is None:
            return replace(
                self, parts=replace(self.parts, wanted=self.parts.head.select(names).names)
            )
        kept = tuple(self.names[j] for j in positions(self.names, names))
        return replace(self, rules=replace(self.rules, kept=kept), _tallies=list(self._tallies))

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
        weights = np.concatenate([table.frequencies for table in shares]) / self.weight_unit
        return Table.of(
            values=np.concatenate([table.values for table in shares]),
            names=self.names,
            weights=weights if self.recipe.weighted else None,
            survey=self.survey,
            weight_unit=self.weight_unit,
            known=dict(zip(self.names, self.columns, strict=True)),
            pinned=True,
        )

    def _tally(self) -> Tally:
        if not self._tallies:
            self._fold(lambda index, table: 0, max)
        return self._tallies[0]

    def _fold(self, function: Callable[[int, Table], T], merge: Callable[[T, T], T]) -> T:
        tally = self.parts.source.fold(
            functools.partial(self.recipe.tally, function, not self._tallies),
            functools.partial(Tally.merge, merge=merge),
        )
        require_size(sum(tally.sizes), self.p, tally.dropped, self.first_part)
        self._tallies[:] = self._tallies or [tally._replace(result=None)]
        return tally.result


def in_parts(data: Any, weights: Any = None) -> LazyRows:
    """A Dask collection, with any weights that it does not hold itself, or a LazyRows as it is."""
    if isinstance(data, LazyRows):
        if weights is not None:
            raise InputError("For rows that come in parts, weights= is the name of a column.")
        return data
    from cvxgrad.data.dask_source import Partitions

    return LazyRows(Parts(Partitions(data, weights)))


def lazy_rows(
    data: Any,
    missing: str,
    weights: Any,
    kinds: Collection[str],
    keep: Iterable[Name] = (),
    levels: Any = None,
) -> LazyRows:
    """A Dask collection or a LazyRows, under the rules of `as_table`, and any declared `levels`."""
    rows = in_parts(data, None if weight_column(weights) else unwrapped(weights)[0])
    if rows.rules and weights is None:
        return rows
    parts = rows.parts
    if levels:
        parts = replace(parts, declared=replace(parts.declared, levels=levels))
    return LazyRows(parts, _recipe(parts, missing, weights, kinds, keep))


def _with_all_levels(parts: Parts) -> Parts:
    """Answers in words must get the same scores in every part, so their levels are found first.

    Chunks can be read only once, and so their first part must show them all.
    """
    head = parts.head.whole()
    declared = parts.declared.under(head.names)
    levels = {
        c.name: c.levels
        for c in head.columns
        if c.dtype in ("str", "bool") and c.name not in declared.levels and c.name in head.levels
        if c.kind == "ordered" or (c.kind == "category" and known_ranks(c.levels))
    }

    def found(_: int, part: Any) -> dict[Name, Levels]:
        table = to_table(part.part if isinstance(part, WeightedPart) else part, declared).whole()
        return {name: table.levels.get(name, ()) for name in levels}

    def merge(a: dict[Name, Levels], b: dict[Name, Levels]) -> dict[Name, Levels]:
        return {name: joint_order(a[name], b[name], name) for name in levels}

    if levels and not isinstance(parts.source, Chunks):
        levels = parts.source.fold(found, merge)
    ordered = {name: each for name, each in levels.items() if len(each) > 1 and plain_order(each)}
    return (
        replace(parts, declared=replace(declared, levels={**declared.levels, **ordered}))
        if ordered
        else parts
    )


def _recipe(
    parts: Parts, missing: str, weights: Any, kinds: Collection[str], keep: Iterable[Name]
) -> Recipe:
    if kinds != ITEMS:
        parts = _with_all_levels(parts)
    head, named = parts.head.whole(), weight_column(weights)
    table = head if parts.wanted is None else head.select(parts.wanted)
    if named is not None:
        table = table.without(head.select([named]).names)
    empty = [c.name for c in table.columns if c.dtype == "empty" and not table.pinned]
    if len(table) < MIN_EMPTY_ROWS:
        keep, empty = [*keep, *empty], []
    table = chosen(table, kinds, keep)
    return Recipe(
        declared=parts.declared,
        missing=missing,
        weights=named,
        weighted=weights is not None,
        survey=unwrapped(weights)[1],
        kinds=kinds,
        names=head.names,
        used=table.names,
        kept=table.names,
        empty=tuple(name for name in empty if name not in table.names),
        notices=table.notices,
    )
