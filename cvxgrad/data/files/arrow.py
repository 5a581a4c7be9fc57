"""Columns that pyarrow holds: those of a long text, and those of a Parquet file."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from cvxgrad.data.files.batch import Batch, Body, batch_rows
from cvxgrad.data.files.cells import Cells, cell_text
from cvxgrad.data.files.numerals import MISSING
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

GAPS = sorted({spell(mark) for mark in MISSING for spell in (str, str.upper)})
TO_FLOATS = pc.CastOptions(pa.float64())
SWAP_MARKS = bytes.maketrans(b",.", b".,")
READ_BUFFER = 1 << 16  # Without one, a whole row group of Parquet is read at once.


class ArrowCells(Cells):
    """Cells held in a pyarrow array, of text or of any other type."""

    def read(self, decimal: str) -> Array | None:
        column = self.source
        if pa.types.is_float16(column.type):  # pyarrow 16 turns its nulls into zeros in a tensor.
            column = column.cast(pa.float32())
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return _floats(column)
        if column.type not in (pa.string(), pa.large_string()):
            return None
        if decimal == ",":
            *layout, text = column.buffers()
            layout.append(pa.py_buffer(text.to_pybytes().translate(SWAP_MARKS)))
            column = pa.Array.from_buffers(column.type, len(column), layout, offset=column.offset)
        try:
            pc.call_function("cast", [column[:8]], TO_FLOATS)  # It does not stop at a failure.
            return _floats(pc.call_function("cast", [column], TO_FLOATS))
        except pa.ArrowInvalid:
            return None

    @cached_property
    def coded(self) -> tuple[list[str], Array]:
        column = self.source
        if pa.types.is_dictionary(column.type):  # Its dictionary may hold unused words.
            column = column.dictionary_decode()
        try:
            coded = column.dictionary_encode(null_encoding="encode")
        except pa.ArrowNotImplementedError:
            return Cells(list(map(cell_text, column.to_pylist()))).coded
        words = list(map(cell_text, coded.dictionary.to_pylist()))
        return words, _floats(coded.indices).astype(np.intp)


def _floats(column: pa.Array) -> Array:
    """With NaN for nulls. `to_numpy` would import pandas."""
    tensor = pa.record_batch([column], [""]).to_tensor(null_to_nan=True, row_major=False)
    return np.asarray(tensor, float).ravel()


def split_text(text: str, separator: str, width: int) -> list[Cells] | None:
    """The columns of whole lines; None unless each row is filled, and `width` wide."""
    names = list(map(str, range(width)))
    encoded = text.encode()
    try:
        table = csv.read_csv(
            pa.py_buffer(encoded),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(encoded) + 1),
            csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=GAPS,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except ValueError:
        return None
    if not len(table):
        return None
    columns = [column.chunk(0) for column in table.columns]
    if not text.isascii() or any(space in text for space in " \t".replace(separator, "")):
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
    blank = np.ones(len(table), bool)
    for column in columns:
        blank &= ~(_floats(pc.binary_length(column)) > 0)
        if not blank.any():
            return list(map(ArrowCells, columns))
    return None


def parquet_batches(path: Path) -> Iterator[Batch]:
    """The rows are numbered as the lines of the same table in a CSV file."""
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=READ_BUFFER, pre_buffer=False) as file:
            if not file.metadata.num_rows:
                raise InputError("The file has a header, but no rows.")
            names = file.schema_arrow.names
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            order = sorted(range(len(names)), key=lambda j: names[j] not in index)
            header = ["" if names[j] in index else " ".join(names[j].split()) for j in order]
            declared, line = _stored_dictionaries(file.metadata), 2
            for rows in file.iter_batches(batch_rows(len(names)), use_threads=False):
                columns = [rows.column(j) for j in order]
                ordered = {
                    j: tuple(map(cell_text, column.dictionary.to_pylist()))
                    for j, column in enumerate(columns)
                    if names[order[j]] in declared and getattr(column.type, "ordered", False)
                }
                body = _without_blanks(columns, line + np.arange(len(rows)))
                line += len(rows)
                last = line - 2 == file.metadata.num_rows
                yield Batch(last=last, typed=(header, body), ordered=ordered)
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {str(path)!r} as Parquet: {error}") from error


def _stored_dictionaries(metadata: Any) -> set[str]:
    """The columns that keep their levels' order. pyarrow lists any other's as they first occur."""
    columns = map(metadata.row_group(0).column, range(metadata.num_columns))
    return {column.path_in_schema for column in columns if column.has_dictionary_page}


def _without_blanks(columns: Sequence[pa.Array], lines: Array) -> Body:
    if not all(column.null_count for column in columns):
        return Body(list(map(ArrowCells, columns)), lines)
    filled = columns[0].is_valid()
    for column in columns[1:]:
        filled = pc.or_(filled, column.is_valid())
    kept = _floats(filled.cast(pa.int8())) > 0
    cells: list[Cells] = [ArrowCells(column.filter(filled)) for column in columns]
    return Body(cells, lines[kept], lines[~kept].tolist())
