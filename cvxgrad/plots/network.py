"""The weighted graph in a result, whatever kind of result it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from networkx import to_scipy_sparse_array
from scipy import sparse

from cvxgrad.errors import InputError
from cvxgrad.gradient.regression.dag import DAGFit
from cvxgrad.graphs.edges import GraphFit
from cvxgrad.inference.resampling import Bootstrap
from cvxgrad.util.aliases import Array, Name


@dataclass(frozen=True, eq=False)
class Network:
    """Edge k joins the columns `ends[k]`, and has `weights[k]`. The weakest come first.

    Attributes:
        quantity: what the weights are; empty for arrows, which have none.
        reversed: (p,), whether the model changes each column's sign.
    """

    names: tuple[Name, ...]
    ends: Array
    weights: Array
    title: str
    quantity: str
    reversed: Array

    @classmethod
    def of(cls, result: Any) -> "Network":
        """Raises InputError if `result` has no graph."""
        if isinstance(result, Bootstrap) and isinstance(result.fit, GraphFit | DAGFit):
            title = f"Edges in at least half of {result.draws:,} bootstrap refits"
            quantity = "share of refits"
            edges = sparse.triu(np.where(result.matrix >= 0.5, result.matrix, 0.0), k=1)
        elif isinstance(result, GraphFit):
            title, quantity = result.title, result.strength_name.replace("_", " ")
            edges = sparse.triu(result.sparse_strengths, k=1)
        elif isinstance(result, DAGFit):
            title, quantity = "Graphical g-model", ""
            edges = to_scipy_sparse_array(result.graph, result.names, weight=None, format="coo")
        else:
            raise InputError(
                f"A {type(result).__name__} has no graph. Gaussian, Ising and DAG fits have one."
            )
        order = np.argsort(np.abs(edges.data), kind="stable")
        ends = np.column_stack([edges.row, edges.col])[order]
        signs = np.broadcast_to(getattr(result, "signs", 1), len(result.names))
        return cls(result.names, ends, edges.data[order], title, quantity, signs < 0)

    @property
    def strongest(self) -> float:
        return float(np.abs(self.weights).max(initial=0.0))

    @property
    def degrees(self) -> Array:
        """The total strength of each column's edges."""
        return np.bincount(self.ends.ravel(), np.abs(self.weights).repeat(2), len(self.names))
