"""The data of a `Likelihood`, which stays in the type that the user gave."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from cvxgrad.data.cleaning import dropped_notice, prepare
from cvxgrad.data.convert import column_names, matched, row_index
from cvxgrad.data.table import Table, is_lazy
from cvxgrad.data.weights import unwrapped, weight_column
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_choice

# Whether a function reads a column is tried on at most this many rows.
TRIAL_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Sample:
    """`data` as the function receives it, with the weights of its `count` rows.

    Rows are the first axis of an array, a sparse matrix, a frame, a `Table` or a list, or of each
    of those in a tuple or a dictionary. For anything else `count` is None.
    """

    data: Any
    count: int | None
    weights: Array | None = None
    survey: bool = False
    notices: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.count or 0

    @property
    def n(self) -> float | None:
        """The number of rows, or the sum of their weights."""
        return self.count if self.weights is None else float(self.weights.sum())

    @property
    def frequencies(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def names(self) -> tuple[Name, ...]:
        return _names(self.data)

    @property
    def values(self) -> Array:
        """Numbers (n, k) that are equal for equal rows."""
        return np.column_stack([_numbers(cells) for _, cells in _columns(self.data)])

    def take(self, rows: Array) -> Self:
        """The rows at these indices, or under this mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, data=_taken(self.data, rows), count=len(rows), weights=weights)


def as_sample(data: Any, missing: str, weights: Any, read: Callable[[Any], Any]) -> Sample:
    """Apply the weights, and the rule for missing cells in the columns that matter.

    `read(data)` gives what the user's function makes of some data, in a form that can be compared.
    """
    require_choice("missing", missing, ("raise", "drop", "keep"))
    if isinstance(data, Sample):
        return data
    if is_lazy(data) or isinstance(data, str):
        raise InputError("A Likelihood needs its data in memory. Read it with cg.read_table.")
    sample = _weighted(_aligned(data), weights, "drop" if missing == "drop" else "keep")
    if sample.count is not None and missing != "keep":
        sample = _without_gaps(sample, missing, read)
    if sample.count == 0:
        raise InputError(" ".join(("The data has no rows.", *sample.notices)))
    return sample


def _aligned(data: Any) -> Any:
    """The Series in a dictionary are matched by their index."""
    if not isinstance(data, Mapping) or (index := row_index(data)) is None:
        return data
    return {key: matched(cells, index, f"column {key!r}") for key, cells in data.items()}


def _weighted(data: Any, weights: Any, missing: str) -> Sample:
    own = data.declared_weights if isinstance(data, Table) else None
    if own is not None and weights is not None:
        raise InputError("The Table has weights already. Give one set of weights.")
    if own is not None:
        data, weights = replace(data, weights=None, survey=False), own
    elif (name := weight_column(weights)) is not None:
        if name not in _names(data):
            raise InputError(f"The data has no column {name!r} for the weights.")
        cells = dict(_columns(data))[name]
        weights = cells if unwrapped(weights)[1] is None else type(weights)(cells)
        data = _without_column(data, name)
    sample = Sample(data, _count(data), notices=data.notices if isinstance(data, Table) else ())
    if weights is None:
        return sample
    if sample.count is None:
        raise InputError(f"Weights need rows, and this {type(data).__name__} has none.")
    index = row_index(data[0] if isinstance(data, tuple) else data)
    kept = prepare(Table(np.arange(len(sample))[:, None], index=index), missing, weights)
    if len(kept) < len(sample):
        sample = sample.take(kept.values[:, 0].astype(int))
    notices = sample.notices + kept.notices
    return replace(sample, weights=kept.weights, survey=bool(kept.survey), notices=notices)


def _without_gaps(sample: Sample, missing: str, read: Callable[[Any], Any]) -> Sample:
    gaps = {name: mask for name, cells in _columns(sample.data) if (mask := _gaps(cells)).any()}
    if not gaps:
        return sample
    complete = np.flatnonzero(~np.any(list(gaps.values()), axis=0))
    trial = sample.take((complete if len(complete) > 1 else np.arange(len(sample)))[:TRIAL_ROWS])
    gaps = {name: mask for name, mask in gaps.items() if _matters(name, trial.data, read)}
    if not gaps:
        return sample
    if missing == "raise":
        name, mask = next(iter(gaps.items()))
        raise InputError(
            f"{'The data' if name is None else f'Column {name!r}'} has a missing value in row "
            f'{mask.argmax()}. To leave out such rows, use missing="drop"; if your function '
            'deals with them, missing="keep".'
        )
    kept = sample.take(~np.any(list(gaps.values()), axis=0))
    if kept.survey:  # Their sum is the effective number of the rows that are left.
        w = kept.frequencies
        kept = replace(kept, weights=w * w.sum() / (w @ w))
    return replace(kept, notices=(*kept.notices, dropped_notice(len(sample) - len(kept))))


