"""The cells of columns that pyarrow holds, for frames and long files alike."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cvxgrad.data.cells import MAX_CATEGORIES, Cells, as_label, as_levels
from cvxgrad.data.columns import Column
from cvxgrad.util.aliases import Array


def table_cells(table: pa.Table, ordered: Container[int] = ()) -> list[Cells]:
    """The cells of each column. Those that are `ordered` keep the order of their dictionaries."""
    types = table.schema.types
    wide = (pa.float32(), pa.float64())
    numeric = [j for j, kind in enumerate(types) if pa.types.is_integer(kind) or kind in wide]
    numbers = dict(zip(numeric, floats(table.select(numeric)).T, strict=True)) if numeric else {}
    return [
        Cells(numbers[j], dtype="float" if kind in wide else "int")
        if j in numbers
        else word_cells(table.column(j), j in ordered)
        for j, kind in enumerate(types)
    ]


def floats(table: pa.Table) -> Array:
    """With NaN for nulls. `to_numpy` would import pandas."""
    values, start = np.empty(table.shape, order="F"), 0
    for rows in table.to_batches():
        values[start : start + len(rows)] = rows.to_tensor(null_to_nan=True, row_major=False)
        start += len(rows)
    return values


def word_cells(column: Any, ordered: bool) -> Cells:
    """The cells of a column of any type but plain numbers."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_float16(column.type) or pa.types.is_null(column.type):
        return Cells(floats(pa.table([column.cast(pa.float32())], [""]))[:, 0])
    if pa.types.is_nested(column.type):
        return Cells.of(list(map(str, column.to_pylist())))
    dtype, declared = "date" if pa.types.is_temporal(column.type) else "str", None
    if pa.types.is_dictionary(column.type):
        if ordered:
            levels = as_levels(column.dictionary.to_pylist())
            declared = Column.of_levels("", "ordered", levels, "category")
        words = [*map(as_label, column.dictionary.to_pylist()), None]
        codes = np.nan_to_num(floats(pa.table([column.indices], [""]))[:, 0], nan=len(words) - 1)
        used = np.bincount(codes.astype(np.intp), minlength=len(words)) > 0
        words = [word if seen else None for word, seen in zip(words, used, strict=True)]
        return Cells(codes.astype(np.intp), words, "category", declared)
    if len(column[: 2 * MAX_CATEGORIES].unique()) == 2 * MAX_CATEGORIES:
        return Cells(np.arange(len(column)), _Words(column), dtype)
    coded = column.dictionary_encode(null_encoding="encode")
    return Cells(np.from_dlpack(coded.indices), list(_Words(coded.dictionary)), dtype)


@dataclass(frozen=True, eq=False)
class _Words(Sequence[Any]):
    """The cells as Python's values, when they are asked for. Those of a label seldom are."""

    column: pa.Array

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, k: Any) -> Any:
        return as_label(self.column[k].as_py())

    def __iter__(self) -> Iterator[Any]:
        return map(as_label, self.column.to_pylist())
