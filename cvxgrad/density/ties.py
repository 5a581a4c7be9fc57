"""Rows that a gradient map can fit: each tied value is moved at random within its rounding.

The likelihood of tied values has no bound, as a spike on each can be made ever narrower.
"""

import numpy as np

from cvxgrad.density.conditional.margin import Margin
from cvxgrad.density.partial import PartialChain
from cvxgrad.density.people import Sample
from cvxgrad.util.aliases import Array, Name

# A point mass among unrounded values is spread over this share of the column's spread, times its
# own share of the rows.
POINT_WIDTH = 0.03
# A row that stands for many people is repeated, up to about this many rows in all.
MAX_COPIES = 3000


def untied(
    sample: Sample, names: tuple[Name, ...], given: int, rng: np.random.Generator
) -> tuple[PartialChain, dict[Name, float]]:
    """The start of a chain, and for each tied column the largest width of its ties.

    The first `given` columns are covariates, and stay as they are.
    """
    widths = np.zeros(sample.values.shape)
    for j in range(given, len(names)):
        widths[:, j] = _widths(sample.values[:, j], sample)
    copies = np.ceil(sample.heads * min(1, MAX_COPIES / sample.heads.sum())).astype(int)
    order = rng.permutation(np.repeat(np.arange(len(copies)), copies))
    rows = sample.values[order] + widths[order] * rng.uniform(-0.5, 0.5, (len(order), len(names)))
    weights = (sample.weights / copies)[order]
    weights *= weights.sum() / (weights @ weights)
    people = sample.groups[order] if sample.heads.min() < 1 else np.arange(len(order))
    ties = {
        name: float(width) for name, width in zip(names, widths.max(axis=0), strict=True) if width
    }
    return PartialChain.begin(rows, weights, people, names, given), ties


def _widths(x: Array, sample: Sample) -> Array:
    margin = Margin.of(x, sample, "measurement")
    widths = np.full(len(x), margin.step)
    gaps = np.diff(margin.atoms, prepend=-np.inf, append=np.inf)
    nearest = np.minimum(gaps[1:], gaps[:-1])
    for atom, mass, gap in zip(margin.atoms, margin.masses, nearest, strict=True):
        own = min(gap, mass * margin.spread) if gap < np.inf else POINT_WIDTH * mass * margin.spread
        if atom in margin.points or not len(margin.knots):
            widths[x == atom] = max(own, margin.step)
    return widths
