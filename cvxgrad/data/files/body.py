"""The records below a header, as a `Piece`: where the table ends, and its cells by column."""

import itertools

import numpy as np

from cvxgrad.data.cells import Cells
from cvxgrad.data.files.header import Fitness, Header, skipped, squared, value_tests
from cvxgrad.data.files.records import MARGIN_LINES, Piece, Record, filled
from cvxgrad.data.levels import known_ranks
from cvxgrad.data.numerals import is_missing, is_number
from cvxgrad.data.totals import SUMMARY
from cvxgrad.errors import InputError

SAMPLE_ROWS = 100


def piece_of(records: list[Record], header: Header, last: bool) -> Piece:
    """Raises InputError for a row whose cells cannot be told apart."""
    rows = filled(records)
    notices: tuple[str, ...] = ()
    if second := _second_table(rows):
        notices = (f"Read the first table only. Another starts in line {rows[second].line}.",)
        rows, last = rows[:second], True
    if last:
        rows, notes = without_footer(rows)
        notices += notes
    inside = (row for row in records if rows and rows[0].line < row.line < rows[-1].line)
    blank = [row for row in inside if len(row.cells) > 1 and not "".join(row.cells).strip()]
    rows, width = sorted(squared(rows) + blank), len(header.names)
    even = [row.cells if len(row.cells) == width else _fit(row, header) for row in rows]
    cells = list(map(Cells.of, zip(*even, strict=True) if even else [()] * width))
    lines = np.array([row.line for row in rows], int)
    return header.piece(cells, lines, last, notices, lines.searchsorted([x.line for x in blank]))


def _second_table(rows: list[Record]) -> int | None:
    """Where a title or a header follows a blank line, and has data below it."""
    gaps = [i for i in range(2, len(rows) - 2) if rows[i].line > rows[i - 1].line + 1]
    tests = value_tests(rows[: min(gaps[-1], SAMPLE_ROWS)]) if gaps else {}
    for i in gaps:
        near = rows[i : i + 5]
        header, *below = list(itertools.dropwhile(lambda row: len(row.filled) == 1, near)) or near
        values, words = Fitness.of(header, tests)
        if words > max(values, 1) and any(map(is_number, below[0].cells if below else ())):
            return i
    return None


def without_footer(rows: list[Record]) -> tuple[list[Record], tuple[str, ...]]:
    """The last records of a file without its notes, and a notice of those."""
    end = len(rows)
    while end > max(1, len(rows) - MARGIN_LINES) and _is_note(rows[end - 1], rows[(end - 1) // 2]):
        end -= 1
    return rows[:end], skipped(rows[end:], "below the table")


def _is_note(record: Record, usual: Record) -> bool:
    """Whether a record is unlike a `usual` one. A total that fits in is judged by its values."""
    first, *rest = record.filled
    if is_number(first) or is_missing(first) or known_ranks([first]):
        return False
    if not rest:
        return len(usual.filled) > 1
    if record.cells[0].startswith("# ") or (first.endswith(":") and not SUMMARY.fullmatch(first)):
        return True
    short = len(record.cells) < len(usual.cells)
    if SUMMARY.fullmatch(first):
        above = "".join(usual.cells[[cell.strip() for cell in record.cells].index(first) :][:1])
        return short or not above.strip() or is_number(above) or bool(known_ranks([above]))
    return " " in first and short and not any(map(is_number, rest))


def _fit(row: Record, header: Header) -> list[str]:
    (line, cells), width, separator = row, len(header.names), header.layout.separator
    if "".join(cells[width:]).strip() or (separator == " " and len(cells) < width):
        hint = {" ": "Write a missing value as NA.", ",": "A comma inside a cell needs quotes."}
        raise InputError(
            f"Line {line} has {len(cells)} cells, in a table of {width} columns. "
            + hint.get(separator or "", "Correct that line.")
        )
    return (cells + [""] * width)[:width]
