"""Layers of one-column g-models: each takes a column, or a direction, towards the normal."""

from dataclasses import dataclass
from math import comb

import numpy as np

from cvxgrad.density.budget import Budget
from cvxgrad.density.layers import Affine, Claim, GradientMap
from cvxgrad.density.maps.column import best_map
from cvxgrad.density.partial import PartialChain
from cvxgrad.density.support import crowd_means
from cvxgrad.gradient.terms.profiles import Profile
from cvxgrad.gradient.terms.ridge import Ridge
from cvxgrad.util.aliases import Array

# Nats by which a map must beat the normal law, after AIC's charge. Normal columns seldom do.
LEAST_GAIN = 3.0
# On this many rows it must gain twice that: a small sample often seems to have an edge.
FEW_ROWS = 30
# Nats of noise fitted by each parameter: twice AIC's, as the atoms too are placed by the data.
OPTIMISM = 2.0
# A column with fewer knots has too few people or values to place atoms by.
FEWEST_KNOTS = 5
# The axes are found when one minus the cosine of their turn is this: about a tenth of a degree.
ICA_STEPS, ICA_TOL = 60, 1e-6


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
    return _column_maps(chain, range(len(chain.names)), "margin of {!r}", budget)


def rotated(chain: PartialChain, budget: Budget) -> PartialChain:
    """`stretched`, along the axes of independent component analysis."""
    q, size = chain.given, len(chain.names)
    if size - q == 1 and not q:
        return chain
    white = chain.then(chain.whitening)
    matrix = np.eye(size)
    matrix[q:, q:] = _independent_axes(white.rows[:, q:], white.weights).T
    optimism = OPTIMISM * comb(size - q, 2)
    turned = white.then(Affine(np.zeros(size), matrix), optimism=optimism)
    result = _column_maps(turned, range(q, size), "independent axis {1}", budget)
    return chain if result is turned else result


def _independent_axes(white: Array, weights: Array) -> Array:
    """A rotation of whitened rows whose columns are as independent as may be.

    This is Hyvärinen's symmetric FastICA, with the contrast log cosh.
    """
    axes, shares = np.eye(white.shape[1]), weights / weights.sum()
    for _ in range(ICA_STEPS):
        slopes = np.tanh(white @ axes)
        left, _, right = np.linalg.svd(
            white.T * shares @ slopes - axes * (shares @ (1 - slopes**2))
        )
        axes, before = left @ right, axes
        if 1 - np.abs((axes * before).sum(axis=0)).min() < ICA_TOL:
            break
    return axes


def _column_maps(chain: PartialChain, columns: range, purpose: str, budget: Budget) -> PartialChain:
    """The chain with a map for each of these columns that gains by one; itself if none does."""
    needed = LEAST_GAIN * (1 + FEW_ROWS / chain.n) + np.log(len(columns))
    layers, claims, charged = [], [], 0
    for j in columns:
        budget.check()
        column, order = chain.rows[:, j], np.argsort(chain.rows[:, j])
        knots = crowd_means(column[order], chain.heads[order])
        if len(knots) < FEWEST_KNOTS:
            continue
        if found := best_map(_stretch(knots, chain.heads.sum()), column, chain.weights, needed):
            model, params, df = found
            layers.append(GradientMap((j,), model.distribution(1, **params)))
            label = purpose.format(chain.names[j], j - chain.given + 1)
            claims.append(Claim(label, model, params, df, chain.table(column[:, None])))
            charged += (df - 2) * (j >= chain.given)
    if not layers:
        return chain
    return chain.then(*layers, claims=tuple(claims), optimism=OPTIMISM * charged)


def _stretch(knots: Array, people: float) -> Ridge:
    """Atoms at both ends, at every scale from the last gap to the bulk, and two in the middle."""
    knots = np.quantile(knots, np.linspace(0, 1, 9))
    scales = max(2, round(np.log10(people) - 0.7))
    low = np.geomspace(knots[1] - knots[0], (knots[4] - knots[0]) / 3, scales)
    high = np.geomspace(knots[8] - knots[7], (knots[8] - knots[4]) / 3, scales)
    middle = (knots[5] - knots[3]) * np.array([0.2, 0.6])
    widths = np.concatenate([low, middle, high])
    centers = np.repeat(knots[[0, 4, 8]], [scales, 2, scales])
    return Stretch(1 / widths[:, None], offsets=centers / widths, name="stretch")
