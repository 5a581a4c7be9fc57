"""`Table`, rows in memory, and the one way in which a user's data becomes one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.data.convert import column_names, convert, is_dask
from cvxgrad.data.levels import Label, Levels
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.data.names import as_names, is_unnamed, positions, quoted
from cvxgrad.data.rows import BLOCK_ROWS, Rows, T, whole
from cvxgrad.errors import InputError

MISSING = ("raise", "drop", "keep", "em")


@dataclass(frozen=True, eq=False, repr=False)
class Table(Rows):
    """Rows of numbers with named columns.

    `values` is (n, p), with NaN for a missing cell, and `weights` are frequencies. A column that
    is a key of `levels` holds the codes 0, 1, 2, ... of those labels. `notices` say what was done
    to the input, `dropped` counts the rows lost to missing cells, and `lines` are the rows' line
    numbers if they come from a file.
    """

    values: Array
    names: tuple[Name, ...] = ()
    weights: Array | None = None
    levels: dict[Name, Levels] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    dropped: int = 0
    lines: Array | None = None

    def __post_init__(self) -> None:
        values = np.asarray(self.values, dtype=float)
        if values.ndim != 2:
            raise InputError(f"A Table has rows and columns, not the shape {values.shape}.")
        names = None if self.names is None or len(self.names) == 0 else self.names
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "names", as_names(names, values.shape[1]))

    def __repr__(self) -> str:
        return "\n".join([f"Table of {len(self)} rows: {quoted(self.names)}", *self.notices])

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __getitem__(self, key: Name | Sequence[Name]) -> Any:
        """One column as an array, or a list of columns as a Table."""
        return self.select([key]).values[:, 0] if isinstance(key, str | int) else self.select(key)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def n(self) -> float:
        return len(self) if self.weights is None else whole(np.sum(self.weights))

    @property
    def frequencies(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def select(self, names: Iterable[Name]) -> Self:
        chosen = positions(self.names, names)
        if chosen == list(range(self.p)):
            return self
        kept = tuple(self.names[j] for j in chosen)
        levels = {name: self.levels[name] for name in kept if name in self.levels}
        return replace(self, values=self.values[:, chosen], names=kept, levels=levels)

    def take(self, rows: Any) -> Self:
        """The rows at these indices, or under this mask."""
        weights, lines = (
            None if each is None else each[rows] for each in (self.weights, self.lines)
        )
        return replace(self, values=self.values[rows], weights=weights, lines=lines)

    def thinned(self, size: int) -> "Table":
        return self if len(self) <= size else self.take(np.arange(size) * len(self) // size)

    def reduce_tables(self, function: Callable[["Table"], T], merge: Callable[[T, T], T]) -> T:
        return function(self)

    def to_frame(self) -> Any:
        """A pandas frame, in which coded columns are ordered categoricals."""
        import pandas as pd

        frame = pd.DataFrame(self.values, columns=list(self.names))
        for name, levels in self.levels.items():
            codes = frame[name].fillna(-1).astype(int)
            frame[name] = pd.Categorical.from_codes(codes, list(levels), ordered=True)
        return frame

    def place(self, row: int) -> str:
        """A row as its user knows it."""
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def as_table(data: Any, *, missing: str = "raise", weights: Any = None) -> Table:
    """At least two rows of finite numbers, from an array, a list, a frame or a Table.

    `missing` is "raise", "drop" or "keep". `weights` are frequencies, or the name of the column
    that holds them. Raises InputError, naming the place, for anything else.
    """
    if is_dask(data) or (isinstance(data, Rows) and not isinstance(data, Table)):
        raise InputError(
            "This needs all its rows in memory, and cvxgrad does not gather them. "
            "Pass a sample of the rows, or data.compute() if they fit."
        )
    if hasattr(type(data), "from_chunks"):
        raise InputError(f"This needs the rows themselves, not their {type(data).__name__}.")
    table = to_table(data)
    if not isinstance(data, Table) and looks_like_covariance(table.values):
        raise InputError(
            "This looks like a covariance or correlation matrix, but a bare array or frame means "
            "rows. Pass cg.Covariance(matrix, n=...), or cg.Table(rows) if they really are rows."
        )
    return finish(prepare(table, missing, weights), missing)


def as_rows(data: Any, *, missing: str = "raise", weights: Any = None) -> Rows:
    """As `as_table`, but a Dask collection or a streamed file stays where it is."""
    return as_table(data, missing=missing, weights=weights)


def to_table(data: Any, levels: Mapping[Name, Sequence[Label]] | None = None) -> Table:
    """`data` as a Table, with its cells not yet checked. See `convert` for `levels`."""
    if isinstance(data, Table):
        return data
    values, names, found = convert(data, levels=levels)
    return Table(values, names, levels=found)


def prepare(table: Table, missing: str, weights: Any, *, items: bool = False) -> Table:
    """Apply the weights and the rule for missing cells. Text is kept only for `items`."""
    if missing not in MISSING:
        raise InputError(f"missing= is 'raise', 'drop' or, for some models, 'em'; not {missing!r}.")
    table = _weighted(table, weights)
    if table.levels and not items:
        table = _without_text(table)
    if table.weights is not None and not np.all(table.weights):
        table = table.take(table.weights > 0)
    return _without_gaps(table, missing)


def finish(table: Table, missing: str) -> Table:
    """Refuse a table too small for any model."""
    require_size(len(table), table.p, table.dropped)
    return table


def require_size(rows: int, columns: int, dropped: int) -> None:
    if columns == 0:
        raise InputError("The data has no columns.")
    if rows < 2:
        after = f" after {dropped} with missing values were dropped" if dropped else ""
        raise InputError(
            f"The data has {'one row' if rows else 'no rows'}{after}. A fit needs two or more."
        )


def dropped_notice(dropped: int) -> str:
    return f"Dropped {dropped} row{'s' * (dropped != 1)} with missing values."


def _weighted(table: Table, weights: Any) -> Table:
    if weights is None and table.weights is None:
        return table
    if isinstance(weights, str):
        if weights in table.levels:
            raise InputError(f"The weights in column {weights!r} must be numbers, not text.")
        if table.names == (weights,):
            raise InputError(f"The data has no column but the weights, {weights!r}.")
        weights, table = table[weights], table.select([n for n in table.names if n != weights])
    total = np.ones(len(table))
    for given in (table.weights, weights):
        if given is not None:
            total *= _checked_weights(given, table)
    return replace(table, weights=total)


def _checked_weights(weights: Any, table: Table) -> Array:
    try:
        weights = np.asarray(weights, dtype=float)
    except (TypeError, ValueError):
        raise InputError("The weights must be numbers, or the name of a column.") from None
    if weights.shape != (len(table),):
        raise InputError(
            f"The weights have shape {weights.shape}, but there are {len(table)} rows."
        )
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        raise InputError(
            f"The weight of {table.place(bad[0])} is {weights[bad[0]]}. "
            "Weights are frequencies: finite, and not negative."
        )
    return weights


def _without_text(table: Table) -> Table:
    numeric = [name for name in table.names if name not in table.levels]
    if not numeric:
        raise InputError(
            f"The columns {quoted(table.names)} hold text, not numbers. "
            "For such items, use Ising or DiscreteMTP2."
        )
    notice = f"Set aside the text in {quoted(table.levels)}."
    return replace(table.select(numeric), notices=(*table.notices, notice))


def _without_gaps(table: Table, missing: str, remedy: str = "") -> Table:
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(table.values.sum()):  # Unlike a mask, the sum takes no memory.
            return table
    gaps = np.isnan(table.values)
    bad = np.isinf(table.values) | (gaps & (missing == "raise"))
    if bad.any():
        row, column = divmod(int(bad.argmax()), table.p)
        remedy = remedy or 'To leave out such rows, use missing="drop".'
        found = "a missing value (NaN)" if gaps[row, column] else str(table.values[row, column])
        raise InputError(
            f"Column {table.names[column]!r} has {found} in {table.place(row)}. "
            + (remedy if gaps[row, column] else "Values must be finite.")
        )
    if missing != "drop" or not gaps.any():
        return table
    complete = ~gaps.any(axis=1)
    dropped = len(table) - int(complete.sum())
    notices = (*table.notices, dropped_notice(dropped))
    return replace(table.take(complete), notices=notices, dropped=table.dropped + dropped)


def aligned_table(
    rows: Any, names: Sequence[Name], missing: str, levels: Mapping[Name, Levels] | None = None
) -> Table:
    """The columns `names` of new rows. See `align`, and `convert` for `levels`."""
    names = tuple(names)
    if hasattr(rows, "to_dict") and np.ndim(rows) == 1 and set(names) <= set(rows.index):
        rows = rows if len(names) == 1 and is_unnamed(names) else rows.to_dict()
    if isinstance(rows, Mapping):
        rows = {name: np.atleast_1d(cells) for name, cells in rows.items()}
    own = rows.names if isinstance(rows, Table) else column_names(rows)
    by_name = own is not None and (
        set(names) <= set(own) or not (is_unnamed(own) or is_unnamed(names))
    )
    by_name = by_name and not (is_unnamed(names) and len(own or ()) != len(names))
    if isinstance(rows, Table):
        table = rows.select(names) if by_name else rows
    elif by_name:
        values, _, found = convert(rows, names, levels)
        table = Table(values, tuple(names), levels=found)
    else:
        table = to_table(
            _as_row(rows, len(names)) if own is None else rows,
            levels and dict(enumerate(levels.values())),
        )
    if table.p != len(names):
        raise InputError(
            f"The rows have {table.p} columns, but the model has {len(names)}: {quoted(names)}."
        )
    if table.names != tuple(names):
        renamed = {
            new: table.levels[old]
            for old, new in zip(table.names, names, strict=True)
            if old in table.levels
        }
        table = replace(table, names=tuple(names), levels=renamed)
    return _without_gaps(table, missing, "Fill it in, or leave the row out.")


def _as_row(rows: Any, p: int) -> Any:
    """A flat sequence is one row, unless the model has a single column."""
    if np.isscalar(rows) and not isinstance(rows, str):
        return [[rows]]
    flat = (
        rows.ndim == 1
        if hasattr(rows, "ndim")
        else isinstance(rows, Sequence) and all(map(np.isscalar, rows))
    )
    return [list(rows)] if flat and p > 1 and not isinstance(rows, str) else rows


def align(rows: Any, names: Sequence[Name], missing: str = "raise") -> Array:
    """New rows as an array (n, p) in the order of `names`.

    Frames match by name, and may have other columns. Arrays match by position, and one row may be
    flat. Raises InputError for text, infinities, and NaN unless `missing` is "keep".
    """
    table = aligned_table(rows, names, missing)
    if table.levels:
        raise InputError(f"Column {quoted(table.levels)} holds text, where numbers belong.")
    return table.values


def map_rows(
    function: Callable[[Array], Array], rows: Any, names: Sequence[Name], size: int = BLOCK_ROWS
) -> Any:
    """`function`, from (k, p) to (k,) or (k, m), over blocks of the aligned rows.

    The result is a numpy array, or for a Dask collection a Dask array that is not yet computed.
    """
    return _map_blocks(function, names, size, rows)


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
