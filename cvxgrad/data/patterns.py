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
        rounded = cells.dtype.kind == "f" and (cells > MAX_EXACT_FLOAT).any()
        if rounded and not isinstance(counts, np.ndarray):
            cells = np.array(counts, dtype=object)  # numpy rounds ints on both sides of 2⁶³.
        boxed = cells.dtype.kind == "O"
        exact = boxed and all(isinstance(cell, int | np.integer) for cell in cells.flat)
        if cells.dtype.kind not in "iu" and not exact:
            cells = cells.astype(float, casting="unsafe" if boxed else "same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError("Counts must be a rectangular array of numbers, with no text.") from None
    if cells.ndim == 0 or cells.size == 0:
        raise InputError(f"Counts need an axis for each item, not the shape {cells.shape}.")
    largest = cells.max()
    if not (cells.min() >= 0 and largest < np.inf):
        at = tuple(np.argwhere(~((cells >= 0) & (cells < np.inf)))[0].tolist())
        raise InputError(f"The cell {at} holds {cells[at]}. Counts are finite, and not negative.")
    if largest == 0:
        raise InputError("The table has no rows: all its counts are 0.")
    if cells.dtype.kind == "f" and (largest > MAX_EXACT_FLOAT or (cells != np.floor(cells)).any()):
        return cells
    if largest < MAX_TOTAL and cells.sum(dtype=float) < MAX_TOTAL:
        return cells.astype(np.int64, copy=False)
    return np.frompyfunc(int, 1, 1)(cells)


def code_items(table: Table) -> tuple[Array, tuple[Levels, ...]]:
    """The codes (n, p) of a table, −1 where missing, and each item's levels."""
    codes, levels = np.empty(table.shape, np.int16, order="F"), []
    for j, name in enumerate(table.names):
        codes[:, j], labels = table.labelled(j)
        levels.append(labels)
        if len(labels) > MAX_LEVELS:
            raise InputError(
                f"Column {name!r} has over {MAX_LEVELS} distinct values, too many for an item. "
                "Leave it out, or group its values."
            )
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


def distinct(codes: Array, counts: Array, squares: Any = None) -> dict[str, Any]:
    """The fields of Counts: the distinct rows of `codes` in lexicographic order, and their sums."""
    bits = (int(codes.max()) + 1).bit_length()
    blocks = (codes[:, j : j + 63 // bits] for j in range(0, codes.shape[1], 63 // bits))
    # Each block of columns is packed into one integer, which sorts as its digits do.
    keys = np.array(
        [(block + 1) @ (1 << bits * np.arange(block.shape[1])[::-1]) for block in blocks]
    )
    order = np.lexsort(keys[::-1])
    starts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
    return {
        "codes": codes[order[starts]],
        "cells": np.add.reduceat(as_cells(counts)[order], starts),
        "survey_squares": None if squares is None else np.add.reduceat(squares[order], starts),
    }
