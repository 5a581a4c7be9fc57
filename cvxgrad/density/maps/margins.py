"""Layers of one-column g-models: each takes a column, or a direction, towards the normal."""

from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.special import ndtr, ndtri

from cvxgrad.density.budget import Budget
from cvxgrad.density.layers import Affine, Claim, GradientMap
from cvxgrad.density.maps.column import best_map
from cvxgrad.density.maps.rotation import independent_axes, negentropy
from cvxgrad.density.partial import PartialChain
from cvxgrad.density.support import FEWEST_PEOPLE
from cvxgrad.gradient.terms.profiles import Profile
from cvxgrad.gradient.terms.ridge import Ridge
from cvxgrad.util.aliases import Array

# Nats by which a map must beat the normal law, after AIC's charge. Normal columns seldom do.
LEAST_GAIN = 3.0
# On this many rows it must gain twice that: a small sample often seems to have an edge.
FEW_ROWS = 30
# Nats of noise fitted by each parameter: twice AIC's, as the atoms too are placed by the data.
OPTIMISM = 2.0
# A column with fewer distinct values has no quantiles to place atoms at.
LEAST_VALUES = 12
# Nats per row that a look at the quantiles must promise, before rotated margins are fitted.
LEAST_PROMISE = 0.05


def _arcsinh(t: Array) -> tuple[Array, Array]:
    return np.arcsinh(t), 1 / np.sqrt(1 + t * t)


ARCSINH = Profile(_arcsinh, 0.0, 1.0, lambda t: t * np.arcsinh(t) - np.hypot(1, t))


@dataclass(frozen=True, eq=False)
class Stretch(Ridge):
    """Ridge atoms whose slope is arcsinh: linear near their centres, logarithmic far away."""

    def ridge_function(self) -> Profile:
        return ARCSINH


def stretched(chain: PartialChain, budget: Budget) -> PartialChain:
    """Undo each column's skewness, heavy tails and sharp edges, but leave its modes alone."""
    return _column_maps(chain, np.arange(len(chain.names)), "margin of {!r}", budget)


def rotated(chain: PartialChain, budget: Budget) -> PartialChain:
    """`stretched`, along the axes of independent component analysis."""
    q, size = chain.given, len(chain.names)
    if size - q == 1 and not q:
        return chain
    white = chain.then(chain.whitening)
    matrix = np.eye(size)
    matrix[q:, q:] = independent_axes(white.rows[:, q:], white.weights).T
    turned = white.then(Affine(np.zeros(size), matrix), optimism=OPTIMISM * comb(size - q, 2))
    if negentropy(turned.rows[:, q:]).sum() < LEAST_PROMISE + turned.optimism / chain.n:
        return chain
    result = _column_maps(turned, np.arange(q, size), "independent axis {1}", budget)
    return chain if result is turned else result


def _column_maps(
    chain: PartialChain,
    columns: Array,
    purpose: str,
    budget: Budget,
) -> PartialChain:
    """The chain with a map for each of these columns that gains by one; itself if none does."""
    needed = LEAST_GAIN * (1 + FEW_ROWS / chain.n) + np.log(len(columns) or 1)
    layers, claims, charged = [], [], 0
    people = chain.one_each(len(chain.rows))
    for j in columns.tolist():
        budget.check()
        column = chain.rows[:, j]
        values = np.unique(people.rows[:, j])
        if len(values) < LEAST_VALUES:
            continue
        if found := best_map(_stretch(_blurred(values)), column, chain.weights, needed):
            model, params, df = found
            layers.append(GradientMap((j,), model.distribution(**params)))
            label = purpose.format(chain.names[j], j - chain.given + 1)
            claims.append(Claim(label, model, params, df, chain.table(column[:, None])))
            charged += (df - 2) * (j >= chain.given)
    if not layers:
        return chain
    return chain.then(*layers, claims=tuple(claims), optimism=OPTIMISM * charged)


def _blurred(values: Array) -> Array:
    """Sorted values as running means, so that no knot is one person's value.

    The ends go on as they would if the values were evenly spaced there.
    """
    means = np.convolve(values, np.full(FEWEST_PEOPLE, 1 / FEWEST_PEOPLE), "valid")
    gaps = np.array([means[0] - means[FEWEST_PEOPLE], means[-1] - means[-1 - FEWEST_PEOPLE]])
    beyond = np.arange(1, FEWEST_PEOPLE // 2 + 1)[:, None] * gaps / FEWEST_PEOPLE
    return np.concatenate([means[0] + beyond[::-1, 0], means, means[-1] + beyond[:, 1]])


def _knots(values: Array, count: int) -> Array:
    """Quantiles that are evenly spaced on the normal scale, from about the least to the largest."""
    reach = -ndtri(1 / len(values))
    return np.quantile(values, ndtr(np.linspace(-reach, reach, count)))


def _stretch(values: Array) -> Ridge:
    """Atoms at both ends, at every scale from the last gap to the bulk, and two in the middle."""
    knots, scales = _knots(values, 9), max(2, round(np.log10(len(values)) - 0.7))
    low = np.geomspace(knots[1] - knots[0], (knots[4] - knots[0]) / 3, scales)
    high = np.geomspace(knots[8] - knots[7], (knots[8] - knots[4]) / 3, scales)
    middle = (knots[5] - knots[3]) * np.array([0.2, 0.6])
    widths = np.concatenate([low, middle, high])
    centers = np.repeat(knots[[0, 4, 8]], [scales, 2, scales])
    return Stretch(1 / widths[:, None], offsets=centers / widths, name="stretch")
