"""The two kinds of weights, and the number of rows that they imply.

Survey weights are divided by Σw²/Σw on the way in. They then sum to Kish's effective sample size,
(Σw)²/Σw², so a likelihood may use either kind alike. Only sandwiches, bootstraps and folds need to
tell them apart: a row with a survey weight is one unit, and a row with frequency 3 is three.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cvxgrad.data.convert import matched
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

WHOLE_TOLERANCE = 1e-9  # Relative. A count that was computed, such as 0.1 * 30, is still whole.
SURVEY_NOTICE = "The weights are survey weights"


@dataclass(frozen=True, eq=False)
class Weights:
    """Weights of a declared kind. `values` is an array, a Series, or the name of a column."""

    values: Any
    survey: ClassVar[bool]


class FrequencyWeights(Weights):
    """How often each row occurs: a weight of 2 is the row twice, and n is the sum.

    Takes an array, a Series (matched by its index), or the name of a column.
    """

    survey = False


class SurveyWeights(Weights):
    """Sampling weights: each row is one unit, and n is (Σw)²/Σw², whatever their scale.

    Takes an array, a Series (matched by its index), or the name of a column.
    """

    survey = True


def unwrapped(weights: Any) -> tuple[Any, bool | None]:
    """The weights themselves, and whether they are survey weights; None if that is not declared."""
    return (weights.values, weights.survey) if isinstance(weights, Weights) else (weights, None)


def weight_column(weights: Any) -> str | None:
    """The name of the column that holds the weights, if that is how they were given."""
    values, _ = unwrapped(weights)
    return values if isinstance(values, str) else None


def checked_weights(
    weights: Any, index: Any, rows: int, place: Callable[[int], str], gaps: bool
) -> Array:
    """The weights as floats, in the order of the rows' `index`. With `gaps`, some may be NaN."""
    weights = matched(weights, index, "the weights")
    try:
        masked = hasattr(weights, "filled")
        weights = np.asarray(weights.astype(float).filled(np.nan) if masked else weights, float)
    except (TypeError, ValueError):
        raise InputError("The weights must be numbers, or the name of a column.") from None
    if weights.shape != (rows,):
        raise InputError(f"The weights have shape {weights.shape}, but there are {rows} rows.")
    bad = np.flatnonzero((weights < 0) | np.isinf(weights) | (np.isnan(weights) & (not gaps)))
    if len(bad):
        raise InputError(
            f"The weight of {place(bad[0])} is {weights[bad[0]]}. Weights are finite, and not "
            'negative. To leave out rows whose weight is missing, use missing="drop".'
        )
    return weights


class WeightSums(NamedTuple):
    """What decides the kind and the scale of some weights. `norm` is √Σw²."""

    rows: int = 0
    total: float = 0.0
    norm: float = 0.0
    survey: bool = False
    declared: bool = True

    @classmethod
    def of(cls, weights: Array, survey: bool | None) -> "WeightSums":
        """Unless it is declared, whole weights are frequencies and any others `survey` weights."""
        largest = float(weights.max(initial=0.0)) or 1.0
        norm = largest * float(np.linalg.norm(weights / largest))
        whole = np.all(np.abs(weights - np.rint(weights)) <= WHOLE_TOLERANCE * weights)
        kind = not whole if survey is None else survey
        return cls(len(weights), float(weights.sum()), norm, kind, survey is not None)

    def merge(self, other: "WeightSums") -> "WeightSums":
        sums = self.rows + other.rows, self.total + other.total, math.hypot(self.norm, other.norm)
        return WeightSums(*sums, self.survey or other.survey, self.declared)

    @property
    def unit(self) -> float:
        """The weight that counts as one row."""
        return self.norm / self.total * self.norm if self.survey and self.total else 1.0

    @property
    def notices(self) -> tuple[str, ...]:
        """What the summary says of the weights."""
        n = self.total / self.unit
        if self.survey:
            return (f"{SURVEY_NOTICE}: {self.rows} rows count as n = (Σw)²/Σw² = {n:.6g}.",)
        notice = (
            f"The weights are whole, so they are frequencies: {self.rows} rows stand for "
            f"n = {n:.12g}. If they are survey weights, use cg.SurveyWeights."
        )
        return () if self.declared else (notice,)


def require_alike(a: Any, b: Any) -> None:
    """Raise InputError unless two Covariances or Counts can be merged."""
    if odd := sorted(set(a.names) ^ set(b.names), key=str):
        raise InputError(f"Only one of the parts to merge has the column {listing(odd)}.")
    if a.survey != b.survey:
        raise InputError(
            "Only one of the parts to merge has survey weights. Declare the weights of all the "
            "parts alike, with cg.SurveyWeights or cg.FrequencyWeights."
        )


def with_n(notices: Iterable[str], n: Any) -> tuple[str, ...]:
    """The notices of merged or chosen rows, each once, with their new n."""
    notice = f"{SURVEY_NOTICE}: the rows count as n = (Σw)²/Σw² = {float(n):.6g}."
    return tuple(dict.fromkeys(notice if x.startswith(SURVEY_NOTICE) else x for x in notices))
