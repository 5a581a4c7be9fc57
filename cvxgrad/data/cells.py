"""The cells of any source, read as numbers or as the levels of a column.

Frames and files both end here, so that a frame and its CSV give the same table.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cvxgrad.data.columns import KINDS, Column, Kind
from cvxgrad.data.kinds import IDENTIFIER, MAX_ANSWERS
from cvxgrad.data.levels import (
    Label,
    Levels,
    has_order,
    level_codes,
    plain,
    plain_order,
    sorted_levels,
)
from cvxgrad.data.names import loose_positions
from cvxgrad.data.numerals import MISSING, decimal_mark, is_missing, is_number, parse
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

MAX_CATEGORIES = 300  # Text with more distinct values is a label.
SAMPLE_ROWS = 1000
MAX_STRAYS = 5  # With more distinct words than this among its numbers, a column is text.
DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d+.*|\d{4}-[01]\d|\d\d?:\d\d.*")
# What is meant as a number: "<0.1", "5 kg", ".45**" or "#DIV/0!".
NEAR_NUMBER = re.compile(r"[<>≤≥~≈] ?[-+]?[\d.,]+|[-+]?[\d.,]+(?:\s+(\D+)|\*+)|#[A-Z/0]+[!?]")
BAND = re.compile(r"\d+|[<>≤≥]=? ?\d+|\d+ ?\+|\d+ or (more|less|fewer)|\d+ ?[-–] ?\d+")


class Cells(NamedTuple):
    """One column as its source holds it: numbers, or each row's index among the `words`.

    `dtype` is as in `Column`, or "date". `declared` is what the source itself says of the column.
    """

    values: Array
    words: Sequence[Label | None] | None = None
    dtype: str = "float"
    declared: Column | None = None

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Cells":
        """From Python's objects."""
        index = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))
        return cls(codes, [c if type(c) is str else as_label(c) for c in index], "str")

    def worded(self) -> "Cells":
        """With numbers as words too."""
        if self.words is not None:
            return self
        numbers = np.unique(self.values)
        words = [as_label(number, whole=True) for number in numbers.tolist()]
        return self._replace(values=numbers.searchsorted(self.values), words=words)

    def labels(self) -> list[Label | None]:
        """Each row's cell."""
        codes, words, *_ = self.worded()
        return [words[k] for k in codes.tolist()]  # type: ignore[index]


