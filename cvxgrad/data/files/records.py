"""A file as numbered records of text cells, whatever its format."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from cvxgrad.data.files.numerals import is_missing, is_number
from cvxgrad.data.levels import Levels
from cvxgrad.display import listing
from cvxgrad.errors import InputError

BATCH_CELLS = 100_000  # Bounds the memory of a streamed file, at about 10 MB of Python strings.
MARGIN_LINES = 60  # The most lines that a title, or the notes below a table, may take.
SAMPLE_BYTES = 1 << 16
SAMPLE_CHARACTERS = 20_000
SEPARATORS = "\t;|, "  # In order of preference. A space stands for any run of white space.
# Text that is mostly digits cannot tell one legacy code page from another, so only the commonest is
# tried. In a wide encoding, each digit has a NUL byte.
NARROW_ENCODINGS = ["utf_8", "cp1252"]
WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]

Marks: TypeAlias = Mapping[int, str | None]


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, the first of them on `line`.

    `shortcut(marks, width)` reads the columns in `marks`, one row to a line: as an array if the
    column has a decimal mark, and otherwise as text. It gives None if some cell needs a closer
    look. `ordered` has the levels that the file declares, by column.
    """

    line: int
    records: Callable[[], list[Record]]
    shortcut: Callable[[Marks, int], dict[int, Any] | None] = lambda marks, width: None
    last: bool = True
    separator: str = ""
    has_header: bool | None = None
    ordered: dict[int, Levels] = field(default_factory=dict)
    notices: tuple[str, ...] = ()


def batches(
    path: Path, separator: str | None, encoding: str | None, sheet: str | int | None
) -> Iterator[Batch]:
    """The file's rows. The first batch is long enough to hold a title and a square matrix."""
    with _reading(path):
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            from cvxgrad.data.files.parquet import parquet_batches

            yield from parquet_batches(path)
        elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield _workbook(path, sheet)
        else:
            opener: Any = gzip.open if magic.startswith(b"\x1f\x8b") else open
            with opener(path, "rb") as stream, _decoded(stream, encoding) as text:
                yield from _text_batches(text, separator)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, csv.Error, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {str(path)!r}: {reason}.") from error


def batch_rows(width: int) -> int:
    return max(BATCH_CELLS // max(width, 1), width + 2 * MARGIN_LINES)


def blank_lines(records: list[Record]) -> list[int]:
    """The lines that hold separators and nothing else."""
    return [line for line, cells in records if len(cells) > 1 and not "".join(cells).strip()]


def cell_text(value: Any) -> str:
    """A typed cell as text that reads back as the same value."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.234 is ambiguous.


def _workbook(path: Path, sheet: str | int | None) -> Batch:
    import python_calamine as calamine

    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if sheet is not None and sheet not in names and sheet not in range(len(names)):
            raise InputError(f"There is no sheet {sheet!r}. The sheets are {listing(names)}.")
        candidates = names if sheet is None else [names[sheet] if isinstance(sheet, int) else sheet]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in candidates)
        # A cover sheet is smaller than any table. Of equals, the first is taken.
        found = max(sheets, key=lambda each: min(each.height, 5) * min(each.width, 2), default=None)
    except calamine.CalamineError as error:
        raise InputError(f"Cannot read {str(path)!r} as a workbook: {error}.") from error
    if found is None or found.start is None:
        return Batch(1, list)
    rows = enumerate(found.to_python(), found.start[0] + 1)
    records = [Record(line, [cell_text(value) for value in row]) for line, row in rows]
    notice = f"Read the sheet {found.name!r}, of {listing(names)}."
    return Batch(1, records.copy, notices=(notice,) * (len(candidates) > 1))


def _decoded(stream: IO[bytes], encoding: str | None) -> IO[str]:
    from charset_normalizer import from_bytes

    if encoding is None:
        sample = stream.read(SAMPLE_BYTES)
        wide = sample.count(0) > len(sample) / 8
        sample += b"" if wide else stream.readline(SAMPLE_BYTES)
        candidates = WIDE_ENCODINGS if wide else NARROW_ENCODINGS
        match = from_bytes(sample, threshold=np.inf, cp_isolation=candidates).best()
        if match is None:
            raise InputError(
                "The file is not a workbook, Parquet, or text in a usual encoding. "
                "If it is text, name its encoding with encoding=."
            )
        encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
        stream.seek(0)
    try:
        return io.TextIOWrapper(stream, encoding, errors="replace")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}.") from None


def _text_batches(file: IO[str], separator: str | None) -> Iterator[Batch]:
    lines = list(itertools.islice(file, 2 * MARGIN_LINES))
    if any("\0" in line for line in lines):
        raise InputError(
            "The file holds NUL bytes, so it is not text; nor is it a workbook or Parquet."
        )
    if separator is not None and len(separator) != 1:
        raise InputError(f"The separator must be one character, not {separator!r}.")
    separator = separator or _find_separator(lines)
    size = batch_rows(max((len(record.cells) for record in _split(lines, 1, separator)), default=1))
    start = 1
    while True:
        lines += itertools.islice(file, size + MARGIN_LINES - len(lines))
        last = len(lines) < size + MARGIN_LINES
        cut = len(lines) if last else _record_boundary(lines, size)
        block, lines = lines[:cut], lines[cut:]
        records = partial(_records, block, start, separator)
        yield Batch(start, records, partial(_by_arrow, block, separator), last, separator)
        if last:
            return
        start += cut


def _record_boundary(lines: list[str], size: int) -> int:
    """The first line from `size` on that does not begin inside a quoted cell."""
    quotes = "".join(lines[:size]).count('"')
    for cut in range(size, len(lines)):
        if quotes % 2 == 0:
            return cut
        quotes += lines[cut].count('"')
    return size


def _split(lines: Sequence[str], start: int, separator: str) -> list[Record]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records, line = [], start
    for cells in reader:
        records.append(Record(line, cells))
        line = start + reader.line_num
    return records


def _records(lines: list[str], start: int, separator: str) -> list[Record]:
    """`_split`, for lines that end with a record. An open quotation would swallow rows."""
    records = _split(lines, start, separator)
    tail = lines[records[-1].line - start :] if records else []
    if len(tail) > 1 and "".join(tail).count('"') % 2:
        raise InputError(f"Line {records[-1].line} opens a quotation that is not closed.")
    return records


def filled(records: list[Record]) -> list[Record]:
    return [record for record in records if "".join(record.cells).strip()]


def _by_arrow(lines: list[str], separator: str, marks: Marks, width: int) -> dict[int, Any] | None:
    from cvxgrad.data.files.arrow import text_columns  # A short file is read without pyarrow.

    return text_columns(lines, separator, marks, width)


def _find_separator(lines: list[str]) -> str:
    """The separator that leaves the most numbers whole, and the fewest run together."""
    lines = [line for line in lines if line.strip()]
    lines = lines[len(lines) // 2 :]  # Below any title.
    lines = lines[-max(2, SAMPLE_CHARACTERS // max(map(len, lines), default=1)) :]

    def score(separator: str) -> float:
        rows = [record.cells for record in filled(_split(lines, 1, separator))]
        if 2 * sum(len(cells) > 1 for cells in rows) < max(len(rows), 1):
            return -np.inf
        total = 0
        for cell in itertools.chain.from_iterable(rows):
            if is_number(cell) or (cell and is_missing(cell)):
                total += 1
            elif sum(map(is_number, re.split(f"[{SEPARATORS}]", cell))) > 1:
                total -= 1
        return total

    return max(SEPARATORS, key=score)
