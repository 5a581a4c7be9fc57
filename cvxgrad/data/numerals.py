"""Numbers as people write them, and the marks for a missing one."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "?", ".", "missing"]
)
MISSING_NUMBER = MISSING | {"none", "-", "--", "–", "—"}  # Among words, these may be answers.

DIGITS = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+)(?:[{mark}]\d*)?(?:[ed][+-]?\d+)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}
NUMERAL = re.compile(r"\d|inf", re.IGNORECASE)
DRESSED = re.compile(r"(\(|[+-]|) ?[$€£¥]?(-?)(.*?) ?([%$€£¥]?)(\)|-|)", re.DOTALL)
SPELLINGS = str.maketrans({"−": "-", "–": "-", "’": "'"})
SAMPLE_CELLS = 200
MAX_NUMBER_LENGTH = 400  # The largest float has 309 digits.


def is_missing(cell: str) -> bool:
    """Whether `cell` stands for no value in a column of numbers."""
    return cell.strip().casefold() in MISSING_NUMBER


def parse(cell: str, decimal: str) -> float | None:
    """The number in `cell`, NaN if it is marked missing, or None if it is anything else.

    Takes grouped thousands, a currency sign, a percentage (as a fraction), and a negative number
    written as (1) or 1-. `decimal` is "." or ",".
    """
    if "_" not in cell and not (decimal == "," and "." in cell):
        try:
            return float(cell.replace(decimal, "."))
        except ValueError:
            pass
    if is_missing(cell):
        return math.nan
    text = unicodedata.normalize("NFKC", cell).strip().lower().translate(SPELLINGS)
    if text in ("-inf", "-infinity"):
        return -math.inf
    # Normalising would turn 10² into 102.
    if len(text) > MAX_NUMBER_LENGTH or "No" in map(unicodedata.category, cell):
        return None
    before, minus, digits, unit, after = DRESSED.fullmatch(text).groups()  # type: ignore[union-attr]
    sign = before + minus + after
    if sign not in ("", "+", "-", "()") or not DIGITS[decimal].fullmatch(digits):
        return None
    try:
        value = float(re.sub(rf"[^\de+{decimal}-]", "", digits.replace("d", "e")).replace(",", "."))
    except ValueError:
        return None
    return (value if sign in ("", "+") else -value) / (100 if unit == "%" else 1)


def is_number(cell: str) -> bool:
    """Whether `cell` is a number under either decimal mark."""
    return bool(NUMERAL.search(cell)) and any(parse(cell, mark) is not None for mark in ".,")


def is_estimate(cell: str) -> bool:
    """Whether `cell` is a number, perhaps with stars for its significance."""
    return is_number(cell.rstrip("*† "))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark under which more of the cells are numbers; None if they do not tell."""
    marked = itertools.islice((cell for cell in cells if "," in cell or "." in cell), SAMPLE_CELLS)
    lead = sum((parse(cell, ",") is None) - (parse(cell, ".") is None) for cell in marked)
    return None if lead == 0 else "." if lead > 0 else ","
