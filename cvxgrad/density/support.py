"""Which values a column can take: its rounding and its bounds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from cvxgrad.util.aliases import Array

# Whatever a fit keeps of the values, such as a knot, a point mass or a leaf, rests on this many
# people. It is the usual threshold of statistical disclosure control.
FEWEST_PEOPLE = 5
MAX_DECIMALS = 8
# Decimals that passed through single precision are off by this share of their size.
SINGLE_PRECISION = 1.2e-7
# A value is on a grid if it is within this share of a step.
GRID_TOL = 0.01
# Fewer values may lie on a grid of some odd step by chance.
FEWEST_LEVELS = 6
# Whole numbers above this leave a double too few digits to tell whether they are whole.
LARGEST_INDEX = 1e13
# Nearly a logarithm, but far points still come back without underflow.
POWER = 0.1
# Fewer people cannot show that values stop short. With more, they do if the outermost lie no more
# than this many times as far apart as the next ones.
TELLING_PEOPLE, THINNING = 100, 1.5


@dataclass(frozen=True)
class Rounding:
    """The grid origin + k · step, written with this many `decimals` unless that is None."""

    step: float
    origin: float
    decimals: int | None

    @classmethod
    def of(cls, levels: Array) -> "Rounding | None":
        """The coarsest grid that holds these sorted, distinct values; None if there is none."""
        if len(levels) < 2:
            return None
        decimals, gaps = _decimals(levels), np.diff(levels)
        span = levels[-1] - levels[0]
        # The least gap finds steps that are no decimals, such as twelfths.
        least = span / round(span / gaps[gaps < 1.5 * gaps.min()].mean())
        steps = [least] if len(levels) >= FEWEST_LEVELS else []
        if steps and GRID_TOL**2 < least < 1:
            steps.insert(0, 1 / round(1 / least))
        if decimals is not None:
            units = np.rint(levels * 10**decimals).astype(np.int64)
            finest = np.gcd.reduce(np.diff(units)) / 10**decimals
            steps = [*(step for step in steps if step > finest / GRID_TOL), finest]
        for step in steps:
            offset = levels[0] - step * round(levels[0] / step)
            origin = offset if abs(offset) > GRID_TOL * step else 0.0
            grid = cls(float(step), float(origin), decimals)
            nearest = grid.value(np.rint(grid.position(levels)))
            spelt = np.allclose(nearest, levels, rtol=2 * SINGLE_PRECISION, atol=1e-6 * step)
            if span < LARGEST_INDEX * step and spelt and grid.holds(levels).all():
                return grid
        return None

    def position(self, x: Array) -> Array:
        """k, which is whole for a value on the grid."""
        return (x - self.origin) / self.step

    def holds(self, x: Array) -> Array:
        k = self.position(x)
        return np.abs(k - np.rint(k)) <= GRID_TOL

    def value(self, k: Array) -> Array:
        x = self.origin + k * self.step
        return x if self.decimals is None else np.round(x, self.decimals) + 0.0  # Never −0.


def _decimals(levels: Array) -> int | None:
    for decimals in range(MAX_DECIMALS + 1):
        scaled = levels * 10**decimals
        whole = np.rint(scaled)
        near = np.abs(scaled - whole) <= np.minimum(SINGLE_PRECISION * np.abs(scaled), GRID_TOL)
        if near.all() and whole[0] < whole[-1] and np.abs(whole).max() < LARGEST_INDEX:
            return decimals
    return None


def plain_bounds(levels: Array, people: Array, total: float) -> Array:
    """The lower and the upper bound that a column plainly has, or infinities.

    `people` is how many of the `total` have each of the sorted `levels`. Zero bounds values of one
    sign, 1 what look like shares, and 100 what look like percentages. So does
    an end at which people pile up.
    """
    least, most = levels[0], levels[-1]
    low, high = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 else np.inf
    if least >= 0 and 0.5 < most <= 1:
        high = 1.0
    if least >= 0 and (most == 100 or (90 < most < 100 and total >= TELLING_PEOPLE)):
        high = 100.0
    return np.where(people[[0, -1]] >= FEWEST_PEOPLE, [least, most], [low, high])


def edges(levels: Array, heads: Array) -> Array:
    """Bounds just beyond each end at which the values stop short, as ages do; else infinities."""
    return np.array([_lower_edge(levels, heads), -_lower_edge(-levels[::-1], heads[::-1])])


def _lower_edge(levels: Array, people: Array) -> float:
    if people.sum() < TELLING_PEOPLE:
        return -np.inf
    lowest = levels[np.searchsorted(people.cumsum(), np.arange(TELLING_PEOPLE), side="right")]
    means = lowest.reshape(-1, FEWEST_PEOPLE).mean(axis=1)
    outer, inner = (means[3] - means[0]) / 3, (means[15] - means[3]) / 12
    if not 0 < outer <= THINNING * inner:
        return -np.inf
    # Whole multiples of a gap between means, so that the bound is no one person's value.
    return float(means[0] - outer * max(1, np.ceil((means[0] - levels[0]) / outer + 0.5)))


def crowd_means(values: Array, heads: Array) -> Array:
    """Knots for sorted `values`, each the mean over several people, evenly spaced in logit rank."""
    total, half = heads.sum(), FEWEST_PEOPLE / 2
    if total <= FEWEST_PEOPLE + 1:
        return np.empty(0)
    reach = logit(1 - half / total)
    # The square makes the knots closer in the middle, where there are more people to place them.
    even = np.linspace(-1, 1, 1 + 2 * round(0.8 * total**0.3))
    ranks = total * expit(reach * even * (1 + np.abs(even)) / 2)
    counted, offsets = np.append(0, heads.cumsum()), values - values[len(values) // 2]
    sums = np.append(0, np.cumsum(heads * offsets))
    means = (np.interp(ranks + half, counted, sums) - np.interp(ranks - half, counted, sums)) / (
        2 * half
    )
    apart = np.diff(means, prepend=-np.inf) > 1e-9 * np.abs(means)
    return means[apart] + values[len(values) // 2]


def unbounded(x: Array, inner: Array, bounds: Array) -> tuple[Array, Array]:
    """A smooth map of the `bounds` (2,) onto the line, and its log-slope.

    It moves nothing between the points `inner` (2,), and goes from there as a small power of the
    distance to a bound.
    """
    t, log_slope = x.astype(float), np.zeros(len(x))
    for sign, start, bound in zip((-1, 1), inner, bounds, strict=True):
        if np.isfinite(bound):
            beyond = sign * (x - start) > 0
            left = np.maximum((bound - x[beyond]) / (bound - start), np.finfo(float).tiny)
            t[beyond] = start + (bound - start) * (left**-POWER - 1) / POWER
            log_slope[beyond] = -(1 + POWER) * np.log(left)
    return t, log_slope


def bounded(t: Array, inner: Array, bounds: Array) -> Array:
    """The inverse of `unbounded`."""
    x = t.copy()
    for sign, start, bound in zip((-1, 1), inner, bounds, strict=True):
        if np.isfinite(bound):
            beyond = sign * (t - start) > 0
            left = (1 + POWER * (t[beyond] - start) / (bound - start)) ** (-1 / POWER)
            x[beyond] = bound - (bound - start) * left
            x[x == bound] = np.nextafter(bound, start)
    return x
