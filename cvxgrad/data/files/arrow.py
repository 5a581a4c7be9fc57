"""Columns that pyarrow reads: those of a long text, and those of a Parquet file."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from cvxgrad.data.arrow import arrow_cells
from cvxgrad.data.cells import Cells, Sheet
from cvxgrad.data.files.records import Piece, piece_rows
from cvxgrad.data.numerals import MISSING
from cvxgrad.errors import InputError

GAPS = sorted({spell(mark) for mark in MISSING for spell in (str, str.upper)})
BLOCK_BYTES, BLOCK_ROWS = 1 << 20, 1024  # The least that one of pyarrow's threads takes.
READ_BUFFER = 1 << 16  # Without one, a whole row group of Parquet is read at once.


def split_text(
    data: bytes, separator: str, decimal: str | None, width: int
) -> tuple[list[Cells], list[int]]:
    """The columns, and the rows that have no value at all; none unless all lines are this wide."""
    names = list(map(str, range(width)))
    # pyarrow would take 0x1F for a number, and cannot know that 1.042 may be one in the thousands.
    hexadecimal = b"x" in data and re.search(rb"0x[0-9a-fA-F]", data)
    as_text = hexadecimal or (not decimal and b"." in data)
    block = min(max(BLOCK_BYTES, BLOCK_ROWS * data.find(b"\n")), 1 << 30)
    threaded, quoted = len(data) > 2 * block, b'"' in data
    reading = csv.ReadOptions(column_names=names, block_size=block, use_threads=threaded)
    parsing = csv.ParseOptions(delimiter=separator, newlines_in_values=quoted)
    parsing.ignore_empty_lines = False
    converting = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()) if as_text else {},
        null_values=GAPS,
        true_values=[],
        false_values=[],
        decimal_point=decimal or ".",
        strings_can_be_null=True,
    )
    try:
        table = csv.read_csv(pa.py_buffer(data), reading, parsing, converting)
    except ValueError:
        return [], []
    return list(map(arrow_cells, table.columns)), _empty_rows(table)


def _empty_rows(table: pa.Table) -> list[int]:
    """The rows that are null in every column."""
    if not all(column.null_count for column in table.columns):
        return []
    valid = (arrow_cells(column.is_valid().cast(pa.int8())).values for column in table.columns)
    return np.flatnonzero(sum(valid) == 0).tolist()


def parquet_pieces(path: Path, whole: bool) -> Iterator[Piece]:
    """The rows are numbered as the lines of the same table in a CSV file."""
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=READ_BUFFER, pre_buffer=False) as file:
            total, schema = file.metadata.num_rows, file.schema_arrow
            if not total:
                raise InputError("The file has a header, but no rows.")
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            labels = [name for name in schema.names if name in index]
            order = labels + [name for name in schema.names if name not in index]
            # Without a stored dictionary, pyarrow lists a column's levels as they first occur.
            stored = map(file.metadata.row_group(0).column, range(file.metadata.num_columns))
            kept = {column.path_in_schema for column in stored if column.has_dictionary_page}
            ordered = {f.name for f in schema if getattr(f.type, "ordered", False)} & kept
            line = 2
            batches = file.iter_batches(piece_rows(len(order)), use_threads=False)
            for rows in [file.read()] if whole else map(pa.table, batches):
                cells = [arrow_cells(rows[name], name in ordered) for name in order]
                sheet = Sheet(tuple(order), cells, line + np.arange(len(rows)))
                line += len(rows)
                yield Piece(sheet, line - 2 == total, (), labels, _empty_rows(rows))
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {str(path)!r} as Parquet: {error}") from error
