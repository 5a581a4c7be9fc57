"""Delimited text.

Python's reader takes the first and last lines, and a short text whole. Those between go to pyarrow,
unless they are not all plain rows.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np

from cvxgrad.data.files.body import piece_of, without_footer
from cvxgrad.data.files.header import Header, find_header, skipped
from cvxgrad.data.files.records import (
    END_LINES,
    MARGIN_LINES,
    Layout,
    Piece,
    Record,
    filled,
    piece_rows,
)
from cvxgrad.data.numerals import is_estimate, is_missing, is_number
from cvxgrad.errors import InputError

SAMPLE_CHARACTERS, SAMPLE_CELLS = 4000, 200
SEPARATORS = "\t;|, "  # In order of preference. A space stands for any run of white space.
SHORT_TEXT = 50_000  # Python reads this many characters in less time than pyarrow takes to load.
TAIL_BYTES = 20_000
HEAD_CHARACTERS, MIN_HEAD_LINES = 100_000, 12  # Fewer lines show as much, if they are long.


def text_pieces(file: IO[str], layout: Layout, whole: bool) -> Iterator[Piece]:
    """The table in a text: in one piece if it is wanted `whole`, or else in several."""
    _seek_line(file, layout.skip + 1)
    lines = [*file.readlines(HEAD_CHARACTERS), *itertools.islice(file, MIN_HEAD_LINES)]
    shown = list(itertools.islice(filter(str.strip, lines), END_LINES))
    if any("\0" in line for line in shown):
        raise InputError("The file holds NUL bytes, so it is not text, nor in a known format.")
    separator = layout.separator or _find_separator(shown)
    head = _split("".join(lines), layout.skip + 1, separator)
    header = find_header(filled(head), replace(layout, separator=separator))
    _seek_line(file, line := header.line)
    data = _completed("".join(itertools.islice(file, piece_rows(len(header.names)))), file)
    size = len(data)
    blocks = iter(lambda: _completed(file.read(size) + file.readline(), file), b"")
    if whole:
        data = b"".join([data, *blocks])
    while True:
        following = next(blocks, b"")
        if last := len(following) < size:  # So the last piece holds any notes whole.
            data += following
        piece = _plain_piece(data, line, header, last) if len(data) > SHORT_TEXT else None
        yield (piece := piece or piece_of(_records(data, line, separator), header, last))
        if piece.last:
            return
        line, data = line + data.count(b"\n"), following


def _seek_line(file: IO[str], line: int) -> None:
    file.seek(0)
    for _ in itertools.islice(file, line - 1):
        pass


def _completed(text: str, file: IO[str]) -> bytes:
    """Whole lines, and those that follow until a quoted cell ends, in UTF-8."""
    if '"' in text and text.count('"') % 2:
        for line in itertools.islice(file, MARGIN_LINES):
            text += line
            if line.count('"') % 2:
                break
    return text.encode()


def _split(text: str, start: int, separator: str) -> list[Record]:
    """The records of lines that are numbered from `start`."""
    lines = list(io.StringIO(text))
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records, line = [], start
    try:
        for cells in reader:
            records.append(Record(line, cells))
            line = start + reader.line_num
    except csv.Error as error:
        raise InputError(f"Cannot read line {line}: {error}. Is a quotation left open?") from None
    return records


def _records(data: bytes, start: int, separator: str) -> list[Record]:
    """`_split`, but an open quotation, which would swallow rows, raises InputError."""
    text = data.decode()
    records = _split(text, start, separator)
    tail = text.split("\n", records[-1].line - start)[-1] if records else ""
    if tail.rstrip("\n").count("\n") and tail.count('"') % 2:
        raise InputError(f"Line {records[-1].line} opens a quotation that is not closed.")
    return records


def _plain_piece(data: bytes, start: int, header: Header, last: bool) -> Piece | None:
    """`piece_of`, far quicker; None unless each line above any notes is a plain row."""
    from cvxgrad.data.files.arrow import split_text

    separator, quoted, footer = header.layout.separator or ",", b'"' in data, b""
    if separator == " ":
        data = b"\n".join(b" ".join(row.split()) for row in data.split(b"\n"))
    elif quoted and b' "' in data and re.search(rf'[\n{re.escape(separator)}] +"'.encode(), data):
        return None  # After a space, pyarrow takes a quote for a letter.
    if last:
        size = max(TAIL_BYTES, 4 * data.find(b"\n"))
        tail = data[data.rfind(b"\n", 0, max(len(data) - size, 0)) + 1 :]
        records = _split(tail.decode(), 0, separator)
        kept, _ = without_footer(filled(records))
        if 2 * len(kept) <= len(records) or tail.count(b'"') % 2:
            return None
        footer = b"\n".join(tail.split(b"\n")[kept[-1].line + 1 :])
        data = data.removesuffix(footer)
    cells, gaps = split_text(data, separator, header.decimal, len(header.names))
    rows = len(cells[0].values) if cells else 0
    lines = data.split(b"\n") if gaps else []
    if not rows or (quoted and rows != data.count(b"\n", 0, -1) + 1):
        return None
    if any(not lines[i].strip() for i in gaps):
        return None
    blank = [i for i in gaps if not lines[i].strip(b'\t;|, "')]
    notes = skipped(filled(_records(footer, start + rows, separator)), "below the table")
    return header.piece(cells, start + np.arange(rows), last, notes, blank)


def _find_separator(lines: list[str]) -> str:
    """The separator that leaves the most numbers whole, and the fewest run together."""
    lines = [line[:SAMPLE_CHARACTERS].rstrip("\n") + "\n" for line in lines]
    lines = lines[len(lines) // 2 :]  # Below any title.
    lines = lines[-max(2, SAMPLE_CHARACTERS // max(map(len, lines), default=1)) :]

    def score(separator: str) -> tuple[bool, float]:
        rows = [record.cells for record in filled(_split("".join(lines), 1, separator))]
        if 2 * sum(len(cells) > 1 for cells in rows) < max(len(rows), 1):
            return False, -np.inf
        total = 0
        for cell in itertools.chain.from_iterable(row[:SAMPLE_CELLS] for row in rows):
            if is_estimate(cell) or (cell and is_missing(cell)):
                total += 1
            elif sum(map(is_number, re.split(f"[{SEPARATORS}]", cell))) > 1:
                total -= 1
        even = len(set(map(len, rows))) == 1
        return even, total if even or total > 0 or separator != " " else -np.inf

    scores = {separator: score(separator) for separator in SEPARATORS}
    totals = {separator: total for separator, (_, total) in scores.items()}
    # A space may lie within cells, as in "plot 3", if something else parts every line alike.
    for mark in ("\t", ";", "|", ", ", ","):
        even, total = scores[mark[0]]
        telling = mark != "," and total >= len(lines) and all(mark in line for line in lines)
        if telling or (even and total >= 0 and not scores[" "][0] and len(lines) > 2):
            totals.pop(" ", None)
    # A tab seldom lies within cells, so one that parts every line alike beats marks that do not.
    if scores["\t"][0] and len(lines) > 2:
        totals = {mark: total for mark, total in totals.items() if scores[mark][0]}
    return max(totals, key=lambda separator: totals[separator])
