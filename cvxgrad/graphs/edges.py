"""Graphs on named columns: as users give them, and as fits report them."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cvxgrad.data.names import position
from cvxgrad.errors import InputError
from cvxgrad.fit import Fit
from cvxgrad.graphs.centrality import Centrality, off_diagonal
from cvxgrad.graphs.communities import best_communities, group_labels
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.util.aliases import Array, Name, Seed

Edges = tuple[tuple[Name, Name], ...]


def as_edges(graph: Any) -> Edges:
    """Pairs of names, from pairs of names or from a networkx graph."""
    pairs = graph.edges() if callable(getattr(graph, "edges", None)) else graph
    if isinstance(pairs, str) or not isinstance(pairs, Iterable):
        raise InputError(f"A graph is pairs of column names, or a networkx graph; got {graph!r}.")
    edges = []
    for pair in pairs:
        ends = () if isinstance(pair, str) or not isinstance(pair, Iterable) else tuple(pair)
        if len(ends) != 2 or ends[0] == ends[1]:
            raise InputError(f"An edge is a pair of two different column names; got {pair!r}.")
        a, b = (end.item() if isinstance(end, np.generic) else end for end in ends)
        edges.append((a, b))
    return tuple(edges)


def adjacency(edges: Edges, names: Sequence[Name]) -> Array:
    """The symmetric boolean (p, p) matrix of `edges`, False on the diagonal."""
    index = {name: i for i, name in enumerate(names)}
    mask = np.zeros((len(names), len(names)), dtype=bool)
    for edge in edges:
        i, j = (index[end] if end in index else position(end, names) for end in edge)
        mask[i, j] = mask[j, i] = True
    return mask


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GraphFit(Fit):
    """A fit whose exact zeros draw a conditional independence graph."""

    strength_name: ClassVar[str]
    """What `strengths` are, as a column heading: "partial_correlation", "coupling"."""

    @property
    @abstractmethod
    def strengths(self) -> Array:
        """The (p, p) edge weights, exactly zero for absent edges. The diagonal is ignored."""

    @property
    def sparse_strengths(self) -> Any:
        """`strengths` as a symmetric CSR array with no diagonal and no stored zeros.

        Edges, the graph and centralities read only this, so a wide fit need not make `strengths`.
        """
        return off_diagonal(self.strengths)

    @property
    def predictability(self) -> Array:
        """The share of each column's variance that the other columns explain."""
        raise NotImplementedError

    def _weighted_edges(self) -> list[tuple[Name, Name, float]]:
        entries = self.sparse_strengths.sorted_indices().tocoo()
        upper = entries.row < entries.col
        parts = (part[upper].tolist() for part in (entries.row, entries.col, entries.data))
        return [(self.names[i], self.names[j], w) for i, j, w in zip(*parts, strict=True)]

    @property
    def edges(self) -> list[tuple[Name, Name]]:
        """The pairs of columns that are joined, in column order."""
        return [(a, b) for a, b, _ in self._weighted_edges()]

    @property
    def graph(self) -> Any:
        """A new networkx graph on every column.

        Each edge has its signed `weight`, its `strength` |weight|, and its `distance` 1/|weight|.
        For shortest paths, pass `weight="distance"` to networkx.
        """
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(self.names)
        for a, b, weight in self._weighted_edges():
            graph.add_edge(a, b, weight=weight, strength=abs(weight), distance=1 / abs(weight))
        return graph

    def centrality(self, groups: Any = None) -> Centrality:
        """Each column's strength, expected influence, closeness, betweenness and predictability.

        `groups` adds the bridge measures. It is a label for each column, in order or by name, or
        the columns of each group, as a dictionary or as the list that `communities` returns.
        """
        return Centrality(self, None if groups is None else group_labels(groups, self.names))

    def communities(self, rng: Seed = None, *, restarts: int | None = None) -> list[set[Name]]:
        """The groups of columns with the highest modularity on absolute weights, largest first.

        They are the best of `restarts` runs of Louvain's method, which proves nothing. The
        default is 200, and fewer above 500 edges.
        """
        found = best_communities(self.sparse_strengths, restarts, rng)
        return [{self.names[j] for j in members} for members in found]

    def _edge_table(self) -> list[Block]:
        """For the summary: how many edges there are, and the strongest of them."""
        edges = sorted(self._weighted_edges(), key=lambda edge: -abs(edge[2]))
        p = len(self.names)
        count = f"{len(edges)} edge{'s' * (len(edges) != 1)} of {p * (p - 1) // 2} possible"
        if not edges:
            return [f"{count}."]
        header = ("from", "to", self.strength_name.replace("_", " "))
        return [f"{count}, strongest first:", Grid(header, edges, most=20)]

    def to_dict(self) -> dict[str, Any]:
        edges = self._weighted_edges()
        headings = ("source", "target", self.strength_name)
        return {heading: [edge[k] for edge in edges] for k, heading in enumerate(headings)}
