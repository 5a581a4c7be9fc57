"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cvxgrad.data.files.arrow import typed_columns
from cvxgrad.data.files.records import Batch, Record, batch_rows, cell_text
from cvxgrad.errors import InputError

READ_BUFFER = 1 << 16  # Without one, a whole row group is read at once.


def parquet_batches(path: Path) -> Iterator[Batch]:
    """The rows are numbered as the lines of the same table in a CSV file."""
    try:
        with pq.ParquetFile(path, buffer_size=READ_BUFFER, pre_buffer=False) as file:
            names = file.schema_arrow.names
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            labels = [name for name in index if name in names]
            order = labels + [name for name in names if name not in labels]
            header = [Record(1, ["" if name in labels else name for name in order])]
            if not file.metadata.num_rows:
                yield Batch(1, header.copy, has_header=True)
            line = 2
            for rows in file.iter_batches(batch_rows(len(names)), use_threads=False):
                columns = rows.select(order).columns if labels else rows.columns
                yield Batch(
                    line,
                    partial(_records, header if line == 2 else [], columns, line),
                    partial(typed_columns, columns),
                    last=line + len(rows) - 2 == file.metadata.num_rows,
                    has_header=True,
                    ordered={
                        j: tuple(map(cell_text, column.dictionary.to_pylist()))
                        for j, column in enumerate(columns)
                        if pa.types.is_dictionary(column.type) and column.type.ordered
                    },
                )
                line += len(rows)
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {str(path)!r} as Parquet: {error}") from error


def _records(header: list[Record], columns: list[pa.Array], line: int) -> list[Record]:
    rows = zip(*(map(cell_text, column.to_pylist()) for column in columns), strict=True)
    return header + [Record(number, list(cells)) for number, cells in enumerate(rows, line)]
