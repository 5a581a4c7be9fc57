"""How central each column is in a weighted graph, as R's qgraph and networktools measure it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_choice

MEASURES = ("strength", "expected_influence", "closeness", "betweenness")
BRIDGES = tuple(f"bridge_{name}" for name in MEASURES)

# With more columns, a table holds only the measures that sum over each column's own edges.
MAX_TABULATED = 3000


def off_diagonal(matrix: Any) -> Any:
    """The entries off the diagonal that are not zero, as a new CSR array in column order."""
    from scipy.sparse import csr_array, diags_array

    weights = csr_array(matrix, dtype=float)
    return (weights - diags_array(weights.diagonal())).sorted_indices()


@dataclass(frozen=True, eq=False, repr=False)
class Centrality(Tabular):
    """Measures of each column of a graph fit. `centrality["strength"]` is one of them, (p,).

    - `strength`, `expected_influence`: the sum of its edges' absolute, or signed, weights.
    - `closeness`: 1 over its total distance to the others, where an edge's length is 1/|weight|.
      In a graph of several pieces this is measured in the largest, and is 0 outside it.
    - `betweenness`: how many shortest paths pass through it, each counted in both directions.
    - `predictability`: the share of its variance that the other columns explain.

    With `groups`, the bridge measures count only edges and paths between groups. As in
    networktools, their paths use positive edges only, `bridge_closeness` is 1 over the mean
    distance, and `bridge_betweenness` counts each path once.
    """

    fit: Any
    groups: Array | None = None

    @property
    def names(self) -> tuple[Name, ...]:
        """The columns."""
        return self.fit.names

    @property
    def _known(self) -> tuple[str, ...]:
        return (*MEASURES, "predictability", *(() if self.groups is None else BRIDGES))

    @cached_property
    def _sums(self) -> dict[str, Array]:
        edges, p = self.fit.sparse_strengths.tocoo(), len(self.names)
        terms = {"strength": np.abs(edges.data), "expected_influence": edges.data}
        if self.groups is not None:
            across = self.groups[edges.row] != self.groups[edges.col]
            terms |= {f"bridge_{name}": values * across for name, values in terms.items()}
        return {name: np.bincount(edges.row, values, p) * 1.0 for name, values in terms.items()}

    @cached_property
    def _paths(self) -> dict[str, Array]:
        from cvxgrad.graphs.paths import path_sums

        weights = self.fit.sparse_strengths
        reached, distance, betweenness = path_sums(weights, np.arange(len(self.names)))
        found = {"closeness": (reached == reached.max()) / distance, "betweenness": betweenness}
        if self.groups is not None:
            positive = off_diagonal(weights.maximum(0))
            reached, distance, betweenness = path_sums(positive, self.groups)
            found |= {"bridge_closeness": reached / distance, "bridge_betweenness": betweenness / 2}
        return found

    def __getitem__(self, measure: str) -> Array:
        require_choice("The measure", measure, self._known)
        if measure == "predictability":
            return np.array(self.fit.predictability)
        return (self._sums if measure in self._sums else self._paths)[measure].copy()

    def to_dict(self) -> dict[str, Any]:
        """A row for each column. Above 3,000 columns, only strength and expected influence."""
        shown = self._known if len(self.names) <= MAX_TABULATED else self._sums
        groups = {} if self.groups is None else {"group": self.groups.tolist()}
        return {"column": self.names, **groups, **{name: self[name] for name in shown}}

    def report(self) -> Report:
        order = np.argsort(-self["strength"], kind="stable")
        columns = {name: [values[j] for j in order] for name, values in self.to_dict().items()}
        bridges = {name[7:]: columns.pop(name) for name in BRIDGES if name in columns}
        blocks: list[Block] = [Grid.of(columns)]
        if bridges:
            blocks += ["Between groups:", Grid.of({"column": columns["column"], **bridges})]
        return Report("Centrality, strongest first", blocks)
