"""`Column`: what a column holds, and the way back from numbers to its own type and labels."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from cvxgrad.data.levels import Levels, level_codes
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name

Kind: TypeAlias = Literal["measurement", "ordered", "category", "label", "unexamined"]

KINDS: tuple[Kind, ...] = ("measurement", "ordered", "category", "label")
NUMERIC = KINDS[:2]
MAX_ORDERED = 7  # As in qgraph, a column of at most this many whole numbers is ordered.
MAX_RATING = 11  # The points of a scale from 0 to 10.
LARGEST_INTEGER = 2.0**62


@dataclass(frozen=True)
class Column:
    """What a column holds.

    Attributes:
        kind: "measurement"; "ordered", such as the answers to an item; "category", whose levels
            have no order; or "label", such as a name, a date or a case number.
        levels: the labels of an ordered column from low to high, or those of a category.
        scores: the number that stands for each level in a model.
        dtype: the column's own type: "float", "int", "bool", "str", "category" or "empty".
        rating: whether a measurement has so few whole numbers that it may be a rating scale.
        doubtful: whether it may as well be a label, so that a model must ask.
    """

    name: Name
    kind: Kind = "measurement"
    levels: Levels = ()
    scores: tuple[float, ...] = ()
    dtype: str = "float"
    rating: bool = False
    doubtful: bool = False

    @classmethod
    def of_levels(cls, name: Name, kind: Kind, levels: Levels, dtype: str = "") -> "Column":
        """Rising numbers are their own scores, other ordered levels 1 to k, and the rest from 0."""
        numbers = [float(level) for level in levels if not isinstance(level, str)]
        rising = len(numbers) == len(levels) and all(a < b for a, b in itertools.pairwise(numbers))
        first = 1.0 if kind == "ordered" else 0.0
        if not rising or kind != "ordered":
            numbers = [first + k for k in range(len(levels))]
        if [str(level).casefold() for level in levels] == ["false", "true"]:
            return cls(name, kind, levels, (0.0, 1.0), dtype or "bool")
        types = {type(level).__name__ for level in levels}
        own = next((each for each in ("str", "float", "int") if each in types), "bool")
        return cls(name, kind, levels, tuple(numbers), dtype or own)

    def merge(self, other: "Column") -> "Column":
        """The description of both parts of a column."""
        if self == other or other.dtype == "empty":
            return self
        if self.dtype == "empty":
            return other
        dtype = self.dtype if self.dtype == other.dtype else "float"
        if self.scores != self.levels or other.scores != other.levels:
            raise InputError(
                f"The parts score the answers in {self.name!r} differently. List them all, as "
                f"levels={{{self.name!r}: [lowest, ..., highest]}}."
            )
        levels = tuple(sorted({*self.levels, *other.levels}, key=float))
        if self.kind == other.kind == "ordered" and len(levels) <= MAX_ORDERED:
            return Column.of_levels(self.name, "ordered", levels, dtype)
        return Column(self.name, dtype=dtype)

    def codes(self, scores: Array) -> Array:
        """The position of the level nearest to each score; −1 for NaN."""
        marks = np.array(self.scores)
        return np.where(np.isnan(scores), -1, np.searchsorted((marks[1:] + marks[:-1]) / 2, scores))

    def categorical(self, codes: Array) -> Any:
        """A pandas categorical of the levels with these codes."""
        import pandas as pd

        return pd.Categorical.from_codes(codes, list(self.levels), self.kind == "ordered")

    def restored(self, cells: Array) -> Any:
        """Scores, or labels, as a pandas array of the column's own type."""
        import pandas as pd

        if cells.dtype.kind in "OU":
            labels, inverse = np.unique_inverse(cells)
            codes = level_codes(labels.tolist(), self.levels, self.name)[inverse]
        elif self.levels:
            codes = self.codes(cells.astype(float))
        elif self.dtype == "int":
            whole = pd.array(np.rint(cells).clip(-LARGEST_INTEGER, LARGEST_INTEGER), "Int64")
            return whole if np.isnan(cells).any() else whole.to_numpy("int64")
        else:
            return cells
        if self.dtype == "category":
            return self.categorical(codes)
        if self.dtype in ("int", "bool") and (codes < 0).any():
            return pd.array(list(self.levels)).take(codes, allow_fill=True)
        own = pd.Series(self.levels, dtype=float if self.dtype == "float" else None)
        return own.reindex(codes).to_numpy()


def as_frame(values: Array, columns: Sequence[Column]) -> Any:
    """A pandas frame with the columns' own names, types and labels."""
    import pandas as pd

    if all(column.dtype == "float" and not column.levels for column in columns):
        return pd.DataFrame(values, columns=[column.name for column in columns])
    return pd.DataFrame({c.name: c.restored(values[:, j]) for j, c in enumerate(columns)})
