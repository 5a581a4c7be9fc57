"""Arrays, lists and frames, as one array of numbers or as a `Sheet` of cells."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cvxgrad.data.cells import Cells, Sheet
from cvxgrad.data.columns import Column
from cvxgrad.data.names import as_names, positions
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name


def is_dask(data: Any) -> bool:
    """xarray's objects have a `__dask_graph__` even when they are in memory, so Dask is asked."""
    dask = sys.modules.get("dask") if hasattr(type(data), "__dask_graph__") else None
    return dask is not None and dask.is_dask_collection(data)


def column_names(data: Any) -> tuple[Name, ...] | None:
    """The names that a Table, a frame, a mapping or a structured array gives its columns."""
    if isinstance(data, np.ndarray):
        names: Any = data.dtype.names
    elif isinstance(data, Mapping):
        names = list(data)
    elif _is_records(data):
        names = list(data[0])
    elif hasattr(type(data), "reduce_tables"):
        return data.names
    elif hasattr(data, "collect_schema"):
        names = data.collect_schema().names()
    else:
        arrow = hasattr(type(data), "column_names")
        names = getattr(data, "column_names" if arrow else "columns", None)
    return None if names is None else as_names(names, len(names))


def _is_records(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(row, Mapping) for row in data)


def row_index(data: Any) -> Any:
    """The pandas index of a frame or a Series, or of the first Series in a mapping; or None."""
    if isinstance(data, Mapping):
        return next((index for index in map(row_index, data.values()) if index is not None), None)
    index = getattr(data, "index", None)
    return index if hasattr(index, "get_indexer") else None


def matched(cells: Any, index: Any, what: str) -> Any:
    """A Series in the order of `index`. Anything without an index is matched by position."""
    own = row_index(cells)
    if own is None or index is None or own.equals(index):
        return cells
    if not own.is_unique or not index.isin(own).all():
        raise InputError(
            f"The index of {what} does not match that of the rows. Give both the same index, or "
            "match them by position with .to_numpy()."
        )
    return cells.reindex(index)


def is_tally(data: Any) -> bool:
    """Whether this is a Series of counts by level, as `value_counts` and `size` give."""
    index = row_index(data)
    if index is None or getattr(data, "ndim", 2) != 1:
        return False
    if data.name is None:
        return index.nlevels > 1 and data.dtype.kind == "i"
    return data.name in ("count", "proportion") and any(name is not None for name in index.names)


def convert(data: Any, wanted: Sequence[Name] | None = None) -> Sheet | dict[str, Any]:
    """The cells of `data`, or if all are plain numbers, the fields of a Table.

    Of a frame, only the `wanted` columns are read. An array of floats is not copied.
    """
    names = column_names(data)
    if _is_records(data):
        data = {key: [row.get(key) for row in data] for key in data[0]}
    if names is None and hasattr(data, "to_frame"):
        return _from_frame(data.to_frame(), (0,), [0])
    if names is None:
        array = _as_array(data)
        names = as_names(None, array.shape[1])
        if array.dtype.kind in "fiu":
            return _numbers(array, names, names if array.dtype.kind != "f" else ())
        return Sheet(names, list(map(array_cells, array.T, names)))
    chosen = list(range(len(names))) if wanted is None else positions(names, wanted)
    kept = tuple(names[j] for j in chosen)
    if not isinstance(data, np.ndarray | Mapping):
        return _from_frame(data, kept, chosen)
    keys, index = list(data if isinstance(data, Mapping) else names), row_index(data)
    columns = (matched(data[keys[j]], index, f"column {keys[j]!r}") for j in chosen)
    return Sheet(kept, list(map(_any_cells, columns, kept)))


def _numbers(array: Array, names: tuple[Name, ...], integers: Any) -> dict[str, Any]:
    known = {name: Column(name, "unexamined", dtype="int") for name in integers}
    return {"values": array.astype(float, copy=False), "names": names, "known": known}


def _as_array(data: Any) -> Array:
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise InputError(f"{str(data)!r} is not data. To read a file, use cg.read_table(path).")
    if hasattr(data, "toarray"):
        data = data.toarray()
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("The rows have different lengths. Mark a missing cell with NaN.") from None
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.asarray(data, dtype=object)  # Keeps the numbers and NaN among the text.
    if hasattr(data, "filled") and hasattr(data, "mask"):
        array = np.where(data.mask, np.nan if array.dtype.kind in "fiu" else None, array)  # type: ignore[arg-type]
    if array.ndim not in (1, 2):
        found = f"an array of shape {array.shape}" if array.ndim else f"a {type(data).__name__}"
        hint = " For a table of counts, use cg.Counts(table)." if array.ndim else ""
        raise InputError(
            f"Expected rows and columns, as an array or a frame, but got {found}.{hint}"
        )
    return array[:, None] if array.ndim == 1 else array


def _from_frame(data: Any, names: tuple[Name, ...], chosen: list[int]) -> Sheet | dict[str, Any]:
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if chosen != list(range(frame.shape[1])):
        frame = frame[:, chosen]
    dtypes = frame.schema.dtypes()
    if all(dtype.is_numeric() for dtype in dtypes):
        array = np.asarray(frame.to_native())
        if array.dtype.kind in "fiu":
            whole = (name for name, dtype in zip(names, dtypes, strict=True) if dtype.is_integer())
            return _numbers(array, names, whole)
    return Sheet(names, list(map(_series_cells, frame.iter_columns(), names)))


def _any_cells(column: Any, name: Name) -> Cells:
    if hasattr(column, "to_frame"):
        import narwhals.stable.v2 as nw

        return _series_cells(nw.from_native(column, series_only=True), name)
    return array_cells(_as_array(column).ravel(), name)


def array_cells(array: Array, name: Name) -> Cells:
    """The cells of a numpy array of one dimension."""
    kind = array.dtype.kind
    if kind in "fiu":
        return Cells(array.astype(float, copy=False), dtype="float" if kind == "f" else "int")
    if kind == "b":
        return Cells(array.astype(np.intp), [False, True], "bool")
    if kind in "Mm":
        dates, codes = np.unique(array, return_inverse=True)
        return Cells(codes, dates.astype(str).tolist(), "date")
    if kind not in "OUST":
        raise InputError(f"Column {name!r} holds {array.dtype} values, not real numbers.")
    try:
        return Cells.of(array.tolist())
    except TypeError:  # Lists and the like cannot be hashed.
        return Cells.of(list(map(str, array.tolist())))


def _series_cells(series: Any, name: Name) -> Cells:
    """The cells of a narwhals series, with the order that it declares."""
    import narwhals.stable.v2 as nw
    import pyarrow as pa

    from cvxgrad.data.arrow import arrow_cells

    if series.dtype.is_integer():  # Arrow has none of 128 bits.
        return Cells(series.cast(nw.Float64).to_numpy(), dtype="int")
    native, enum = series.to_native(), series.dtype == nw.Enum
    if "IntervalIndex" in str(type(getattr(getattr(native, "dtype", None), "categories", None))):
        series = nw.from_native(native.cat.rename_categories(str), series_only=True)  # From `cut`.
    try:
        column = series.to_arrow()
        return arrow_cells(column, enum or getattr(column.type, "ordered", False))
    except (pa.ArrowException, OverflowError, TypeError):  # Mixed, complex or sparse cells.
        return array_cells(series.to_numpy(), name)
