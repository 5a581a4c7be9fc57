"""Which of a file's first records are a title, which name the columns, and which are data."""

import itertools
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvxgrad.data.cells import Sheet
from cvxgrad.data.files.records import END_LINES, MARGIN_LINES, Layout, Piece, Record
from cvxgrad.data.levels import known_ranks, plain
from cvxgrad.data.numerals import decimal_mark, is_estimate, is_missing, is_number, parse
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name

SAMPLE_ROWS, SAMPLE_COLUMNS = 30, 200
FULL = 0.6  # The first row of data has values in this share of the columns.
UNLIKELY = 1e-3
YEAR = re.compile(r"(18|19|20)\d\d")
INDEX = re.compile(r"date|datetime|time|index", re.IGNORECASE)
UNIT = re.compile(r"[(\[].*[)\]]|.{0,2}[/%°].*|[a-zµ]{1,3}|-+")
# Qualtrics marks every column in a third header row. These are its own, and no questions.
IMPORT_ID = re.compile(r"""\{["']ImportId["']: ?["']""")
QUALTRICS_OWN = re.compile(
    rf"{IMPORT_ID.pattern}(startDate|endDate|status|ipAddress|progress|duration|finished|"
    r"recordedDate|_?re\w+Id|recipient\w+|externalDataReference|location\w+|distributionChannel|"
    r"userLanguage)\b"
)

Test = Callable[[str], bool]


class Header(NamedTuple):
    """What the first records show. The data starts in `line`, and has the `decimal` mark, if any.

    `labels` are as in `Piece`.
    """

    layout: Layout
    names: tuple[Name, ...]
    line: int
    decimal: str | None
    notices: tuple[str, ...]
    labels: Sequence[Name]

    def piece(self, cells: Any, lines: Array, last: bool, notices: Any, blank: Any) -> Piece:
        sheet = Sheet(self.names, cells, lines, self.layout.decimal, self.decimal)
        return Piece(sheet, last, self.notices + notices, self.labels, blank)


class Fitness(NamedTuple):
    """How many cells of a record hold what their column holds further down, and how many do not."""

    values: int
    words: int

    @classmethod
    def of(cls, record: Record, tests: dict[int, Test]) -> "Fitness":
        cells = {j: record.cells[j] for j in tests if j < len(record.cells)}
        found = [tests[j](cell) for j, cell in cells.items() if not is_missing(cell)]
        return cls(sum(found), len(found) - sum(found))


def find_header(records: list[Record], layout: Layout) -> Header:
    """From the first filled records of a file. Raises InputError if they leave it open."""
    if not records:
        raise InputError("The file is empty: it has no rows.")
    records = records[:END_LINES]
    tests = value_tests(records)
    fitness = [Fitness.of(record, tests) for record in records[: MARGIN_LINES + 1]]
    rows = _header_rows(records, layout, tests, fitness)
    start = rows[-1] + 1 if rows else _first_with_values(records, fitness)
    while rows and start < len(fitness) - 1 and _is_annotation(records, start, fitness[start]):
        start += 1
    if not (body := squared(records[start:])):
        raise InputError("The file has a header, but no rows.")
    notices = skipped([record for i, record in enumerate(records[:start]) if i not in rows])
    names: tuple[Name, ...] = tuple(range(_usual_width(body)))
    labels: list[Name] = []
    if rows:
        cells = _names([records[i].cells for i in rows], body)
        names = tuple(name or f"column {j + 1}" for j, name in enumerate(cells))
        # A column with no name at the left of a table holds its row names.
        labels += names[: len(list(itertools.takewhile(operator.not_, cells)))]
    else:
        notices += ("The file has no header, so its columns are numbered from 0.",)
    for record in records[:start]:
        marks = zip(names, record.cells, strict=False)
        labels += [name for name, cell in marks if QUALTRICS_OWN.match(cell)]
    sample = (cell for record in body for cell in record.cells[:SAMPLE_COLUMNS])
    decimal = layout.decimal or decimal_mark(sample)
    return Header(layout, names, body[0].line, decimal, notices, labels)


