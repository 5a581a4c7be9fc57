"""Where the nodes of a graph go: strongly joined columns close together, and names apart.

The positions minimise the stress Σ (‖xᵢ − xⱼ‖ − dᵢⱼ)² / dᵢⱼ² for the shortest-path distances d, by
majorisation (Gansner, Koren and North, "Graph drawing by stress majorization").
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from cvxgrad.data.names import positions
from cvxgrad.errors import InputError
from cvxgrad.plots.canvas import LETTER, MAX_COLUMNS, labelled, shortened
from cvxgrad.plots.network import Network
from cvxgrad.util import dense
from cvxgrad.util.aliases import Array, Name

# Up to this many nodes, each is a box with its name in it.
MAX_NAMED = 60

# A small graph with cycles goes on a ring, where no edge can pass behind a node.
MAX_ON_RING = 8

# The share of a graph that names may cover, and still be moved apart.
COVERED = 0.15

# Dots with no edge lie at least this many to a row, and take at most this share of the height.
ROW, FOOT = 70, 0.1

# More rounds move no node visibly.
ROUNDS = 120

# An edge with this share of the greatest weight should not pass behind a name.
STRONG = 0.2

# A graph of named nodes is laid out from this many starts, and the one of least stress is kept.
STARTS = 20

# Distances follow each node's strongest edges. With all of them, a dense graph is a plain disc.
BACKBONE = 4


def layout(*fits: Any) -> dict[Name, tuple[float, float]]:
    """Positions in the unit square that suit all these fits, for `positions=`. Never random."""
    return place([Network.of(fit) for group in fits for _, fit in labelled(group)])


def place(networks: Sequence[Network]) -> dict[Name, tuple[float, float]]:
    names = list(dict.fromkeys(name for network in networks for name in network.names))
    closeness, p = _closeness(networks, names), len(names)
    # In a graph of dots, those with no edge go in rows at the foot, and leave the rest the room.
    alone = (closeness.sum(axis=1) == 0) & (p > MAX_NAMED)
    points = np.empty((p, 2))
    across = max(ROW, int(np.sqrt(alone.sum() / FOOT)))
    row, column = np.divmod(np.arange(alone.sum()), across)
    points[alone] = np.column_stack([column, row]) / across
    points[~alone] = _arrange(closeness[~alone][:, ~alone])
    if alone.any():
        foot = row[-1] / across + 3 / ROW
        points[~alone, 1] += foot
        points[:, 1] /= 1 + foot
    if len(names) <= MAX_NAMED:
        sizes = boxes(names, font_size(names))
        strong = np.argwhere(np.triu(closeness.toarray()) > STRONG)
        strong = strong[np.argsort(-closeness.toarray()[*strong.T], kind="stable")[: 2 * p]]
        points = _separate(points, sizes / (72 * side(p) - sizes.max(axis=0)), strong)
    return {name: (x, y) for name, (x, y) in zip(names, points.tolist(), strict=True)}


def _arrange(closeness: csr_array) -> Array:
    p = closeness.shape[0]
    if p > MAX_COLUMNS:
        raise InputError(
            f"A layout takes up to {MAX_COLUMNS:,} columns with edges, and there are {p:,}. "
            "Pass positions=, or take fit.graph to a tool for large networks."
        )
    if p < 3:
        return np.column_stack([np.linspace(0, 1, p + 2)[1:-1], np.full(p, 0.5)])
    points = _to_square(_majorize(_distances(closeness.toarray())))
    cyclic = closeness.nnz > 2 * p
    return _on_ring(points) if p <= MAX_ON_RING and cyclic else points


def side(p: int) -> float:
    """The side in inches that a graph on p nodes deserves."""
    return float(np.interp(p, [5, 15, 35, 60, 500], [3.6, 5.0, 6.8, 8.0, 9.0]))


def node_labels(names: Sequence[Name]) -> list[str]:
    return shortened(names, 20 if len(names) <= 20 else 14)


def font_size(names: Sequence[Name]) -> float:
    """A size at which the names, if all are shown, cover little of the graph."""
    usual = float(np.interp(len(names), [8, 35, 60], [10, 8, 7]))
    if len(names) > MAX_NAMED:
        return usual
    room = COVERED * (72 * side(len(names))) ** 2
    return min(usual, float(np.sqrt(room / boxes(names, 1.0).prod(axis=1).sum())))


def boxes(names: Sequence[Name], size: float) -> Array:
    """(p, 2): the width and height in points of each name's box."""
    letters = np.array([len(label) for label in node_labels(names)])
    return size * np.column_stack([LETTER * letters + 1.0, np.full(len(names), 1.9)])


