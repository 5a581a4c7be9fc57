"""Telling rows of items, long tables of counts and two-way tables from rows of measurements."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxgrad.data.columns import MAX_ORDERED
from cvxgrad.data.convert import is_tally, row_index
from cvxgrad.data.kinds import MAX_ANSWERS
from cvxgrad.data.lazy import in_parts
from cvxgrad.data.levels import plain_order
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.data.memory import Table, is_lazy, to_table
from cvxgrad.data.names import is_unnamed
from cvxgrad.data.totals import SUMMARY
from cvxgrad.data.weights import weight_column
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

COUNT_NAMES = ("count", "counts", "freq")
POSSIBLE_COUNT_NAMES = ("frequency", "n")  # These may be items, unless no row is repeated.
REPEATS = 10  # Rows with no repeat, where people would give this many, are cells.


def first_rows(data: Any) -> Table:
    """All the rows of data in memory, and the first part of any other."""
    return in_parts(data).head if is_lazy(data) else to_table(data)


def count_column(table: Table) -> str | None:
    """The column that makes `table` a long table of counts, if there is one.

    That is a column with one of the usual names, or the only one with large numbers, when the
    others are items that run through their combinations once each.
    """
    if table.weights is not None or is_unnamed(table.names) or table.p < 2:
        return None
    table = table.whole()
    numeric = [column for column in table.columns if column.name not in table.levels]
    by_name = {str(column.name).casefold(): column for column in numeric}
    if certain := [by_name[name] for name in COUNT_NAMES if name in by_name]:
        return str(certain[0].name)
    named = [by_name[name] for name in POSSIBLE_COUNT_NAMES if name in by_name]
    large = [c for c in numeric if c.kind == "measurement" or max(c.scores or [0]) > MAX_ANSWERS]
    if not numeric or (not named and len(large) > 1):
        return None
    column = (named or large or numeric[-1:])[0]
    counts = table[column.name]
    items = [c for c in table.columns if c is not column and c.kind != "label"]
    if not items or not (counts > 1).any() or not (named or _are_counts(counts)):
        return None
    if len(np.unique(table[[c.name for c in items]].values, axis=0)) < len(table):
        return None
    if named:
        return str(column.name)
    cells = math.prod(len(c.levels) or MAX_ANSWERS for c in items)
    if len(items) < 2 or not (2 * len(table) >= cells or len(table) ** 2 >= 2 * REPEATS * cells):
        return None
    if not large and len(table) == cells >= 8 and len(column.levels) > 2:
        raise InputError(
            f"Column {column.name!r} may be an item, or the count of each row. Use "
            f"weights={column.name!r} for counts, or cg.Counts.from_rows(data) for an item."
        )
    return str(column.name) if large else None


def _are_counts(values: Array) -> bool:
    return bool(np.isfinite(values).all() and (values >= 0).all() and not (values % 1).any())


def is_crosstab(data: Any) -> bool:
    """Whether this is a pandas frame whose axes both have names, as those of a crosstab have."""
    axes = (
        data.axes if row_index(data) is not None and not isinstance(data, Mapping | Table) else ()
    )
    return len(axes) == 2 and all(axis.name is not None for axis in axes)


def two_way(data: Any, table: Table) -> Any:
    """If `table` is a two-way table of counts, the `tally` of its cells; or else None.

    Raises InputError if it may be one, but has no labels to tell.
    """
    if not 2 <= len(table) <= MAX_ANSWERS + 1 or table.weights is not None:
        return None
    table = table.whole()
    corner, *others = table.names
    numbered = isinstance(corner, str) and all(str(name).isdecimal() for name in others)
    labelled = (
        corner in table.levels or table.kinds[corner] == "label" or (numbered and table.p > 2)
    )
    body = table.without([corner]) if labelled else table
    if body.levels or not 2 <= body.p <= MAX_ANSWERS + 1 or not _are_counts(body.values):
        return None
    if is_crosstab(data):
        return tally(data)
    answers = body.values.max() <= MAX_ORDERED or len(np.unique(body.values)) <= 2
    codes, labels = table.labelled(0)
    rows = [(*labels, None)[code] for code in codes] if labelled else table.index
    if rows is not None and (labelled or isinstance(rows[0], str)) and len(set(rows)) == len(rows):
        sides: Any = (
            [x for x in side if not SUMMARY.fullmatch(str(x))] for side in (rows, body.names)
        )
        ordered = all(map(plain_order, sides))
        if (ordered and isinstance(rows[0], str)) or (
            not answers and (ordered or len(body) <= body.p + 1)
        ):
            import pandas as pd

            index = pd.Index(rows, name=corner if labelled and corner != "column 1" else None)
            return tally(pd.DataFrame(body.values, index, body.names))
    if answers:
        return None
    if max(body.shape) <= MAX_ORDERED and not (isinstance(data, Table) and table.pinned):
        raise InputError(
            "This may be a two-way table of counts, or a few rows. For a table, pass "
            "cg.Counts(table); for rows, cg.Counts.from_rows(rows) or "
            "cg.Covariance.from_rows(rows)."
        )
    return None


def tally(frame: Any) -> Any:
    """A two-way pandas frame without its margins, as `value_counts` would give it."""
    import pandas as pd

    for _ in frame.axes:
        if SUMMARY.fullmatch(str(frame.index[-1])) and np.allclose(2 * frame.iloc[-1], frame.sum()):
            frame = frame.iloc[:-1]
        frame = frame.T
    names = [frame.index.name or "row", frame.columns.name or "column"]
    index = pd.MultiIndex.from_product(frame.axes, names=names)
    return pd.Series(frame.to_numpy().ravel(), index, name="count")


def holds_items(data: Any, weights: Any = None) -> bool:
    """Whether each column holds words or two numbers, or the data is a table of counts."""
    try:
        table = first_rows(data)
        if not len(table) and hasattr(data, "blocks"):  # The head of a Dask array has no rows.
            table = to_table(data.blocks[0].compute())
    except InputError:
        return False  # Reading the rows as numbers gives the error that names the cell.
    if is_tally(data) or is_crosstab(data):
        return is_tally(data) or two_way(data, table) is not None
    if looks_like_covariance(table.values):
        return False
    count = count_column(table) if weights is None else None
    if weights is None and count is None and two_way(data, table) is not None:
        return True
    ignored, most = {count, weight_column(weights), *table.levels}, MAX_ANSWERS if count else 2
    return all(
        len(column.levels or np.unique(table.values[:, j])) <= most
        for j, column in enumerate(table.columns)
        if column.name not in ignored and column.kind != "label"
    )
