"""The cells of columns that pyarrow holds, for frames and long files alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cvxgrad.data.cells import MAX_CATEGORIES, Cells, as_label, as_levels
from cvxgrad.data.columns import Column
from cvxgrad.util.aliases import Array


def arrow_cells(column: Any, ordered: bool = False) -> Cells:
    """The cells of a column of any type. If it is `ordered`, its dictionary gives the order."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        return Cells(_floats(column), dtype="int" if pa.types.is_integer(kind) else "float")
    if pa.types.is_nested(kind):
        return Cells.of(list(map(str, column.to_pylist())))
    if pa.types.is_dictionary(kind):
        words = [*map(as_label, column.dictionary.to_pylist()), None]
        declared = Column.of_levels("", "ordered", as_levels(words), "category")
        codes = np.nan_to_num(_floats(column.indices), nan=len(words) - 1).astype(np.intp)
        used = np.bincount(codes, minlength=len(words)) > 0
        words = [word if seen else None for word, seen in zip(words, used, strict=True)]
        return Cells(codes, words, "category", declared if ordered else None)
    dtype = "date" if pa.types.is_temporal(kind) else "str"
    if len(column[: 2 * MAX_CATEGORIES].unique()) == 2 * MAX_CATEGORIES:
        return Cells(np.arange(len(column)), _Words(column), dtype)
    coded = column.dictionary_encode(null_encoding="encode")
    return Cells(np.from_dlpack(coded.indices), list(_Words(coded.dictionary)), dtype)


def _floats(column: Any) -> Array:
    """With NaN for nulls. `to_numpy` would import pandas."""
    batch = pa.record_batch([column.cast(pa.float64(), safe=False)], [""])
    return np.asarray(batch.to_tensor(null_to_nan=True))[:, 0]


@dataclass(frozen=True, eq=False)
class _Words(Sequence[Any]):
    """The cells as Python's values, when they are asked for. Those of a label seldom are."""

    column: pa.Array

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, k: Any) -> Any:
        return as_label(self.column[k].as_py())
