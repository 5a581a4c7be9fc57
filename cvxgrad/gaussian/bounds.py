"""The one problem that every Gaussian model is a case of.

With bounds L ≤ 0 ≤ U, zero on the diagonal, and W = K⁻¹:

    primal   maximise   log det K − tr(SK) − Σᵢⱼ max(Lᵢⱼ Kᵢⱼ, Uᵢⱼ Kᵢⱼ)
    dual     minimise   −log det W − p     subject to   S + L ≤ W ≤ S + U

An infinite bound forbids a sign: Uᵢⱼ = ∞ means Kᵢⱼ ≤ 0, and Lᵢⱼ = −∞ means Kᵢⱼ ≥ 0.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgrad.gaussian.linalg import among, edges_of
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

    def at(self, *index: Any) -> tuple[Array, Array]:
        """L[index] and U[index], such as a list of pairs. Uniform bounds give two numbers."""
        if self.is_uniform:
            return self.lower[0, 0], self.upper[0, 0]
        return self.lower[index], self.upper[index]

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
        if self.is_uniform and {-self.lower[0, 0], self.upper[0, 0]} <= {0.0, np.inf}:
            return self
        product = np.outer(scale, scale)
        with np.errstate(over="ignore"):  # A penalty beyond all doubles is as good as infinite.
            return Bounds(self.lower / product, self.upper / product)

    def among(self, columns: Array) -> "Bounds":
        """The bounds among some of the columns."""
        if self.is_uniform:
            return Bounds(self.lower[:, : len(columns)], self.upper[:, : len(columns)])
        return Bounds(among(self.lower, columns), among(self.upper, columns))

    def exclude_zero(self, S: Array) -> Array:
        """The (p, p) mask of the pairs for which Wᵢⱼ = 0 is outside the bounds."""
        lower, upper = self.at()
        return (-lower < S) | (-upper > S)

    def clipped(self, W: Array, S: Array) -> Array:
        """The matrix nearest W that is between S + L and S + U. It takes W's place in memory."""
        W -= S
        W.clip(*self.at(), out=W)
        np.fill_diagonal(W, 0.0)
        W += S
        return W

    def penalty(self, K: Array) -> float:
        """Σᵢⱼ max(Lᵢⱼ Kᵢⱼ, Uᵢⱼ Kᵢⱼ) over the finite bounds. The infinite ones are constraints."""
        i, j = edges_of(K)
        price = np.where(K[i, j] < 0, *self.at(i, j))
        return float(np.where(np.isinf(price), 0.0, price) @ K[i, j])


@dataclass(frozen=True, eq=False)
class PairBounds:
    """L and U with no (p, p) matrix: `lower` and `upper` times |uᵢ uⱼ|, for the `units` u (p,).

    Where uᵢ uⱼ < 0 they trade places and signs, as in `Bounds.flipped`. If there is a `graph`, as
    `linked` makes them, then Kᵢⱼ = 0 off it.
    """

    lower: float
    upper: float
    units: Array
    graph: Any = None

    def select(self, columns: Array) -> "PairBounds":
        """The bounds among some of the columns."""
        graph = None if self.graph is None else among(self.graph, columns)
        return replace(self, units=self.units[columns], graph=graph)

    def at(self, i: Array, j: Array) -> tuple[Array, Array]:
        """Lᵢⱼ and Uᵢⱼ for a list of pairs. They are 0 on the diagonal."""
        unit = self.units[i] * self.units[j]
        lower, upper = np.sort([self.lower * unit, self.upper * unit], axis=0)
        lower[i == j] = upper[i == j] = 0.0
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


def linked(p: int, i: Array, j: Array) -> Any:
    """A graph on p columns: a symmetric CSR mask of these pairs and the diagonal."""
    from scipy.sparse import csr_array

    every = np.arange(p)
    at = np.concatenate([every, i, j]), np.concatenate([every, j, i])
    return csr_array((np.ones(len(at[0]), dtype=bool), at), shape=(p, p))
