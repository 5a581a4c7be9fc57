"""New rows, matched to the columns of a fit."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.data.cleaning import without_gaps
from cvxgrad.data.columns import Column
from cvxgrad.data.convert import column_names, is_dask
from cvxgrad.data.levels import Levels, level_codes
from cvxgrad.data.memory import Table, is_lazy, to_table
from cvxgrad.data.names import matches_by_name, require_width
from cvxgrad.data.patterns import code_items, recode
from cvxgrad.data.rows import BLOCK_ROWS
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.threads import one_thread

Columns = Sequence[Name] | Sequence[Column]
REMEDY = "Fill it in, or leave the row out."


def aligned_table(rows: Any, columns: Columns, missing: str, unknown: float | None = None) -> Table:
    """`align`, as a Table that keeps the rows' weights and places."""
    table = _matched(rows, _names(columns))
    fitted = dict(zip(table.names, columns, strict=True))
    scores = {name: _scores(table.known[name], fitted[name], unknown) for name in table.levels}
    known = {column.name: column for column in columns if isinstance(column, Column)}
    table = replace(table.with_scores(scores), known=known, suspects=())
    return without_gaps(table, missing, REMEDY)


def _names(columns: Columns) -> tuple[Name, ...]:
    return tuple(column.name if isinstance(column, Column) else column for column in columns)


def _matched(rows: Any, names: tuple[Name, ...]) -> Table:
    if is_lazy(rows):
        raise InputError("This needs its rows in memory. Pass them a part at a time.")
    rows = _as_batch(rows, names)
    table = to_table(rows, wanted=names if matches_by_name(column_names(rows), names) else None)
    require_width(table.p, names)
    return table.renamed(names)


def _scores(own: Column, fitted: Name | Column, unknown: float | None) -> Array:
    """The numbers for the labels of a column: those that the `fitted` column gave them."""
    if isinstance(fitted, Column) and fitted.levels and fitted.scores != own.levels:
        codes = level_codes(own.levels, fitted.levels, own.name, None if unknown is None else -1)
        return np.append(fitted.scores, unknown or 0.0)[codes]
    for label in own.levels:
        if isinstance(label, str):
            raise InputError(f"Column {own.name!r} holds the text {label!r}, where numbers belong.")
    return np.array(own.levels, dtype=float)


def _as_batch(rows: Any, names: tuple[Name, ...]) -> Any:
    """A single row as a batch of one. For a model of one column, a flat sequence is that column."""
    is_series = hasattr(rows, "keys") and _is_flat(rows)
    if is_series and len(names) > 1 and matches_by_name(tuple(rows.keys()), names):
        rows = rows.to_dict()
    if isinstance(rows, Mapping):
        return {name: np.atleast_1d(cells) for name, cells in rows.items()}
    if isinstance(rows, numbers.Real):
        return [[rows]]
    flat = all(map(np.isscalar, rows)) if isinstance(rows, list | tuple) else _is_flat(rows)
    return [list(rows)] if flat and len(names) > 1 else rows


def _is_flat(rows: Any) -> bool:
    return len(getattr(rows, "shape", ())) == 1 and column_names(rows) is None


def align(
    rows: Any, columns: Columns, missing: str = "raise", unknown: float | None = None
) -> Array:
    """New rows as an array (n, p) in the order of `columns`, which are names or a fit's `Column`s.

    Frames match by name, and may have other columns. Arrays match by position, and one row may be
    flat. Labels become their scores, and one that is no level becomes `unknown`. Raises InputError
    if that is None, for infinities, and for NaN unless `missing` is "keep".
    """
    return aligned_table(rows, columns, missing, unknown).values


def map_rows(
    function: Callable[[Array], Array],
    rows: Any,
    columns: Columns,
    size: int = BLOCK_ROWS,
    **options: Any,
) -> Any:
    """`function`, from (k, p) to (k,) or (k, m), over blocks of `align(rows, columns, **options)`.

    The result is a numpy array, or for a Dask collection a Dask array that is not yet computed.
    """

    def apply(part: Any) -> Array:
        values = align(part, columns, **options)
        starts = range(0, max(len(values), 1), size)
        with one_thread():
            return np.concatenate([function(values[start : start + size]) for start in starts])

    if not is_dask(rows):
        return apply(rows)
    from cvxgrad.data.dask_source import map_partitions

    return map_partitions(apply, rows, _names(columns), apply(np.ones((1, len(columns)))))


def map_codes(
    function: Callable[[Array], Array], rows: Any, names: Sequence[Name], levels: Sequence[Levels]
) -> Any:
    """As `map_rows`, from the items' codes (k, p) to (k,). An unknown label is an InputError."""

    def apply(part: Any) -> Array:
        table = without_gaps(_matched(part, tuple(names)), "raise", REMEDY)
        return function(recode(*code_items(table.select(names)), levels, names))

    if not is_dask(rows):
        return apply(rows)
    from cvxgrad.data.dask_source import map_partitions

    return map_partitions(apply, rows, names, np.empty(0))
