"""Monotone maps of single columns."""

import numbers
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.bound import Bound
from cvxgrad.gradient.terms.ridge import RidgeTerm
from cvxgrad.util.aliases import Array, Name

# Rows left beyond each outer knot, so that the slope of a tail never rests on a single one.
TAIL_ROWS = 3
# In standard deviations: where the knots end when there is no data to place them.
DEFAULT_REACH = 2.5
# Far more than any table can estimate; the cost of a fit grows as the square of the number.
MAX_KNOTS = 200
# Values that differ by this share of the column's size are one value, computed in two ways.
TIED = 1e-11
# An outer slope can reach 1/gap, and it runs on to s(0) = 0. If 0 is outside the data, other terms
# cancel that. A gap below this share of the distance would leave the map under half its digits.
CANCELLED = 1e-8


@dataclass(frozen=True, eq=False)
class Spline(RidgeTerm):
    """An increasing map s(x) of each column, with s(0) = 0. `Linear` frees that value.

    The weights are the slopes s′ at the knots, column after column. The slope is linear between
    knots and constant beyond the outer ones, so it is never below the column's smallest weight.

    `knots` of them are put on values of the data, at quantiles whose normal scores are evenly
    spaced. A column with fewer distinct values gets fewer, and values that differ only by rounding
    count as one. To place them yourself, give `places`: an increasing sequence for each column, on
    the standardised scale.
    """

    knots: int = 8
    places: tuple[Array, ...] | None = None

    domain = "nonnegative"

    def __post_init__(self) -> None:
        if not isinstance(self.knots, numbers.Integral) or not 1 <= self.knots <= MAX_KNOTS:
            raise InputError(
                f"knots is a whole number from 1 to {MAX_KNOTS}, not {self.knots!r}. "
                "To choose where they go, use places=."
            )
        if self.places is not None:
            vars(self)["places"] = tuple(_increasing(column) for column in self.places)

    def __repr__(self) -> str:
        return f"Spline(knots={self.knots})"

    def adapt(self, x: Array) -> "Spline":
        if self.places is not None:
            return self
        return self._with(places=tuple(_apart(_quantile_knots(v, self.knots), v) for v in x))

    def shape(self, m: int) -> tuple[int, ...]:
        if self.places is None:
            return (m * self.knots,)
        if len(self.places) != m:
            raise InputError(
                f"The term {self.label!r} has places for {len(self.places)} columns, but is on {m}."
            )
        return (sum(map(len, self.places)),)

    def entry(self, index: tuple[Any, ...], names: list[Name]) -> str:
        column, place = self._knots(len(names))
        return f"{names[column[index]]} at {place[index]:.3g}"

    def directions(self, m: int) -> Array:
        return np.eye(m)[self._knots(m)[0]]

    def bends(self, m: int) -> tuple[float, float]:
        return 0.0, 1.0

    def bound(self, m: int) -> Bound:
        """diag(minₖ θⱼₖ), as each slope is a convex combination of its column's weights."""
        column, size = self._knots(m)[0], self.size(m)
        own = [np.flatnonzero(column == j) for j in range(m)]
        pieces = np.eye(size)[[np.resize(knots, max(map(len, own))) for knots in own]]
        return Bound(np.zeros((size, m, m)), pieces, np.eye(m)[:, None] * np.eye(m)[:, :, None])

    def start(self, x: Array) -> Array:
        """The slopes of the map from each column to its normal scores."""
        column, place = self._knots(len(x))
        return np.concatenate([_score_slopes(v, place[column == j]) for j, v in enumerate(x)])

    def profile(self, t: Array) -> tuple[Array, Array]:
        _, _, hat, area = self._hats(t)
        return area - self._hats(np.zeros((len(t), 1)))[3], hat

    def primitive(self, t: Array) -> Array:
        inside, beyond, hat, area = self._hats(t)
        return inside**2 * (2 + hat) / 6 + beyond * area - t * self._hats(np.zeros((len(t), 1)))[3]

    def _knots(self, m: int) -> tuple[Array, Array]:
        """Each knot's column and place. Once the knots are placed, m is not needed."""
        places = self.places or (np.linspace(-DEFAULT_REACH, DEFAULT_REACH, self.knots),) * m
        return np.repeat(np.arange(len(places)), list(map(len, places))), np.concatenate(places)

    def _hats(self, t: Array) -> tuple[Array, Array, Array, Array]:
        """t less the knot, inside its hat's support and beyond; the hat; its area from the knot."""
        column, place = self._knots(len(t) // self.knots)
        gaps = np.full((len(place) + 1, 1), np.inf)
        np.subtract(place[1:], place[:-1], out=gaps[1:-1, 0], where=column[1:] == column[:-1])
        left, right, shifted = gaps[:-1], gaps[1:], t - place[:, None]
        inside = np.minimum(np.maximum(shifted, -left), right)
        hat = 1 - np.maximum(inside / right, inside / -left)
        return inside, shifted - inside, hat, inside * (0.5 + 0.5 * hat)


def _quantile_knots(column: Array, count: int) -> Array:
    """Knots on distinct values of the column."""
    values, repeats = np.unique(column, return_counts=True)
    if len(values) <= count:
        return values
    normal = NormalDist()
    reach = -normal.inv_cdf(min(TAIL_ROWS / len(column), 1 / (count + 2)))
    ranks = [len(column) * normal.cdf(score) for score in np.linspace(-reach, reach, count)]
    # Where ties put two knots on one value, the later moves on to the next.
    order = np.arange(count)
    slack = np.maximum.accumulate(np.searchsorted(np.cumsum(repeats), ranks) - order)
    return values[order + np.clip(slack, 0, len(values) - count)]


def _apart(knots: Array, column: Array) -> Array:
    """The knots that are further from the one before than the column's rounding."""
    rounding = TIED * np.abs(column).mean() + CANCELLED * max(column.min(), -column.max(), 0.0)
    return knots[np.diff(knots, prepend=-np.inf) > rounding]


def _score_slopes(column: Array, knots: Array) -> Array:
    if len(knots) == 1:
        return np.ones(1)
    ordered = np.sort(column)
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, side="right") + 1
    scores = np.array([NormalDist().inv_cdf(rank / (2 * len(column) + 2)) for rank in ranks])
    # Over both neighbouring gaps, so that a wide gap is not given the slope of a narrow one.
    slopes = np.gradient(scores) / np.gradient(knots)
    return np.where(slopes > 0, slopes, 1.0)


def _increasing(knots: Array) -> Array:
    knots = np.array(knots, dtype=float)
    finite = knots.ndim == 1 and knots.size and np.isfinite(knots).all()
    if not finite or (np.diff(knots) <= 0).any():
        raise InputError(
            "places holds one increasing sequence of knots for each column, as in [[-1, 0, 1]]."
        )
    return knots
