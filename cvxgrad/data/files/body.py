"""From a batch to its header and its cells by column.

Python's reader looks at the first and last lines of a long text, and pyarrow splits those between.
If they are not all plain rows, Python's reader takes the whole batch, and names any bad line.
"""

import numpy as np

from cvxgrad.data.files import text
from cvxgrad.data.files.batch import MARGIN_LINES, Batch, Body, Record, filled
from cvxgrad.data.files.cells import Cells
from cvxgrad.data.files.frame import Frame, find_frame, without_footer
from cvxgrad.errors import InputError

END_LINES = 2 * MARGIN_LINES + 2  # More than half of these belong to the table.


def header_and_body(batch: Batch, has_header: bool | None) -> tuple[list[str] | None, Body]:
    """Of a file's first batch. The header is None if there is none."""
    if batch.typed:
        if not len(batch.typed[1].lines):
            raise InputError("The file has a header, but no rows.")
        return batch.typed
    if len(batch.text) > text.SHORT_TEXT and (found := _by_head(batch, has_header)):
        frame, body = found
    else:
        records = text.all_records(batch)
        frame = find_frame(filled(records), has_header)
        if not frame.rows:
            raise InputError("The file has a header, but no rows.")
        body = _by_records(batch, records, frame.rows, frame.width)
    return frame.header, body._replace(notices=batch.notices + frame.notices + body.notices)


def later_body(batch: Batch, width: int) -> Body:
    """Of any other batch."""
    if batch.typed:
        return batch.typed[1]
    if body := _by_lines(batch, batch.text, batch.line, width):
        return body
    records = text.all_records(batch)
    return _by_records(batch, records, filled(records), width)


def _by_head(batch: Batch, has_header: bool | None) -> tuple[Frame, Body] | None:
    *lines, rest = batch.text.split("\n", END_LINES)
    head = filled(text.split("\n".join(lines), 1, batch.separator)[:-1])
    if len(head) <= MARGIN_LINES and (rest or len(head) < 2):
        return None
    frame = find_frame(head, has_header)
    if not frame.rows:
        return None
    start = frame.rows[0].line
    body = _by_lines(batch, batch.text.split("\n", start - 1)[-1], start, frame.width)
    return body and (frame, body)


def _by_lines(batch: Batch, rows: str, start: int, width: int) -> Body | None:
    """The body in the text `rows`, which begins on the line `start`, if it is plain."""
    notices: tuple[str, ...] = ()
    if batch.last:
        end = start + text.count_lines(rows)
        tail = "\n".join(rows.rsplit("\n", END_LINES + 1)[-END_LINES - 1 :])
        records = text.split(tail, end - tail.count("\n"), batch.separator)
        kept, notices = without_footer(filled(records))
        if 2 * len(kept) <= len(records) or tail.count('"') % 2:
            return None
        stop = next((record.line for record in records if record.line > kept[-1].line), end)
        rows = rows.rsplit("\n", end - stop + 1)[0] + "\n"
    columns = text.plain_columns(rows, batch.separator, width)
    return (
        Body(columns, start + np.arange(len(columns[0].source)), (), notices) if columns else None
    )


def _by_records(batch: Batch, records: list[Record], rows: list[Record], width: int) -> Body:
    """Raises InputError for a row whose cells cannot be told apart."""
    rows, notices = without_footer(rows) if batch.last else (rows, ())
    even = [
        cells if len(cells) == width else _fit(batch, line, cells, width) for line, cells in rows
    ]
    columns = list(map(Cells, zip(*even, strict=True) if even else [()] * width))
    blanks = [line for line, cells in records if len(cells) > 1 and not "".join(cells).strip()]
    return Body(columns, np.array([row.line for row in rows], int), blanks, notices)


def _fit(batch: Batch, line: int, cells: list[str], width: int) -> list[str]:
    if "".join(cells[width:]).strip() or (batch.separator == " " and len(cells) < width):
        hint = {" ": "Write a missing value as NA.", ",": "A comma inside a cell needs quotes."}
        raise InputError(
            f"Line {line} has {len(cells)} cells, in a table of {width} columns. "
            + hint.get(batch.separator, "Correct that line.")
        )
    return (cells + [""] * width)[:width]
