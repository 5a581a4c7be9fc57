"""Which columns of a file are data, decided once from its first rows and applied to all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cvxgrad.data.convert import as_levels
from cvxgrad.data.files.batch import Batch, Body
from cvxgrad.data.files.body import later_body
from cvxgrad.data.files.columns import Column, Kind, decimal_marks, has_order, is_item, kind_of
from cvxgrad.data.files.numerals import is_missing
from cvxgrad.data.items import COUNT_NAMES, POSSIBLE_COUNT_NAMES
from cvxgrad.data.levels import Label, Levels
from cvxgrad.data.names import as_names, loose_positions
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name

ASIDE = {"text": "the text in", "row names": "the row names in", "empty": "the empty column"}


@dataclass(frozen=True)
class Layout:
    """The kept `columns` of a file `width` cells wide. `empty` ones must stay empty."""

    columns: tuple[Column, ...]
    width: int
    empty: dict[int, Name]
    notices: tuple[str, ...]

    def read(self, batch: Batch) -> Table:
        """A batch after the first."""
        return self.table(later_body(batch, self.width))

    def table(self, body: Body) -> Table:
        """The blank lines among these rows are rows too, if other cells are missing."""
        lines = body.lines
        for j, name in self.empty.items():
            if word := next((w for w in body.columns[j].words if not is_missing(w)), None):
                raise InputError(
                    f"Column {name!r} is empty at first, but has {word!r} on line "
                    f"{lines[body.columns[j].row_of(word)]}. Choose the columns with columns=."
                )
        values, levels = np.empty((len(lines), len(self.columns)), order="F"), {}
        for k, column in enumerate(self.columns):
            values[:, k], found = column.read(body.columns[column.index], lines)
            if found is not None:
                levels[column.name] = found
        if body.blanks and np.isnan(values).any():
            inside = [line for line in body.blanks if lines[0] < line < lines[-1]]
            at = np.searchsorted(lines, inside)
            values, lines = np.insert(values, at, np.nan, axis=0), np.insert(lines, at, inside)
        names = tuple(column.name for column in self.columns)
        notices = tuple(dict.fromkeys(self.notices + body.notices))
        return Table(values, names, levels=levels, notices=notices, lines=lines)


@dataclass(frozen=True)
class Sheet:
    """The first rows of a file, with each column's name and kind."""

    names: list[Name]
    kinds: list[Kind]
    body: Body
    named: bool

    @classmethod
    def of(cls, header: list[str] | None, body: Body) -> "Sheet":
        kinds: list[Kind] = []
        first = True
        for j, cells in enumerate(body.columns):
            kinds.append(kind_of(header[j] if header else None, cells, first))
            first &= kinds[-1] == "empty"
        names: list[Name] = list(range(len(kinds)))
        if header:
            names = [name or f"column {j + 1}" for j, name in enumerate(header)]
        return cls(names, kinds, body, bool(header))

    def data_columns(self, items: bool | None, ordered: Mapping[int, Levels]) -> list[int]:
        """The columns to keep when the user has named none."""
        numeric = [j for j, kind in enumerate(self.kinds) if kind == "numbers"]
        if items is False:
            return numeric
        counts = COUNT_NAMES + POSSIBLE_COUNT_NAMES
        measured = [j for j in numeric if str(self.names[j]).casefold() not in counts]
        answers = [j for j, kind in enumerate(self.kinds) if kind == "answers" or j in ordered]
        all_items = items or not answers or all(is_item(self.body.columns[j]) for j in measured)
        answers = [
            j for j in answers if all_items or j in ordered or has_order(self.body.columns[j])
        ]
        if not measured:
            text = [j for j, kind in enumerate(self.kinds) if kind == "text"]
            answers += [
                j for j in text if is_item(self.body.columns[j]) and has_order(self.body.columns[j])
            ]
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
        orders = {**orders, **{j: tuple(map(str, as_levels(order))) for j, order in given}}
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
        numbers = {
            self.names[j]: self.body.columns[j] for j in kept if items is False or j not in words
        }
        marks = (
            dict.fromkeys(numbers, decimal) if decimal else decimal_marks(numbers, self.body.lines)
        )
        columns = tuple(
            Column(j, self.names[j], marks.get(self.names[j]), orders.get(j)) for j in kept
        )
        aside = [] if wanted is not None else sorted(set(range(len(self.names))) - set(kept))
        empty = {j: self.names[j] for j in aside if self.kinds[j] == "empty" and not batch.last}
        return Layout(columns, len(self.names), empty, self.body.notices + self._notices(aside))

    def _notices(self, aside: list[int]) -> tuple[str, ...]:
        groups: dict[str, list[Name]] = {}
        for j in aside:
            kind = "text" if self.kinds[j] == "answers" else self.kinds[j]
            if kind != "empty" or (self.named and self.names[j] != f"column {j + 1}"):
                groups.setdefault(ASIDE[kind], []).append(self.names[j])
        return tuple(f"Set aside {what} {listing(names)}." for what, names in groups.items())
