"""The first clusters, from which EM starts."""

import numpy as np

from cvxgrad.density.maps.rotation import negentropy
from cvxgrad.util.aliases import Array

# Rows enough to place the centres.
SEEDING_ROWS = 4000


def k_means(rows: Array, k: int, rng: np.random.Generator) -> Array:
    """Labels from greedy k-means++ and a few of Lloyd's steps.

    Columns that look normal count for little, or many of them would hide clusters in the others.
    """
    rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), np.finfo(float).tiny)
    rows *= np.sqrt(np.clip(negentropy(rows[:SEEDING_ROWS]), 0, 1) + 0.01)
    some = rows[:SEEDING_ROWS]
    norms = (some**2).sum(axis=1)
    chosen, nearest = [], np.full(len(some), 4 * norms.max())
    for _ in range(k):
        totals = nearest.cumsum()
        tries = totals.searchsorted(rng.random(3) * totals[-1])
        distances = np.clip(norms + norms[tries, None] - 2 * some[tries] @ some.T, 0, nearest)
        best = distances.sum(axis=1).argmin()
        chosen.append(tries[best])
        nearest = distances[best]
    centers = some[chosen]
    for _ in range(3):
        members = (_nearest(some, centers) == np.arange(len(centers))[:, None]).astype(float)
        members = members[members.any(axis=1)]
        centers = members @ some / members.sum(axis=1, keepdims=True)
    return _nearest(rows, centers)


def _nearest(rows: Array, centers: Array) -> Array:
    return (rows @ centers.T - (centers**2).sum(axis=1) / 2).argmax(axis=1)
