"""Dask arrays and frames as a source of parts. Dask's own scheduler does all the running."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import dask
import dask.array as da
import numpy as np

from cvxgrad.data.convert import column_names, is_dask
from cvxgrad.data.names import matches_by_name, positions, require_width
from cvxgrad.data.rows import fold_in_pairs
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name


def partitions(data: Any, weights: Any = None) -> tuple[Any, Callable[..., Any]]:
    """The `Source` for a Dask collection, with optional weights, one for each row."""
    data = _by_rows(data)
    parts = list(zip(_parts(data))) if weights is None else _weighted(data, weights)
    fold = partial(_fold, parts)
    if _is_array(data):  # It loses no column, so none of its rows need be read to show them.
        return np.empty((0, data.shape[1]), data.dtype), fold
    computed = (part.compute() for part in _parts(data))
    return next(filter(len, computed), data._meta), fold


def _fold(parts: list[Any], function: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
    step, join = dask.delayed(function), dask.delayed(merge)
    return fold_in_pairs(parts, lambda index, part: step(index, *part), join).compute()


def map_partitions(
    function: Callable[[Any], Array], rows: Any, names: Sequence[Name], like: Array
) -> Any:
    """A lazy Dask array of `function` of each partition. Its rows are like those of `like`.

    Of a frame that has the columns `names`, no others are read.
    """
    rows, own = _by_rows(rows), column_names(rows)
    if own is not None and matches_by_name(own, names):
        rows = rows[[rows.columns[j] for j in positions(own, names)]]
    require_width(rows.shape[1], names)
    sizes = rows.chunks[0] if _is_array(rows) else repeat(np.nan)
    parts = zip(map(dask.delayed(function), _parts(rows)), sizes, strict=False)
    return da.concatenate([da.from_delayed(x, (n, *like.shape[1:]), like.dtype) for x, n in parts])


def _parts(data: Any, optimize: bool = True) -> list[Any]:
    parts = data.to_delayed(optimize_graph=optimize)
    return list(parts.ravel()) if _is_array(data) else parts


def _weighted(data: Any, weights: Any) -> list[Any]:
    """The parts, each with its own weights."""
    if not is_dask(weights) and _is_array(data):
        weights = da.asarray(np.asarray(weights))
    # Dask's optimiser joins the partitions of a file by how many of its columns are read.
    parts, shares = _parts(data, optimize=_is_array(data)), []
    if is_dask(weights) and _is_array(weights) == _is_array(data) and _ndim(weights) == 1:
        if not _is_array(data) or np.isnan(data.shape[0]):
            shares = _parts(weights, optimize=_is_array(data))
        elif weights.shape == data.shape[:1]:
            shares = _parts(weights.rechunk(data.chunks[:1]))
    if len(shares) != len(parts):
        raise InputError(
            "The weights of a Dask array are an array with one for each row. Those of a Dask frame "
            "are the name of a column, or a Dask series with the same partitions."
        )
    return list(zip(parts, shares, strict=True))


def _is_array(data: Any) -> bool:
    return isinstance(data, da.Array)


def _ndim(data: Any) -> int:
    """0 unless it is Dask's own array, frame or series. A `Delayed` has every attribute."""
    return getattr(data, "ndim", 0) if hasattr(type(data), "to_delayed") else 0


def _by_rows(data: Any) -> Any:
    """A frame, or an array (n, p) whose chunks span all the columns."""
    if _ndim(data) not in (1, 2) or (_is_array(data) and data.dtype.names):
        raise InputError("Expected a Dask frame, or a plain Dask array of rows and columns.")
    if not _is_array(data):
        return data.to_frame() if data.ndim == 1 else data
    if np.isnan(data.shape[1:]).any():
        raise InputError("The number of columns is unknown. Call compute_chunk_sizes() first.")
    return data[:, None] if data.ndim == 1 else data.rechunk({1: -1})
