"""Finding the directions along which rows are least normal."""

import numpy as np
from scipy.special import ndtri

from cvxgrad.util.aliases import Array

ICA_STEPS = 60
# One minus the cosine by which an axis may still be turning: about a tenth of a degree.
ICA_TOL = 1e-6


def negentropy(rows: Array) -> Array:
    """For each column of unit variance, roughly the nats that a normal law loses on it.

    It compares the gaps between the column's quantiles with the normal's.
    """
    ordered = np.sort(rows, axis=0)
    count = min(round(3 * len(rows) ** (1 / 3)), len(rows))
    ranks = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
    normal = np.diff(ndtri((ranks + 0.5) / len(rows)))[:, None]
    ratios = np.maximum(np.diff(ordered[ranks], axis=0) / normal, np.finfo(float).eps)
    return -np.log(ratios).sum(axis=0) / max(count - 1, 1)


def independent_axes(white: Array, weights: Array) -> Array:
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
