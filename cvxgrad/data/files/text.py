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
from cvxgrad.data.files.header import Header, find_header
from cvxgrad.data.files.records import MARGIN_LINES, Layout, Piece, Record, filled, piece_rows
from cvxgrad.data.numerals import is_missing, is_number
from cvxgrad.errors import InputError

SAMPLE_CHARACTERS, SAMPLE_CELLS = 4000, 200
SEPARATORS = "\t;|, "  # In order of preference. A space stands for any run of white space.
SHORT_TEXT = 50_000  # Python reads this many characters in less time than pyarrow takes to load.
END_LINES = 2 * MARGIN_LINES + 2  # More than half of these belong to the table.
LONG_LINE, LONG_LINES = 20_000, 12  # Fewer lines as long as this show as much.


def text_pieces(file: IO[str], layout: Layout, whole: bool) -> Iterator[Piece]:
    """The table in one piece, or unless it is wanted `whole`, in pieces as long as the first."""
    for _ in itertools.islice(file, layout.skip):
        pass
    lines = _head(file)
    if any("\0" in line for line in lines):
        raise InputError("The file is no table: it is not text, nor in any format that is known.")
    separator = layout.separator or _find_separator(lines)
    layout = replace(layout, separator=separator)
    text = _completed("".join(lines), file)
    following = file.read(SHORT_TEXT)
    if not following or len(text) + len(following) < SHORT_TEXT:
        yield whole_table(_records(text + following, layout.skip + 1, separator), layout)
        return
    rows = filled(_records(text, layout.skip + 1, separator))
    header = find_header(rows, layout)
    line = rows[header.start].line if header.start < len(rows) else rows[-1].line + 1
    decimal = usual_decimal(rows[header.start :], layout)
    text = text.split("\n", line - layout.skip - 1)[-1] + following + file.readline()
    if not whole:
        text += "".join(
            itertools.islice(file, max(piece_rows(len(header.names)) - text.count("\n"), 0))
        )
    size = -1 if whole else len(text)
    while True:
        text = _completed(text, file)
        following = file.read(size)
        last = whole or len(following) < size  # So the last piece holds any notes whole.
        if last:
            text += following
        piece = _plain_piece(text, line, header, layout, decimal, last)
        piece = piece or piece_of(_records(text, line, separator), header, layout, decimal, last)
        yield piece
        if piece.last:
            return
        line, text = line + text.count("\n"), following + file.readline()


def _head(file: IO[str]) -> list[str]:
    lines: list[str] = []
    long = 0
    while len(lines) < END_LINES and long < LONG_LINES and (line := file.readline()):
        lines.append(line)
        long += len(line) > LONG_LINE
    return lines


def _completed(text: str, file: IO[str]) -> str:
    """Whole lines, and those that follow until a quoted cell ends."""
    if '"' in text and text.count('"') % 2:
        for line in itertools.islice(file, MARGIN_LINES):
            text += line
            if line.count('"') % 2:
                break
    return text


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


def _records(text: str, start: int, separator: str) -> list[Record]:
    """`_split`, but an open quotation, which would swallow rows, raises InputError."""
    records = _split(text, start, separator)
    tail = text.split("\n", records[-1].line - start)[-1] if records else ""
    if tail.rstrip("\n").count("\n") and tail.count('"') % 2:
        raise InputError(f"Line {records[-1].line} opens a quotation that is not closed.")
    return records


def _plain_piece(
    text: str, start: int, header: Header, layout: Layout, decimal: str | None, last: bool
) -> Piece | None:
    """`piece_of`, far quicker; None unless each line above any notes is a plain row."""
    from cvxgrad.data.files.arrow import split_text

    separator, notices = layout.separator or ",", header.notices
    if separator == " ":
        text = "\n".join(" ".join(row.split()) for row in text.split("\n"))
    elif '"' in text and ' "' in text and re.search(rf'[\n{re.escape(separator)}] +"', text):
        return None  # After a space, pyarrow takes a quote for a letter.
    data = (text if text.endswith("\n") else text + "\n").encode()
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    if last:
        first = max(len(ends) - (END_LINES if len(data) < LONG_LINE * len(ends) else LONG_LINES), 0)
        tail = data[ends[first - 1] if first else 0 :].decode()
        records = _split(tail, start + first, separator)
        kept, notes = without_footer(filled(records))
        if 2 * len(kept) <= len(records) or tail.count('"') % 2:
            return None
        ends, notices = ends[: kept[-1].line - start + 1], notices + notes
    cells, gaps = split_text(data, ends, separator, decimal, len(header.names))
    if not cells or len(cells[0].values) != len(ends):
        return None
    blank = [i for i in gaps if not data[ends[i - 1] if i else 0 : ends[i]].strip(b'\t;|, "\n')]
    sheet = Sheet(header.names, cells, start + np.arange(len(ends)), layout.decimal, decimal)
    return Piece(sheet, last, notices, header.labels, blank)


def _find_separator(lines: list[str]) -> str:
    """The separator that leaves the most numbers whole, and the fewest run together."""
    lines = [line for line in lines if line.strip()]
    lines = lines[len(lines) // 2 :]  # Below any title.
    lines = lines[-max(2, SAMPLE_CHARACTERS // max(map(len, lines), default=1)) :]

    def score(separator: str) -> tuple[bool, float]:
        rows = [record.cells for record in filled(_split("".join(lines), 1, separator))]
        if 2 * sum(len(cells) > 1 for cells in rows) < max(len(rows), 1):
            return False, -np.inf
        total = 0
        for cell in itertools.chain.from_iterable(row[:SAMPLE_CELLS] for row in rows):
            if is_number(cell) or (cell and is_missing(cell)):
                total += 1
            elif sum(map(is_number, re.split(f"[{SEPARATORS}]", cell))) > 1:
                total -= 1
        return len(set(map(len, rows))) == 1, total

    scores = {separator: score(separator) for separator in SEPARATORS}
    # A space may lie within cells, as in "plot 3", if something else parts every line alike.
    for mark in ("\t", ";", "|", ", ", ","):
        even, total = scores[mark[0]]
        telling = mark != "," and total >= len(lines) and all(mark in line for line in lines)
        if even and (telling or (total >= 0 and not scores[" "][0] and len(lines) > 2)):
            scores.pop(" ")
            break
    return max(scores, key=lambda separator: scores[separator][1])
