"""Reports that print on a terminal and render in a notebook, with users' text kept as text."""

import html
import numbers
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from cvxgrad.report.text import printable
from cvxgrad.util.console import encodable

WIDTH = 96


def _cell(value: object) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{float(value):.6g}"
    return "" if value is None else printable(value)


@dataclass(frozen=True)
class Grid:
    """A table. Columns of numbers align right; only the first `most` rows are shown."""

    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    most: int = 40

    @classmethod
    def of(cls, columns: Mapping[str, Any], most: int = most) -> "Grid":
        """The table of these columns, under their names."""
        return cls(list(columns), list(zip(*columns.values(), strict=True)), most)

    def _cells(self) -> list[list[str]]:
        return [[_cell(value) for value in row] for row in [self.header, *self.rows[: self.most]]]

    def _numeric(self) -> list[bool]:
        shown = self.rows[: self.most]
        return [
            any(isinstance(row[j], numbers.Real) for row in shown) for j in range(len(self.header))
        ]

    def _rest(self) -> list[str]:
        hidden = len(self.rows) - self.most
        return [f"... and {hidden} more"] if hidden > 0 else []

    def text(self) -> str:
        cells = [[encodable(cell) for cell in row] for row in self._cells()]
        numeric = self._numeric()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = [
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(row, widths, numeric, strict=True)
            ).rstrip()
            for row in cells
        ]
        return textwrap.indent("\n".join(lines + self._rest()), "  ")

    def html(self) -> str:
        sides = ["right" if right else "left" for right in self._numeric()]

        def line(tag: str, row: list[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        header, *rows = self._cells()
        body = "".join(line("td", row) for row in rows)
        rest = "".join(f"<p>{note}</p>" for note in self._rest())
        return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>{rest}"


def _paragraph(text: str) -> str:
    text = encodable(printable(text))
    return textwrap.fill(text, WIDTH, break_on_hyphens=False, break_long_words=False)


Block: TypeAlias = "str | Grid | Report"


@dataclass(frozen=True)
class Report:
    """A title, then paragraphs, tables and further reports."""

    title: str
    blocks: Sequence[Block]

    def text(self) -> str:
        parts = [_paragraph(each) if isinstance(each, str) else each.text() for each in self.blocks]
        return "\n\n".join([encodable(printable(self.title)), *parts])

    def html(self) -> str:
        parts = [
            f"<p>{html.escape(printable(block))}</p>" if isinstance(block, str) else block.html()
            for block in self.blocks
        ]
        title = f"<p><strong>{html.escape(printable(self.title))}</strong></p>"
        # The classes stop a notebook from typesetting a name such as $x$.
        return f'<div class="tex2jax_ignore mathjax_ignore">{title}{"".join(parts)}</div>'
