"""Arrays, lists and frames as one array of floats, with text coded by its levels."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvxgrad.data.levels import Label, Levels, level_codes, require_order
from cvxgrad.data.names import as_names, positions
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name


class Converted(NamedTuple):
    values: Array
    names: tuple[Name, ...]
    levels: dict[Name, Levels]


def is_dask(data: Any) -> bool:
    """xarray's objects have a `__dask_graph__` even when they are in memory, so Dask is asked."""
    dask = sys.modules.get("dask") if hasattr(type(data), "__dask_graph__") else None
    return dask is not None and dask.is_dask_collection(data)


def column_names(data: Any) -> tuple[Name, ...] | None:
    """The names that a frame, a mapping or a structured array gives its columns."""
    if isinstance(data, np.ndarray):
        names: Any = data.dtype.names
    elif isinstance(data, Mapping):
        names = list(data)
    elif _is_records(data):
        names = list(data[0])
    elif hasattr(data, "collect_schema"):
        names = data.collect_schema().names()
    else:
        names = getattr(
            data, "column_names" if hasattr(type(data), "column_names") else "columns", None
        )
    return None if names is None else as_names(names, len(names))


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


def _is_records(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(row, Mapping) for row in data)


def convert(
    data: Any,
    wanted: Sequence[Name] | None = None,
    levels: Mapping[Name, Sequence[Label]] | None = None,
) -> Converted:
    """`data` as floats (n, p), with NaN for missing cells; of a frame, only the `wanted` columns.

    Text is an InputError if `levels` is None. Otherwise it is coded 0, 1, 2, ... in the order that
    `levels` gives, or the frame declares, or the labels imply.
    """
    names = column_names(data)
    if _is_records(data):
        data = {key: [row.get(key) for row in data] for key in data[0]}
    if names is None:
        array = _as_array(data)
        names = as_names(None, array.shape[1])
        if array.dtype.kind in ("fiub" if levels is None else "fiu"):
            return Converted(array.astype(float, copy=False), names, {})
        return _from_columns([(column, None) for column in array.T], names, levels)
    chosen = list(range(len(names))) if wanted is None else positions(names, wanted)
    names = tuple(names[j] for j in chosen)
    if isinstance(data, np.ndarray | Mapping):
        keys = list(data if isinstance(data, Mapping) else data.dtype.names or ())
        index = row_index(data)
        cells = (matched(data[keys[j]], index, f"column {keys[j]!r}") for j in chosen)
        return _from_columns([(_as_array(each).ravel(), None) for each in cells], names, levels)
    return _from_frame(data, chosen, names, levels)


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


def _from_frame(
    data: Any,
    chosen: list[int],
    names: tuple[Name, ...],
    levels: Mapping[Name, Sequence[Label]] | None,
) -> Converted:
    import narwhals as nw

    frame = nw.from_native(data)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if chosen != list(range(len(frame.columns))):
        frame = frame[:, chosen]
    if all(dtype.is_numeric() for dtype in frame.schema.values()):
        array = np.asarray(frame.to_native())
        if array.dtype.kind in "fiu":
            return Converted(array.astype(float, copy=False), names, {})
    columns = []
    for series in frame.iter_columns():
        cells = series.to_numpy()
        if cells.dtype.kind == "O":
            cells = np.where(series.is_null().to_numpy(), None, cells)
        declared = None
        if nw.is_ordered_categorical(series):
            declared = (
                series.dtype.categories if series.dtype == nw.Enum else series.cat.get_categories()
            )
        columns.append((cells, declared))
    return _from_columns(columns, names, levels)


def _from_columns(
    columns: Sequence[tuple[Array, Any]],
    names: tuple[Name, ...],
    levels: Mapping[Name, Sequence[Label]] | None,
) -> Converted:
    """Each column comes with its declared levels, or None."""
    if len({len(cells) for cells, _ in columns}) > 1:
        raise InputError("The columns have different lengths. Mark a missing cell with NaN.")
    values = np.empty((len(columns[0][0]) if columns else 0, len(columns)), order="F")
    found = {}
    for j, (name, (cells, declared)) in enumerate(zip(names, columns, strict=True)):
        if cells.dtype.kind not in "fiubOUST":
            raise InputError(
                f"Column {name!r} holds {cells.dtype} values, not real numbers. Leave it out."
            )
        order = None if levels is None else levels.get(name, declared)
        if cells.dtype.kind in "fiub" and order is None:
            values[:, j] = cells
            if cells.dtype.kind == "b" and levels is not None:
                found[name] = (False, True)
            continue
        values[:, j], labels = _from_cells(cells, name, order, text=levels is not None)
        if labels:
            found[name] = labels  # type: ignore[assignment]
    return Converted(values, names, found)  # type: ignore[arg-type]


def _from_cells(cells: Array, name: Name, order: Any, *, text: bool) -> tuple[Array, Levels]:
    """A column of Python objects as numbers, or as codes with their levels."""
    index: dict[Label | None, int] = {}
    few, spread = (cells, ...) if cells.dtype.kind in "OUST" else np.unique_inverse(cells)
    codes = np.array([index.setdefault(_label(cell), len(index)) for cell in few.tolist()], int)
    codes = codes[spread]
    labels = [label for label in index if label is not None]
    words = [label for label in labels if not _is_number(label)]
    if order is None and not words:
        numbers = np.array([np.nan if label is None else float(label) for label in index])
        return numbers[codes], ()
    if order is None and (not text or len(words) < len(labels)):
        row = int(np.argmax(codes == index[words[0]]))
        raise InputError(
            f"Column {name!r} holds the text {words[0]!r} in row {row}, where a number belongs. "
            "Correct the cell, or leave the column out."
        )
    levels = require_order(labels, name) if order is None else as_levels(order)
    numbers = np.full(len(index), np.nan)
    numbers[[index[label] for label in labels]] = level_codes(labels, levels, name)
    return numbers[codes], levels


def as_levels(labels: Any) -> Levels:
    """Labels as plain Python values."""
    return tuple(label for label in map(_label, labels) if label is not None)


def _label(cell: Any) -> Label | None:
    if isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    if isinstance(cell, int | float):
        return cell if cell == cell else None
    return (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip() or None


def _is_number(label: Label) -> bool:
    try:
        float(label)
    except (ValueError, OverflowError):
        return False
    return "_" not in str(label)