def _matters(name: Any, data: Any, read: Callable[[Any], Any]) -> bool:
    """Whether the function makes anything else of the data once this column is gone."""
    try:
        return name not in _names(data) or read(_without_column(data, name)) != read(data)
    except Exception:  # It is the user's own code, and may fail in any way.
        return True


def _names(data: Any) -> tuple[Name, ...]:
    return data.names if isinstance(data, Table) else column_names(data) or ()


def _members(data: Any) -> Mapping[Any, Any]:
    """Those of a dictionary, or of a tuple by their places. Other data has none."""
    if isinstance(data, tuple):
        return dict(enumerate(data))
    return data if isinstance(data, Mapping) else {}


def _count(data: Any) -> int | None:
    """Single numbers beside the arrays in a tuple or a dictionary are settings, not rows."""
    if members := _members(data):
        counts = set(map(_count, members.values())) - {None}
        return counts.pop() if len(counts) == 1 else None
    if isinstance(data, list):
        return len(data)
    has_rows = hasattr(data, "__getitem__") and len(getattr(data, "shape", ())) > 0
    return int(data.shape[0]) if has_rows else None


def _taken(data: Any, rows: Array) -> Any:
    if isinstance(data, Mapping):
        return {key: _taken(part, rows) for key, part in data.items()}
    if isinstance(data, tuple):
        return getattr(data, "_make", tuple)(_taken(part, rows) for part in data)
    if _count(data) is None:
        return data
    if isinstance(data, list):
        return [data[i] for i in rows]
    if sparse.issparse(data):
        return data.tocsr()[rows].asformat(data.format)
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return data.take(rows) if isinstance(data, Table) or hasattr(data, "num_rows") else data[rows]


def _without_column(data: Any, name: Any) -> Any:
    others = [each for each in _names(data) if each != name]
    if isinstance(data, Mapping):
        return {key: data[key] for key in others}
    if isinstance(data, list):
        return [{key: record[key] for key in others} for record in data]
    return data.select(others) if hasattr(data, "select") else data[others]


def _columns(data: Any) -> Iterator[tuple[Any, Any]]:
    """Arrays with an entry for each row, each with its column's name or its place."""
    if members := _members(data):
        for key, part in members.items():
            for inner, cells in _columns(part):
                yield key if inner is None else (key, inner), cells
    elif _count(data) is None:
        return
    elif names := _names(data):
        for each in names:
            cells = [record[each] for record in data] if isinstance(data, list) else data[each]
            yield each, np.asarray(cells)
    elif isinstance(data, list) and len({np.shape(row) for row in data}) > 1:
        yield None, np.array([repr(row) for row in data])
    else:
        yield None, data if sparse.issparse(data) else np.asanyarray(data)


def _gaps(cells: Any) -> Array:
    """For each row, whether it has a missing cell."""
    if sparse.issparse(cells):
        return np.isnan(_numbers(cells))
    values = np.ma.getdata(cells)
    if values.dtype.kind == "O":
        gaps = np.vectorize(lambda cell: str(cell) in ("None", "nan", "<NA>"), [bool])(values)
    else:
        gaps = np.isnan(values) if values.dtype.kind == "f" else np.zeros(values.shape, dtype=bool)
    gaps |= np.ma.getmask(cells)
    return gaps.any(axis=tuple(range(1, gaps.ndim)))


def _numbers(cells: Any) -> Array:
    if sparse.issparse(cells):
        return cells @ np.random.default_rng(0).random(cells.shape[1])
    if cells.dtype.kind not in "fiub":
        cells = np.unique(cells.astype(str), return_inverse=True)[1]
    return np.asarray(cells, dtype=float).reshape(len(cells), -1)
