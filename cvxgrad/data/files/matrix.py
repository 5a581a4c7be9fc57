"""A covariance or correlation matrix, as a program writes it or as a paper prints it."""

import itertools
import re
from dataclasses import replace

import numpy as np

from cvxgrad.data.cells import MAX_CATEGORIES, Cells, Declared, Sheet
from cvxgrad.data.files.records import Piece
from cvxgrad.data.levels import plain_order
from cvxgrad.data.matrices import looks_like_covariance
from cvxgrad.data.memory import Table, from_sheet
from cvxgrad.data.names import as_names, is_unnamed, loose_key
from cvxgrad.data.numerals import is_missing, is_number
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing

NUMBERING = re.compile(r"\(?(\d+)(?:[.):]\s*|\s+)(?=\D)")
STARS = re.compile(r"(?<=[\d)])\s*(?:[*†‡+]+|[a-cᵃᵇᶜ]|n\.?s\.?)$")
BRACKETS = re.compile(r"[(\[]\s*(0?[.,]\d+)\s*[)\]]")
STATISTIC = re.compile(
    r"m|means?|sd|s\.d\.|std.*|standard deviation|n|α|alpha|range|skew.*|kurt.*", re.I
)
EXTRA_ROWS = 10  # Of means, deviations and the like.


def square_table(piece: Piece, required: bool) -> Table | None:
    """The piece as a square Table, with its rows in the order of its columns, if it is a matrix.

    It is one if its rows are labelled with its columns' names, if its entries could be
    covariances, or if it is `required` to be.
    """
    size, width = len(piece.sheet.cells[0].values), len(piece.sheet.names)
    if not required and not size - EXTRA_ROWS <= width <= 2 * size + EXTRA_ROWS:
        return None
    sheet = piece.filled
    text = [j for j in range(width) if sheet.names[j] in piece.labels or is_text(sheet.cells[j])]
    labels, rows = _row_labels(sheet, text), list(range(size - len(piece.blank)))
    columns = [j for j in range(width) if j not in text]
    pairs, by_name = _pairs(sheet, labels, rows, columns)
    columns = [j for j in columns if not is_empty(sheet.cells[j])]
    numbered = len(pairs) > 1 and not by_name
    if len(rows) == len(columns) > len(pairs) and (by_name or not numbered):
        pairs = list(zip(rows, columns, strict=True))
    odd_rows = [labels[i] for i in sorted({*rows} - {i for i, _ in pairs})] if labels else []
    odd = odd_rows + [str(sheet.names[j]) for j in sorted({*columns} - {j for _, j in pairs})]
    strangers = [name for name in odd if not STATISTIC.fullmatch(name)]
    unsquare = InputError(
        f"This is no square matrix: {len(rows)} rows and {len(columns)} columns"
        + f": {listing(strangers)} is on one side only" * by_name
        + ". If the file holds rows, use covariance=False."
    )
    from_rows = labels and (numbered or is_unnamed(sheet.names))
    names = [NUMBERING.sub("", labels[i], 1) if from_rows else sheet.names[j] for i, j in pairs]
    worded = numbered and not str(names[0]).isdecimal()
    try:
        if not pairs:
            raise unsquare
        S, printed = _entries(sheet, pairs, as_names(names, len(names)))
        if not required and _are_counts(S, names):
            return None
        S, notices = _with_unit_diagonal(S, printed or worded or bool(odd))
        if {*strangers} & {*odd_rows} or (strangers and (S.diagonal() != 1).any()):
            raise unsquare
    except InputError:
        if by_name or required:
            raise
        return None
    if not (required or by_name or looks_like_covariance(S)):
        return None
    notices += (f"Set aside {listing(odd)}, beside the matrix.",) * bool(odd)
    notices += ("Read the file as a covariance or correlation matrix, not as rows.",)
    return Table.of(values=S, names=tuple(names), notices=piece.notices + notices, pinned=True)


def _words(cells: Cells) -> list[str]:
    words = itertools.islice(cells.words or (), MAX_CATEGORIES)
    return [str(word) for word in words if word is not None and not is_missing(str(word))]


