"""What the formats share: the user's options, a row of text, and a piece of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cvxgrad.data.cells import Sheet
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Name
from cvxgrad.util.arguments import require_count

PIECE_CELLS = 100_000  # Bounds the memory of a streamed file.
MARGIN_LINES = 60  # The most lines that a title, or the notes below a table, may take.
END_LINES = 2 * MARGIN_LINES + 2  # More than half of these belong to the table.


@dataclass(frozen=True)
class Layout:
    """How a file is written, as far as the user has said. `read_table` describes the options."""

    header: Any = None
    skip: int = 0
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        require_count("skip", self.skip, least=0)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and len(self.separator) != 1:
            raise InputError(f"The separator must be one character, not {self.separator!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding!r}.") from None
        for line in self.header_lines:
            require_count("header", line, least=0)

    @property
    def header_lines(self) -> list[int]:
        """The lines that name the columns, from 0 after those skipped; none if not given."""
        if self.header is None or isinstance(self.header, bool):
            return []
        return list(self.header) if isinstance(self.header, list | tuple | range) else [self.header]


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class Piece(NamedTuple):
    """Consecutive rows of a table.

    `labels` are the columns that the file itself shows to be no data, such as an index. The rows
    `blank` hold separators and nothing else.
    """

    sheet: Sheet
    last: bool = True
    notices: tuple[str, ...] = ()
    labels: Sequence[Name] = ()
    blank: Any = ()

    @property
    def filled(self) -> Sheet:
        """The sheet without those rows."""
        rows = np.arange(len(self.sheet.cells[0].values))
        return self.sheet.take(np.delete(rows, self.blank)) if len(self.blank) else self.sheet


def piece_rows(width: int) -> int:
    """Enough for a title, a square matrix and notes."""
    return max(PIECE_CELLS // max(width, 1), width + 2 * MARGIN_LINES)


def filled(records: list[Record]) -> list[Record]:
    """Without blank rows, and the fences that Markdown puts round a table."""
    texts = ("".join(record.cells).strip() for record in records)
    return [r for r, text in zip(records, texts, strict=True) if text and text[:3] != "```"]
