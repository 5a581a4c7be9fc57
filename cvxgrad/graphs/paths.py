"""Shortest paths in a weighted graph, where an edge of weight w has the length 1/|w|."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from cvxgrad.util.aliases import Array

# Paths whose lengths agree to this share are equally short.
TIE = 1e-10

# Sources are taken in blocks, so that no array has many more entries than this.
BLOCK = 2**21


def path_sums(weights: Any, groups: Array) -> tuple[Array, Array, Array]:
    """For each node: how many others it reaches, their total distance, and its betweenness.

    `weights` is a symmetric CSR array with no diagonal. Only paths whose two ends have different
    `groups` (p,) count. Betweenness counts each pair of ends in both directions, and equally
    short paths share their count (Brandes, "A faster algorithm for betweenness centrality").
    A node that reaches no other has an infinite distance.
    """
    p = len(groups)
    tails, heads = np.arange(p).repeat(np.diff(weights.indptr)), weights.indices
    lengths = 1 / np.abs(weights.data)
    graph = csr_array((lengths, heads, weights.indptr), shape=(p, p))
    reached, distance, betweenness = np.zeros((3, p))
    for sources in np.array_split(np.arange(p), min(p, 1 + p * (p + len(heads)) // BLOCK)):
        distances = dijkstra(graph, indices=sources)
        targets = np.isfinite(distances) & (groups[sources, None] != groups)
        reached[sources] = targets.sum(axis=1)
        distance[sources] = distances.sum(axis=1, where=targets)

        # From each source, the edges that lie on a shortest path form an acyclic graph.
        near, far = distances[:, tails], distances[:, heads]
        row, edge = np.nonzero((near < far) & (near + lengths <= far * (1 + TIE)))
        earlier, later = row * p + tails[edge], row * p + heads[edge]
        is_source = (distances == 0).ravel()
        paths = _propagate(is_source * 1.0, earlier, later)
        share = targets.ravel() / np.maximum(paths, 1)
        through = paths * (_propagate(share, later, earlier) - share) * ~is_source
        betweenness += through.reshape(-1, p).sum(axis=0)
    return reached, np.where(reached > 0, distance, np.inf), betweenness


def _propagate(start: Array, tails: Array, heads: Array) -> Array:
    """At each node of an acyclic graph, the sum of `start` over all the paths that end there."""
    total, wave = start.copy(), start
    while wave.any():
        wave = np.bincount(heads, wave[tails], len(start))
        total += wave
    return total
