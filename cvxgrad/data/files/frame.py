"""Where the table is among a file's records: its header, its body, and what lies around them."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cvxgrad.data.files.batch import MARGIN_LINES, Record
from cvxgrad.data.files.numerals import MISSING_NUMBER, is_missing, is_number, parse
from cvxgrad.data.levels import known_ranks, plain
from cvxgrad.errors import InputError

SAMPLE_ROWS, SAMPLE_COLUMNS = 30, 200
SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sums?|summe|somme|gesamt|means?|average|median|"
    r"std|standard deviation)\W*",
    re.IGNORECASE,
)
YEAR = re.compile(r"(18|19|20)\d\d")
UNIT = re.compile(r"[(\[].*[)\]]|.{0,2}[/%°].*|[a-zµ]{1,3}|-+")


class Frame(NamedTuple):
    """`header` is None if the file has none."""

    header: list[str] | None
    rows: list[Record]
    notices: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.header) if self.header else _usual_width(self.rows)


def find_frame(records: list[Record], has_header: bool | None) -> Frame:
    """Split the first records of a file into title, header and body."""
    if not records:
        raise InputError("The file is empty: it has no rows.")
    tests = _value_tests(records)

    @functools.cache
    def counts(i: int) -> tuple[int, int]:
        """How many cells hold what their column holds further down, and how many do not."""
        cells = records[i].cells
        found = [
            test(cells[j])
            for j, test in tests.items()
            if j < len(cells) and not is_missing(cells[j])
        ]
        return sum(found), len(found) - sum(found)

    top = range(min(len(records), MARGIN_LINES + 1))
    rows = (i for i in top if not counts(i)[1] and 5 * counts(i)[0] >= 3 * len(tests) > 0)
    first = next(rows, len(top))
    wordy = [i for i in range(first) if counts(i)[1] > counts(i)[0]]
    wordy = [i for i in wordy if 2 * _breadth(records[i]) > len(tests)] or [
        i for i in wordy if i + 1 == first < len(top) and not _is_title(records[i])
    ]
    if wordy and has_header is not False:
        at = max(wordy, key=lambda i: (_breadth(records[i]), not _is_units(records[i]), i))
    else:
        at = next((i for i in top if counts(i)[0] and not _is_comment(records[i])), 0)
        if has_header is None and tests and len(records) > at + 1:
            has_header = _is_numeric_header(records[at], records[at + 1 :], list(tests))
        if has_header is False:
            notice = "The file has no header, so its columns are numbered from 0."
            return Frame(None, _squared(records[at:]), (*_skipped(records[:at]), notice))
    start = at + 1
    while start < len(top) - 1 and _is_annotation(records[start], *counts(start)):
        start += 1
    body = _squared(records[start:])
    header = _header(records[at], body)
    return Frame(header, body, _skipped(records[:at] + records[at + 1 : start]))


def without_footer(body: list[Record]) -> tuple[list[Record], tuple[str, ...]]:
    """The last records of a file without totals and notes, and a notice of those."""
    end = len(body)
    width = _length(body[end // 2].cells) if body else 0
    while end > max(1, len(body) - MARGIN_LINES) and _is_footer(body[end - 1], width):
        end -= 1
    return body[:end], _skipped(body[end:], "below the table")


def _is_footer(record: Record, width: int) -> bool:
    first, *rest = [cell.strip() for cell in record.cells if cell.strip()]
    if is_number(first) or is_missing(first) or known_ranks([first]):
        return False
    if not rest:
        return width > 1
    if SUMMARY.fullmatch(first) or record.cells[0].startswith("# ") or first.endswith(":"):
        return True
    return " " in first and len(record.cells) < width and not any(map(is_number, rest))


def _skipped(records: Sequence[Record], where: str = "above the data") -> tuple[str, ...]:
    if not records:
        return ()
    lines = ", ".join(str(record.line) for record in records)
    text = " ".join(" ".join(records[0].cells).split())[:40]
    return (f"Skipped line{'s' * (len(records) > 1)} {lines} {where} ({text!r}).",)


def _value_tests(records: list[Record]) -> dict[int, Callable[[str], bool]]:
    """For each column of numbers or answers, a test of whether a cell could belong in it."""
    sample = [record.cells[:SAMPLE_COLUMNS] for record in records[len(records) // 2 :]]
    sample = sample[:: max(1, len(sample) // SAMPLE_ROWS)]
    tests: dict[int, Callable[[str], bool]] = {}
    words: dict[int, Callable[[str], bool]] = {}
    for j, column in enumerate(itertools.zip_longest(*sample, fillvalue="")):
        cells = [cell for cell in column if not is_missing(cell)]
        if cells and 2 * sum(map(is_number, cells)) >= len(cells):
            tests[j] = is_number
            continue
        seen = set(map(plain, cells))
        if cells and (ranks := known_ranks(seen)):
            tests[j] = _among(set(ranks))
        elif len(seen) < len(cells):
            words[j] = _among(seen)
    return words | tests if len(tests) < 2 else tests


def _among(words: set) -> Callable[[str], bool]:
    return lambda cell: plain(cell) in words


def _breadth(record: Record) -> int:
    return len({cell.strip() for cell in record.cells} - {""})


def _is_comment(record: Record) -> bool:
    return record.cells[0].lstrip().startswith("#")


def _is_title(record: Record) -> bool:
    return _is_comment(record) or (_breadth(record) == 1 and " " in "".join(record.cells).strip())


def _is_units(record: Record) -> bool:
    return all(UNIT.fullmatch(cell.strip()) for cell in record.cells if cell.strip())


def _is_annotation(record: Record, values: int, words: int) -> bool:
    """Whether a record just below the header holds units or a rule."""
    if values:
        return False
    cells = {cell.strip().casefold() for cell in record.cells} - {""}
    if all(set(cell) <= set("-=:") for cell in cells):
        return True
    return not cells <= MISSING_NUMBER and words > 0 and (words > 1 or _is_units(record))


def _is_numeric_header(first: Record, rest: list[Record], columns: list[int]) -> bool:
    """Whether a first row of mostly numbers names the columns, as years or wavelengths may."""
    if not first.cells[0].strip() and all(record.cells[0].strip() for record in rest):
        return True
    cells = [first.cells[j] for j in columns if j < len(first.cells)]
    words = [cell for cell in cells if not is_number(cell) and not is_missing(cell)]
    if len(words) == len(cells):
        return False  # They are answers.
    if _are_years(cells) and not _are_years([cell for cell in rest[0].cells if is_number(cell)]):
        return True
    steps = _steps(cells)
    if len(steps) >= 2 and steps[0] > 0 and np.allclose(steps, steps[0]):
        below = {cell.strip() for record in rest[: 10 * SAMPLE_ROWS] for cell in record.cells}
        answers = {cell.strip() for cell in cells} <= below and len(below) < SAMPLE_ROWS
        if not answers and not np.array_equal(steps, _steps(rest[0].cells)):
            return True
    if words and not known_ranks(words):
        raise InputError(
            f"Line {first.line} holds {words[0]!r} among numbers. Correct that cell, or "
            "if the line names the columns, use header=True."
        )
    return False


def _are_years(cells: list[str]) -> bool:
    return all(YEAR.fullmatch(cell.strip()) for cell in cells if is_number(cell))


def _steps(cells: list[str]) -> np.ndarray:
    values = np.array([parse(cell, ".") for cell in cells], dtype=float)
    return np.diff(values[np.isfinite(values)])


def _usual_width(records: list[Record]) -> int:
    return sorted(len(record.cells) for record in records)[len(records) // 2]


def _length(cells: list[str]) -> int:
    """The number of cells up to the last filled one."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _squared(body: list[Record]) -> list[Record]:
    """If the rows grow or shrink by one cell each, they are a triangle: fill in its blanks."""
    lengths = [len(record.cells) for record in body]
    steps, width = set(np.diff(lengths).tolist()), max(lengths, default=0)
    if steps not in ({1}, {-1}) or min(lengths) > 2:
        return body
    labels = min(lengths) - 1
    squared = []
    for line, cells in body:
        at = len(cells) if steps == {1} else labels
        squared.append(Record(line, [*cells[:at], *[""] * (width - len(cells)), *cells[at:]]))
    return squared


def _header(record: Record, body: list[Record]) -> list[str]:
    """The names, with a blank for row names that have none, as R writes them."""
    names = [" ".join(cell.split()) for cell in record.cells]
    sample = [row.cells for row in body[:SAMPLE_ROWS]]
    width = _usual_width(body[:SAMPLE_ROWS]) if sample else len(names)
    if names[0] == "#" and len(names) == width + 1:
        del names[0]
    names[0] = names[0].removeprefix("# ")
    if width == len(names) + 1 and any(_length(cells) == width for cells in sample):
        labels = [cells[0].strip() for cells in sample]
        counted = (
            len(names) > 1 and all(map(str.isdecimal, labels)) and sorted(labels, key=int) == labels
        )
        if len(set(labels)) == len(labels) and (counted or not any(map(is_number, labels))):
            return ["", *names]
    return names
