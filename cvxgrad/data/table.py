"""The one way in which a user's data becomes the rows that a model fits."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.data.cleaning import prepare, require_size
from cvxgrad.data.columns import NUMERIC
from cvxgrad.data.convert import column_names, matched
from cvxgrad.data.lazy import lazy_rows
from cvxgrad.data.levels import Levels
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.data.memory import Table, is_lazy, to_table
from cvxgrad.data.names import is_unnamed, positions
from cvxgrad.data.rows import Rows
from cvxgrad.data.weights import weight_column
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name

__all__ = ["Table", "as_rows", "as_table", "is_lazy", "narrowed", "split_off"]


def as_table(
    data: Any,
    *,
    missing: str = "raise",
    weights: Any = None,
    kinds: Collection[str] = NUMERIC,
    keep: Iterable[Name] = (),
) -> Table:
    """At least two rows of finite numbers, from an array, a list, a frame or a Table.

    Ordered words become their scores. Labels, and columns that are not of the model's `kinds`, are
    set aside with a notice. Raises InputError, naming the place, for anything else.

    Args:
        missing: "raise", "drop" or "keep".
        weights: as in `Model.fit`.
        keep: columns that the user has named, which are never set aside.
    """
    table = to_table(data)
    square = not isinstance(data, Table) and table.p - len(table) in (0, 1)
    if square and looks_like_covariance(table.without(table.levels).values):
        raise InputError(
            "This looks like a covariance or correlation matrix, but a bare array or frame means "
            "rows. Pass cg.Covariance(matrix, n=...), or cg.Table(rows) if they really are rows."
        )
    rows = prepare(table, missing, weights, kinds, keep)
    require_size(len(rows), rows.p, rows.dropped, lambda: table.select(rows.names))
    return rows


def as_rows(
    data: Any,
    *,
    missing: str = "raise",
    weights: Any = None,
    kinds: Collection[str] = NUMERIC,
    keep: Iterable[Name] = (),
) -> Rows:
    """As `as_table`, but a Dask collection or a streamed file stays where it is."""
    if is_lazy(data):
        return lazy_rows(data, missing, weights, kinds, keep)
    return as_table(data, missing=missing, weights=weights, kinds=kinds, keep=keep)


def narrowed(
    data: Any, columns: Sequence[Name] | None, missing: str, weights: Any, **options: Any
) -> Table:
    """`as_table` of these columns, in the data's order. What the others hold does not matter."""
    if columns is not None and not is_lazy(data):
        if isinstance(data, Table) or column_names(data) is None:
            data = to_table(data).whole()
        names, named = column_names(data) or (), weight_column(weights)
        used = {*positions(names, columns if named is None else [*columns, named])}
        data = to_table(data, wanted=[names[j] for j in sorted(used)])
    return as_table(data, missing=missing, weights=weights, **options)


def split_off(data: Any, by: Any) -> tuple[Table, Array, Levels]:
    """The rows, each row's group as a code from 0, and the groups' labels.

    `by` is a label for each row, or the name of a column, which then leaves the rows. They are not
    checked yet: `as_table` does that.
    """
    table = to_table(data).whole()
    if isinstance(by, str | int):
        groups = table.select([by])
        table = table.without(groups.names)
    else:
        groups = to_table(matched(by, table.index, "the groups"))
        if groups.shape != (len(table), 1):
            raise InputError(f"The groups have shape {groups.shape}, for {len(table)} rows.")
    (name,) = groups.names
    if groups.missing.any():
        where = "" if is_unnamed([name]) else f" in column {name!r}"
        raise InputError(
            f"The group of {table.place(int(groups.missing.argmax()))} is missing{where}."
        )
    found, codes = np.unique(groups.values[:, 0], return_inverse=True)
    labels = [int(value) if value.is_integer() else value for value in found.tolist()]
    if name in groups.levels:
        labels = [groups.levels[name][int(code)] for code in labels]
    return replace(table, aside=None), codes, tuple(labels)
