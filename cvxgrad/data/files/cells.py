"""The cells of one column of a file, as numbers or as words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.util.aliases import Array


@dataclass(frozen=True)
class Cells:
    """Cells held as Python's strings. Those of a long file are `ArrowCells`."""

    source: Any

    def read(self, decimal: str) -> Array | None:
        """The cells as floats, quickly; None if some cell needs a closer look."""
        text = "".join(self.source)
        if "_" in text or (decimal == "," and "." in text):
            return None
        try:
            return np.array([float(cell.replace(decimal, ".")) for cell in self.source])
        except ValueError:
            return None

    @cached_property
    def plain(self) -> Array | None:
        """`read` with a decimal point."""
        return self.read(".")

    @cached_property
    def coded(self) -> tuple[list[str], Array]:
        """The distinct cells, and each row's index among them."""
        index: dict[str, int] = {}
        codes = [index.setdefault(cell, len(index)) for cell in self.source]
        return list(index), np.array(codes, dtype=np.intp)

    @property
    def words(self) -> Sequence[str]:
        """The distinct cells."""
        return self.coded[0]

    def row_of(self, word: str) -> int:
        """The first row that holds this cell."""
        words, codes = self.coded
        return int(np.argmax(codes == words.index(word)))


def cell_text(value: Any) -> str:
    """A typed cell as text that reads back as the same value."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.234 is ambiguous.
