"""A file comes in batches of rows, whatever its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cvxgrad.data.files.cells import Cells
from cvxgrad.data.levels import Levels
from cvxgrad.util.aliases import Array

BATCH_CELLS = 100_000  # Bounds the memory of a streamed file, at about 10 MB of Python strings.
MARGIN_LINES = 60  # The most lines that a title, or the notes below a table, may take.


class Record(NamedTuple):
    line: int
    cells: list[str]


class Body(NamedTuple):
    """Rows by column, and their `lines`. The lines `blanks` hold separators and nothing else."""

    columns: list[Cells]
    lines: Array
    blanks: Sequence[int] = ()
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, in the one of three forms that their format has.

    Attributes:
        text: whole lines, the first of which is `line`. A `separator` " " is any white space.
        records: the rows of a workbook.
        typed: the header and columns of Parquet, with the levels it declares in `ordered`.
    """

    last: bool = True
    text: str = ""
    line: int = 1
    separator: str = ""
    records: list[Record] = field(default_factory=list)
    typed: tuple[list[str], Body] | None = None
    ordered: Mapping[int, Levels] = field(default_factory=dict)
    notices: tuple[str, ...] = ()


def batch_rows(width: int) -> int:
    """Enough for a title, a square matrix and notes."""
    return max(BATCH_CELLS // max(width, 1), width + 2 * MARGIN_LINES)


def filled(records: list[Record]) -> list[Record]:
    """Without blank rows, and the fences that Markdown puts round a table."""
    texts = ("".join(record.cells).strip() for record in records)
    return [r for r, text in zip(records, texts, strict=True) if text and text[:3] != "```"]
