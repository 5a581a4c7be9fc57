"""Dask arrays and frames as a source of parts. Dask's own scheduler does all the running."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import repeat
from typing import Any

import dask
import dask.array as da
import numpy as np

from cvxgrad.data.convert import column_names, is_dask
from cvxgrad.data.names import matches_by_name, positions
from cvxgrad.data.rows import T
from cvxgrad.data.weights import WeightedPart
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

FAN_IN = 8  # Results are merged on the workers, this many at a time.


class Partitions:
    """The `Source` for a Dask collection, with optional weights, one for each row."""

    def __init__(self, data: Any, weights: Any = None) -> None:
        self._data = _by_rows(data)
        self._parts = _parts(self._data) if weights is None else _weighted(self._data, weights)

    def first(self) -> Any:
        """An array loses no column, so none of its rows need be read for this."""
        if _is_array(self._data):
            return np.empty((0, self._data.shape[1]), self._data.dtype)
        parts = (part.compute() for part in _parts(self._data))
        return next((part for part in parts if len(part)), self._data._meta)

    def fold(self, function: Callable[[int, Any], T], merge: Callable[[T, T], T]) -> T:
        step, join = _task(function), _task(lambda *results: reduce(merge, results))
        results = [dask.delayed(_call)(step, index, part) for index, part in enumerate(self._parts)]
        while len(results) > 1:
            groups = (results[start : start + FAN_IN] for start in range(0, len(results), FAN_IN))
            results = [dask.delayed(_call)(join, *group) for group in groups]
        return results[0].compute()


class _Callable:
    """Hides a function from Dask, which would otherwise look for tasks inside it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def _task(function: Callable[..., Any]) -> Any:
    """As a task of its own, a function and the parameters in it are sent only once."""
    return dask.delayed(_Callable(function), traverse=False)


def _call(task: _Callable, *arguments: Any) -> Any:
    return task.function(*arguments)


def map_partitions(
    function: Callable[[Any], Array], rows: Any, names: Sequence[Name], like: Array
) -> Any:
    """A lazy Dask array of `function` of each partition. Its rows are like those of `like`.

    Of a frame that has the columns `names`, no others are read.
    """
    rows, shape = _by_rows(rows), like.shape[1:]
    if _is_array(rows):
        sizes = rows.chunks[0]
    else:
        own = column_names(rows) or ()
        if matches_by_name(own, names):
            rows = rows[[rows.columns[j] for j in positions(own, names)]]
        sizes = repeat(np.nan)
    if rows.shape[1] != len(names):
        raise InputError(
            f"The rows have {rows.shape[1]} columns, but the model has {len(names)}: "
            f"{listing(names)}."
        )
    step = _task(function)
    parts = (dask.delayed(_call)(step, part) for part in _parts(rows))
    sized = zip(parts, sizes, strict=False)
    return da.concatenate([da.from_delayed(part, (n, *shape), like.dtype) for part, n in sized])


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
    return list(map(dask.delayed(WeightedPart), parts, shares))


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
