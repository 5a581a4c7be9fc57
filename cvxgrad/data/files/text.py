"""Delimited text.

Python's reader takes a short text whole. Of a long one it reads the first and last lines, and
pyarrow those between. If they are not all plain rows, Python's reader takes over.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np

from cvxgrad.data.cells import Sheet
from cvxgrad.data.files.body import piece_of, usual_decimal, whole_table, without_footer
from cvxgrad.data.files.header import Header, find_header, skipped
from cvxgrad.data.files.records import MARGIN_LINES, Layout, Piece, Record, filled, piece_rows
from cvxgrad.data.numerals import is_estimate, is_missing, is_number
from cvxgrad.errors import InputError

SAMPLE_CHARACTERS, SAMPLE_CELLS = 4000, 200
SEPARATORS = "\t;|, "  # In order of preference. A space stands for any run of white space.
SHORT_TEXT = 50_000  # Python reads this many characters in less time than pyarrow takes to load.
END_LINES = 2 * MARGIN_LINES + 2  # More than half of these belong to the table.
TAIL_BYTES = 20_000
LONG_LINE, LONG_LINES = 20_000, 12  # Fewer lines as long as this show as much.


def text_pieces(file: IO[bytes], layout: Layout, whole: bool) -> Iterator[Piece]:
    """The table in UTF-8 text: in one piece if it is wanted `whole`, or else in several."""
    for _ in itertools.islice(file, layout.skip):
        pass
    begin, lines, first = file.tell(), _head(file), layout.skip + 1
    if any(b"\0" in line for line in lines):
        raise InputError(
            "The file holds NUL bytes, so it is not text; nor is it in another known format."
        )
    separator = layout.separator or _find_separator(list(map(_decoded, lines)))
    layout = replace(layout, separator=separator)
    head = _completed(b"".join(lines), file)
    if len(following := file.read(SHORT_TEXT)) < SHORT_TEXT:
        yield whole_table(_records(head + following, first, separator), layout)
        return
    rows = filled(_records(head, first, separator))
    header = find_header(rows, layout)
    line = rows[header.start].line if header.start < len(rows) else rows[-1].line + 1
    decimal = usual_decimal(rows[header.start :], layout)
    file.seek(begin + sum(map(len, lines[: line - first])))
    data = file.read() if whole else b"".join(itertools.islice(file, piece_rows(len(header.names))))
    size = len(data)
    while True:
        data = data if whole else _completed(data, file)
        following = b"" if whole else file.read(size)
        last = len(following) < size  # So the last piece holds any notes whole.
        if last:
            data += following
        piece = _plain_piece(data, line, header, layout, decimal, last)
        yield (
            piece := piece
            or piece_of(_records(data, line, separator), header, layout, decimal, last)
        )
        if piece.last:
            return
        line, data = line + data.count(b"\n"), following + file.readline()


def _head(file: IO[bytes]) -> list[bytes]:
    lines: list[bytes] = []
    long = 0
    while len(lines) < END_LINES and long < LONG_LINES and (line := file.readline()):
        lines.append(line)
        long += len(line) > LONG_LINE
    return lines


def _completed(data: bytes, file: IO[bytes]) -> bytes:
    """Whole lines, and those that follow until a quoted cell ends."""
    if b'"' in data and data.count(b'"') % 2:
        for line in itertools.islice(file, MARGIN_LINES):
            data += line
            if line.count(b'"') % 2:
                break
    return data


def _decoded(data: bytes) -> str:
    return data.decode(errors="replace").replace("\r\n", "\n")


def _split(text: str, start: int, separator: str) -> list[Record]:
    """The records of lines that are numbered from `start`."""
    lines = list(io.StringIO(text, newline=None))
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
    text = _decoded(data)
    records = _split(text, start, separator)
    tail = text.split("\n", records[-1].line - start)[-1] if records else ""
    if tail.rstrip("\n").count("\n") and tail.count('"') % 2:
        raise InputError(f"Line {records[-1].line} opens a quotation that is not closed.")
    return records


def _plain_piece(
    data: bytes, start: int, header: Header, layout: Layout, decimal: str | None, last: bool
) -> Piece | None:
    """`piece_of`, far quicker; None unless each line above any notes is a plain row."""
    from cvxgrad.data.files.arrow import split_text

    separator, quoted = layout.separator or ",", b'"' in data
    if separator == " ":
        data = b"\n".join(b" ".join(row.split()) for row in data.split(b"\n"))
    elif quoted and b' "' in data and re.search(rf'[\n{re.escape(separator)}] +"'.encode(), data):
        return None  # After a space, pyarrow takes a quote for a letter.
    end = len(data)
    if last:
        at = data.rfind(b"\n", 0, max(end - max(TAIL_BYTES, 4 * data.find(b"\n")), 0)) + 1
        tail = _split(_decoded(data[at:]), 0, separator)
        kept, _ = without_footer(filled(tail))
        if 2 * len(kept) <= len(tail) or data.count(b'"', at) % 2:
            return None
        end = at + sum(map(len, data[at:].splitlines(keepends=True)[: kept[-1].line + 1]))
    cells, gaps = split_text(data, end, separator, decimal, len(header.names))
    rows = len(cells[0].values) if cells else 0
    if not rows or (quoted and rows != data.count(b"\n", 0, end - 1) + 1):
        return None
    lines = data.split(b"\n") if gaps else []
    if any(not lines[i].strip() for i in gaps):
        return None
    blank = [i for i in gaps if not lines[i].strip(b'\t;|, "\r')]
    notes = skipped(filled(_records(data[end:], start + rows, separator)), "below the table")
    sheet = Sheet(header.names, cells, start + np.arange(rows), layout.decimal, decimal)
    return Piece(sheet, last, header.notices + notes, header.labels, blank)


def _find_separator(lines: list[str]) -> str:
    """The separator that leaves the most numbers whole, and the fewest run together."""
    lines = [line[:SAMPLE_CHARACTERS].rstrip("\n") + "\n" for line in lines if line.strip()]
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
    # A space may lie within cells, as in "plot 3", if something else parts every line alike.
    for mark in ("\t", ";", "|", ", ", ","):
        even, total = scores[mark[0]]
        telling = mark != "," and total >= len(lines) and all(mark in line for line in lines)
        if telling or (even and total >= 0 and not scores[" "][0] and len(lines) > 2):
            scores.pop(" ")
            break
    return max(scores, key=lambda separator: scores[separator][1])
