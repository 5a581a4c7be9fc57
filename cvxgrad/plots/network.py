"""The weighted graph in a result, whatever kind of result it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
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
            shares = np.where(result.matrix >= 0.5, result.matrix, 0.0)
            return cls._weighted(result, shares, title, "share of refits")
        if isinstance(result, GraphFit):
            quantity = result.strength_name.replace("_", " ")
            return cls._weighted(result, result.sparse_strengths, result.title, quantity)
        if isinstance(result, DAGFit):
            names = result.names
            ends = np.array([[names.index(end) for end in edge] for edge in result.edges], int)
            plain = np.zeros(len(names), bool)
            return cls(
                names, ends.reshape(-1, 2), np.ones(len(ends)), "Graphical g-model", "", plain
            )
        raise InputError(
            f"A {type(result).__name__} has no graph. Gaussian, Ising and DAG fits have one."
        )

    @classmethod
    def _weighted(cls, result: Any, matrix: Any, title: str, quantity: str) -> "Network":
        upper = sparse.triu(matrix, k=1, format="coo")
        ends, weights = np.column_stack([upper.row, upper.col]), upper.data
        order = np.argsort(np.abs(weights), kind="stable")
        signs = np.broadcast_to(getattr(result, "signs", 1), len(result.names))
        return cls(result.names, ends[order], weights[order], title, quantity, signs < 0)

    @property
    def strongest(self) -> float:
        return float(np.abs(self.weights).max(initial=0.0))

    @property
    def degrees(self) -> Array:
        """The total strength of each column's edges."""
        return np.bincount(self.ends.ravel(), np.abs(self.weights).repeat(2), len(self.names))