def _closeness(networks: Sequence[Network], names: list[Name]) -> csr_array:
    """(p, p), between 0 and 1: each pair's greatest relative strength in any of the graphs."""
    closeness = csr_array((len(names), len(names)))
    for network in networks:
        i, j = np.array(positions(names, network.names))[network.ends].T
        shares = np.abs(network.weights) / network.strongest
        closeness = closeness.maximum(csr_array((shares, (i, j)), shape=closeness.shape))
    return closeness.maximum(closeness.T)


def _distances(closeness: Array) -> Array:
    """Shortest paths, in which weaker edges are longer. Separate pieces lie a little apart."""
    least = np.sort(closeness, axis=1)[:, -min(BACKBONE, len(closeness))]
    kept = (closeness > 0) & (closeness >= np.minimum.outer(least, least))
    lengths = np.where(kept, 1 / (0.2 + 0.8 * closeness**0.7), 0.0)
    distances = dijkstra(csr_array(lengths), directed=False)
    joined = np.isfinite(distances)
    return np.where(joined, distances, 0.6 * distances[joined].max() + 1)


def _majorize(distances: Array) -> Array:
    """(p, 2) points whose distances are near these, starting from classical scaling."""
    p, squares = len(distances), distances**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    values, vectors = eigh(-centred / 2, subset_by_index=(p - 2, p - 1))
    inverse = 1 / (distances + np.eye(p)) - np.eye(p)
    weights = inverse**2
    laplacian = np.diag(weights.sum(axis=1)) - weights + 1 / p
    solver, pull = dense.factor_inverse(dense.ridged_cholesky(laplacian)), weights
    rng, found = np.random.default_rng(0), []
    # The jitter also parts nodes with the same neighbours, which would otherwise move as one.
    for jitter in np.linspace(0.1, distances.mean(), STARTS if p <= MAX_NAMED else 1):
        points = vectors * np.sqrt(values.clip(0)) + jitter * rng.standard_normal((p, 2))
        for _ in range(ROUNDS):
            np.maximum(cdist(points, points, out=pull), 1e-9, out=pull)
            np.divide(inverse, pull, out=pull)
            points = solver @ (pull.sum(axis=1)[:, None] * points - pull @ points)
        found.append(points)
    return min(found, key=lambda xy: np.linalg.norm(inverse * (cdist(xy, xy) - distances)))


def _to_square(points: Array) -> Array:
    """The points with their long axis level, stretched towards the unit square."""
    points = points - points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    points *= np.where(points[0] * [-1, 1] < 0, -1, 1)  # The first column goes to the top left.
    spans = np.ptp(points, axis=0)
    middle = points.min(axis=0) + spans / 2
    return 0.5 + (points - middle) / np.maximum(spans, spans.max() / 2)


def _on_ring(points: Array) -> Array:
    """The corners of a regular polygon, taken in the points' order round their centre."""
    turn = np.arctan2(*(points - points.mean(axis=0)).T[::-1]).argsort().argsort()
    angles = np.pi / 2 + 2 * np.pi * (turn - turn[0] + 1) / len(points)
    return 0.5 + 0.5 * np.column_stack([np.cos(angles), np.sin(angles)])


def _separate(points: Array, sizes: Array, edges: Array) -> Array:
    """Push boxes of these sizes apart, and off the `edges` (k, 2) that they are no end of."""
    gap = sizes[0, 1]
    room, off_edge = (sizes[:, None] + sizes) / 2 + 0.9 * gap, sizes[:, None] / 2 + 0.35 * gap
    nodes = np.arange(len(points))[:, None]
    others, foreign = nodes != nodes.T, (nodes[..., None] != edges).all(axis=2)
    # The edges count for less and less, so that in the end no names overlap.
    for share in np.linspace(1, -0.5, 4 * ROUNDS).clip(0):
        tails, spans = points[edges[:, 0]], points[edges[:, 1]] - points[edges[:, 0]]
        offsets = points[:, None] - tails
        along = (offsets * spans).sum(axis=2) / (spans**2).sum(axis=1).clip(1e-12)
        push = _push(points[:, None] - points, room, others)
        push += share * _push(offsets - along.clip(0, 1)[..., None] * spans, off_edge, foreign)
        if np.abs(push).max() < 0.02:
            break
        points = (points + 0.5 * gap * push).clip(0, 1)
    return points


def _push(offsets: Array, room: Array, counted: Array) -> Array:
    """(p, 2): how each node moves away from the obstacles (p, k, 2) that are within its room."""
    apart = np.linalg.norm(offsets / room, ord=4, axis=2)
    direction = offsets / room**2
    direction /= np.linalg.norm(direction, axis=2, keepdims=True).clip(1e-12)
    return (((1 - apart).clip(0) * counted)[..., None] * direction).sum(axis=1)