def _header_rows(
    records: list[Record], layout: Layout, tests: dict[int, Test], fitness: list[Fitness]
) -> list[int]:
    """The positions of the records that name the columns."""
    if layout.header_lines:
        lines = [record.line - layout.skip - 1 for record in records]
        rows = sorted({*np.searchsorted(lines, layout.header_lines).tolist()})
        if rows[-1] == len(records):
            raise InputError(f"The file has no header in line {max(layout.header_lines)}.")
        return rows
    if layout.header is False:
        return []
    for i, record in enumerate(records[1 : len(fitness)], 1):
        if IMPORT_ID.match(record.cells[0]):
            return [max(i - 2, 0)]
        if i in (2, 3) and _names_the_index(records, i):
            return list(range(i))
    full = (i for i, fit in enumerate(fitness) if not fit.words and fit.values >= FULL * len(tests))
    data = next(full, len(fitness)) if tests else len(fitness)
    wordy = [i for i in range(data) if fitness[i].words > fitness[i].values]
    broad = [i for i in wordy if 2 * _breadth(records[i]) > len(tests)]
    if not broad and data - 1 in wordy and data < len(fitness) and not _is_title(records[data - 1]):
        broad = [data - 1]
    if broad:
        names = [i for i in broad if i - 1 not in broad or not _describes(*records[i - 1 : i + 1])]
        at = max(names, key=lambda i: (_breadth(records[i]), not _is_units(records[i]), i))
        repeated = _breadth(records[at]) < len(records[at].filled)
        return [at - 1, at] if repeated and at - 1 in wordy else [at]
    at = _first_with_values(records, fitness)
    undecided = layout.header is None and tests and len(records) > at + 1
    if undecided and not _is_numeric_header(records[at], records[at + 1 :], list(tests)):
        return []
    return [at]


