"""What each column of a file holds, and the turning of its cells into numbers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Literal, NoReturn, TypeAlias

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.data.files.numerals import MISSING, decimal_votes, is_missing, is_number, parse
from cvxgrad.data.items import MOST_ANSWERS
from cvxgrad.data.levels import RANKS, Levels, level_codes, natural_order, plain, require_order
from cvxgrad.errors import InputError

Kind: TypeAlias = Literal["numbers", "answers", "text", "row names", "empty"]

SAMPLE_CELLS = 200
SHORTEST_COUNTER = 10  # Fewer consecutive integers than this may be data.
IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|index|idx|row|row[\W_]?names?|no\.?|nr\.?|#|case|obs|observation|subject|"
    r"participant|respondent|student|patient)|.*[a-z]I[Dd]"
)
MEASUREMENT = re.compile(r"[<>≤≥~≈] ?[-+]?[\d.,]+|[-+]?[\d.,]+(?:\s+(\D+)|(\*+))")


@dataclass(frozen=True)
class Column:
    """A column that is kept. `decimal` is None for answers, which may have a given `order`."""

    index: int
    name: Name
    decimal: str | None
    order: Levels | None = None

    def read(self, cells: Sequence[str], lines: Sequence[int]) -> tuple[Array, Levels | None]:
        """Numbers, or codes with their levels. Raises InputError that names a bad cell."""
        if self.decimal is None:
            return self._answers(cells, lines)
        if (values := plain_numbers(cells, self.decimal)) is not None:
            return values, None
        numbers = {cell: _number(cell, self.decimal) for cell in dict.fromkeys(cells)}
        for cell, number in numbers.items():
            if number is None:
                self._refuse(cell, lines[cells.index(cell)], "a number")
        return np.array([numbers[cell] for cell in cells], dtype=float), None

    def _answers(self, cells: Sequence[str], lines: Sequence[int]) -> tuple[Array, Levels]:
        counts = _tally(cells)
        ranks = scale_of(counts)
        if ranks and not self.order:
            for cell in counts:
                if plain(cell) not in ranks:
                    self._refuse(cell, lines[cells.index(cell)], "one of that column's answers")
        labels = [cell.strip() for cell in counts]
        levels = self.order or require_order(labels, self.name)
        codes = dict(zip(counts, level_codes(labels, levels, self.name).tolist(), strict=True))
        return np.fromiter(map(codes.get, cells, repeat(np.nan)), float), levels

    def _refuse(self, cell: str, line: int, expected: str) -> NoReturn:
        raise InputError(
            f"Line {line}, column {self.name!r}: {cell.strip()[:40]!r} is not {expected}. "
            "Correct the cell, or leave it empty if the value is missing."
        )


def plain_numbers(cells: Sequence[str], decimal: str = ".") -> Array | None:
    """The cells as floats if Python reads them all as they are meant, which is quick."""
    text = "".join(cells)
    if "_" in text or (decimal == "," and "." in text):
        return None
    try:
        return np.array(
            cells if decimal == "." else [c.replace(",", ".") for c in cells], dtype=float
        )
    except ValueError:
        return None


def _number(cell: str, decimal: str) -> float | None:
    """`parse`, which is slow, unless `plain_numbers` would take this cell."""
    if "_" not in cell and not (decimal == "," and "." in cell):
        try:
            return float(cell.replace(decimal, "."))
        except ValueError:
            pass
    return parse(cell, decimal)


def _tally(cells: Sequence[str]) -> Counter[str]:
    """How often each cell occurs, unless it is missing."""
    return Counter({cell: n for cell, n in Counter(cells).items() if plain(cell) not in MISSING})


def scale_of(counts: Mapping[str, int]) -> dict[str, int] | None:
    """The known scale of answers that holds the most cells, if that is three quarters of them."""
    words = [(plain(cell), count) for cell, count in counts.items()]
    held = [sum(count for word, count in words if word in ranks) for ranks in RANKS]
    return RANKS[held.index(max(held))] if 4 * max(held) >= 3 * sum(counts.values()) > 0 else None


def kind_of(name: str | None, cells: Sequence[str], first: bool) -> Kind:
    """What a column holds. `name` is None without a header, and `first` is for the leftmost."""
    if name is not None and re.fullmatch(r"Unnamed: ?\d+|__index_level_\d+__", name):
        name = ""
    values = plain_numbers(cells)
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
    """The numbers, and what is meant as one: "<0.1", or "5 kg" if the column has just that unit."""
    matches = {cell: MEASUREMENT.fullmatch(cell.strip()) for cell in cells if not is_number(cell)}
    one_unit = len({match[1] for match in matches.values() if match} - {None}) <= 1
    return [cell for cell in cells if cell not in matches or (one_unit and matches[cell])]


def _is_row_names(name: str | None, values: Array, first: bool) -> bool:
    if first and name == "":
        return True
    if not (values == np.round(values)).all() or not np.isfinite(values).all():
        return False
    if name and IDENTIFIER.fullmatch(name):
        return len(set(values.tolist())) > min(MOST_ANSWERS, len(values) - 1)
    counts_up = len(values) >= SHORTEST_COUNTER and (np.diff(values) == 1).all()
    return bool(first and counts_up and name not in ("x", "t"))


def is_item(cells: Sequence[str]) -> bool:
    """Whether a column has a few repeated values, as the answers to a question have."""
    return len({plain(cell) for cell in set(cells)} - MISSING) <= min(MOST_ANSWERS, len(cells) - 1)


def has_order(cells: Sequence[str]) -> bool:
    """Whether a column's words are at least two levels, with an evident order."""
    labels = [cell for cell in set(cells) if plain(cell) not in MISSING]
    return len(natural_order(labels) or ()) > 1


def decimal_marks(columns: Mapping[Name, Sequence[str]], lines: Sequence[int]) -> dict[Name, str]:
    """The decimal mark of each column of numbers: by its own cells, or else by the other columns'.

    Raises InputError if nothing tells whether 1,234 is near one or near a thousand.
    """
    if not any("," in "".join(cells) for cells in columns.values()):
        return dict.fromkeys(columns, ".")
    marked = {
        name: [cell for cell in dict.fromkeys(cells) if "," in cell or "." in cell]
        for name, cells in columns.items()
    }
    votes = {name: decimal_votes(cells[:SAMPLE_CELLS]) for name, cells in marked.items()}
    own = {
        name: max(vote, key=vote.__getitem__) for name, vote in votes.items() if any(vote.values())
    }
    shown = set(own.values())
    usual = shown.pop() if len(shown) == 1 else None
    for name, cells in marked.items():
        doubtful = next((cell for cell in cells if "," in cell and is_number(cell)), None)
        if doubtful and name not in own and usual is None:
            raise InputError(
                f"Line {lines[columns[name].index(doubtful)]}, column {name!r}: the comma in "
                f'{doubtful!r} may mark decimals or thousands. Say which with decimal="," or '
                'decimal=".".'
            )
    return {name: own.get(name, usual or ".") for name in columns}
