"""Which columns of a file are data, decided once from its first rows and applied to all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.data.convert import as_levels
from cvxgrad.data.files.columns import Column, Kind, decimal_marks, has_order, is_item, kind_of
from cvxgrad.data.files.frame import without_footer
from cvxgrad.data.files.numerals import is_missing
from cvxgrad.data.files.records import Batch, Record, blank_lines, filled
from cvxgrad.data.items import COUNT_NAMES, POSSIBLE_COUNT_NAMES
from cvxgrad.data.levels import Label, Levels
from cvxgrad.data.names import as_names, loose_positions
from cvxgrad.data.table import Table
from cvxgrad.display import listing
from cvxgrad.errors import InputError

ASIDE = {"text": "the text in", "row names": "the row names in", "empty": "the empty column"}


@dataclass(frozen=True)
class Layout:
    """The kept `columns` of a file `width` cells wide. `empty` ones must stay empty."""

    columns: tuple[Column, ...]
    width: int
    empty: dict[int, Name]
    separator: str
    notices: tuple[str, ...]

    def table(
        self, records: list[Record], blanks: list[int], notices: tuple[str, ...] = ()
    ) -> Table:
        """The rows in `records`. The lines `blanks` are rows too, if other cells are missing."""
        cells = transposed(records, self.width, self.separator)
        lines = [record.line for record in records]
        for j, name in self.empty.items():
            for cell, line in zip(cells[j], lines, strict=True):
                if not is_missing(cell):
                    raise InputError(
                        f"Column {name!r} is empty at first, but has {cell!r} on line {line}. "
                        "Choose the columns with columns=."
                    )
        values, levels = self._values(cells, lines)
        if np.isnan(values).any() and (inside := [k for k in blanks if lines[0] < k < lines[-1]]):
            values = np.insert(values, np.searchsorted(lines, inside), np.nan, axis=0)
            lines = sorted(lines + inside)
        notices = self.notices + notices
        return Table(values, self.names, levels=levels, notices=notices, lines=np.array(lines, int))

    def read(self, batch: Batch) -> Table:
        """A batch after the first."""
        has_footer = batch.last and not batch.has_header
        if not has_footer and (table := self._by_shortcut(batch)) is not None:
            return table
        records = batch.records()
        body, notices = without_footer(filled(records)) if has_footer else (filled(records), ())
        return self.table(body, blank_lines(records), notices)

    def _by_shortcut(self, batch: Batch) -> Table | None:
        marks = {column.index: column.decimal for column in self.columns}
        usual = next(filter(None, marks.values()), ".")
        cells = batch.shortcut(marks | dict.fromkeys(self.empty, usual), self.width)
        if cells is None or not all(np.isnan(cells[j]).all() for j in self.empty):
            return None
        lines = batch.line + np.arange(len(cells[self.columns[0].index]))
        values, levels = self._values(cells, lines)
        if not batch.has_header and np.isnan(values).all(axis=1).any():
            return None  # Such a line may be blank, and no row.
        return Table(values, self.names, levels=levels, notices=self.notices, lines=lines)

    def _values(self, cells: Any, lines: Any) -> tuple[Array, dict[Name, Levels]]:
        """The kept columns of `cells`, each of which is text or already an array."""
        values = np.empty((len(lines), len(self.columns)), order="F")
        levels = {}
        for k, column in enumerate(self.columns):
            own = cells[column.index]
            values[:, k], found = (
                (own, None) if isinstance(own, np.ndarray) else column.read(own, lines)
            )
            if found is not None:
                levels[column.name] = found
        return values, levels

    @property
    def names(self) -> tuple[Name, ...]:
        return tuple(column.name for column in self.columns)


def transposed(records: list[Record], width: int, separator: str) -> list[Sequence[str]]:
    """The cells by column. Raises InputError for a row whose cells cannot be told apart."""
    rows = [record.cells for record in records]
    for i, cells in enumerate(rows):
        if len(cells) == width:
            continue
        if "".join(cells[width:]).strip() or (separator == " " and len(cells) < width):
            hint = {" ": "Write a missing value as NA.", ",": "A comma inside a cell needs quotes."}
            raise InputError(
                f"Line {records[i].line} has {len(cells)} cells, in a table of {width} columns. "
                + hint.get(separator, "Correct that line.")
            )
        rows[i] = (cells + [""] * width)[:width]
    return list(zip(*rows, strict=True)) if rows else [()] * width


@dataclass(frozen=True)
class Sheet:
    """The first rows of a file by column, with each column's name and kind."""

    names: list[Name]
    cells: list[Sequence[str]]
    kinds: list[Kind]
    lines: list[int]
    named: bool

    @classmethod
    def of(cls, header: list[str] | None, body: list[Record], separator: str) -> "Sheet":
        width = len(header) if header else int(np.median([len(record.cells) for record in body]))
        cells = transposed(body, width, separator)
        used = [j for j in range(width) if "".join(cells[j]).strip()]
        kinds = [kind_of(header and header[j], cells[j], [j] == used[:1]) for j in range(width)]  # type: ignore[arg-type]
        names: list[Name] = list(range(width))
        if header:
            names = [name or f"column {j + 1}" for j, name in enumerate(header)]
        return cls(names, cells, kinds, [record.line for record in body], bool(header))

    def data_columns(self, items: bool | None, ordered: Mapping[int, Levels]) -> list[int]:
        """The columns to keep when the user has named none."""
        numeric = [j for j, kind in enumerate(self.kinds) if kind == "numbers"]
        if items is False:
            return numeric
        counts = COUNT_NAMES + POSSIBLE_COUNT_NAMES
        measured = [j for j in numeric if str(self.names[j]).casefold() not in counts]
        all_items = items or all(is_item(self.cells[j]) for j in measured)
        answers = [j for j, kind in enumerate(self.kinds) if kind == "answers" or j in ordered]
        answers = [j for j in answers if all_items or j in ordered or has_order(self.cells[j])]
        if not measured:
            text = [j for j, kind in enumerate(self.kinds) if kind == "text"]
            answers += [j for j in text if is_item(self.cells[j]) and has_order(self.cells[j])]
        return sorted({*numeric, *answers})

    def layout(
        self,
        batch: Batch,
        wanted: Sequence[Name] | None,
        levels: Mapping[Name, Sequence[Label]],
        decimal: str | None,
        items: bool | None,
    ) -> Layout:
        orders = batch.ordered if items is not False else {}
        given = zip(loose_positions(self.names, levels), levels.values(), strict=True)
        orders = orders | {j: tuple(map(str, as_levels(order))) for j, order in given}
        kept = (
            self.data_columns(items, orders)
            if wanted is None
            else loose_positions(self.names, wanted)
        )
        if not kept:
            raise InputError(
                f"No column of the file holds numbers; its columns are {listing(self.names)}."
                + " Answers in words need Ising or DiscreteMTP2." * ("answers" in self.kinds)
            )
        as_names([self.names[j] for j in kept], len(kept))
        words = [j for j in kept if j in orders or self.kinds[j] in ("answers", "text")]
        numbers = {self.names[j]: self.cells[j] for j in kept if items is False or j not in words}
        marks = dict.fromkeys(numbers, decimal) if decimal else decimal_marks(numbers, self.lines)
        columns = tuple(
            Column(j, self.names[j], marks.get(self.names[j]), orders.get(j)) for j in kept
        )
        aside = [] if wanted is not None else sorted(set(range(len(self.names))) - set(kept))
        empty = {j: self.names[j] for j in aside if self.kinds[j] == "empty" and not batch.last}
        return Layout(columns, len(self.names), empty, batch.separator, self._notices(aside))

    def _notices(self, aside: list[int]) -> tuple[str, ...]:
        groups: dict[str, list[Name]] = {}
        for j in aside:
            kind = "text" if self.kinds[j] == "answers" else self.kinds[j]
            if kind != "empty" or (self.named and self.names[j] != f"column {j + 1}"):
                groups.setdefault(ASIDE[kind], []).append(self.names[j])
        return tuple(f"Set aside {what} {listing(names)}." for what, names in groups.items())
