"""Graphs on named columns: as users give them, and as fits report them."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cvxgrad.data.names import position
from cvxgrad.errors import InputError
from cvxgrad.fit import Fit
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.util.aliases import Array, Name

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

    def _weighted_edges(self) -> list[tuple[Name, Name, float]]:
        strengths = self.strengths
        rows, columns = np.nonzero(np.triu(strengths != 0, 1))
        found = zip(rows.tolist(), columns.tolist(), strengths[rows, columns].tolist(), strict=True)
        return [(self.names[i], self.names[j], weight) for i, j, weight in found]

    @property
    def edges(self) -> list[tuple[Name, Name]]:
        """The pairs of columns that are joined, in column order."""
        return [(a, b) for a, b, _ in self._weighted_edges()]

    @property
    def graph(self) -> Any:
        """A new networkx graph on every column, with the strengths as `weight`."""
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(self.names)
        graph.add_weighted_edges_from(self._weighted_edges())
        return graph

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
