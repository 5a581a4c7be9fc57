"""Telling rows of items, long tables of counts and two-way tables from rows of measurements."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.data.cells import Cells, Declared, Sheet
from cvxgrad.data.columns import MAX_ORDERED, Column
from cvxgrad.data.kinds import MAX_ANSWERS
from cvxgrad.data.lazy import in_parts
from cvxgrad.data.levels import plain_order
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.data.memory import Table, from_sheet, is_lazy, to_table
from cvxgrad.data.names import is_unnamed
from cvxgrad.data.totals import SUMMARY
from cvxgrad.data.weights import weight_column
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

COUNT_NAMES = ("count", "counts", "freq")
POSSIBLE_COUNT_NAMES = ("frequency", "n")  # These may be items, unless no row is repeated.
EXPECTED_REPEATS = 10  # Rows with no repeat, where people would give this many, are cells.


def first_rows(data: Any) -> Table:
    """All the rows of data in memory, and the first part of any other."""
    return in_parts(data).first_part() if is_lazy(data) else to_table(data)


def count_column(table: Table) -> str | None:
    """The column that makes `table` a long table of counts, if there is one.

    That is a column with one of the usual names, or the only one that is no item, when the items
    run through their combinations once each.
    """
    if table.weights is not None or is_unnamed(table.names):
        return None
    table = table.whole()
    numeric = [c for c in table.columns if c.name not in table.levels and table.p > 1]
    for column in numeric:
        if str(column.name).casefold() in COUNT_NAMES:
            return str(column.name)
    if len(table) < 3:
        return None
    named = [c for c in numeric if str(c.name).casefold() in POSSIBLE_COUNT_NAMES]
    large = [c for c in numeric if c.kind == "measurement" or max(c.scores or [0]) > MAX_ANSWERS]
    large = [c for c in large if not c.levels or len(c.levels) > len(table) / 2] or large
    for column in named + (large if len(large) == 1 else numeric[-1:] if not large else []):
        counts = table[column.name]
        items = [c for c in table.columns if c is not column and c.kind != "label"]
        if not items or not (counts > 1).any() or not _are_counts(counts, column in named):
            continue
        if len(np.unique(table[[c.name for c in items]].values, axis=0)) < len(table):
            continue
        cells = math.prod(len(c.levels) or len(np.unique(table[c.name])) for c in items)
        designed = 2 * len(table) >= cells or len(table) ** 2 >= 2 * EXPECTED_REPEATS * cells
        answers = len(items) > 1 and all(c.levels or c.rating for c in items)
        if column in named or (designed and answers and large):
            return str(column.name)
        if answers and len(table) == cells >= 8 and len(column.levels) > 2:
            raise InputError(
                f"Column {column.name!r} may be an item, or the count of each row. Use "
                f"weights={column.name!r} for counts, or cg.Counts.from_rows(data) for an item."
            )
    return None


def _are_counts(values: Array, shares: bool = False) -> bool:
    return bool(
        (values >= 0).all() and np.isfinite(values).all() and (shares or not (values % 1).any())
    )


def two_way(data: Any, table: Table) -> Table | None:
    """If `table` is a two-way table of counts, its cells as weighted rows of two items.

    Raises InputError if it may be one, but has no labels to tell.
    """
    if not 2 <= len(table) <= MAX_ANSWERS + 1 or table.weights is not None:
        return None
    table = table.whole()
    labelled = table.names[0] in table.levels or table.columns[0].kind == "label"
    labelled |= isinstance(table.names[0], str) and _are_numbered(table.names[1:]) and table.p > 2
    body = table.without(table.names[:1]) if labelled else table
    if body.levels or not 2 <= body.p <= MAX_ANSWERS + 1 or not _are_counts(body.values):
        return None
    axes = [getattr(axis, "name", None) for axis in getattr(data, "axes", ())]
    crossed = len(axes) == 2 and None not in axes
    rows = table.sheet().cells[0].labels() if labelled else table.index
    worded = rows is not None and (labelled or isinstance(rows[0], str))
    if not crossed and (body.values.max() <= MAX_ORDERED or len(np.unique(body.values)) <= 2):
        return None
    if crossed or (worded and len(set(rows)) == len(rows) and _are_levels(rows, body)):
        first = table.names[0] if labelled and table.names[0] != "column 1" else "row"
        return crosstab_rows(
            body.values,
            getattr(data, "axes", None) if crossed else None,
            (rows, body.names),
            axes if crossed else (first, "column"),
        )
    if max(body.shape) <= MAX_ORDERED and not (isinstance(data, Table) and table.pinned):
        raise InputError(
            "This may be a two-way table of counts, or a few rows. For a table, pass "
            "cg.Counts(table); for rows, cg.Counts.from_rows(rows) or "
            "cg.Covariance.from_rows(rows)."
        )
    return None


def _are_numbered(names: Any) -> bool:
    return all(str(name).isdecimal() for name in names)


def _are_levels(rows: Any, body: Table) -> bool:
    """Whether the labels of a table of whole numbers are those of two items."""
    sides = ([x for x in side if not SUMMARY.fullmatch(str(x))] for side in (rows, body.names))
    return len(body) <= body.p + 1 or all(map(plain_order, sides))


def crosstab_rows(counts: Array, axes: Any, labels: Any, names: Any) -> Table:
    """The cells of a two-way table, without its margins, as weighted rows.

    pandas' `axes`, if there are any, may declare the order of the `labels`.
    """
    cells = []
    for side in (0, 1):
        words, sums = list(labels[side]), counts.sum(axis=1 - side)
        margin = np.isclose(2 * sums[-1], sums.sum()) and SUMMARY.fullmatch(str(words[-1]))
        if margin:
            words, counts = words[:-1], np.delete(counts, -1, axis=side)
        each = Cells.of(words)
        if axes is not None and getattr(axes[side], "ordered", False):
            order = tuple(word for word in axes[side].categories if word in words)
            each = each._replace(declared=Column.of_levels(side, "ordered", order, "category"))
        cells.append(each)
    places = np.indices(counts.shape).reshape(2, -1)
    cells = [each._replace(values=each.values[at]) for each, at in zip(cells, places, strict=True)]
    table = from_sheet(Sheet(tuple(names), cells), Declared(), pinned=True)
    notices = ("Read the data as a two-way table of counts.",)
    return replace(table.weighted(counts.ravel()), suspects=(), notices=notices)


def holds_items(data: Any, weights: Any = None) -> bool:
    """Whether each column holds words or two numbers, or the data is a table of counts."""
    try:
        table = first_rows(data)
    except InputError:
        return False  # Reading the rows as numbers gives the error that names the cell.
    if is_lazy(data) and not len(table):
        table = to_table(data.blocks[0].compute())
    if not table.levels and looks_like_covariance(table.values) and table.index is None:
        return False
    count = weight_column(weights) or (count_column(table) if weights is None else None)
    if weights is None and count is None and two_way(data, table) is not None:
        return True
    tallied = table.weights is not None and table.pinned and not isinstance(data, Table)
    most = MAX_ANSWERS if tallied or (count and weights is None) else 2
    for j, column in enumerate(table.columns):
        values = table.values[:, j]
        if column.name in table.levels or column.name == count or column.kind == "label":
            continue
        if len(column.levels or np.unique(values[~np.isnan(values)])) > most:
            return False
    return not looks_like_covariance(table.values)