def as_label(cell: Any, whole: bool = False) -> Label | None:
    """A plain Python value, or None for NaN. With `whole`, 1.0 becomes 1."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, float):
        return None if cell != cell else int(cell) if whole and cell.is_integer() else cell
    if cell is None or isinstance(cell, int):
        return cell
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return None if text in ("<NA>", "NaT") else text.strip()


def as_levels(labels: Any) -> Levels:
    """Labels as plain Python values."""
    return tuple(label for label in map(as_label, labels) if label is not None)


def place(lines: Array | None, row: int) -> str:
    """A row as its user knows it: by its line, if it is from a file."""
    return f"row {row}" if lines is None else f"line {lines[row]}"


@dataclass(frozen=True)
class Declared:
    """What the user has said of the columns, as in `Table`. The key None stands for all of them."""

    missing_values: Mapping[Any, Sequence[Label]] = field(default_factory=dict)
    levels: Mapping[Any, Levels] = field(default_factory=dict)
    kinds: Mapping[Any, Kind] = field(default_factory=dict)

    @classmethod
    def of(cls, missing_values: Any = None, levels: Any = None, kinds: Any = None) -> "Declared":
        def by_column(given: Any) -> Mapping[Any, Any]:
            return {} if given is None else given if isinstance(given, Mapping) else {None: given}

        def labels(given: Any) -> dict[Any, Levels]:
            each = by_column(given).items()
            return {key: as_levels([one] if np.isscalar(one) else one) for key, one in each}

        declared = cls(labels(missing_values), labels(levels), by_column(kinds))
        for kind in declared.kinds.values():
            if kind not in KINDS:
                raise InputError(f"The kinds of column are {listing(KINDS)}, not {kind!r}.")
        for order in declared.levels.values():
            if not 0 < len(set(order)) == len(order):
                raise InputError(f"levels= lists each level once, from low to high; got {order}.")
        return declared

    def __bool__(self) -> bool:
        return bool(self.missing_values or self.levels or self.kinds)

    def under(self, names: Sequence[Name]) -> "Declared":
        """With the names spelled as these are. Raises InputError for one that is not there."""

        def spelled(given: Mapping[Any, Any]) -> dict[Any, Any]:
            keys = [key for key in given if key is not None]
            own = dict(zip(keys, loose_positions(names, keys) if keys else (), strict=True))
            return {None if key is None else names[own[key]]: given[key] for key in given}

        return Declared(*map(spelled, (self.missing_values, self.levels, self.kinds)))

    def suspects(self, names: Sequence[Name]) -> tuple[Name, ...]:
        """The columns that may still hold an undeclared code for a missing value."""
        if self.missing_values.get(None) == ():
            return ()
        return tuple(name for name in names if name not in self.missing_values)


@dataclass(frozen=True)
class Sheet:
    """Named cells. `lines` are the rows' numbers in a file.

    `decimal` is the mark that the user gave, and `usual_decimal` the one that the file shows.
    """

    names: tuple[Name, ...]
    cells: Sequence[Cells]
    lines: Array | None = None
    decimal: str | None = None
    usual_decimal: str | None = "."

    def select(self, chosen: Sequence[int]) -> "Sheet":
        names = tuple(self.names[j] for j in chosen)
        return replace(self, names=names, cells=[self.cells[j] for j in chosen])

    def take(self, rows: Any) -> "Sheet":
        cells = [cells._replace(values=cells.values[rows]) for cells in self.cells]
        return replace(self, cells=cells, lines=None if self.lines is None else self.lines[rows])

    def read(self, declared: Declared) -> dict[str, Any]:
        """The fields of a Table. Raises InputError, naming the cell, for a word among numbers."""
        if len({len(cells.values) for cells in self.cells}) > 1:
            raise InputError("The columns have different lengths. Mark a missing cell with NaN.")
        rows = len(self.cells[0].values) if self.cells else 0
        values, known = np.empty((rows, len(self.names)), order="F"), {}
        for j, (name, cells) in enumerate(zip(self.names, self.cells, strict=True)):
            values[:, j], known[name] = self._column(name, cells, declared)
        inferred = {name: c for name, c in known.items() if name not in declared.kinds}
        self._refuse_stray_answers(values, inferred)
        levels = {name: column.levels for name, column in known.items() if column.levels}
        found = {"values": values, "names": self.names, "lines": self.lines, "levels": levels}
        return found | {"known": _on_shared_scales(known)}

    def _column(self, name: Name, cells: Cells, declared: Declared) -> tuple[Array, Column]:
        """The numbers of a column, or the codes of its levels, and what is known of it."""
        gaps = [*declared.missing_values.get(None, ()), *declared.missing_values.get(name, ())]
        kind = declared.kinds.get(name, declared.kinds.get(None))
        order, shared = declared.levels.get(name), declared.levels.get(None)
        if cells.words is None:
            cells = cells._replace(values=_without(cells.values, gaps))
            if not order and kind in (None, "measurement", "label"):
                column = Column(name, kind or "unexamined", dtype=cells.dtype)
                return cells.values, column if kind else cells.declared or column
            cells = _as_words(cells._replace(declared=None), order or ())
        many = len(cells.words or ()) > MAX_CATEGORIES and not order and not cells.declared
        if many and kind in (None, "label") and not _meant_as_numbers(name, cells):
            return cells.values, Column(name, "label", cells.words, dtype="str")  # type: ignore[arg-type]
        cells = _blanked(cells, gaps, order)
        words = cells.words or ()
        filled = [word for word in words if word is not None]
        if not order and shared and filled and -1 not in level_codes(filled, shared, name, -1):
            order = shared
        own = "category" if cells.dtype == "category" else ""
        if order:
            column = Column.of_levels(name, kind or "ordered", order, own)
        elif cells.declared and kind in (None, cells.declared.kind):
            column = replace(cells.declared, name=name)
        elif cells.dtype != "str" and kind in ("ordered", "category"):
            column = Column.of_levels(name, kind, sorted_levels(filled), own)
        elif numbers := self._numbers(name, cells, kind):
            return self._column(name, numbers, declared)
        else:
            column = _text_column(name, filled, len(cells.values), kind, cells.dtype)
        lookup = np.full(len(words), np.nan)
        labelled = column.kind == "label" and not order
        codes = np.arange(len(filled)) if labelled else level_codes(filled, column.levels, name)
        lookup[[word is not None for word in words]] = codes
        return lookup[cells.values], column

    def _numbers(self, name: Name, cells: Cells, kind: Kind | None) -> Cells | None:
        """The words as numbers; None if they are not meant as numbers."""
        words = cells.words or ()
        if kind != "measurement" and not _meant_as_numbers(name, cells):
            return None
        texts = [word for word in words if isinstance(word, str)]
        mark = self.decimal or decimal_mark(texts) or self.usual_decimal
        numbers = [_number(word, mark or ".") for word in words]
        if None in numbers:
            if kind in ("label", "category", "ordered"):
                return None
            raise self._stray(name, cells, numbers.index(None), "a number")
        if mark is None and (word := _doubtful(texts)):
            raise InputError(
                f"Column {name!r} holds {word!r} in {self._place(cells, words.index(word))}, whose "
                'mark may part decimals or thousands. Say which with decimal="," or decimal=".".'
            )
        values = np.array(numbers, dtype=float)
        finite = values[np.isfinite(values)]
        pointed = any(isinstance(w, float) or (mark or ".") in str(w) for w in words)
        dtype = "float" if pointed or (finite % 1).any() else "int"
        return Cells(values[cells.values], dtype=dtype)

    def _refuse_stray_answers(self, values: Array, known: Mapping[Name, Column]) -> None:
        """Where most columns are answers on one scale, a rare other word in one is a mistake."""
        scales = Counter(c.levels for c in known.values() if c.kind == "ordered")
        if not scales or 2 * (scales.most_common(1)[0][1] + 1) <= len(self.names):
            return
        scale = scales.most_common(1)[0][0]
        for j, name in enumerate(self.names):
            if name in known and known[name].kind == "category":
                strays = level_codes(known[name].levels, scale, name, -1) < 0
                codes = np.nan_to_num(values[:, j], nan=-1).astype(int)
                if 0 < 4 * strays[codes[codes >= 0]].sum() <= np.sum(codes >= 0):
                    cells = Cells(codes, known[name].levels)
                    raise self._stray(name, cells, int(strays.argmax()), "one of the answers")

    def _place(self, cells: Cells, word: int) -> str:
        """Where a word first occurs."""
        return place(self.lines, int(np.argmax(cells.values == word)))

    def _stray(self, name: Name, cells: Cells, word: int, expected: str) -> InputError:
        text, place = str((cells.words or ())[word])[:40], self._place(cells, word)
        if text == name:
            return InputError(f"A second table starts in {place}, which repeats the header.")
        found = f"{place.title()}, column {name!r}: {text!r} is not {expected}."
        call = "cg.read_table(path"
        if self.lines is None:
            found = f"Column {name!r} holds the text {text!r} in {place}: not {expected}."
            call = "cg.Table(data"
        return InputError(
            f"{found} Correct the cell, or use {call}, missing_values=[{text!r}]) if it means a "
            f"missing value, or {call}, kinds={{{name!r}: 'category'}}) if the column is text."
        )


def _number(word: Label | None, mark: str) -> float | None:
    if isinstance(word, bool | float):
        return float(word)
    return parse("" if word is None else str(word), mark)


def _as_words(cells: Cells, order: Levels) -> Cells:
    """Numbers that are given words for their levels are the codes 0, 1, 2, ... of those."""
    cells = cells.worded()
    worded = all(isinstance(label, str) and not is_number(label) for label in order)
    named: dict[Any, Label] = dict(enumerate(order if worded else ()))
    return cells._replace(words=[named.get(word, word) for word in cells.words or ()])


def _without(values: Array, gaps: Sequence[Label]) -> Array:
    """With NaN for these codes, also where single precision has rounded them."""
    if not gaps:
        return values
    numbers = np.array([parse(str(gap), ".") for gap in gaps], dtype=float)
    return np.where(np.isin(values, [*numbers, *numbers.astype(np.float32)]), np.nan, values)


def _blanked(cells: Cells, gaps: Sequence[Label], order: Levels | None) -> Cells:
    """Without stray spaces, and without the words and levels that mean a missing value."""
    column = cells.declared
    marks = MISSING - set(map(plain, order or (column.levels if column else ())))
    marks |= {str(gap).casefold() for gap in gaps}
    words = [word.strip() if isinstance(word, str) else word for word in cells.words or ()]
    gone = {word for word in words if str(word).casefold() in marks or word in gaps} - {None}
    if column and gone:
        kept = tuple(level for level in column.levels if level not in gone)
        # The other words of a category may have an order.
        column = (
            Column.of_levels("", "ordered", kept, column.dtype)
            if column.kind == "ordered"
            else None
        )
    return cells._replace(words=[None if word in gone else word for word in words], declared=column)


def _meant_as_numbers(name: Name, cells: Cells) -> bool:
    """Whether most of the cells are numbers, and the rest look like mistakes among them."""
    words = cells.words or ()
    if cells.dtype in ("date", "bool"):
        return False
    codes, counts = np.unique_counts(cells.values[:: len(cells.values) // SAMPLE_ROWS or 1])
    sample = {
        str(words[k]): n
        for k, n in zip(codes.tolist(), counts, strict=True)
        if words[k] is not None
    }
    sample = {word: count for word, count in sample.items() if not is_missing(word)}
    others = [word for word in sample if not is_number(word)]
    if not others:
        return True
    if IDENTIFIER.fullmatch(str(name)) or _are_bands(sample):
        return False
    near = {word: match for word in others if (match := NEAR_NUMBER.fullmatch(word))}
    one_unit = len({match[1] for match in near.values()} - {None}) <= 1
    strays = [word for word in others if not (one_unit and word in near)]
    wrong, total = sum(sample[word] for word in strays), sum(sample.values())
    if wrong > max(MAX_STRAYS, total / 4) and len(sample) <= 2 * MAX_ANSWERS:
        return False  # The words are levels, like the J, Q and K of playing cards.
    mostly = 2 * wrong <= total
    return len(strays) <= MAX_STRAYS and (mostly or 2 * len(strays) < len(sample))


def _are_bands(counts: Mapping[str, int]) -> bool:
    """Whether these are a few repeated levels such as 0, 1 and "2+", or 1 = low, 2, 3 = high."""
    if len(counts) > min(MAX_ANSWERS, sum(counts.values()) / 2):
        return False
    if any(re.search(r"\d\.\d", word) for word in counts):
        return False
    texts = [word for word in counts if not BAND.fullmatch(word)]
    return plain_order(counts) is not None and all(re.match(r"\W?\d+\D", w) for w in texts)


def _doubtful(texts: Sequence[str]) -> str | None:
    """A cell such as 1,234, or 1.042 beside 847, when nothing shows what the mark means."""
    large = any(len(text) == 3 and text.isdigit() for text in texts)
    return next((t for t in texts if is_number(t) and ("," in t or (large and "." in t))), None)


def _text_column(name: Name, words: list[Label], rows: int, kind: Any, dtype: str) -> Column:
    """Words in a plain order are ordered, others that repeat are a category, the rest labels."""
    own = "category" if dtype == "category" else ""
    few = len(words) <= MAX_CATEGORIES
    dated = dtype == "date" or (few and all(DATE.fullmatch(str(word)) for word in words))
    if kind is None and not dated and few:
        levels = sorted_levels(words)
        repeated = len(words) < rows and len(levels) <= max(MAX_ANSWERS, rows / 2)
        worded = not any(character.isdigit() for character in str(levels))
        if 1 < len(levels) <= 2 * MAX_ANSWERS and (repeated or worded) and plain_order(words):
            return Column.of_levels(name, "ordered", levels, own)
        kind = "category" if repeated or len(levels) <= 2 else "label"
    if kind in (None, "label"):
        return Column(name, "label", tuple(words), dtype="str")
    levels = sorted_levels(words)
    if own and kind == "category" and len(levels) == len(words) and not has_order(levels):
        levels = tuple(words)  # Draws keep the codes of the user's categorical.
    return Column.of_levels(name, kind, levels, own)


def _on_shared_scales(known: dict[Name, Column]) -> dict[Name, Column]:
    """An item that lacks one of the answers of the others keeps their scores."""
    worded = [c for c in known.values() if c.kind == "ordered" and c.dtype == "str"]
    scales = sorted({column.levels for column in worded}, key=lambda s: (-len(s), str(s)))
    for column in worded:
        for scale in scales:
            if [level for level in scale if level in column.levels] == list(column.levels):
                scores = tuple(scale.index(level) + 1.0 for level in column.levels)
                known[column.name] = replace(column, scores=scores)
                break
    return known
