"""The one way in which a user's data becomes the rows that a model fits."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from cvxgrad.data.cleaning import prepare, too_small
from cvxgrad.data.columns import NUMERIC
from cvxgrad.data.convert import column_names, matched
from cvxgrad.data.lazy import in_parts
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
    if len(rows) < 2 or not rows.p:
        raise too_small(table.select(rows.names), len(rows), rows.dropped)
    return rows


def as_rows(data: Any, *, missing: str = "raise", weights: Any = None, **columns: Any) -> Rows:
    """As `as_table`, but a Dask collection or a streamed file stays where it is."""
    if not is_lazy(data):
        return as_table(data, missing=missing, weights=weights, **columns)
    rows = in_parts(data, weights)
    return rows if rows.recipe and weights is None else rows.prepared(missing, weights, **columns)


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
    codes, labels = groups.labelled(0)
    if (codes < 0).any():
        where = "" if is_unnamed(groups.names) else f" in column {groups.names[0]!r}"
        raise InputError(f"The group of {table.place(int(codes.argmin()))} is missing{where}.")
    found, codes = np.unique_inverse(codes)
    return table, codes, tuple(labels[code] for code in found)
