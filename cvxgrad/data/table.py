"""`Table`, rows in memory, and the one way in which a user's data becomes one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cvxgrad.data.cleaning import prepare, require_size, scaled, weighted
from cvxgrad.data.convert import column_names, convert, is_dask, row_index
from cvxgrad.data.levels import Label, Levels
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.data.names import as_names, positions
from cvxgrad.data.rows import Rows, T, whole
from cvxgrad.data.weights import FrequencyWeights, SurveyWeights, Weights, unwrapped, weight_column
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name


@dataclass(frozen=True, eq=False, repr=False)
class Table(Rows):
    """Rows of numbers with named columns.

    `values` is (n, p), with NaN for a missing cell. `weights` are as in `Model.fit`; `survey`
    tells their kind, and survey weights are divided by `weight_unit` to sum to n. A column that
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
    survey: bool | None = None
    weight_unit: float = 1.0
    index: Any = None

    def __post_init__(self) -> None:
        values = np.asarray(self.values, dtype=float)
        if values.ndim != 2:
            raise InputError(f"A Table has rows and columns, not the shape {values.shape}.")
        names = None if self.names is None or len(self.names) == 0 else self.names
        vars(self).update(values=values, names=as_names(names, values.shape[1]))
        weights, declared = unwrapped(self.weights)
        if declared is not None or self.survey is None:
            vars(self).update(weights=None, survey=False)
            if weights is not None:
                vars(self).update(vars(scaled(weighted(self, weights), declared)))

    def __repr__(self) -> str:
        return "\n".join([f"Table of {len(self)} rows: {listing(self.names)}", *self.notices])

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __getitem__(self, key: Name | Sequence[Name]) -> Any:
        """One column as an array, or a list of columns as a Table."""
        return self.select([key]).values[:, 0] if isinstance(key, str | int) else self.select(key)

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of columns."""
        return self.values.shape

    @property
    def n(self) -> float:
        return len(self) if self.weights is None else whole(np.sum(self.weights))

    @property
    def frequencies(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def squares(self) -> Array:
        """Each row's sum of squared weights over its units: what a sandwich weights it by."""
        return self.frequencies**2 if self.survey else self.frequencies

    @property
    def declared_weights(self) -> Weights | None:
        """The weights with their kind, to pass on as `weights=`."""
        kind = SurveyWeights if self.survey else FrequencyWeights
        return None if self.weights is None else kind(self.weights)

    def select(self, names: Iterable[Name]) -> Self:
        chosen = positions(self.names, names)
        if chosen == list(range(self.p)):
            return self
        kept = tuple(self.names[j] for j in chosen)
        levels = {name: self.levels[name] for name in kept if name in self.levels}
        return replace(self, values=self.values[:, chosen], names=kept, levels=levels)

    def renamed(self, names: Sequence[Name]) -> Self:
        """The same columns under other names."""
        if tuple(names) == self.names:
            return self
        new = dict(zip(self.names, names, strict=True))
        levels = {new[name]: labels for name, labels in self.levels.items()}
        return replace(self, names=tuple(names), levels=levels)

    def take(self, rows: Any) -> Self:
        """The rows at these indices, or under this mask."""
        weights, lines, index = (
            None if each is None else each[rows] for each in (self.weights, self.lines, self.index)
        )
        return replace(self, values=self.values[rows], weights=weights, lines=lines, index=index)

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

    `missing` is "raise", "drop" or "keep". `weights` are as in `Model.fit`.
    Raises InputError, naming the place, for anything else.
    """
    if is_lazy(data):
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
    table = prepare(table, missing, weights)
    require_size(len(table), table.p, table.dropped)
    return table


def as_rows(data: Any, *, missing: str = "raise", weights: Any = None) -> Rows:
    """As `as_table`, but a Dask collection or a streamed file stays where it is."""
    if not is_lazy(data):
        return as_table(data, missing=missing, weights=weights)
    from cvxgrad.data.lazy import lazy_rows

    return lazy_rows(data, missing, weights)


def narrowed(data: Any, columns: Sequence[Name] | None, missing: str, weights: Any) -> Table:
    """The rows of these columns, in the data's order. What the others hold does not matter."""
    if columns is not None and not is_lazy(data):
        if not isinstance(data, Table) and column_names(data) is None:
            data = as_table(data, missing="keep")
        names = data.names if isinstance(data, Table) else column_names(data) or ()
        named = weight_column(weights)
        used = {*positions(names, columns if named is None else [*columns, named])}
        wanted = tuple(names[j] for j in sorted(used))
        if isinstance(data, Table):
            data = data.select(wanted)
        else:
            data = Table(convert(data, wanted).values, wanted, index=row_index(data))
    return as_table(data, missing=missing, weights=weights)


def is_lazy(data: Any) -> bool:
    """Whether `data` comes in parts, which are not to be gathered."""
    return is_dask(data) or (isinstance(data, Rows) and not isinstance(data, Table))


def to_table(data: Any, levels: Mapping[Name, Sequence[Label]] | None = None) -> Table:
    """`data` as a Table, with its cells not yet checked. See `convert` for `levels`."""
    if isinstance(data, Table):
        return data
    values, names, found = convert(data, levels=levels)
    return Table(values, names, levels=found, index=row_index(data))
