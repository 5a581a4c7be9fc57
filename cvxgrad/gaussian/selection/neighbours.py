"""A graph with its fit, and the graphs that differ from it in one pair."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.existence import require_maximum
from cvxgrad.gaussian.linalg import inverse_and_log_det
from cvxgrad.gaussian.solver.native import solve
from cvxgrad.util.aliases import Array, Name

# A move must raise the objective by more than the error of a refit, or the search could cycle.
MIN_GAIN = 1e-9

# A K with a larger trace may fail its check by rounding alone.
MAX_TRACE = 1e7


@dataclass(frozen=True)
class Graph:
    """A graph as a boolean (p, p) mask that is true on the diagonal, with its fit."""

    mask: Array
    precision: Array
    objective: float

    @classmethod
    def fitted(
        cls,
        R: Array,
        mask: Array,
        start: Array | None = None,
        names: tuple[Name, ...] | None = None,
    ) -> "Graph":
        """Raises NoMLEError if the likelihood has no maximum on this graph."""
        bounds = Bounds.uniform(len(R), 0.0, 0.0).restricted(mask)
        require_maximum(R, bounds, names or range(len(R)))
        solution = solve(R, bounds, start, MIN_GAIN)
        return cls(mask, solution.precision, solution.objective)


class Neighbours:
    """The graphs that differ from `graph` in one of the pairs where `movable` (p, p) is true.

    The `signal` of an addition is Wᵢⱼ − Rᵢⱼ, and that of a removal is Kᵢⱼ.
    """

    def __init__(self, R: Array, graph: Graph, movable: Array) -> None:
        self.R, self.graph = R, graph
        W, self.log_det = inverse_and_log_det(graph.precision)
        self.K, self.W = graph.precision, np.asarray(W)
        self.i, self.j = np.nonzero(np.triu(movable, 1))
        self.adds = ~graph.mask[self.i, self.j]
        self.signal = np.where(graph.mask, self.K, self.W - R)[self.i, self.j]

    def mask(self, k: int) -> Array:
        """The graph of neighbour `k`."""
        mask = self.graph.mask.copy()
        mask[self.i[k], self.j[k]] = mask[self.j[k], self.i[k]] = self.adds[k]
        return mask

    def refit(self, k: int) -> Graph | None:
        """Neighbour `k` with its fit, or None if it has no maximum that doubles can certify."""
        try:
            found = Graph.fitted(self.R, self.mask(k), self.K)
        except NoMLEError:
            return None
        return found if found.precision.trace() <= max(MAX_TRACE, self.K.trace()) else None