def value_tests(records: list[Record]) -> dict[int, Test]:
    """For each column of numbers or answers, a test of whether a cell could belong in it."""
    sample = [record.cells[:SAMPLE_COLUMNS] for record in records[len(records) // 2 :]]
    sample = sample[:: max(1, len(sample) // SAMPLE_ROWS)]
    tests: dict[int, Test] = {}
    repeated: dict[int, Test] = {}
    for j, column in enumerate(itertools.zip_longest(*sample, fillvalue="")):
        cells = [cell for cell in column if not is_missing(cell)]
        seen = set(map(plain, cells))
        if cells and 2 * sum(map(is_estimate, cells)) >= len(cells):
            tests[j] = is_estimate
        elif cells and known_ranks(seen):
            tests[j] = lambda cell, seen=seen: known_ranks({*seen, cell}) is not None  # type: ignore[misc]
        elif len(seen) < min(len(cells), len(cells) / 2 + 1):
            # A word that occurs twice is data, even if the rows are sorted by it.
            times = Counter(plain(cell) for row in records for cell in row.cells[j : j + 1])
            seen |= {word for word in times if times[word] > 1}
            repeated[j] = lambda cell, seen=seen: plain(cell) in seen  # type: ignore[misc]
    return repeated | tests if len(tests) < 2 else tests


def _first_with_values(records: list[Record], fitness: list[Fitness]) -> int:
    return next(
        (i for i, fit in enumerate(fitness) if fit.values and not _is_comment(records[i])), 0
    )


def _breadth(record: Record) -> int:
    return len(set(record.filled))


def _is_comment(record: Record) -> bool:
    return record.cells[0].lstrip().startswith("#")


def _is_title(record: Record) -> bool:
    return _is_comment(record) or (_breadth(record) == 1 and " " in record.filled[0])


def _is_units(record: Record) -> bool:
    return all(UNIT.fullmatch(cell) for cell in record.filled)


def _describes(names: Record, below: Record) -> bool:
    """Whether the record below some names spells them out, as the text of their questions does."""
    spaces = [sum(" " in cell for cell in record.filled) for record in (names, below)]
    longer = len("".join(below.filled)) > 2 * len("".join(names.filled))
    return (
        _breadth(names) >= _breadth(below)
        and longer
        and 2 * spaces[1] > _breadth(below) > spaces[0]
    )


def _names_the_index(records: list[Record], i: int) -> bool:
    """Whether this is the line, such as "Date,,,", that pandas writes below several header rows."""
    cells, above = records[i].cells, records[:i]
    alone = len(cells) > 1 and records[i].filled == cells[:1] and not re.search(r"\d", cells[0])
    full = all(len(each.cells) == len(cells) and all(each.cells[1:]) for each in above)
    repeats = any(_breadth(each) < len(each.filled) for each in above)
    return alone and full and repeats and not any(map(is_number, above[0].cells))


def _is_annotation(records: list[Record], i: int, fitness: Fitness) -> bool:
    """Whether a record just below the header holds units, a rule, or the name of the index."""
    record = records[i]
    rule = not "".join(record.filled).strip("-=:")
    index = i > 1 and record.filled == record.cells[:1] and INDEX.fullmatch(record.cells[0])
    words = fitness.words > (0 if _is_units(record) else 1)
    return not fitness.values and bool(rule or index or words)


def _is_numeric_header(first: Record, rest: list[Record], columns: list[int]) -> bool:
    """Whether a first row of mostly numbers names the columns, as years or tickers may."""
    corner, labels = first.cells[0].strip(), [record.cells[0].strip() for record in rest]
    if not corner and all(labels):
        return True
    cells = [first.cells[j].strip() for j in columns if j < len(first.cells)]
    words = [cell for cell in cells if not is_estimate(cell) and not is_missing(cell)]
    if len(words) == len(cells):
        return False  # They are answers.
    distinct = len(set(cells)) == len(cells)
    numbered = all(re.search(r"\d", label) for label in labels[:SAMPLE_ROWS])
    if 0 not in columns and distinct and numbered and not re.search(r"\d", corner):
        return True  # The corner is unlike the dates or the numbered names below it.
    if _are_years(cells) and not _are_years(rest[0].filled):
        return True
    grid = np.array([_numbers(record) for record in (first, *rest)])
    steps, next_steps = (np.diff(row[np.isfinite(row)]) for row in grid[:2])
    if len(steps) >= 2 and steps[0] > 0 and np.allclose(steps, steps[0]):
        below = {cell.strip() for record in rest for cell in record.cells[:SAMPLE_COLUMNS]}
        answers = set(cells) <= below and len(below) < SAMPLE_ROWS
        if not answers and not np.array_equal(steps, next_steps):
            return True
    if words and not known_ranks(words):
        raise InputError(
            f"Line {first.line} holds {words[0]!r} among numbers. Correct that cell, or if it "
            "names the columns, use header=True."
        )
    return distinct and len(cells) > 1 and _stands_apart(grid[:, columns], first.line)


def _stands_apart(grid: Array, line: int) -> bool:
    """Whether the first row holds whole numbers outside the range of every column below them."""
    own, below = grid[0], grid[1:]
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    if not ((own == np.rint(own)) & ((own < low) | (own > high))).all():
        return False
    sizes, wholes = np.isfinite(below).sum(axis=0), (below == np.rint(below)).sum(axis=0)
    chance = np.prod((wholes + 1) / (sizes + 1) * 2 / (sizes + 1))
    far = (np.abs(own - np.nanmedian(below, axis=0)) > 3 * (high - low)).all()
    if chance < UNLIKELY**2 or (far and chance < UNLIKELY and (wholes < sizes).any()):
        return True
    if far and len(below) >= 10:
        raise InputError(
            f"Line {line} is unlike the rows below it. If it is data, use header=False. If it "
            "names the columns, use header=True."
        )
    return False


def _are_years(cells: list[str]) -> bool:
    return all(YEAR.fullmatch(cell) for cell in cells if is_number(cell))


def _numbers(record: Record) -> Array:
    """Its first cells, with NaN for any that is no finite number."""
    numbers, cells = np.full(SAMPLE_COLUMNS, np.nan), record.cells[:SAMPLE_COLUMNS]
    numbers[: len(cells)] = [parse(cell.replace(",", "."), ".") for cell in cells]
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _names(rows: list[list[str]], body: list[Record]) -> list[str]:
    """A name for each column, with a blank for row names that have none, as R writes them."""
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    names = rows[0] if len(rows) == 1 else _joined(rows)
    sample = body[:SAMPLE_ROWS]
    width = _usual_width(sample)
    if names[0] == "#" and len(names) == width + 1:
        del names[0]
    names[0] = names[0].removeprefix("# ")
    if width == len(names) + 1 and any(row.cells[-1].strip() for row in sample):
        labels = [row.cells[0].strip() for row in sample]
        counted = all(map(str.isdecimal, labels)) and sorted(labels, key=int) == labels
        row_names = (counted and len(names) > 1) or not any(map(is_number, labels))
        if row_names and len(set(labels)) == len(labels):
            return ["", *names]
    return names


def _joined(rows: list[list[str]]) -> list[str]:
    """From several header rows: the first whose names are distinct, or else all of them joined."""
    for row in rows:
        if all(row[1:]) and len(set(row)) == len(row):
            return row
    # A merged cell leaves blanks to its right.
    upper: Any = [itertools.accumulate(row, lambda last, cell: cell or last) for row in rows[:-1]]
    columns = itertools.zip_longest(*upper, rows[-1], fillvalue="")
    return [" ".join(filter(None, parts)) for parts in columns]


def _usual_width(records: list[Record]) -> int:
    return sorted(len(record.cells) for record in records)[len(records) // 2]


def squared(body: list[Record]) -> list[Record]:
    """If the rows grow or shrink by one cell each, they are a triangle: fill in its blanks."""
    lengths = [len(record.cells) for record in body]
    steps, width = set(np.diff(lengths).tolist()), max(lengths, default=0)
    if steps not in ({1}, {-1}) or min(lengths) > 2:
        return body
    labels = min(lengths) - 1
    rows = []
    for line, cells in body:
        at = len(cells) if steps == {1} else labels
        rows.append(Record(line, [*cells[:at], *[""] * (width - len(cells)), *cells[at:]]))
    return rows


def skipped(records: Sequence[Record], where: str = "above the data") -> tuple[str, ...]:
    """The notice of some lines that are no part of the table."""
    if not records:
        return ()
    lines = ", ".join(str(record.line) for record in records)
    text = " ".join(" ".join(records[0].cells).split())[:40]
    return (f"Skipped line{'s' * (len(records) > 1)} {lines} {where} ({text!r}).",)
