"""The arrays inside `Counts`: exact cell counts, and rows of integer codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvxgrad.data.levels import Levels, level_codes
from cvxgrad.data.memory import Table
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name

MAX_LEVELS = 1000  # A column with more distinct values is a measurement, not an item.
MAX_TOTAL = 2.0**62  # Below this, no sum of int64 counts overflows.
MAX_EXACT_FLOAT = 2.0**53


def as_cells(counts: Any) -> Array:
    """Non-negative counts: int64 if whole, Python ints if whole and huge, and otherwise floats."""
    try:
        cells = np.asarray(counts)
        if (
            not isinstance(counts, np.ndarray)
            and cells.dtype.kind == "f"
            and (cells > MAX_EXACT_FLOAT).any()
        ):
            cells = np.array(
                counts, dtype=object
            )  # numpy rounds a list of ints on both sides of 2⁶³.
        exact = cells.dtype.kind == "O" and all(isinstance(c, int | np.integer) for c in cells.flat)
        if cells.dtype.kind not in "iu" and not exact:
            cells = cells.astype(
                float, casting="unsafe" if cells.dtype.kind == "O" else "same_kind", copy=False
            )
    except (TypeError, ValueError):
        raise InputError(
            "A table of counts must be a rectangular array of numbers, with no text."
        ) from None
    if cells.ndim == 0 or cells.size == 0:
        raise InputError(
            f"A table of counts needs an axis for each item, not the shape {cells.shape}."
        )
    if not (cells.min() >= 0 and cells.max() < np.inf):
        place = tuple(np.argwhere(~((cells >= 0) & (cells < np.inf)))[0].tolist())
        raise InputError(
            f"The cell {place} holds {cells[place]}. Counts are finite, and not negative."
        )
    if cells.max() == 0:
        raise InputError("The table has no rows: all its counts are 0.")
    if cells.dtype.kind == "f" and (
        cells.max() > MAX_EXACT_FLOAT or (cells != np.floor(cells)).any()
    ):
        return cells
    if cells.max() < MAX_TOTAL and cells.sum(dtype=float) < MAX_TOTAL:
        return cells.astype(np.int64, copy=False)
    return np.frompyfunc(int, 1, 1)(cells)


def code_items(table: Table) -> tuple[Array, tuple[Levels, ...]]:
    """The codes (n, p) of a table, −1 where missing, and each item's levels."""
    codes = np.empty(table.shape, np.int16, order="F")
    levels = []
    for j, column in enumerate(table.columns):
        values = np.ascontiguousarray(table.values[:, j])
        scores = np.unique(values[~np.isnan(values)])
        labels = tuple(int(v) if v.is_integer() else v for v in scores.tolist())
        if column.name in table.levels:
            labels, scores = column.levels, np.arange(len(column.levels))
        elif column.scores != column.levels and set(labels) <= set(column.scores):
            labels, scores = column.levels, np.array(column.scores)
        if len(labels) > MAX_LEVELS:
            raise InputError(
                f"Column {column.name!r} has over {MAX_LEVELS} distinct values, too many for an "
                "item. Leave it out, or group its values."
            )
        # NaN sorts last, and so meets the code that is appended.
        codes[:, j] = np.append(np.arange(len(labels)), -1)[scores.searchsorted(values)]
        levels.append(labels)
    return codes.astype(code_type(levels), order="C"), tuple(levels)


def recode(
    codes: Array, old: Sequence[Levels], new: Sequence[Levels], names: Sequence[Name]
) -> Array:
    """The same labels under other levels. Only the labels that occur need be among them."""
    result = codes.astype(np.int16)
    for j, name in enumerate(names):
        if old[j] != new[j]:
            used = np.setdiff1d(codes[:, j], [-1])
            lookup = np.full(len(old[j]) + 1, -1)
            lookup[used] = level_codes([old[j][code] for code in used], new[j], name)
            result[:, j] = lookup[codes[:, j]]
    return result.astype(code_type(new), order="C")


def code_type(levels: Sequence[Levels]) -> np.dtype:
    """The smallest signed integer type that holds the codes, and one more."""
    return np.min_scalar_type(-max(map(len, levels), default=0) - 1)


def distinct(codes: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct rows of `codes` in lexicographic order, with their summed counts."""
    bits = (int(codes.max()) + 1).bit_length()
    blocks = (codes[:, j : j + 63 // bits] for j in range(0, codes.shape[1], 63 // bits))
    # Each block of columns is packed into one integer, which sorts as its digits do.
    keys = np.array(
        [(block + 1) @ (1 << bits * np.arange(block.shape[1])[::-1]) for block in blocks]
    )
    order = np.lexsort(keys[::-1])
    starts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
    return codes[order[starts]], np.add.reduceat(counts[order], starts)
