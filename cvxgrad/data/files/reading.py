"""`read_table` and `stream_table`."""

import itertools
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from cvxgrad.data.cells import Cells, Declared, Sheet
from cvxgrad.data.cleaning import set_aside
from cvxgrad.data.convert import is_dask
from cvxgrad.data.covariance import Covariance
from cvxgrad.data.files.formats import pieces
from cvxgrad.data.files.matrix import is_empty, is_text, square_table
from cvxgrad.data.files.records import Layout, Piece
from cvxgrad.data.items import COUNT_NAMES, POSSIBLE_COUNT_NAMES
from cvxgrad.data.lazy import LazyRows, Source, in_parts
from cvxgrad.data.memory import Table, from_sheet
from cvxgrad.data.names import as_names, is_unnamed, loose_positions
from cvxgrad.data.rows import fold_in_pairs
from cvxgrad.data.totals import without_totals
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name

FilePath = str | os.PathLike[str]


def read_table(
    source: FilePath | IO[Any], columns: Sequence[Name] | None = None, **options: Any
) -> Table | Covariance:
    """Read CSV, TSV, a workbook, Parquet, or an SPSS, Stata or SAS file, as people save them.

    The result is a `Table` of rows, or a `Covariance` if the file holds a matrix. Titles, totals,
    labels and row names are set aside, and `notices` lists them. No option is needed unless an
    error asks for one.

    Args:
        source: a path, or an open file.
        columns: the columns to read, in this order; by default all that hold data.
        missing_values, levels, kinds: as in `Table`.
        header: True, False, or the lines that name the columns, from 0 after those skipped.
        skip: the number of lines at the top to pass over.
        transpose: each row of the file is a variable, named in its first column.
        covariance: True or False to say whether the file is a matrix.
        n: the number of rows behind a matrix.
        repair: set the negative eigenvalues of an indefinite matrix to 0.
        items: True keeps words in no evident order; False sets all words aside.
        separator, decimal, encoding: how the text is written. " " is any white space.
        sheet: a workbook's sheet, by name or from 0; by default the first visible one with a table.

    Raises:
        InputError: naming the line and column of a bad cell, or what is ambiguous.
    """
    with regular_file(source) as path:
        return TableFile.of(path, columns, **options).open(whole=True)  # type: ignore[return-value]


def stream_table(
    path: Any, columns: Sequence[Name] | None = None, **options: Any
) -> Table | Covariance | LazyRows:
    """As `read_table`, but a long CSV or Parquet file stays on disk, to be read in parts.

    `path` may also be a Dask collection, which takes `columns` and the options of `Table`.
    """
    if is_dask(path):
        rows = replace(in_parts(path), declared=Declared.of(**options))
        return rows if columns is None else rows.select(columns)
    return TableFile.of(Path(path).expanduser(), columns, **options).open(whole=False)


