"""The law of one column alone, which gives each of its values an interval of scores.

A value x has the scores z = logit F, for F from P(X < x) to P(X ≤ x). Labels, counts, rounded
values and point masses are then all alike: a law on the scores gives each its probability.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit, ndtr, pdtrc

from cvxgrad.density.people import Sample
from cvxgrad.density.support import (
    FEWEST_PEOPLE,
    GRID_TOL,
    Rounding,
    bounded,
    crowd_means,
    edges,
    plain_bounds,
    unbounded,
)
from cvxgrad.util.aliases import Array

# The score that stands for infinity.
FAR = 1e9
# The width of an unrounded value's interval. Probability over volume is then its density.
SLIVER = 1e-6
# A value keeps its own frequency if the smooth part would give as many this seldom,
SURPRISE = 1e-3
# or if it has this share of the rows and this many people.
COMMON_SHARE, COMMON_PEOPLE = 0.03, 20
# Each round takes out the values that stand above the smooth part, and so uncovers lesser ones.
HEAPING_ROUNDS = 4
# On a grid, a zero or a bound is a point mass if it is this many times as likely as its neighbours.
POINT_MASS_RATIO = 8
# A column is smooth if its atoms hold less than this, and its step is this share of its spread.
SMOOTH_ATOMS, SMOOTH_STEP = 0.01, 0.005
# Values this close, relative to their size, are the same value after a trip through a text file.
SAME_VALUE = 1e-12
# The smooth law is the normal one unless χ² passes this many times the number of knots.
BY_CHANCE = 2.0


class Cells(NamedTuple):
    """For each value: its scores from `low` to `high`, and the log of the volume that they stand
    for. `middle` is the score that halves them. All are (n,); missing cells have the middle 0."""

    low: Array
    high: Array
    middle: Array
    log_volume: Array
    possible: Array
    missing: Array


@dataclass(frozen=True, eq=False)
class Margin:
    """`atoms`, values with their own `masses`, and a smooth law for the rest.

    The logit of the smooth law is `scores` at the `knots`, and linear between them. On a grid the
    knots count steps, leaving out the atoms. `points` are the atoms of volume 1, and `gaps` is the
    share of missing cells. It was fitted to so many `people`. The atoms of a column that is not
    `ordered` are the codes of its labels.
    """

    atoms: Array
    masses: Array
    points: Array
    knots: Array
    scores: Array
    bounds: Array
    rounding: Rounding | None
    gaps: float
    people: float
    ordered: bool

    @classmethod
    def of(cls, x: Array, sample: Sample, kind: str, *, edged: bool = False) -> "Margin":
        """The margin of the column `x` of a sample; its `kind` is that of a `Column`.

        If `edged`, it is also bounded where the values stop short.
        """
        seen = ~np.isnan(x)
        levels, index, rounding = _levels(x[seen], kind == "measurement")
        shares = np.bincount(index, sample.weights[seen]) / sample.weights[seen].sum()
        gaps = float(sample.weights[~seen].sum() / sample.weights.sum())
        none, known = np.empty(0), (gaps, float(sample.heads[seen].sum()), kind != "category")
        if kind != "measurement" or len(levels) == 1:
            return cls(levels, shares, levels, none, none, levels[[0, -1]], None, *known)
        people, heads = sample.people_at(index, seen), np.bincount(index, sample.heads[seen])
        bounds = plain_bounds(levels, people, heads.sum())
        if edged:
            bounds = np.clip(edges(levels, heads), *bounds)
        blank = cls(none, none, none, none, none, bounds, rounding, *known)
        if rounding is None:
            own = (people >= FEWEST_PEOPLE) | np.isin(levels, bounds)
        else:
            # A value such as 6.19999981, from single precision, is kept as the data spells it.
            misspelt = levels != rounding.value(blank._place(levels))
            own = (shares >= COMMON_SHARE) & (people >= COMMON_PEOPLE)
            own |= misspelt & (people >= FEWEST_PEOPLE)
        margin = blank._with_atoms(own, levels, shares, heads)
        for _ in range(HEAPING_ROUNDS):
            heaped = (people >= FEWEST_PEOPLE) & ~own
            if heaped.any():
                # Someone with several visits may have several values, and counts for each.
                expected = people.sum() * margin._probabilities(levels[heaped])
                heaped[heaped] = pdtrc(people[heaped] - 1, expected) < SURPRISE
            if not heaped.any():
                break
            own |= heaped
            margin = blank._with_atoms(own, levels, shares, heads)
        return replace(margin, points=margin._point_masses())

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.atoms) + len(self.knots)

    @property
    def step(self) -> float:
        """That of the rounding, or 0."""
        return self.rounding.step if self.rounding else 0.0

    @property
    def is_smooth(self) -> bool:
        """Whether the column is as good as continuous."""
        tied = len(self.points) or self.masses.sum() > SMOOTH_ATOMS
        return not (tied or self.gaps or self.step > SMOOTH_STEP * self.spread)

    def allows(self, x: Array) -> Array:
        """Whether each value is possible."""
        low, high = self.bounds + np.array([-GRID_TOL, GRID_TOL]) * self.step
        within = (low < x) & (x < high) & bool(len(self.knots))
        possible = within | self._among_atoms(x, 0.0)[1]
        if self.rounding:
            possible &= self.rounding.holds(x)
        return np.where(np.isnan(x), self.gaps > 0, possible)

    def opened(self, x: Array) -> tuple[Array, Array]:
        """A smooth column on the whole line, and the map's log-slope.

        A value beyond the bounds stays where it is, and a gap becomes the median.
        """
        inner, (low, high) = self._fence
        within = (low < x) & (x < high)
        t, log_slope = unbounded(np.where(within, x, self.center), inner, self._fence[1])
        return np.where(within | np.isnan(x), t, x), np.where(within, log_slope, 0.0)

    def closed(self, t: Array) -> Array:
        """The possible values that `opened` takes nearest to t."""
        x = bounded(t, *self._fence)
        if not self.rounding:
            return x
        first, last = self._ends + np.array([0.5, len(self.atoms) - 0.5])
        return self.rounding.value(np.clip(self._place(x), first, last))

    @cached_property
    def _fence(self) -> tuple[Array, Array]:
        """Where `opened` starts to move values, and the bounds that it sends to infinity."""
        bounds = self.bounds + np.array([-0.5, 0.5]) * self.step
        if self.rounding:
            bounds = self.rounding.origin + self.step * (
                self._ends + np.array([0, len(self.atoms)])
            )
        return (bounds + self.quantile(self.scores[[0, -1]])) / 2, bounds

    def cells(self, x: Array, slack: Array | float = 0.0) -> Cells:
        """The cells of the values x. One within `slack` of an atom counts as that atom."""
        missing, possible = np.isnan(x), self.allows(x)
        x = np.where(missing, self.center, x)
        before, is_atom = self._among_atoms(x, slack)
        rest, half = self._off_atoms(x, before), 0.5 if self.rounding else 0.0
        start, log_slope = self._smooth_score(rest - half)
        end = np.where(is_atom, start, self._smooth_score(rest + half)[0]) if half else start
        low, high = self._score(start, before), self._score(end, before + is_atom)
        if self.rounding:
            is_point = np.isin(self._place(x), self._place(self.points))
            log_volume = np.where(is_point, 0.0, np.log(self.rounding.step))
        else:
            log_slope += self._log_rest + _log_logistic(start) - _log_logistic(low)
            log_volume = np.where(is_atom | ~possible, 0.0, np.log(SLIVER) - log_slope)
            low, high = low - ~is_atom * SLIVER / 2, high + ~is_atom * SLIVER / 2
        below, above = (np.logaddexp(log_expit(s * low), log_expit(s * high)) for s in (1, -1))
        middle = np.where(missing, 0.0, below - above)
        return Cells(low, high, middle, np.where(missing, 0.0, log_volume), possible, missing)

    def quantile(self, z: Array) -> Array:
        """The values whose intervals hold the scores z."""
        lows, highs = self._atom_scores
        before = np.searchsorted(highs, z)
        if not len(self.knots):
            return self.atoms[np.minimum(before, len(self.atoms) - 1)]
        below, above = self._cumulated
        tails = np.array([expit(z) - below[before], expit(-z) - above[before]])
        logs = np.log(np.maximum(tails, np.finfo(float).tiny))
        line, _ = _broken_line(logs[0] - logs[1], self.scores, self.knots)
        x = bounded(line, self.knots[[0, -1]], self._ends)
        if self.rounding:
            x = self.rounding.value(
                np.clip(np.rint(x), *(self._ends + np.array([0.5, -0.5]))) + before
            )
        is_atom = z >= np.append(lows, np.inf)[before]
        x[is_atom] = self.atoms[before[is_atom]]
        return x

    def cuts(self, count: int, most_atoms: int, tail: float = 0.5) -> Array:
        """Scores between cells that make about `count` equal bins.

        The likeliest atoms get bins of their own, and so does each `tail` if it is a small share.
        """
        shares = np.append(np.arange(1, count) / count, [tail, 1 - tail] if tail < 0.05 else [])
        even = self.cells(self.quantile(logit(shares))).high
        likeliest = np.argsort(-self.masses, kind="stable")[:most_atoms]
        cuts = np.unique(np.concatenate([even, *(z[likeliest] for z in self._atom_scores)]))
        return cuts[np.abs(cuts) < FAR]

    @cached_property
    def center(self) -> float:
        """The median."""
        return float(self.quantile(np.zeros(1))[0])

    @cached_property
    def spread(self) -> float:
        """The width of the middle nine tenths, or 1 if one atom fills them."""
        return float(np.ptp(self.quantile(logit([0.05, 0.95])))) or 1.0

    def _with_atoms(self, own: Array, levels: Array, shares: Array, heads: Array) -> "Margin":
        """With the `own` levels as atoms, and the smooth law fitted to the others."""
        margin = replace(self, atoms=levels[own], masses=shares[own])
        if own.all():
            return margin
        places = margin._off_atoms(levels, np.cumsum(own) - own)
        rest, weights = places[~own], shares[~own] / shares[~own].sum()
        knots = crowd_means(rest, heads[~own])
        if len(knots) > 1:
            scores = _shrunk_scores(knots, rest, weights, heads[~own].sum())
            return replace(margin, knots=knots, scores=scores)
        # Too few people are left to say where they lie, so the whole column's spread stands in.
        mean = shares @ places
        reach = 2 * np.hypot.reduce(np.sqrt(shares) * (places - mean)) + bool(self.rounding)
        low, high = np.clip([mean - reach, mean + reach], *margin._ends)
        quartiles = np.array([0.25, 0.75])
        return replace(margin, knots=low + (high - low) * quartiles, scores=logit(quartiles))

    def _probabilities(self, x: Array) -> Array:
        cells = self.cells(x)
        return expit(cells.high) - expit(cells.low)

    def _point_masses(self) -> Array:
        if not self.rounding:
            return self.atoms
        near = self.atoms + self.step * np.array([-3, -2, -1, 1, 2, 3])[:, None]
        beside = self._probabilities(near.ravel()).reshape(2, 3, -1).mean(axis=1).max(axis=0)
        special = np.isin(self.atoms, [0, *self.bounds]) & bool(len(self.knots))
        return self.atoms[special & (self.masses > POINT_MASS_RATIO * beside)]

    def _place(self, x: Array) -> Array:
        return np.rint(self.rounding.position(x)) if self.rounding else x

    def _among_atoms(self, x: Array, slack: Array | float) -> tuple[Array, Array]:
        """How many atoms lie below each value, and whether it is one."""
        places, atoms = self._place(x), self._place(self.atoms)
        reach = 0.0 if self.rounding else SAME_VALUE * np.abs(x) + slack
        before = np.searchsorted(atoms, places - reach)
        return before, np.append(atoms, np.inf)[before] <= places + reach

    def _off_atoms(self, x: Array, before: Array) -> Array:
        """The values on the axis of the knots."""
        return self._place(x) - before if self.rounding else x

    @cached_property
    def _ends(self) -> Array:
        """The bounds on the axis of the knots."""
        if not self.rounding:
            return self.bounds
        low, high = self.rounding.position(self.bounds).round(2)
        return np.array([np.ceil(low) - 0.5, np.floor(high) - len(self.atoms) + 0.5])

    def _smooth_score(self, rest: Array) -> tuple[Array, Array]:
        """The logit of the smooth law, and its log-slope."""
        if not len(self.knots):
            return np.zeros(len(rest)), np.zeros(len(rest))
        line, log_slope = unbounded(rest, self.knots[[0, -1]], self._ends)
        score, slope = _broken_line(line, self.knots, self.scores)
        score[rest <= self._ends[0]], score[rest >= self._ends[1]] = -2 * FAR, 2 * FAR
        return np.clip(score, -2 * FAR, 2 * FAR), log_slope + np.log(slope)

    @cached_property
    def _log_rest(self) -> float:
        return float(np.log1p(-self.masses.sum())) if len(self.knots) else -2 * FAR

    @cached_property
    def _cumulated(self) -> tuple[Array, Array]:
        """For each k, the mass of the first k atoms and that of the others."""
        return np.append(0, self.masses.cumsum()), np.append(self.masses[::-1].cumsum()[::-1], 0)

    def _score(self, smooth: Array, before: Array) -> Array:
        """logit F past `before` atoms, where the smooth law has the logit `smooth`."""
        with np.errstate(divide="ignore"):
            below, above = np.log(self._cumulated)[:, before]
        below = np.logaddexp(below, self._log_rest + log_expit(smooth))
        above = np.logaddexp(above, self._log_rest + log_expit(-smooth))
        return np.clip(below - above, -FAR, FAR)

    @cached_property
    def _atom_scores(self) -> tuple[Array, Array]:
        before = np.arange(len(self.atoms))
        smooth, _ = self._smooth_score(
            self._off_atoms(self.atoms, before) - 0.5 * bool(self.rounding)
        )
        return self._score(smooth, before), self._score(smooth, before + 1)


def _levels(x: Array, measured: bool) -> tuple[Array, Array, Rounding | None]:
    """The distinct values, the index of each x among them, and their grid if `measured`.

    On a grid, 0.3 and 0.1 + 0.2 are one value, which takes its commoner spelling.
    """
    levels, index, counts = np.unique(x, return_inverse=True, return_counts=True)
    rounding = Rounding.of(levels) if measured else None
    if rounding is None:
        return levels, index, None
    order = np.argsort(-counts, kind="stable")
    places = np.rint(rounding.position(levels))
    cells, first = np.unique(places[order], return_index=True)
    return levels[order[first]], np.searchsorted(cells, places)[index], rounding


def _shrunk_scores(knots: Array, values: Array, weights: Array, people: float) -> Array:
    """The logit of the values' distribution function at the knots.

    It is moved towards the normal law's, as far as chance explains the difference.
    """
    own = np.interp(knots, values, np.cumsum(weights) - weights / 2)
    offsets = values - weights @ values
    normal = ndtr((knots - weights @ values) / np.hypot.reduce(np.sqrt(weights) * offsets))
    seen, expected = (np.diff(each, prepend=0, append=1) for each in (own, normal))
    chi_square = people * np.sum((seen - expected) ** 2 / np.maximum(expected, 1e-12))
    share = min(1, BY_CHANCE * len(knots) / (chi_square + 1e-12))
    return logit(own + share * (normal - own))


def _broken_line(x: Array, xs: Array, ys: Array) -> tuple[Array, Array]:
    """Linear interpolation that goes on beyond both ends, and its slope."""
    piece = np.searchsorted(xs[1:-1], x)
    slope = (np.diff(ys) / np.diff(xs))[piece]
    return ys[piece] + slope * (x - xs[piece]), slope


def _log_logistic(z: Array) -> Array:
    """The log-density of the logistic law."""
    return log_expit(z) + log_expit(-z)
