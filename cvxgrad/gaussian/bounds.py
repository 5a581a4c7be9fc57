"""The one problem that every Gaussian model is a case of.

With bounds L ≤ 0 ≤ U, zero on the diagonal, and W = K⁻¹:

    primal   maximise   log det K − tr(SK) − Σᵢⱼ max(Lᵢⱼ Kᵢⱼ, Uᵢⱼ Kᵢⱼ)
    dual     minimise   −log det W − p     subject to   S + L ≤ W ≤ S + U

An infinite bound forbids a sign: Uᵢⱼ = ∞ means Kᵢⱼ ≤ 0, and Lᵢⱼ = −∞ means Kᵢⱼ ≥ 0.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgrad.gaussian.linalg import edges_of
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class Bounds:
    """L and U. Both have shape (p, p), or (1, p) if all entries are alike.

    The diagonal of either is ignored, which is what lets one row stand for the whole matrix.
    """

    lower: Array
    upper: Array

    @classmethod
    def uniform(cls, p: int, lower: float, upper: float) -> "Bounds":
        """The same bounds for every pair."""
        return cls(np.full((1, p), float(lower)), np.full((1, p), float(upper)))

    @property
    def is_uniform(self) -> bool:
        return len(self.lower) == 1

    @property
    def is_cone(self) -> bool:
        """Whether the bounds are uniform and each 0 or infinite, so that there is no penalty."""
        return self.is_uniform and {-self.lower[0, 0], self.upper[0, 0]} <= {0.0, np.inf}

    @property
    def is_void(self) -> bool:
        """Whether the bounds are uniform and both 0, so that K is neither limited nor penalised."""
        return self.is_uniform and self.lower.item(0) == self.upper.item(0)

    @property
    def is_penalty(self) -> bool:
        """Whether the bounds are uniform and neither is 0, so that a maximum always exists."""
        return self.is_uniform and self.lower.item(0) < 0 < self.upper.item(0)

    def full(self) -> tuple[Array, Array]:
        """L and U as (p, p) matrices with zero diagonals."""
        diagonal = np.eye(self.lower.shape[1], dtype=bool)
        return np.where(diagonal, 0.0, self.lower), np.where(diagonal, 0.0, self.upper)

    def rows(self, rows: slice) -> tuple[Array, Array]:
        """L and U in a shape that broadcasts against those rows of a matrix."""
        if self.is_uniform:
            return self.lower[0, 0], self.upper[0, 0]
        return self.lower[rows], self.upper[rows]

    def restricted(self, allowed: Array) -> "Bounds":
        """These bounds, with Kᵢⱼ = 0 wherever the (p, p) mask is false."""
        return Bounds(np.where(allowed, self.lower, -np.inf), np.where(allowed, self.upper, np.inf))

    def flipped(self, signs: Array) -> "Bounds":
        """The bounds under which K meets what D K D meets under these, for D = diag(signs)."""
        alike = np.equal.outer(signs, signs)
        return Bounds(
            np.where(alike, self.lower, -self.upper), np.where(alike, self.upper, -self.lower)
        )

    def standardized(self, scale: Array) -> "Bounds":
        """The same problem after each column is divided by its scale."""
        if self.is_cone:
            return self
        product = np.outer(scale, scale)
        with np.errstate(over="ignore"):  # A penalty beyond all doubles is as good as infinite.
            return Bounds(self.lower / product, self.upper / product)

    def among(self, columns: Array) -> "Bounds":
        """The bounds among some of the columns."""
        if self.is_uniform:
            return Bounds(self.lower[:, : len(columns)], self.upper[:, : len(columns)])
        block = np.ix_(columns, columns)
        return Bounds(self.lower[block], self.upper[block])

    def at(self, i: Array, j: Array) -> tuple[Array, Array]:
        """Lᵢⱼ and Uᵢⱼ for a list of pairs."""
        if self.is_uniform:
            return self.lower[0][j], self.upper[0][j]
        return self.lower[i, j], self.upper[i, j]

    def met(self, i: Array, j: Array, entries: Array) -> Array:
        """The bound that Wᵢⱼ − Sᵢⱼ must meet where K has these entries: infinite if forbidden."""
        if self.is_uniform:
            return np.where(entries < 0, self.lower[0, 0], self.upper[0, 0])
        return np.where(entries < 0, self.lower[i, j], self.upper[i, j])

    def furthest(self, excess: Array, rows: slice) -> list[tuple[float, int]]:
        """How far these rows of W − S are above U and below L at most, with the flat indices."""
        if self.is_uniform:
            high, low = int(excess.argmax()), int(excess.argmin())
            above, below = (
                excess.item(high) - self.upper.item(0),
                self.lower.item(0) - excess.item(low),
            )
            return [(above, high), (below, low)]
        sides = excess - self.upper[rows], self.lower[rows] - excess
        return [(side.item(k := int(side.argmax())), k) for side in sides]

    def exclude_zero(self, S: Array) -> Array:
        """The (p, p) mask of the pairs for which Wᵢⱼ = 0 is outside the bounds."""
        lower, upper = self.rows(slice(None))
        return (-lower < S) | (-upper > S)

    def clipped(self, W: Array, S: Array) -> Array:
        """The matrix nearest W that is between S + L and S + U. It takes W's place in memory."""
        W -= S
        W.clip(*self.rows(slice(None)), out=W)
        np.fill_diagonal(W, 0.0)
        W += S
        return W

    def penalty(self, K: Array) -> float:
        """Σᵢⱼ max(Lᵢⱼ Kᵢⱼ, Uᵢⱼ Kᵢⱼ) over the finite bounds. The infinite ones are constraints."""
        if self.is_cone:
            return 0.0
        i, j = edges_of(K)
        entries = K[i, j]
        price = self.met(i, j, entries)
        return float(np.where(np.isinf(price), 0.0, price) @ entries)


@dataclass(frozen=True, eq=False)
class PairBounds:
    """L and U with no (p, p) matrix: `lower` and `upper` times |uᵢ uⱼ|, for the `units` u (p,).

    Where uᵢ uⱼ < 0 they trade places and signs, as in `Bounds.flipped`. If there is a `graph`, a
    symmetric CSR array of ones, then Kᵢⱼ = 0 off it.
    """

    lower: float
    upper: float
    units: Array
    graph: Any = None

    @property
    def sides(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def pairs(self) -> tuple[Array, Array]:
        """The pairs i > j of the graph."""
        i, j = (ends.astype(np.int64) for ends in self.graph.nonzero())
        return i[i > j], j[i > j]

    def select(self, columns: Array) -> "PairBounds":
        """The bounds among some of the columns."""
        graph = None if self.graph is None else self.graph[columns][:, columns]
        return replace(self, units=self.units[columns], graph=graph)

    def at(self, i: Array, j: Array) -> tuple[Array, Array]:
        """Lᵢⱼ and Uᵢⱼ for a list of pairs."""
        unit = self.units[i] * self.units[j]
        lower, upper = np.sort([self.lower * unit, self.upper * unit], axis=0)
        if self.graph is not None and len(i):
            absent = self.graph[i, j] == 0
            lower[absent], upper[absent] = -np.inf, np.inf
        return lower, upper

    def dense(self) -> Bounds:
        bounds = Bounds.uniform(len(self.units), self.lower, self.upper)
        if (np.abs(self.units) != 1).any():
            bounds = bounds.standardized(1 / np.abs(self.units))
        if (self.units < 0).any():
            bounds = bounds.flipped(np.sign(self.units))
        return bounds if self.graph is None else bounds.restricted(self.graph.toarray() != 0)
