"""`read_table` and `stream_table`."""

import functools
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.data.files.batch import Batch
from cvxgrad.data.files.body import header_and_body
from cvxgrad.data.files.formats import batches
from cvxgrad.data.files.layout import Layout, Sheet
from cvxgrad.data.files.matrix import as_matrix, square_table
from cvxgrad.data.lazy import LazyRows, fold_in_pairs
from cvxgrad.data.levels import Label, joint_order, level_codes
from cvxgrad.data.names import loose_positions
from cvxgrad.data.rows import T
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Name
from cvxgrad.util.threads import spread

FilePath = str | os.PathLike[str]

MIN_TOTALLED_ROWS = 6  # With fewer rows, the last may be the sum of the others by chance.


@dataclass(frozen=True)
class TableFile:
    """A file and the options for reading it, which `read_table` describes."""

    path: Path
    columns: Sequence[Name] | None = None
    covariance: bool | None = None
    n: float | None = None
    repair: bool = False
    items: bool | None = None
    levels: Mapping[Name, Sequence[Label]] = field(default_factory=dict)
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")

    def batches(self) -> Any:
        return closing(batches(self.path, self.separator, self.encoding, self.sheet))

    def open(self) -> "Table | Covariance | Stream":
        """A matrix, a table that fits in one batch, or the stream of a longer one."""
        batch, sheet = self._first_rows()
        required = bool(self.covariance or self.n is not None)
        if self.covariance is not False and not self.items and (batch.last or required):
            square = square_table(sheet, self.decimal, required)
            if square is not None:
                chosen = loose_positions(square.names, self.columns or square.names)
                square = square.take(chosen).select([square.names[j] for j in chosen])
                return as_matrix(square, self.n, sheet.body.notices, self.repair)
        layout = sheet.layout(batch, self.columns, self.levels, self.decimal, self.items)
        first = layout.table(sheet.body)
        return _without_totals(first) if batch.last else Stream(self, layout, first)

    def square(self) -> Table:
        """Any square matrix, unchecked."""
        square = square_table(self._first_rows()[1], self.decimal, required=True)
        assert square is not None
        return square

    def _first_rows(self) -> tuple[Batch, Sheet]:
        with self.batches() as parts:
            batch = next(parts)
        return batch, Sheet.of(*header_and_body(batch, self.header))


@dataclass(frozen=True)
class Stream:
    """The `Source` for a long file, which it reads again for each pass."""

    file: TableFile
    layout: Layout
    head: Table

    def first(self) -> Table:
        return self.head

    empty = first

    def parts(self) -> Generator[Table, None, None]:
        yield self.head
        with self.file.batches() as parts:
            yield from spread(self.layout.read, itertools.islice(parts, 1, None))

    def fold(self, function: Callable[[int, Any], T], merge: Callable[[T, T], T]) -> T:
        with closing(self.parts()) as parts:  # After an error too, the file and threads are let go.
            return fold_in_pairs(function, merge, parts)

    def gathered(self) -> Table:
        parts = list(self.parts())
        levels = {}
        for name in self.head.levels:
            join = functools.partial(joint_order, name=name)
            levels[name] = functools.reduce(join, (part.levels[name] for part in parts))
        values = np.concatenate([_recoded(part, levels) for part in parts])
        lines = np.concatenate([part.lines for part in parts])
        return Table(values, self.head.names, None, levels, parts[-1].notices, 0, lines)


def _without_totals(table: Table) -> Table:
    """Drop a last row that has no label, but is the sum of the rows above in every column."""
    if len(table) < MIN_TOTALLED_ROWS or table.p < 2 or not np.isfinite(table.values).all():
        return table
    last = table.values[-1]
    if np.abs(last).max() <= 1 or not np.allclose(last, table.values[:-1].sum(axis=0), 1e-9, 0):
        return table
    notice = f"Skipped {table.place(-1)}, which holds the totals of the columns."
    return replace(table.take(slice(-1)), notices=(*table.notices, notice))


def _recoded(part: Table, levels: Mapping[Name, Any]) -> Any:
    values = part.values.copy() if levels else part.values
    for name, joint in levels.items():
        column = values[:, part.names.index(name)]
        known = ~np.isnan(column)
        column[known] = level_codes(part.levels[name], joint, name)[column[known].astype(int)]
    return values


def read_table(
    source: FilePath | IO[Any], columns: Sequence[Name] | None = None, **options: Any
) -> Table | Covariance:
    """Read CSV, TSV, a whitespace table, a workbook or Parquet, as people save them.

    The result is a `Table` of rows, or a `Covariance` if the file holds a matrix. Titles, totals,
    labels and row names are set aside, and `notices` lists them. No option is needed unless an
    error asks for one.

    Args:
        source: a path, or an open file.
        columns: the columns to read, in this order; by default all that hold data.
        covariance: True or False to say whether the file is a matrix.
        n: the number of rows behind a matrix.
        repair: set the negative eigenvalues of an indefinite matrix to 0.
        items: True keeps answers in words, such as yes and no; False sets them aside.
        levels: the labels of a column of answers, from low to high, by column.
        header, separator, decimal, encoding: how the text is written. " " is any white space.
        sheet: a workbook's sheet, by name or from 0; by default the first with a table.

    Raises:
        InputError: naming the line and column of a bad cell, or what is ambiguous.
    """
    with regular_file(source) as path:
        found = TableFile(path, columns, **options).open()
        return found.gathered() if isinstance(found, Stream) else found


def stream_table(
    path: FilePath, columns: Sequence[Name] | None = None, **options: Any
) -> Table | Covariance | LazyRows:
    """As `read_table`, but a long CSV or Parquet file stays on disk, to be read in parts."""
    found = TableFile(Path(path).expanduser(), columns, **options).open()
    return LazyRows(found) if isinstance(found, Stream) else found


@contextmanager
def regular_file(source: FilePath | IO[Any]) -> Iterator[Path]:
    """A path that can be read twice: an open file or a pipe is copied to a temporary one."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.is_fifo():
            yield path
            return
        with path.open("rb") as pipe, regular_file(pipe) as copy:
            yield copy
        return
    if not hasattr(source, "read"):
        raise InputError(f"Expected a path or an open file, not a {type(source).__name__}.")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        text = isinstance(source.read(0), str)
        with copy.open("w", encoding="utf-8") if text else copy.open("wb") as file:
            shutil.copyfileobj(source, file)
        yield copy
