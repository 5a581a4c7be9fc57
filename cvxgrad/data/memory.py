"""`Table`: rows in memory, with what is known of each column."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cvxgrad.data.cells import Cells, Declared, Sheet, as_levels, place
from cvxgrad.data.columns import Column, Kind, as_frame
from cvxgrad.data.convert import column_names, convert, is_dask, is_tally, row_index
from cvxgrad.data.kinds import examine
from cvxgrad.data.levels import Levels
from cvxgrad.data.names import as_names, is_unnamed, positions
from cvxgrad.data.rows import Rows, T, whole
from cvxgrad.data.weights import (
    FrequencyWeights,
    SurveyWeights,
    Weights,
    WeightSums,
    checked_weights,
    unwrapped,
)
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

BY_ROW = ("values", "weights", "lines", "index", "origins")
SET_ASIDE = "Set aside"  # How the notices of the columns that are set aside begin.


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Table(Rows):
    """Rows with named columns, from an array, a list, a mapping, a frame or another Table.

    Every model makes one of its data. Make it yourself to see, or to say, what the columns hold.

    Args:
        names: for an array's columns.
        weights: as in `Model.fit`.
        levels: each column's labels from low to high, by name; or one list, for all the columns
            that hold just those labels.
        missing_values: the numbers or words that stand for a missing value, as one list or by
            column. An empty list says that every number is real.
        kinds: "measurement", "ordered", "category" or "label", by column or for all.

    Attributes:
        values: (n, p), with NaN for a missing cell. A column that is a key of `levels` holds the
            codes 0, 1, 2, ... of those labels.
        notices: what was done to the input. `dropped` counts the rows lost to missing cells.
        survey: whether the weights are survey weights, divided by `weight_unit` to sum to n.
        lines, index: the rows' line numbers in a file, or their pandas index.
        origins: for a resample, or rows in groups, the row or group that each row comes from.
        aside: the table of a file with all its columns, if `read_table` set some aside.
    """

    values: Array
    names: tuple[Name, ...] = ()
    weights: Array | None = None
    levels: dict[Name, Levels] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    dropped: int = 0
    lines: Array | None = None
    survey: bool = False
    weight_unit: float = 1.0
    index: Any = None
    origins: Array | None = None
    aside: "Table | None" = None
    # What is known of the columns. Any others are examined when their `columns` are asked for.
    known: dict[Name, Column] = field(default_factory=dict)
    # The columns that have yet to be searched for codes such as −99.
    suspects: tuple[Name, ...] = ()
    # Whether every column is to be fitted, as those of a bare array and those named are.
    pinned: bool = False

    def __init__(
        self,
        values: Any,
        names: Iterable[Name] | None = (),
        weights: Any = None,
        levels: Any = None,
        notices: tuple[str, ...] = (),
        *,
        missing_values: Any = None,
        kinds: Any = None,
        **fields: Any,
    ) -> None:
        if unknown := fields.keys() - self.__dataclass_fields__.keys():
            raise TypeError(f"Table has no argument {listing(sorted(unknown))}.")
        if "known" in fields:  # From `replace`: nothing is read again.
            fields |= {"values": values, "names": names, "weights": weights}
            vars(self).update(fields, levels=levels, notices=notices)
            return
        table = to_table(values, Declared.of(missing_values, levels, kinds), names=names)
        table = replace(table, notices=table.notices + notices, **fields)
        if weights is not None:
            given, declared = unwrapped(weights)
            table = table.weighted(given).scaled(fields.get("survey") or declared)
        vars(self).update(vars(table))

    @classmethod
    def of(cls, **fields: Any) -> "Table":
        """From its fields, with no checks."""
        return cls(known=fields.pop("known", {}), levels=fields.pop("levels", {}), **fields)

    def __repr__(self) -> str:
        return "\n".join([f"Table of {len(self)} rows: {listing(self.names)}", *self.notices])

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __getitem__(self, key: Name | Sequence[Name]) -> Any:
        """One column as an array, or a list of columns as a Table."""
        return self.select([key]).values[:, 0] if isinstance(key, str | int) else self.select(key)

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of columns."""
        return self.values.shape

    @property
    def n(self) -> float:
        return len(self) if self.weights is None else whole(np.sum(self.weights))

    @cached_property
    def columns(self) -> tuple[Column, ...]:  # type: ignore[override]
        """What each column holds."""
        known = [self.known.get(name) or Column(name, "unexamined") for name in self.names]
        return examine(self.values, known, labels=not self.pinned)

    @property
    def kinds(self) -> dict[Name, Kind]:
        """The kind of each column, and of those set aside."""
        return {column.name: column.kind for column in self.whole().columns}

    @property
    def missing(self) -> Array:
        """(n, p): which cells are missing."""
        return np.isnan(self.values)

    def codes(self, name: Name) -> Array:
        """Each row's level in an ordered column or a category, from 0; −1 where it is missing."""
        (j,) = positions(self.names, [name])
        coded = self.names[j] in self.levels
        return self.labelled(j)[0] if coded else self.columns[j].codes(self.values[:, j])

    @property
    def frequencies(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def squares(self) -> Array:
        """Each row's sum of squared weights over its units: what a sandwich weights it by."""
        return self.frequencies**2 if self.survey else self.frequencies

    @property
    def declared_weights(self) -> Weights | None:
        """The weights with their kind, to pass on as `weights=`."""
        kind = SurveyWeights if self.survey else FrequencyWeights
        return None if self.weights is None else kind(self.weights)

    def weighted(self, weights: Any, gaps: bool = False) -> "Table":
        """With these weights, or this column's, times its own. With `gaps`, some may be NaN."""
        table: Table = self
        if isinstance(weights, str):
            table = self.whole()
            if table.names == (weights,):
                raise InputError(f"The data has no column but the weights, {weights!r}.")
            column = table.select([weights])
            if any(isinstance(label, str) for label in column.levels.get(weights, ())):
                raise InputError(f"The weights in column {weights!r} must be numbers, not text.")
            weights, table = column.scored().values[:, 0], table.without([weights])
        checked = checked_weights(weights, table.index, len(table), table.place, gaps)
        return replace(table, weights=table.frequencies * checked)

    def scaled(self, declared: bool | None) -> "Table":
        """With the kind of its weights settled, and survey weights scaled to sum to n."""
        sums = WeightSums.of(self.frequencies, declared)
        weights, unit = self.frequencies / sums.unit, self.weight_unit * sums.unit
        return replace(self, weights=weights, survey=sums.survey, weight_unit=unit)

    def described(self) -> Self:
        """With its `columns` settled, so that no part of it is examined again."""
        return replace(self, known=dict(zip(self.names, self.columns, strict=True)))

    def scored(self) -> Self:
        """With the scores of the ordered columns in place of their codes."""
        coded = [name for name in self.levels if self.known[name].kind == "ordered"]
        return self.with_scores({name: self.known[name].scores for name in coded})

    def with_scores(self, scores: Mapping[Name, Any]) -> Self:
        """With these numbers, one for each level, in place of some columns' codes."""
        values = self.values.copy(order="K") if scores else self.values
        for j, (name, numbers) in zip(positions(self.names, scores), scores.items(), strict=True):
            values[:, j] = np.append(numbers, np.nan)[self.codes(name)]
        levels = {name: self.levels[name] for name in self.levels if name not in scores}
        return replace(self, values=values, levels=levels)

    def select(self, names: Iterable[Name]) -> Self:
        names = [names] if isinstance(names, str) else list(names)
        table = self if {*names} <= {*self.names} else self.whole()
        chosen = table._at(positions(table.names, names))
        return chosen if table.pinned else _pinned(chosen)

    def without(self, names: Iterable[Name]) -> Self:
        """The other columns."""
        gone = set(names)
        return self._at([j for j, name in enumerate(self.names) if name not in gone])

    def _at(self, chosen: list[int]) -> Self:
        if chosen == list(range(self.p)):
            return self
        kept = tuple(self.names[j] for j in chosen)
        levels = {name: self.levels[name] for name in kept if name in self.levels}
        neighbours = chosen and chosen == list(range(chosen[0], chosen[-1] + 1))  # Need no copy.
        values = self.values[:, slice(chosen[0], chosen[-1] + 1) if neighbours else chosen]
        return replace(self, values=values, names=kept, levels=levels, aside=None)

    def whole(self) -> Self:
        """With the columns that were set aside back in their places."""
        if (full := self.aside) is None:
            return self
        notices = tuple(notice for notice in self.notices if not notice.startswith(SET_ASIDE))
        columns: Any = {"values": full.values, "names": full.names, "levels": full.levels}
        return replace(self, **columns, notices=notices, aside=None)

    def renamed(self, names: Sequence[Name]) -> Self:
        """The same columns under other names."""
        if tuple(names) == self.names:
            return self
        new = dict(zip(self.names, names, strict=True))
        known = {new[old]: replace(c, name=new[old]) for old, c in self.known.items() if old in new}
        levels = {new[name]: labels for name, labels in self.levels.items()}
        suspects = tuple(new[name] for name in self.suspects if name in new)
        return replace(
            self, names=tuple(names), levels=levels, known=known, suspects=suspects, aside=None
        )

    def take(self, rows: Any) -> Self:
        """The rows at these indices, or under this mask."""
        parts = {name: each[rows] for name in BY_ROW if (each := getattr(self, name)) is not None}
        return replace(self, aside=None if self.aside is None else self.aside.take(rows), **parts)

    def thinned(self, size: int) -> "Table":
        return self if len(self) <= size else self.take(np.arange(size) * len(self) // size)

    def reduce_tables(self, function: Callable[["Table"], T], merge: Callable[[T, T], T]) -> T:
        return function(self)

    def to_frame(self) -> Any:
        """A pandas frame, in which the columns that have `levels` are categoricals."""
        frame = as_frame(self.values, list(map(Column, self.names)))
        for name in self.levels:
            alone = self.select([name])  # A label then has its levels once each.
            frame[name] = alone.known[name].categorical(alone.codes(name))
        return frame

    def place(self, row: int) -> str:
        """A row as its user knows it."""
        return place(self.lines, row)

    def labelled(self, j: int) -> tuple[Array, Levels]:
        """The codes of any column, −1 where it is missing, and the labels that they stand for."""
        column, values = self.known.get(self.names[j]) or self.columns[j], self.values[:, j]
        if column.name in self.levels:
            return np.nan_to_num(values, nan=-1).astype(np.intp), column.levels
        codes, words, *_ = Cells(values).worded()
        labels = as_levels(words)
        if column.scores != column.levels and set(labels) <= set(column.scores):
            return column.codes(values), column.levels
        return np.where(codes < len(labels), codes, -1), labels


def is_lazy(data: Any) -> bool:
    """Whether `data` comes in parts, which are not to be gathered."""
    return is_dask(data) or (isinstance(data, Rows) and not isinstance(data, Table))


def to_table(
    data: Any,
    declared: Declared | None = None,
    wanted: Sequence[Name] | None = None,
    names: Any = None,
) -> Table:
    """Any data in memory as a Table, of which nothing is checked or set aside yet.

    Only the `wanted` columns are read, and they are all kept. `names` replace the data's own.
    """
    if is_lazy(data):
        raise InputError(
            "This needs all its rows in memory, and cvxgrad does not gather them. "
            "Pass a sample of the rows, or data.compute() if they fit."
        )
    if hasattr(type(data), "from_chunks"):
        raise InputError(f"This needs the rows themselves, not their {type(data).__name__}.")
    declared = declared or Declared()
    if isinstance(data, Table):
        table = data if wanted is None else data.select(wanted)
    elif is_tally(data):
        table = to_table(data.index.to_frame(index=False), wanted=wanted)
        table = replace(_pinned(table).weighted(data.to_numpy()), index=None)
    else:
        own = column_names(data)
        about = {"pinned": wanted is not None or is_unnamed(own or ()), "index": row_index(data)}
        found = convert(data, wanted)
        if isinstance(found, Sheet):
            found = replace(found, names=_new_names(names, found.names))
            return from_sheet(found, declared.under(found.names), **about)
        table = Table.of(**found, suspects=found["names"], **about)
    table = table.renamed(_new_names(names, table.names))
    return _redeclared(table.whole(), declared) if declared else table


def _new_names(names: Any, own: tuple[Name, ...]) -> tuple[Name, ...]:
    names = () if names is None else tuple(names)
    return as_names(names, len(own)) if names else own


def from_sheet(sheet: Sheet, declared: Declared, **fields: Any) -> Table:
    """The Table of these cells, with any other `fields`."""
    table = Table.of(**sheet.read(declared), suspects=declared.suspects(sheet.names), **fields)
    return _pinned(table) if table.pinned else table


def _pinned(table: Table) -> Any:
    """With all its columns taken for data, the labels too."""
    labels = [c for c in map(table.known.get, table.names) if c and c.kind == "label"]
    numbers = {c.name: replace(c, kind="unexamined") for c in labels if not c.levels}
    table = replace(table, known=table.known | numbers, pinned=True, aside=None)
    return _redeclared(table, Declared(kinds={c.name: "category" for c in labels if c.levels}))


def _redeclared(table: Table, declared: Declared) -> Table:
    """Its cells, read again under other declarations."""
    declared = declared.under(table.names)
    suspects = declared.suspects(table.suspects)
    if not declared.levels and not declared.kinds and not any(declared.missing_values.values()):
        return replace(table, suspects=suspects)
    cells = []
    for j, name in enumerate(table.names):
        column = table.known.get(name) or Column(name, "unexamined")
        if name in table.levels:
            settled = column.kind != "label"
            codes, words = table.labelled(j)[0] + 1, [None, *column.levels]
        else:
            settled = column.kind in ("measurement", "label") and not column.rating
            codes, words = table.values[:, j], None
        cells.append(Cells(codes, words, column.dtype, column if settled else None))
    sheet = Sheet(table.names, cells, table.lines)
    return replace(table, **sheet.read(declared), suspects=suspects)
