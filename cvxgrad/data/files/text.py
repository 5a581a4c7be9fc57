"""Delimited text: its separator, its batches of whole lines, and their records."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from cvxgrad.data.files.batch import MARGIN_LINES, Batch, Record, batch_rows, filled
from cvxgrad.data.files.cells import Cells
from cvxgrad.data.files.numerals import is_missing, is_number
from cvxgrad.errors import InputError

SAMPLE_CHARACTERS = 4000
SEPARATORS = "\t;|, "  # In order of preference. A space stands for any run of white space.
SHORT_TEXT = 50_000  # Python splits this many characters in far less time than pyarrow loads.


def text_batches(file: IO[str], separator: str | None) -> Iterator[Batch]:
    """Batches about as long as the first. The last is no shorter, so it holds any notes whole."""
    lines = list(itertools.islice(file, 2 * MARGIN_LINES))
    if any("\0" in line for line in lines):
        raise InputError(
            "The file holds NUL bytes, so it is not text; nor is it a workbook or Parquet."
        )
    if separator is not None and len(separator) != 1:
        raise InputError(f"The separator must be one character, not {separator!r}.")
    separator = separator or _find_separator(lines)
    width = max((len(row.cells) for row in split("".join(lines[::-7]), 1, separator)), default=1)
    lines += itertools.islice(file, batch_rows(width) - len(lines))
    text, line = _completed("".join(lines), file), 1
    size = len(text) + 1
    del lines
    while len(following := file.read(size)) == size:
        yield Batch(False, text, line, separator)
        line += count_lines(text)
        text = _completed(following + file.readline(), file)
    yield Batch(True, (text + following).removesuffix("\n") + "\n", line, separator)


def count_lines(text: str) -> int:
    """Several times quicker than `str.count`."""
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))


def _completed(text: str, file: IO[str]) -> str:
    """Whole lines, and those that follow until a quoted cell ends."""
    if '"' in text and text.count('"') % 2:
        for line in itertools.islice(file, MARGIN_LINES):
            text += line
            if line.count('"') % 2:
                break
    return text


def split(text: str, start: int, separator: str) -> list[Record]:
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


def all_records(batch: Batch) -> list[Record]:
    """Raises InputError for an open quotation, which would swallow rows."""
    if not batch.text:
        return batch.records
    records = split(batch.text, batch.line, batch.separator)
    tail = batch.text.split("\n", records[-1].line - batch.line)[-1]
    if tail.count("\n") > 1 and tail.count('"') % 2:
        raise InputError(f"Line {records[-1].line} opens a quotation that is not closed.")
    return records


def plain_columns(text: str, separator: str, width: int) -> list[Cells] | None:
    """`split` by column, and far quicker; None if some line is not a plain row of this width."""
    from cvxgrad.data.files.arrow import split_text

    if separator == " ":
        text = text.replace("\t", " ")
        gaps = np.frombuffer(text.encode(), np.uint8) <= ord(" ")
        if gaps[0] or (gaps[1:] & gaps[:-1]).any():
            text = "\n".join(" ".join(filter(None, row.split(" "))) for row in text.split("\n"))
    elif '"' in text and re.search(rf'[\n{re.escape(separator)}] +"', "\n" + text):
        return None  # After a space, pyarrow takes a quote for a letter.
    columns = split_text(text, separator, width)
    return columns if columns and len(columns[0].source) == count_lines(text) else None


def _find_separator(lines: list[str]) -> str:
    """The separator that leaves the most numbers whole, and the fewest run together."""
    lines = [line for line in lines if line.strip()]
    lines = lines[len(lines) // 2 :]  # Below any title.
    lines = lines[-max(2, SAMPLE_CHARACTERS // max(map(len, lines), default=1)) :]

    def score(separator: str) -> float:
        rows = [record.cells for record in filled(split("".join(lines), 1, separator))]
        if 2 * sum(len(cells) > 1 for cells in rows) < max(len(rows), 1):
            return -np.inf
        total = 0
        for cell in itertools.chain.from_iterable(rows):
            if is_number(cell) or (cell and is_missing(cell)):
                total += 1
            elif sum(map(is_number, re.split(f"[{SEPARATORS}]", cell))) > 1:
                total -= 1
        return total

    # A space may lie within cells, as in "plot 3", if something else parts every line alike.
    for mark in ("\t", ";", "|", ", "):
        counts = {line.count(mark) for line in lines}
        if len(counts) == 1 and counts != {0} and score(mark[0]) >= len(lines):
            return max(SEPARATORS.strip(" "), key=score)
    return max(SEPARATORS, key=score)
