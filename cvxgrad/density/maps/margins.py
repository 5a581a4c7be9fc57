"""Layers of one-column g-models: each takes a column, or a direction, towards the normal."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.special import ndtr, ndtri

from cvxgrad.density.budget import Budget
from cvxgrad.density.draft import Draft
from cvxgrad.density.layers import Affine, Claim, GradientMap
from cvxgrad.density.maps.column import best_map
from cvxgrad.density.maps.rotation import independent_axes, negentropy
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
# Nats per row that a look at the quantiles must promise, before the costlier layers are fitted.
LEAST_PROMISE = 0.05


def _arcsinh(t: Array) -> tuple[Array, Array]:
    return np.arcsinh(t), 1 / np.sqrt(1 + t * t)


ARCSINH = Profile(_arcsinh, 0.0, 1.0, lambda t: t * np.arcsinh(t) - np.hypot(1, t))


@dataclass(frozen=True, eq=False)
class Stretch(Ridge):
    """Ridge atoms whose slope is arcsinh: linear near their centres, logarithmic far away."""

    def ridge_function(self) -> Profile:
        return ARCSINH


def stretched(draft: Draft, budget: Budget) -> Draft:
    """Undo each column's skewness, heavy tails and sharp edges, but leave its modes alone."""
    return _column_maps(draft, np.arange(len(draft.names)), _stretch, "margin of {!r}", budget)


def levelled(draft: Draft, budget: Budget) -> Draft:
    """Level out the modes of the columns that have several."""
    own = draft.rows[:, draft.given :]
    bumpy = np.flatnonzero(negentropy(own / own.std(axis=0)) > LEAST_PROMISE)
    return _column_maps(draft, draft.given + bumpy, _steps, "modes of {!r}", budget)


def rotated(draft: Draft, budget: Budget) -> Draft:
    """`stretched`, along the axes of independent component analysis."""
    q, size = draft.given, len(draft.names)
    if size - q == 1 and not q:
        return draft
    white = draft.then(draft.whitening)
    matrix = np.eye(size)
    matrix[q:, q:] = independent_axes(white.rows[:, q:], white.weights).T
    turned = white.then(Affine(np.zeros(size), matrix), optimism=OPTIMISM * comb(size - q, 2))
    if negentropy(turned.rows[:, q:]).sum() < LEAST_PROMISE + turned.optimism / draft.n:
        return draft
    result = _column_maps(turned, np.arange(q, size), _stretch, "independent axis {1}", budget)
    return draft if result is turned else result


def _column_maps(
    draft: Draft, columns: Array, atoms: Callable[[Array], Ridge], purpose: str, budget: Budget
) -> Draft:
    """The draft with a map for each of these columns that gains by one; itself if none does."""
    needed = LEAST_GAIN * (1 + FEW_ROWS / draft.n) + np.log(len(columns) or 1)
    layers, claims, charged = [], [], 0
    for j in columns.tolist():
        budget.check()
        column = draft.rows[:, j]
        values = np.unique(column)
        if len(values) < LEAST_VALUES:
            continue
        if found := best_map(atoms(values), column, draft.weights, needed):
            model, params, df = found
            layers.append(GradientMap((j,), model.distribution(**params)))
            label = purpose.format(draft.names[j], j - draft.given + 1)
            claims.append(Claim(label, model, params, df, draft.table(column[:, None])))
            charged += (df - 2) * (j >= draft.given)
    if not layers:
        return draft
    return draft.then(*layers, claims=tuple(claims), optimism=OPTIMISM * charged)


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


def _steps(values: Array) -> Ridge:
    """Smooth steps, each as wide as the nearer gap to the next quantile."""
    count = round(2 * len(values) ** (1 / 3))
    knots = np.quantile(values, (np.arange(count) + 0.5) / count)
    gaps = np.diff(knots)
    widths = 2 * np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return Ridge(1 / widths[:, None], "logcosh", knots / widths, name="steps")