@dataclass(frozen=True)
class TableFile:
    """A file and the options for reading it, which `read_table` describes."""

    path: Path
    columns: Sequence[Name] | None
    layout: Layout
    declared: Declared
    transpose: bool = False
    covariance: bool | None = None
    n: float | None = None
    repair: bool = False
    items: bool | None = None

    @classmethod
    def of(cls, path: Path, columns: Sequence[Name] | None = None, **options: Any) -> "TableFile":
        given = {name: options.pop(name) for name in Layout.__annotations__ if name in options}
        declared = Declared.of(*(options.pop(name, None) for name in Declared.__annotations__))
        return cls(path, columns, Layout(**given), declared, **options)

    def pieces(self, whole: bool) -> Any:
        return closing(pieces(self.path, self.layout, whole, self.declared.missing_values))

    def first_piece(self, whole: bool) -> Piece:
        with self.pieces(whole or self.transpose) as parts:
            piece = next(parts)
        return _transposed(piece) if self.transpose else piece

    def open(self, whole: bool) -> Table | Covariance | LazyRows:
        """A matrix, a Table, or unless it is wanted `whole`, the stream of a long one."""
        piece = self.first_piece(whole)
        required = bool(self.covariance or self.n is not None)
        if self.covariance is not False and not self.items and (piece.last or required):
            square = square_table(piece, required)
            if square is not None:
                chosen = loose_positions(square.names, self.columns or square.names)
                square = square.take(chosen).select([square.names[j] for j in chosen])
                return Covariance(square, self.n, repair=self.repair, notices=square.notices)
        head = self.shown(self.table(piece, self.declared))
        return head if piece.last else LazyRows(Source(head, partial(self.fold, head)))

    def fold(self, head: Table, function: Any, merge: Any) -> Any:
        """The `fold` of a long file, which is read again each time. `head` is its first part."""
        whole = head.whole()
        text = {c.name: c.kind for c in whole.columns if c.kind in ("label", "category")}
        declared = replace(self.declared, kinds={**self.declared.kinds, **text})

        def tables(pieces: Iterator[Piece]) -> Iterator[Table]:
            sums = np.nansum(whole.values, axis=0)
            yield head
            for piece in itertools.islice(pieces, 1, None):
                yield (table := self.table(piece, declared, earlier=sums))
                sums += np.nansum(table.values, axis=0)

        with self.pieces(whole=False) as pieces:  # After an error too, the file is let go.
            return fold_in_pairs(tables(pieces), function, merge)

    def table(self, piece: Piece, declared: Declared, earlier: Any = None) -> Table:
        """The columns that are asked for, without totals. `earlier` is as in `without_totals`."""
        sheet, blank = piece.sheet, piece.blank
        declared = declared.under(sheet.names)
        if self.columns is None:
            labels: dict[Name, Any] = dict.fromkeys(piece.labels, "label")
            declared = replace(declared, kinds=labels | dict(declared.kinds))
            # Text will be set aside, so it may repeat a name.
            repeats = {name for name, times in Counter(sheet.names).items() if times > 1}
            names = (
                f"{name} ({j + 1})"
                if name in repeats and (is_text(cells) or is_empty(cells))
                else name
                for j, (name, cells) in enumerate(zip(sheet.names, sheet.cells, strict=True))
            )
            sheet = replace(sheet, names=tuple(names))
            chosen = _filled_columns(sheet)
        else:
            chosen = loose_positions(sheet.names, self.columns)
        as_names([sheet.names[j] for j in chosen], len(chosen))
        fields = {"notices": piece.notices, "pinned": self.columns is not None}
        table = from_sheet(sheet.select(chosen), declared, **fields)
        # Rows of bare separators are rows of missing values only if other cells are missing too.
        if len(blank) and not np.delete(table.without(piece.labels).missing, blank, axis=0).any():
            table = table.take(np.delete(np.arange(len(table)), blank))
        if not piece.last and earlier is not None:
            return table
        return without_totals(table, earlier, first=not piece.last, label=partial(_label, sheet))

    def shown(self, table: Table) -> Table:
        """With its labels and unordered words set aside, where a model may still ask for them."""
        if table.pinned:
            return table
        counts = COUNT_NAMES + POSSIBLE_COUNT_NAMES
        data = [c for c in table.columns if c.kind != "label" and c.dtype != "empty"]
        numbers = [c for c in data if c.name not in table.levels]
        if self.items is False:
            data = numbers
        elif not self.items and any(str(c.name).casefold() not in counts for c in numbers):
            data = [c for c in data if c.kind != "category" or c.name in self.declared.kinds]
        if not data and self.items is False:
            raise InputError(f"No column of the file holds numbers: {listing(table.names)}.")
        names = {column.name for column in data or table.columns}
        table = set_aside(table, [column for column in table.columns if column.name not in names])
        return replace(table, aside=None) if self.items is False else table


def _label(sheet: Sheet, line: int) -> Any:
    """The first cell in a line, which may name a total even if that column was not chosen."""
    values, words, *_ = sheet.cells[0]
    return None if words is None else words[values[np.searchsorted(sheet.lines, line)]]  # type: ignore[arg-type]


def _filled_columns(sheet: Sheet) -> list[int]:
    """Not those with no name and no cells, as after a separator at the end of each line."""
    margins = (name in (j, f"column {j + 1}") for j, name in enumerate(sheet.names))
    return [j for j, margin in enumerate(margins) if not (margin and is_empty(sheet.cells[j]))]


def _transposed(piece: Piece) -> Piece:
    """The rows as columns. Of the columns of text at the left, the first names them."""
    sheet = piece.filled.select(_filled_columns(piece.sheet))
    start = next((j for j, cells in enumerate(sheet.cells) if not is_text(cells)), 1)
    start = start or int(not is_unnamed(sheet.names))
    labels, body = sheet.cells[0].labels(), sheet.cells[start:]
    names = tuple(str(label).strip() if start else k for k, label in enumerate(labels))
    if all(cells.words is None for cells in body):
        dtype = "int" if all(cells.dtype == "int" for cells in body) else "float"
        turned = [Cells(row, dtype=dtype) for row in np.transpose([x.values for x in body])]
    else:
        turned = list(map(Cells.of, zip(*map(Cells.labels, body), strict=True)))
    return Piece(replace(sheet, names=names, cells=turned, lines=None), notices=piece.notices)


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
