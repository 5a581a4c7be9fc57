"""`Counts`: a contingency table of ordered items, held densely or by its observed patterns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.cells import Declared, as_levels
from cvxgrad.data.cleaning import ITEMS, dropped_notice
from cvxgrad.data.columns import Column
from cvxgrad.data.convert import column_names, is_tally, row_index
from cvxgrad.data.items import count_column, first_rows, is_crosstab, tally, two_way
from cvxgrad.data.lazy import from_chunks, in_parts
from cvxgrad.data.levels import Label, Levels, has_order, joint_order, level_codes, no_order
from cvxgrad.data.memory import Table, is_lazy, to_table
from cvxgrad.data.names import as_names, positions
from cvxgrad.data.patterns import as_cells, code_items, code_type, distinct, recode
from cvxgrad.data.rows import Rows
from cvxgrad.data.table import as_table
from cvxgrad.data.weights import FrequencyWeights, require_alike, with_n
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

MAX_CELLS = 2**26  # Half a gigabyte of counts.


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """How often each combination of levels occurs.

    `Counts(array)` has an axis for each item, running from its lowest level to its highest, and
    holds counts or probabilities; a pandas crosstab also serves. Whole numbers stay exact at any
    size. If `codes` (k, p) is given, `cells` (k,) counts those patterns only, and so any number of
    items can be held. Counts of rows with survey weights are divided by `weight_unit` to sum to n,
    and hold each pattern's sum of squared weights in `survey_squares`.
    """

    cells: Array
    names: tuple[Name, ...] = ()
    levels: tuple[Levels, ...] = ()
    codes: Array | None = None
    notices: tuple[str, ...] = ()
    dropped: int = 0
    survey_squares: Array | None = None
    weight_unit: float = 1.0
    known: Mapping[Name, Column] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given: Any = self.cells
        frame = row_index(given) is not None and getattr(given, "ndim", 0) == 2
        if is_crosstab(given) or (frame and isinstance(given.index[0], str)):
            given = tally(given)
        if is_tally(given):
            counts = Counts.from_rows(to_table(given, names=self.names), levels=self.levels or None)
            vars(self).update(vars(counts))
            return
        if column_names(self.cells) is not None:
            raise InputError(
                "Counts(array) takes an array with an axis for each item. For a frame, use "
                "Counts.from_rows(frame), or Counts.from_long(frame, count=...) if it has counts."
            )
        cells = as_cells(self.cells)
        p = cells.ndim if self.codes is None else self.codes.shape[1]
        names = as_names(None if self.names is None or not len(self.names) else self.names, p)
        levels: Any = self.levels or {}
        if isinstance(levels, Mapping):
            given = dict(zip(positions(names, levels), levels.values(), strict=True))
            levels = tuple(given.get(j, range(size)) for j, size in enumerate(cells.shape))
        vars(self).update(cells=cells, names=names, levels=tuple(map(as_levels, levels)))
        if self.codes is None and tuple(len(set(item)) for item in self.levels) != cells.shape:
            raise InputError(
                f"The levels must be distinct, and match the table's shape {cells.shape}."
            )

    @classmethod
    def from_rows(
        cls,
        rows: Any,
        *,
        weights: Any = None,
        missing: str = "raise",
        levels: Any = None,
    ) -> "Counts":
        """Count rows of items, coded as numbers, booleans, words or ordered categories.

        `levels` gives an item's labels from low to high where they imply no order, or another.
        With `missing="em"` a missing answer is kept, as the code −1.
        """
        declared = Declared.of(levels=levels)
        if is_lazy(rows):
            parts = in_parts(rows, weights)
            given = replace(parts.declared, levels=declared.levels or parts.declared.levels)
            source: Rows = replace(parts, declared=given).prepared(missing, weights, ITEMS)
        else:
            table = to_table(rows, declared)
            source = as_table(table, missing=missing, weights=weights, kinds=ITEMS)
        counts = source.reduce_tables(_count, Counts._joined)
        if source.survey:
            counts = replace(counts._scaled(), weight_unit=source.weight_unit)
        else:
            counts = replace(counts, survey_squares=None)
        listed = [name for name in declared.under(counts.names).levels if name is not None]
        counts = replace(counts._trimmed(keep=listed), notices=source.notices)
        counts.require_order(least=3)
        return counts

    @classmethod
    def from_long(cls, rows: Any, count: str = "count", **options: Any) -> "Counts":
        """`from_rows` for a frame with a row for each cell, and its count in the column `count`."""
        return cls.from_rows(rows, weights=FrequencyWeights(count), **options)

    @classmethod
    def from_chunks(cls, chunks: Iterable[Any], **options: Any) -> "Counts":
        """`from_rows` on arrays or frames that are read once, one at a time."""
        return cls.from_rows(from_chunks(chunks), **options)

    @property
    def p(self) -> int:
        """The number of items."""
        return len(self.names)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each item."""
        return tuple(map(len, self.levels))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """What each item holds. One whose labels have no evident order is a category."""
        columns = []
        for name, levels in zip(self.names, self.levels, strict=True):
            source = self.known.get(name) or Column(name, dtype="")
            unordered = source.kind in ("category", "label") and not has_order(levels)
            kind: Any = "category" if unordered else "ordered"
            columns.append(Column.of_levels(name, kind, levels, source.dtype))
        return tuple(columns)

    def require_order(self, least: int = 2) -> None:
        """Raise InputError for an item with this many levels or more, in no evident order."""
        for column in self.columns:
            if column.kind == "category" and len(column.levels) >= least:
                raise no_order(column.name, column.levels)

    @cached_property
    def n(self) -> float:
        """The sum of the counts."""
        return np.sum(self.cells, keepdims=True).item()

    @cached_property
    def patterns(self) -> Array:
        """(k, p): the combinations that occur, as codes from 0 up; −1 is a missing answer."""
        if self.codes is not None:
            return self.codes
        index = np.flatnonzero(self.cells)
        patterns = np.empty((self.p, len(index)), code_type(self.levels))
        for j in reversed(range(self.p)):
            quotient = index // self.shape[j]
            index, patterns[j] = quotient, index - quotient * self.shape[j]
        return np.ascontiguousarray(patterns.T)

    @cached_property
    def counts(self) -> Array:
        """(k,): how often each of `patterns` occurs."""
        return self.cells if self.codes is not None else self.cells[self.cells != 0]

    @property
    def survey(self) -> bool:
        """Whether the counts are sums of survey weights."""
        return self.survey_squares is not None

    @property
    def squares(self) -> Array:
        """(k,): each pattern's sum of squared weights over its units; for a sandwich."""
        return self.counts if self.survey_squares is None else self.survey_squares

    @cached_property
    def table(self) -> Array:
        """The dense array, with an axis for each item. Raises InputError if it is too large."""
        if self.codes is None:
            return self.cells
        if math.prod(self.shape) > MAX_CELLS:
            raise InputError(
                f"A table of these {self.p} items has more than {MAX_CELLS:,} cells. "
                "Choose fewer items, or use Ising(method='pseudo')."
            )
        if (self.codes < 0).any():
            raise InputError('A table has no cell for a missing answer. Use missing="drop".')
        table = np.zeros(self.shape, self.cells.dtype)
        table[tuple(self.codes.T)] = self.cells
        return table

    def marginal(self, *names: Any) -> "Counts":
        """The table of these items, summed over the others. Takes names, or one list of them."""
        chosen = positions(self.names, names[0] if len(names) == 1 else names)
        kept = as_names([self.names[j] for j in chosen], len(chosen))
        if not kept:
            raise InputError("A table needs at least one item.")
        levels = tuple(self.levels[j] for j in chosen)
        if self.codes is None:
            table = self.cells.sum(axis=tuple(set(range(self.p)) - set(chosen)))
            return Counts(table.transpose(np.argsort(np.argsort(chosen))), kept, levels)
        summed = distinct(self.codes[:, chosen], self.cells, self.survey_squares)
        return replace(self, **summed, names=kept, levels=levels)

    def conditional(self, given: Mapping[Name, Label] | None = None, /, **more: Label) -> "Counts":
        """The counts of the other items, among the rows that have the `given` labels."""
        given = dict([*(given or {}).items(), *more.items()])
        matches = np.ones(len(self.counts), bool)
        fixed = positions(self.names, given)
        for j, label in zip(fixed, given.values(), strict=True):
            matches &= self.patterns[:, j] == level_codes([label], self.levels[j], self.names[j])
        if not matches.any():
            raise InputError(f"No row has {given}, so there is no conditional table.")
        rows = self._among(matches)
        return rows.marginal([name for j, name in enumerate(self.names) if j not in fixed])

    def reorder(self, orders: Mapping[Name, Sequence[int]] | Sequence[Sequence[int]]) -> "Counts":
        """The table with its levels permuted: an order lists an item's codes from low to high."""
        if not isinstance(orders, Mapping):
            orders = dict(zip(self.names, orders, strict=True))
        full, levels = [list(range(size)) for size in self.shape], list(self.levels)
        known = dict(self.known)
        for j, order in zip(positions(self.names, orders), orders.values(), strict=True):
            name = self.names[j]
            if sorted(order) != full[j]:
                raise InputError(f"The order of {name!r} must be a permutation of {full[j]}.")
            full[j], levels[j] = list(order), tuple(levels[j][k] for k in order)
            known[name] = replace(self.columns[j], kind="ordered")
        if self.codes is None:
            return replace(self, cells=self.cells[np.ix_(*full)], levels=tuple(levels), known=known)
        return replace(self, codes=self._codes_for(levels), levels=tuple(levels), known=known)

    def merge(self, other: "Counts") -> "Counts":
        """The counts of both sets of rows. Items match by name, and levels by label."""
        require_alike(self, other)
        return self._joined(other.marginal(self.names))._scaled()

    __add__ = merge

    def _joined(self, other: "Counts") -> "Counts":
        """Both sets of patterns, with any survey weights in the units in which they were given."""
        levels = tuple(map(joint_order, self.levels, other.levels, self.names))
        patterns = np.concatenate([self._codes_for(levels), other._codes_for(levels)])
        counts, squares = np.append(self.counts, other.counts), None
        if self.survey:
            sizes = [len(self.counts), len(other.counts)]
            units = np.repeat([self.weight_unit, other.weight_unit], sizes)
            counts, squares = counts * units, np.append(self.squares, other.squares) * units**2
        # A part may lack the answers that show a column's type, or that its words have no order.
        known = {**other.known, **{n: c for n, c in self.known.items() if c.dtype != "empty"}}
        known |= {n: c for n, c in other.known.items() if c.kind in ("category", "label")}
        return Counts(
            **distinct(patterns, counts, squares),
            names=self.names,
            levels=levels,
            notices=tuple(dict.fromkeys(self.notices + other.notices)),
            dropped=self.dropped + other.dropped,
            known=known,
        )

    def _scaled(self) -> "Counts":
        """With any survey weights scaled to sum to n."""
        if not self.survey:
            return self
        unit = self.squares.sum() / self.n
        return replace(
            self,
            cells=self.cells / unit,
            survey_squares=self.squares / unit**2,
            weight_unit=self.weight_unit * unit,
            notices=with_n(self.notices, self.n / unit),
        )

    def _among(self, chosen: Any) -> "Counts":
        """Only the patterns under this mask."""
        squares = self.squares[chosen] if self.survey else None
        kept = distinct(self.patterns[chosen], self.counts[chosen], squares)
        return replace(self, **kept)._scaled()

    def _codes_for(self, levels: Sequence[Levels]) -> Array:
        return recode(self.patterns, self.levels, levels, self.names)

    def _trimmed(self, keep: Iterable[Name]) -> "Counts":
        """Without the levels that no row has, except in the items to `keep`."""
        kept = positions(self.names, keep)
        levels = list(self.levels)
        for j, codes in enumerate(self.patterns.T):
            seen = np.flatnonzero(np.bincount(codes + 1)[1:])
            if not len(seen):
                raise InputError(f"Column {self.names[j]!r} has only missing values. Leave it out.")
            if j not in kept:
                levels[j] = tuple(levels[j][code] for code in seen)
        return replace(self, levels=tuple(levels), codes=self._codes_for(levels))

    def to_frame(self) -> Any:
        """A pandas frame with a row for each pattern that occurs, and its count."""
        import pandas as pd

        items = zip(self.columns, self.patterns.T, strict=True)
        frame = pd.DataFrame({column.name: column.categorical(codes) for column, codes in items})
        frame.insert(self.p, "count", self.counts, allow_duplicates=True)
        return frame

    def __repr__(self) -> str:
        items = [
            f"  {name!r}: {' < '.join(map(repr, item))}"
            for name, item in zip(self.names, self.levels, strict=True)
        ]
        return "\n".join([f"Counts with total {self.n}", *items, *self.notices])


