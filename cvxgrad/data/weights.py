"""The two kinds of weights, and the number of rows that they imply.

Survey weights are divided by Σw²/Σw on the way in. They then sum to Kish's effective sample size,
(Σw)²/Σw², so a likelihood may use either kind alike. Only sandwiches, bootstraps and folds need to
tell them apart: a row with a survey weight is one unit, and a row with frequency 3 is three.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cvxgrad.data.convert import matched
from cvxgrad.errors import InputError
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


class WeightedPart(NamedTuple):
    """A part of a Dask collection, with its share of the weights."""

    part: Any
    weights: Any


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
    whole: bool = True

    @classmethod
    def of(cls, weights: Array) -> "WeightSums":
        largest = float(weights.max(initial=0.0)) or 1.0
        norm = largest * float(np.linalg.norm(weights / largest))
        whole = np.all(np.abs(weights - np.rint(weights)) <= WHOLE_TOLERANCE * weights)
        return cls(len(weights), float(weights.sum()), norm, bool(whole))

    def merge(self, other: "WeightSums") -> "WeightSums":
        norm = math.hypot(self.norm, other.norm)
        whole = self.whole and other.whole
        return WeightSums(self.rows + other.rows, self.total + other.total, norm, whole)

    def are_survey(self, declared: bool | None) -> bool:
        """Unless it is declared, whole weights are frequencies and any others survey weights."""
        return not self.whole if declared is None else declared

    def unit(self, declared: bool | None) -> float:
        """The weight that counts as one row."""
        if not self.are_survey(declared) or not self.total:
            return 1.0
        return self.norm / self.total * self.norm

    def notices(self, declared: bool | None) -> tuple[str, ...]:
        """What the summary says of the weights."""
        n = self.total / self.unit(declared)
        if self.are_survey(declared):
            return (f"{SURVEY_NOTICE}: {self.rows} rows count as n = (Σw)²/Σw² = {n:.6g}.",)
        if declared is False:
            return ()
        return (
            f"The weights are whole, so they are frequencies: {self.rows} rows stand for "
            f"n = {n:.12g}. If they are survey weights, use cg.SurveyWeights.",
        )


def joint_unit(parts: Sequence[Any]) -> float:
    """The weight that counts as one row, once these Covariances or Counts are merged."""
    if len({part.survey for part in parts}) > 1:
        raise InputError(
            "Only one of the parts to merge has survey weights. Declare the weights of all the "
            "parts alike, with cg.SurveyWeights or cg.FrequencyWeights."
        )
    if not parts[0].survey:
        return 1.0
    units = [part.weight_unit for part in parts]
    return float(np.average(units, weights=[part.n * part.weight_unit for part in parts]))


def merged_notices(notices: tuple[str, ...], n: Any) -> tuple[str, ...]:
    """The notices of merged parts, each once, with the n of the whole."""
    distinct = tuple(dict.fromkeys(notices))
    others = without_survey_notice(distinct)
    if others == distinct:
        return distinct
    return (*others, f"{SURVEY_NOTICE}: the rows count as n = (Σw)²/Σw² = {n:.6g}.")


def without_survey_notice(notices: tuple[str, ...]) -> tuple[str, ...]:
    """For rows whose n is about to be worked out again."""
    return tuple(notice for notice in notices if not notice.startswith(SURVEY_NOTICE))
