"""The first clusters, from which EM starts."""

import numpy as np
from scipy.special import ndtri

from cvxgrad.util.aliases import Array

# Each centre is the best of this many rows.
TRIES = 3


def first_labels(rows: Array, k: int, rng: np.random.Generator) -> Array:
    """For each row, the nearest of k centres that greedy k-means++ places.

    Columns that look normal count for little, or many of them would hide clusters in the others.
    """
    rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), np.finfo(float).tiny)
    rows *= np.sqrt(np.clip(_negentropy(rows), 0, 1) + 0.01)
    norms = (rows**2).sum(axis=1)
    labels, nearest = np.zeros(len(rows), int), np.full(len(rows), 4 * norms.max())
    for label in range(k):
        totals = nearest.cumsum()
        tries = totals.searchsorted(rng.random(TRIES) * totals[-1])
        distances = np.clip(norms + norms[tries, None] - 2 * rows[tries] @ rows.T, 0, nearest)
        best = distances[distances.sum(axis=1).argmin()]
        labels[best < nearest], nearest = label, best
    return labels


def _negentropy(rows: Array) -> Array:
    """For each column of unit variance, roughly the nats that a normal law loses on it.

    It compares the gaps between the column's quantiles with the normal's.
    """
    ordered = np.sort(rows, axis=0)
    count = min(round(3 * len(rows) ** (1 / 3)), len(rows))
    ranks = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
    normal = np.diff(ndtri((ranks + 0.5) / len(rows)))[:, None]
    ratios = np.maximum(np.diff(ordered[ranks], axis=0) / normal, np.finfo(float).eps)
    return -np.log(ratios).sum(axis=0) / max(count - 1, 1)