def as_counts(
    data: Any, *, missing: str = "raise", weights: Any = None, ordered: bool = True
) -> Counts:
    """What a discrete model fits: Counts, rows, or a long or two-way table. An array means rows.

    Unless `ordered` is False, two levels in no evident order raise InputError.
    """
    if isinstance(data, Counts):
        if weights is not None:
            raise InputError("Weights belong to rows. Use Counts.from_rows(rows, weights=...).")
        counts = _complete(data, missing)
    elif hasattr(type(data), "from_chunks"):
        raise InputError(
            f"A discrete model needs rows of items or Counts, not a {type(data).__name__}."
        )
    else:
        counts = _counted(data, missing, weights)
    if ordered:
        counts.require_order()
    return counts


def _counted(data: Any, missing: str, weights: Any) -> Counts:
    if weights is not None:
        return Counts.from_rows(data, weights=weights, missing=missing)
    table = first_rows(data)
    rows = data if is_lazy(data) else table
    if (count := count_column(table)) is not None:
        counts = Counts.from_long(rows, count, missing=missing)
        notice = f"Column {count!r} gave the count of each row."
        return replace(counts, notices=(*counts.notices, notice))
    if not is_lazy(data) and (cells := two_way(data, table)) is not None:
        return replace(Counts(cells), notices=("Read the data as a two-way table of counts.",))
    return Counts.from_rows(rows, missing=missing)


def _count(table: Table) -> Counts:
    """The sums of the weights by pattern, and if there are weights, those of their squares."""
    codes, levels = code_items(table)
    sums = distinct(codes, table.frequencies, None if table.weights is None else table.weights**2)
    known = dict(zip(table.names, table.columns, strict=True))
    return Counts(**sums, names=table.names, levels=levels, dropped=table.dropped, known=known)


def _complete(counts: Counts, missing: str) -> Counts:
    """Apply the rule for missing answers to counts that were made with them."""
    if counts.codes is None or missing in ("em", "keep") or (counts.codes >= 0).all():
        return counts
    complete = (counts.codes >= 0).all(axis=1)
    if missing != "drop" or not complete.any():
        gaps = listing(counts.names[j] for j in np.flatnonzero((counts.codes < 0).any(axis=0)))
        raise InputError(f'The counts have missing values in {gaps}. Use missing="em".')
    dropped = int(counts.cells[~complete].sum())
    kept = counts._among(complete)
    return replace(kept, notices=(*kept.notices, dropped_notice(dropped)), dropped=dropped)
