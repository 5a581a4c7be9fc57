"""Weights as repeated rows, for the methods that rank or simulate rows one by one."""

from dataclasses import replace

import numpy as np

from cvxgrad.data.table import Table
from cvxgrad.errors import InputError

MAX_CELLS = 10_000_000  # A scan holds about ten copies of them, and a test refits each draw.


def row_by_row(table: Table) -> Table:
    """The table with each row as often as its weight says. Raises InputError if there is none."""
    if table.weights is None:
        return table
    if np.any(table.weights % 1) or table.n * table.p > MAX_CELLS:
        raise InputError(
            "This works on the rows one by one, so their weights must be whole numbers that sum "
            f"to at most {MAX_CELLS // table.p:,}."
        )
    repeats = np.repeat(np.arange(len(table)), table.weights.astype(int))
    return replace(table.take(repeats), weights=None)
