"""The data as a g-model sees them: standardised blocks with the rows last."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.rows import Rows, add
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

# Enough rows for quantiles, and for a start from which Newton's method needs three full passes.
PILOT_ROWS = 10_000

MAX_CELLS = 10_000_000  # A scan holds about ten copies of them, and a test refits each draw.


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of total weight `n`, read as (row − center)/scale."""

    rows: Rows
    n: float
    center: Array
    scale: Array

    def mean(self, function: Callable[[Array, Array], Any], size: int, merge: Any = add) -> Any:
        """The sum of `function(block, shares)` over blocks, where the shares add up to 1."""
        center, scale, n = self.center, self.scale, self.n  # Workers are not to be sent `self`.

        # A trial step may overflow. That gives a value of −∞, which is all that needs saying.
        def on_block(values: Array, weights: Array) -> Any:
            with np.errstate(over="ignore", invalid="ignore"):
                return function(standardized(values, center, scale), weights / n)

        return self.rows.reduce(on_block, merge, size)

    def thinned(self, size: int) -> "Sample":
        """Evenly spaced rows, in memory: all of them, if there are no more than `size`."""
        table = self.rows.thinned(size)
        return replace(self, rows=table, n=float(table.frequencies.sum()))

    @cached_property
    def pilot(self) -> "Sample":
        return self.thinned(PILOT_ROWS)

    @cached_property
    def points(self) -> Array:
        """The pilot rows as one block, repeated in proportion to their weights."""
        block, shares = self.pilot.whole
        if shares.min() == shares.max():
            return block
        size = min(max(round(self.pilot.n), len(shares)), PILOT_ROWS)
        return block[:, np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size)]

    @cached_property
    def whole(self) -> tuple[Array, Array]:
        """All the rows as one block, with their shares. Only for rows that are in memory."""
        assert isinstance(self.rows, Table)
        block = standardized(self.rows.values, self.center, self.scale)
        return block, self.rows.frequencies / self.n


def standardized(values: Array, center: Array, scale: Array) -> Array:
    """Rows (n, p) as a block (p, n)."""
    block = np.subtract(values.T, center[:, None], order="C")
    block /= scale[:, None]
    return block


def row_by_row(table: Table) -> Table:
    """The table with a row for each independent unit: frequencies become repeated rows."""
    if table.weights is None:
        return table
    if table.survey:
        return table.take(table.weights > 0)
    if np.any(table.weights % 1) or table.n * table.p > MAX_CELLS:
        raise InputError(
            "This works on the rows one by one, so their frequencies must be whole numbers that "
            f"sum to at most {MAX_CELLS // table.p:,}."
        )
    repeats = np.repeat(np.arange(len(table)), table.weights.astype(int))
    return replace(table.take(repeats), weights=None)
