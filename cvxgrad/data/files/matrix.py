"""Telling a covariance or correlation matrix from rows of data."""

from collections.abc import Sequence

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.data.files.cells import Cells
from cvxgrad.data.files.columns import Column, decimal_marks
from cvxgrad.data.files.layout import Sheet
from cvxgrad.data.files.numerals import is_missing, is_number
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.data.names import loose_key
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name


def square_table(sheet: Sheet, decimal: str | None, required: bool) -> Table | None:
    """The sheet as a square Table, with rows in the order of the columns, if it is a matrix.

    It is one if its rows are labelled with its columns' names, if its entries could be
    covariances, or if the user has said that it is.
    """
    if len(sheet.body.lines) > 2 * len(sheet.names) and not required:
        return None
    labelled, rows = _row_labels(sheet)
    keys = [loose_key(label) for label in rows]
    columns = [
        j
        for j, kind in enumerate(sheet.kinds)
        if j != labelled
        and (kind == "numbers" or (sheet.named and loose_key(sheet.names[j]) in keys))
    ]
    names = [sheet.names[j] for j in columns]
    shared = [name for name in names if loose_key(name) in keys and not is_number(str(name))]
    named = len(shared) > max(1, len(sheet.body.lines) / 2) and len(set(keys)) == len(keys)
    if len(columns) != len(sheet.body.lines):
        if named or required:
            odd = [row for row in rows if loose_key(row) not in map(loose_key, names)]
            odd += [name for name in names if loose_key(name) not in keys]  # type: ignore[misc]
            raise InputError(
                f"This is no square matrix: {len(sheet.body.lines)} rows and {len(columns)} columns"
                + (f": {listing(odd)} is on one side only." if named else ".")
            )
        return None
    table = _entries(sheet, columns, decimal)
    if len(shared) == len(names) == len(set(keys)):
        table = table.take([keys.index(loose_key(name)) for name in names])
    if not (named or required or looks_like_covariance(table.values)):
        return None
    return table if sheet.named else Table(table.values, tuple(rows))


def as_matrix(table: Table, n: float | None, notices: tuple[str, ...], repair: bool) -> Covariance:
    """The Covariance in a square table. A blank diagonal beside correlations stands for ones."""
    S = table.values.copy()
    if np.isnan(S.diagonal()).all() and not (np.abs(S) > 1).any():
        np.fill_diagonal(S, 1.0)
    notice = "Read the file as a covariance or correlation matrix, not as rows."
    return Covariance(S, n, table.names, repair=repair, notices=(*notices, notice))


def _row_labels(sheet: Sheet) -> tuple[int | None, Sequence[str]]:
    """The column that labels the rows, and its labels."""
    labels = [j for j, kind in enumerate(sheet.kinds) if kind in ("row names", "text", "answers")]
    if not labels:
        return None, []
    keys = set(map(loose_key, sheet.names))
    columns = sheet.body.columns
    best = max(labels, key=lambda j: sum(loose_key(word) in keys for word in columns[j].words))
    words, codes = columns[best].coded
    return best, [" ".join(words[k].split()) for k in codes if not is_missing(words[k])]


def _entries(sheet: Sheet, columns: list[int], decimal: str | None) -> Table:
    cells: dict[Name, Cells] = {j: sheet.body.columns[j] for j in columns}
    marks = dict.fromkeys(cells, decimal) if decimal else decimal_marks(cells, sheet.body.lines)
    read = [
        Column(j, sheet.names[j], marks[j]).read(cells[j], sheet.body.lines)[0] for j in columns
    ]
    return Table(np.column_stack(read), tuple(sheet.names[j] for j in columns))
