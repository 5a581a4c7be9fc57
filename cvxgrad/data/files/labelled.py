"""SPSS, Stata and SAS files, with their value labels and declared missing values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyreadstat

from cvxgrad.data.cells import Cells, Sheet, as_label
from cvxgrad.data.codes import require_no_codes
from cvxgrad.data.columns import MAX_ORDERED, Column
from cvxgrad.data.convert import array_cells
from cvxgrad.data.files.records import Piece
from cvxgrad.data.levels import plain_order
from cvxgrad.errors import InputError


def labelled_piece(path: Path, form: str, encoding: str | None, gaps: Mapping[Any, Any]) -> Piece:
    """`form` is "sav", "dta", "sas7bdat" or "xport". `gaps` are the user's missing values."""
    options: dict[str, Any] = {"output_format": "dict", "encoding": encoding}
    if form == "sas7bdat" and path.with_suffix(".sas7bcat").is_file():
        options["catalog_file"] = path.with_suffix(".sas7bcat")
    try:
        columns, about = getattr(pyreadstat, f"read_{form}")(path, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"Cannot read {str(path)!r} as a .{form} file: {error}.") from error
    cells = []
    for name, column in columns.items():
        if all(isinstance(cell, int | float | None) for cell in column):
            values = np.array(column, dtype=float)
            codes = [*gaps.get(None, ()), *gaps.get(name, ())]
            values[np.isin(values, [code for code in codes if not isinstance(code, str)])] = np.nan
            labels = about.variable_value_labels.get(name, {})
            checked = name in gaps or gaps.get(None) == ()
            cells.append(_labelled(values, labels, about.variable_measure.get(name), checked))
        else:
            cells.append(array_cells(np.array(column, dtype=object), name))
    return Piece(Sheet(tuple(columns), cells, 2 + np.arange(len(cells[0].values) if cells else 0)))


def _labelled(values: np.ndarray, labels: dict[Any, str], measure: str, checked: bool) -> Cells:
    """Numbers, unless every one has a label: the labels are then levels, in the numbers' order."""
    numbers = Cells(values, dtype="float" if (values % 1 > 0).any() else "int")
    codes = np.unique(values[~np.isnan(values)]).tolist()
    words = tuple(str(as_label(labels[code])) for code in codes if code in labels)
    if not codes or len(set(words)) < len(codes) or not (checked or _has_no_codes(values)):
        return numbers
    order = plain_order(words)
    rating = measure == "ordinal" or (measure != "nominal" and len(words) <= MAX_ORDERED)
    if order and len(words) == 2 and order != words:  # 1 = Yes and 2 = No.
        column = Column.of_levels("", "ordered", order, "category")
    elif order or len(words) == 2 or rating:
        column = Column("", "ordered", words, tuple(codes), "category")
    else:
        column = Column.of_levels("", "category", words, "category")
    return Cells(np.searchsorted(codes, values), [*words, None], "category", column)


def _has_no_codes(values: np.ndarray) -> bool:
    """A labelled 9 for "Refused" must stay a number, to be found like any other such code."""
    try:
        require_no_codes(values[:, None], [0], [0])
    except InputError:
        return False
    return True