def is_text(cells: Cells) -> bool:
    words = _words(cells)
    return 2 * sum(not is_number(STARS.sub("", word.strip())) for word in words) > len(words)


def is_empty(cells: Cells) -> bool:
    return not _words(cells) if cells.words is not None else bool(np.isnan(cells.values).all())


def _row_labels(sheet: Sheet, text: list[int]) -> list[str]:
    """Those of the column that shares the most with the header; of equals, the last."""
    keys = set(map(loose_key, sheet.names))
    filled = [sheet.cells[j] for j in text[::-1] if not is_empty(sheet.cells[j])]
    if not filled:
        return []

    def merit(cells: Cells) -> tuple[bool, int]:
        words = _words(cells)
        return any(map(str.isalpha, "".join(words))), sum(loose_key(w) in keys for w in words)

    best = max(filled, key=merit)
    return [" ".join(str("" if label is None else label).split()) for label in best.labels()]


def _pairs(
    sheet: Sheet, labels: list[str], rows: list[int], columns: list[int]
) -> tuple[list[tuple[int, int]], bool]:
    """Each variable's row and column, and whether they were matched by name, not by number.

    A paper may leave out the last column, which holds only the diagonal. It is −1 here.
    """
    if not labels or is_unnamed(sheet.names):
        return [], False
    by_key = {loose_key(NUMBERING.sub("", labels[i], 1)): i for i in rows}
    keys = {j: loose_key(NUMBERING.sub("", str(sheet.names[j]), 1)) for j in columns}
    named = [(by_key[key], j) for j, key in keys.items() if key in by_key and not key.isdecimal()]
    one_to_one = len(by_key) == len(rows) and len(dict(named)) == len(named)
    if one_to_one and len(named) > max(1, len(rows) / 2):
        return named, True
    numbered = [j for j, key in keys.items() if key.isdecimal()]
    rows = [i for i in rows if not STATISTIC.fullmatch(labels[i])]
    in_turn = [keys[j] for j in numbered] == [str(k + 1) for k in range(len(numbered))]
    if in_turn and len(rows) - len(numbered) in (0, 1):
        return list(zip(rows, [*numbered, -1], strict=False)), False
    return [], False


def _entries(sheet: Sheet, pairs: list[tuple[int, int]], names: tuple) -> tuple[np.ndarray, bool]:
    """The matrix, and whether it is written as in a paper: with stars, brackets, or no 0 in .45."""
    sheet, columns, printed = sheet.take([i for i, _ in pairs]), [], False
    for k, (_, j) in enumerate(pairs):
        cells = sheet.cells[j] if j >= 0 else Cells(np.full(len(pairs), np.nan))
        if cells.words is not None:
            words = [str(word).strip() for word in cells.labels()]
            bare = [STARS.sub("", word) for word in words]
            if BRACKETS.fullmatch(bare[k]) or not re.search(r"\d", bare[k]):
                bare[k] = ""
            printed |= bare != words
            cells = Cells.of(bare)
        columns.append(cells)
    square = replace(sheet, names=names, cells=columns)
    return from_sheet(square, Declared(kinds={None: "measurement"})).values, printed


def _are_counts(S: np.ndarray, names: list) -> bool:
    """Whether this is a two-way table whose sides have the same levels."""
    whole = bool((S >= 0).all() and not (S % 1).any())
    return whole and (
        not np.array_equal(S, S.T) or (isinstance(names[0], str) and bool(plain_order(names)))
    )


def _with_unit_diagonal(S: np.ndarray, printed: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """Beside correlations, a blank diagonal stands for ones; in a paper, so do reliabilities."""
    diagonal = S.diagonal()
    reliabilities = printed and not (diagonal < 0.5).any() and (diagonal < 1).any()
    if (np.abs(S) > 1).any() or not (reliabilities or not (diagonal < 1).any()):
        return S, ()
    notices = ("Took the diagonal for reliabilities, and put ones in their place.",)
    return np.where(np.eye(len(S), dtype=bool), 1.0, S), notices * bool(reliabilities)
