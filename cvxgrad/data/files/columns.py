"""What each column of a file holds, and the turning of its cells into numbers."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NoReturn, TypeAlias

import numpy as np

from cvxgrad.data.files.cells import Cells
from cvxgrad.data.files.numerals import MISSING, decimal_votes, is_missing, is_number, parse
from cvxgrad.data.items import MAX_ANSWERS
from cvxgrad.data.levels import RANKS, Levels, level_codes, natural_order, plain, require_order
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name

Kind: TypeAlias = Literal["numbers", "answers", "text", "row names", "empty"]

SAMPLE_CELLS = 200
MIN_COUNTER_ROWS = 10  # Fewer consecutive integers than this may be data.
IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|index|idx|row|row[\W_]?names?|no\.?|nr\.?|#|case|obs|observation|subject|"
    r"participant|respondent|student|patient|date|timestamp)|.*[a-z]I[Dd]"
)
MEASUREMENT = re.compile(r"[<>≤≥~≈] ?[-+]?[\d.,]+|[-+]?[\d.,]+(?:\s+(\D+)|(\*+))|#[A-Z/0]+[!?]")
SCALE_WORDS = frozenset().union(*RANKS)


@dataclass(frozen=True)
class Column:
    """A column that is kept. `decimal` is None for answers, which may have a given `order`."""

    index: int
    name: Name
    decimal: str | None
    order: Levels | None = None

    def read(self, cells: Cells, lines: Array) -> tuple[Array, Levels | None]:
        """Numbers, or codes with their levels. Raises InputError that names a bad cell."""
        if self.decimal is None:
            return self._answers(cells, lines)
        values = cells.plain if self.decimal == "." else cells.read(self.decimal)
        if values is not None:
            return values, None
        words, codes = cells.coded
        numbers = [parse(word, self.decimal) for word in words]
        if None in numbers:
            self._refuse(words[numbers.index(None)], cells, lines, "a number")
        return np.array(numbers, dtype=float)[codes], None

    def _answers(self, cells: Cells, lines: Array) -> tuple[Array, Levels]:
        counts = _tally(cells)
        if not self.order and (ranks := scale_of(counts)):
            for word in counts:
                if plain(word) not in ranks:
                    self._refuse(word, cells, lines, "one of that column's answers")
        labels = [word.strip() for word in counts]
        levels = self.order or require_order(labels, self.name)
        known = dict(zip(counts, level_codes(labels, levels, self.name), strict=True))
        words, codes = cells.coded
        return np.array([known.get(word, np.nan) for word in words], dtype=float)[codes], levels

    def _refuse(self, word: str, cells: Cells, lines: Array, expected: str) -> NoReturn:
        raise InputError(
            f"Line {lines[cells.row_of(word)]}, column {self.name!r}: {word.strip()[:40]!r} is "
            f"not {expected}. Correct the cell, or leave it empty if the value is missing."
        )


def _tally(cells: Cells) -> Counter[str]:
    """How often each cell occurs, unless it is missing."""
    words, codes = cells.coded
    counts = zip(words, np.bincount(codes).tolist(), strict=True)
    return Counter({word: n for word, n in counts if word.strip().casefold() not in MISSING})


def scale_of(counts: Mapping[str, int]) -> dict[str, int] | None:
    """The known scale of answers that holds the most cells, if that is three quarters of them."""
    words = [(word, n) for cell, n in counts.items() if (word := plain(cell)) in SCALE_WORDS]
    held = [sum(count for word, count in words if word in ranks) for ranks in RANKS]
    return RANKS[held.index(max(held))] if 4 * max(held) >= 3 * sum(counts.values()) > 0 else None


def kind_of(name: str | None, cells: Cells, first: bool) -> Kind:
    """What a column holds. `name` is None without a header, and `first` is for the leftmost."""
    if name is not None and re.fullmatch(r"Unnamed: ?\d+|__index_level_\d+__", name):
        name = ""
    values = cells.read(",") if cells.plain is None else cells.plain
    if values is not None and not np.isnan(values).all():
        return "row names" if _is_row_names(name, values, first) else "numbers"
    counts = _tally(cells)
    if all(map(is_missing, counts)):
        return "empty"
    if first and name == "":
        return "row names"
    sample = {
        cell: count for cell, count in counts.most_common(SAMPLE_CELLS) if not is_missing(cell)
    }
    numeric = _numeric(list(sample))
    mostly = 2 * sum(sample[cell] for cell in numeric) >= sum(sample.values())
    if numeric and (mostly or len(numeric) > len(sample) / 2):
        return (
            "row names"
            if name and IDENTIFIER.fullmatch(name) and len(numeric) < len(sample)
            else "numbers"
        )
    return "answers" if scale_of(counts) else "text"


def _numeric(cells: list[str]) -> list[str]:
    """The numbers, and what is meant as one: "<0.1", "#DIV/0!", or "5 kg" in a single unit."""
    matches = {cell: MEASUREMENT.fullmatch(cell.strip()) for cell in cells if not is_number(cell)}
    one_unit = len({match[1] for match in matches.values() if match} - {None}) <= 1
    return [cell for cell in cells if cell not in matches or (one_unit and matches[cell])]


def _is_row_names(name: str | None, values: Array, first: bool) -> bool:
    if first and name == "":
        return True
    if not (values == np.round(values)).all() or not np.isfinite(values).all():
        return False
    if name and IDENTIFIER.fullmatch(name):
        return len(set(values.tolist())) > min(MAX_ANSWERS, len(values) - 1)
    counts_up = len(values) >= MIN_COUNTER_ROWS and (np.diff(values) == 1).all()
    return bool(first and counts_up and name not in ("x", "t"))


def is_item(cells: Cells) -> bool:
    """Whether a column has a few repeated values, as the answers to a question have."""
    if cells.plain is None:
        distinct = len({plain(word) for word in cells.words} - MISSING)
    else:
        distinct = len(np.unique(cells.plain[~np.isnan(cells.plain)]))
    return distinct <= min(MAX_ANSWERS, len(cells.source) - 1)


def has_order(cells: Cells) -> bool:
    """Whether a column's words are at least two levels, with an evident order."""
    return len(natural_order(_tally(cells)) or ()) > 1


def decimal_marks(columns: Mapping[Name, Cells], lines: Array) -> dict[Name, str]:
    """The decimal mark of each column of numbers: by its own cells, or else by the other columns'.

    Raises InputError if nothing tells whether 1,234 is near one or near a thousand.
    """
    if not any(cells.plain is None and "," in "".join(cells.words) for cells in columns.values()):
        return dict.fromkeys(columns, ".")
    votes = {
        name: decimal_votes(islice((w for w in cells.words if "," in w or "." in w), SAMPLE_CELLS))
        for name, cells in columns.items()
    }
    own = {
        name: max(vote, key=vote.__getitem__) for name, vote in votes.items() if any(vote.values())
    }
    shown = set(own.values())
    usual = shown.pop() if len(shown) == 1 else None
    for name, cells in columns.items():
        doubtful = next((word for word in cells.words if "," in word and is_number(word)), None)
        if doubtful and name not in own and usual is None:
            raise InputError(
                f"Line {lines[cells.row_of(doubtful)]}, column {name!r}: the comma in "
                f'{doubtful!r} may mark decimals or thousands. Say which with decimal="," or '
                'decimal=".".'
            )
    return {name: own.get(name, usual or ".") for name in columns}
