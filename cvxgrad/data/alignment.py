"""New rows, matched to the columns of a fit."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.cells import code_items
from cvxgrad.data.cleaning import without_gaps
from cvxgrad.data.convert import column_names, convert, is_dask
from cvxgrad.data.levels import Levels
from cvxgrad.data.names import matches_by_name
from cvxgrad.data.rows import BLOCK_ROWS
from cvxgrad.data.table import Table, is_lazy
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.threads import one_thread


def aligned_table(
    rows: Any, names: Sequence[Name], missing: str, levels: Sequence[Levels] | None = None
) -> Table:
    """The columns `names` of new rows, as in `align`. Text is coded by its column's `levels`."""
    if is_lazy(rows):
        raise InputError("This needs its rows in memory. Pass them a part at a time.")
    names = tuple(names)
    rows = _as_batch(rows, names)
    own = rows.names if isinstance(rows, Table) else column_names(rows)
    wanted = names if matches_by_name(own, names) else None
    if isinstance(rows, Table):
        table = rows if wanted is None else rows.select(wanted)
    else:
        keys = wanted or own or range(len(names))
        values, own, found = convert(rows, wanted, levels and dict(zip(keys, levels, strict=False)))  # type: ignore[arg-type]
        table = Table(values, own, levels=found)
    if table.p != len(names):
        raise InputError(
            f"The rows have {table.p} columns, but the model has {len(names)}: {listing(names)}."
        )
    return without_gaps(table.renamed(names), missing, "Fill it in, or leave the row out.")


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


def align(rows: Any, names: Sequence[Name], missing: str = "raise") -> Array:
    """New rows as an array (n, p) in the order of `names`.

    Frames match by name, and may have other columns. Arrays match by position, and one row may be
    flat. Raises InputError for text, infinities, and NaN unless `missing` is "keep".
    """
    table = aligned_table(rows, names, missing)
    if table.levels:
        raise InputError(f"Column {listing(table.levels)} holds text, where numbers belong.")
    return table.values


def map_rows(
    function: Callable[[Array], Array], rows: Any, names: Sequence[Name], size: int = BLOCK_ROWS
) -> Any:
    """`function`, from (k, p) to (k,) or (k, m), over blocks of the aligned rows.

    The result is a numpy array, or for a Dask collection a Dask array that is not yet computed.
    """
    blockwise = partial(_map_blocks, function, names, size)
    return _on_parts(blockwise, rows, names, lambda: blockwise(np.ones((1, len(names)))))


def map_codes(
    function: Callable[[Array], Array], rows: Any, names: Sequence[Name], levels: Sequence[Levels]
) -> Any:
    """As `map_rows`, from the items' codes (k, p) to (k,). An unknown label is an InputError."""

    def apply(part: Any) -> Array:
        table = aligned_table(part, names, "raise", levels)
        return function(code_items(table, dict(zip(names, levels, strict=True)))[0])

    return _on_parts(apply, rows, names, lambda: np.empty(0))


def _on_parts(
    function: Callable[[Any], Array], rows: Any, names: Sequence[Name], like: Callable[[], Array]
) -> Any:
    if not is_dask(rows):
        return function(rows)
    from cvxgrad.data.dask_source import map_partitions

    return map_partitions(function, rows, names, like())


@one_thread()
def _map_blocks(
    function: Callable[[Array], Array], names: Sequence[Name], size: int, rows: Any
) -> Array:
    values = align(rows, names)
    first = function(values[:size])
    if len(values) <= size:
        return first
    result = np.empty((len(values), *first.shape[1:]), first.dtype)
    result[:size] = first
    for start in range(size, len(values), size):
        result[start : start + size] = function(values[start : start + size])
    return result
