"""The shortcut through a batch whose cells are all plain, by pyarrow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from cvxgrad.data.files.numerals import MISSING_NUMBER
from cvxgrad.data.files.records import Marks, cell_text

GAPS = [spell(mark) for mark in MISSING_NUMBER for spell in (str, str.upper, str.title)]


def text_columns(
    lines: list[str], separator: str, marks: Marks, width: int
) -> dict[int, Any] | None:
    """`Batch.shortcut` for lines of text."""
    decimal, *others = set(marks.values()) - {None} or {"."}
    if others:
        return None
    if separator == " ":
        lines = [" ".join(line.split()) + "\n" for line in lines]
    types = {str(j): pa.float64() if mark else pa.string() for j, mark in marks.items()}
    try:
        table = csv.read_csv(
            pa.py_buffer("".join(lines).encode()),
            csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(
                column_types=types, include_columns=types, null_values=GAPS, decimal_point=decimal
            ),
        )
    except ValueError:
        return None
    if len(table) != len(lines):
        return None
    columns = (column.combine_chunks() for column in table.columns)
    return typed_columns(dict(zip(marks, columns, strict=True)), marks)


def typed_columns(
    columns: Mapping[int, pa.Array] | Sequence[pa.Array], marks: Marks, width: int = 0
) -> dict[int, Any] | None:
    """`Batch.shortcut` for columns that have types."""
    found = {j: (_numbers if mark else _words)(columns[j]) for j, mark in marks.items()}
    return None if any(cells is None for cells in found.values()) else found


def _numbers(column: pa.Array) -> Any:
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return None
    return _as_numpy(column)


def _words(column: pa.Array) -> list[str] | None:
    if pa.types.is_nested(column.type):
        return None
    coded = column.dictionary_encode()
    words = [*map(cell_text, coded.dictionary.to_pylist()), ""]
    if any('"' in word for word in words):  # After a space, pyarrow takes a quote for a letter.
        return None
    codes = np.nan_to_num(_as_numpy(coded.indices), nan=-1).astype(int)
    return np.array(words, dtype=object)[codes].tolist()


def _as_numpy(column: pa.Array) -> Any:
    """Floats, with NaN for nulls. `to_numpy` would import pandas."""
    return np.asarray(pa.record_batch([column], [""]).to_tensor(null_to_nan=True), float).ravel()
