"""Telling rows of items, and long tables of counts, from rows of measurements."""

from typing import Any

import numpy as np

from cvxgrad.data.lazy import LazyRows, lazy_rows
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.data.table import Table, is_lazy, to_table
from cvxgrad.data.weights import weight_column
from cvxgrad.errors import InputError

COUNT_NAMES = ("count", "counts", "freq")
POSSIBLE_COUNT_NAMES = ("frequency", "n")  # These may be items, unless no row is repeated.
MAX_ANSWERS = 12  # A column with more distinct values is not taken for an item.


def count_column(rows: Table | LazyRows) -> str | None:
    """The column that makes `rows` a long table of counts, if there is one."""
    for name in map(str, rows.names):
        if name.casefold() not in COUNT_NAMES + POSSIBLE_COUNT_NAMES or rows.p == 1:
            continue
        table = rows if isinstance(rows, Table) else rows.first_part()
        if name in table.levels:
            continue
        if name.casefold() in COUNT_NAMES:
            return name
        items = table.select([other for other in table.names if other != name]).values
        if (table[name] > 1).any() and len(np.unique(items, axis=0)) == len(items):
            return name
    return None


def holds_items(data: Any, weights: Any = None) -> bool:
    """Whether each column holds words or two numbers, or a few numbers beside a count column."""
    try:
        table = (
            lazy_rows(data, "keep", weights, {}).first_part()
            if is_lazy(data)
            else to_table(data, {})
        )
    except InputError:
        return False  # Reading the rows as numbers gives the error that names the cell.
    if looks_like_covariance(table.values):
        return False
    count = count_column(table)
    ignored = {*table.levels, weight_column(weights) or count}
    columns = (table.values[:, j] for j, name in enumerate(table.names) if name not in ignored)
    most = 2 if count is None else MAX_ANSWERS
    return all(len(np.unique(column[~np.isnan(column)])) <= most for column in columns)
