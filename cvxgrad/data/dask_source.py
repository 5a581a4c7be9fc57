"""Dask arrays and frames as a source of parts. Dask's own scheduler does all the running."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.data.convert import column_names, is_dask
from cvxgrad.data.lazy import Weighted
from cvxgrad.data.names import matches_by_name, positions
from cvxgrad.data.rows import T
from cvxgrad.errors import InputError

FAN_IN = 8  # Results are merged on the workers, this many at a time.


class Partitions:
    """The `Source` for a Dask collection, with optional weights, one for each row."""

    def __init__(self, data: Any, weights: Any = None) -> None:
        self._data = _by_rows(data)
        self._parts = list(
            np.ravel(self._data.to_delayed()) if _is_array(data) else self._data.to_delayed()
        )
        if weights is not None:
            pairs = zip(self._parts, self._split(weights), strict=True)
            self._parts = [dask.delayed(Weighted)(part, share) for part, share in pairs]

    def _split(self, weights: Any) -> list[Any]:
        """The weights in the same partitions as the rows."""
        data = self._data
        if is_dask(weights) and not _is_array(data) and not _is_array(weights):
            if weights.npartitions == data.npartitions:
                return list(weights.to_delayed())
        elif (
            _is_array(data) and not np.isnan(data.shape[0]) and np.shape(weights) == data.shape[:1]
        ):
            return list(da.asarray(weights).rechunk(data.chunks[:1]).to_delayed())
        raise InputError(
            "The weights of a Dask array are an array with one for each row. Those of a Dask frame "
            "are the name of a column, or a Dask series with the same partitions."
        )

    def empty(self) -> Any:
        if _is_array(self._data):
            return np.empty((0, self._data.shape[1]))
        return dict.fromkeys(column_names(self._data) or (), ())

    def first(self) -> Any:
        return self._parts[0].compute()

    def fold(self, function: Callable[[int, Any], T], merge: Callable[[T, T], T]) -> T:
        # As tasks of their own, the functions and the parameters in them are sent only once.
        step, join = (dask.delayed(_Callable(each), traverse=False) for each in (function, merge))
        results = [
            dask.delayed(_apply)(step, index, part) for index, part in enumerate(self._parts)
        ]
        while len(results) > 1:
            groups = (results[start : start + FAN_IN] for start in range(0, len(results), FAN_IN))
            results = [dask.delayed(_merge)(join, *group) for group in groups]
        return results[0].compute()


class _Callable:
    """Hides a function from Dask, which would otherwise look for tasks inside it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def _apply(step: _Callable, index: int, part: Any) -> Any:
    return step.function(index, part)


def _merge(join: _Callable, *results: Any) -> Any:
    return reduce(join.function, results)


def map_partitions(function: Callable[[Any], Array], rows: Any, names: Sequence[Name]) -> Any:
    """A lazy Dask array of `function` of each partition's rows, in the columns `names`."""
    rows = _by_rows(rows)
    if not _is_array(rows):
        own = column_names(rows) or ()
        if matches_by_name(own, names):
            rows = rows[[rows.columns[j] for j in positions(own, names)]]
        rows = rows.astype(float).to_dask_array()
    example = function(np.ones((1, rows.shape[1])))
    return rows.map_blocks(
        function,
        chunks=(rows.chunks[0], *example.shape[1:]),
        drop_axis=[1] if example.ndim == 1 else [],
        new_axis=list(range(2, example.ndim)) or None,
        meta=example[:0],
    )


def map_labels(function: Callable[[Any], Array], rows: Any) -> Any:
    """A lazy Dask array (n,) of `function` of each partition as it is, with any text in it."""
    rows = _by_rows(rows)
    if _is_array(rows):
        return rows.map_blocks(function, drop_axis=1, meta=np.empty(0))
    parts = map(dask.delayed(function), rows.to_delayed())
    return da.concatenate([da.from_delayed(part, (np.nan,), float) for part in parts])


def _is_array(data: Any) -> bool:
    return isinstance(data, da.Array)


def _by_rows(data: Any) -> Any:
    """A frame, or an array (n, p) whose chunks span all the columns."""
    if getattr(data, "ndim", None) not in (1, 2):
        raise InputError("Expected a Dask frame, or a Dask array of rows and columns.")
    if not _is_array(data):
        return data.to_frame() if data.ndim == 1 else data
    return data[:, None] if data.ndim == 1 else data.rechunk({1: -1})
