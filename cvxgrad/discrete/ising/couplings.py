"""Which couplings an Ising model has, and the flat vector θ that holds its parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxgrad.discrete.ising import walsh
from cvxgrad.util.aliases import Array


@dataclass(frozen=True)
class Couplings:
    """θ is the p fields, then one coordinate for each pair (`first`, `second`) of items.

    `signs` is +1 for a coupling held at or above 0, −1 at or below 0, and 0 for a free one. Where
    it is −1 the coordinate is −Jᵢⱼ, so that every bound reads θ ≥ 0. Each coupling costs
    `alpha` times its size.
    """

    p: int
    first: Array
    second: Array
    signs: Array
    alpha: float = 0.0

    @classmethod
    def on(cls, allowed: Array, signs: Array, alpha: float = 0.0) -> "Couplings":
        """The pairs of the (p, p) mask `allowed`, each with the product of its items' signs."""
        first, second = np.nonzero(np.triu(allowed, k=1))
        return cls(len(allowed), first, second, signs[first] * signs[second], alpha)

    @classmethod
    def free(cls, p: int) -> "Couplings":
        """Every pair, with no bound."""
        return cls.on(np.ones((p, p), dtype=bool), np.zeros(p))

    @property
    def size(self) -> int:
        return self.p + len(self.first)

    @cached_property
    def allowed(self) -> Array:
        """The (p, p) mask of the pairs that have a coupling."""
        return self.unpack(np.ones(self.size))[1] != 0

    @cached_property
    def nonnegative(self) -> Array:
        """The mask of the coordinates that are bounded."""
        return np.concatenate([np.zeros(self.p, dtype=bool), self.signs != 0])

    @cached_property
    def orientation(self) -> Array:
        """−1 where a coordinate is minus its coupling, and otherwise 1."""
        return np.concatenate([np.ones(self.p), np.where(self.signs < 0, -1.0, 1.0)])

    @cached_property
    def rates(self) -> Array:
        """What each coordinate costs for its size."""
        return self.alpha * (np.arange(self.size) >= self.p)

    @cached_property
    def has_kink(self) -> Array:
        """The mask of the coordinates that a bound or the penalty can hold at zero."""
        return self.nonnegative | (self.rates > 0)

    @cached_property
    def masks(self) -> Array:
        """The Walsh mask of each coordinate's monomial, sᵢ or sᵢsⱼ."""
        items = walsh.item_masks(self.p)
        return np.concatenate([items, items[self.first] | items[self.second]])

    def pack(self, field: Array, coupling: Array) -> Array:
        """θ from h and J. Gradients and moments are packed in the same way."""
        return np.concatenate([field, coupling[self.first, self.second]]) * self.orientation

    def unpack(self, theta: Array) -> tuple[Array, Array]:
        """The field h, and J as a symmetric matrix with a zero diagonal."""
        upper = np.zeros((self.p, self.p))
        upper[self.first, self.second] = (theta * self.orientation)[self.p :]
        return theta[: self.p], upper + upper.T

    def clipped(self, theta: Array) -> Array:
        """The nearest θ within the bounds."""
        return np.where(self.nonnegative & (theta < 0), 0.0, theta)

    def allowed_part(self, slope: Array) -> Array:
        """How steep `slope` is in the directions in which a coordinate at zero may move."""
        return np.abs(self.clipped(slope))

    def penalty(self, theta: Array) -> float:
        """α Σᵢ<ⱼ |Jᵢⱼ|."""
        return self.alpha * float(np.abs(theta[self.p :]).sum())

    def energies(self, theta: Array) -> Array:
        """Σᵢ hᵢsᵢ + Σᵢ<ⱼ Jᵢⱼsᵢsⱼ at all 2ᵖ patterns."""
        return walsh.polynomial(self.masks, theta * self.orientation, self.p)

    def items(self, coordinate: int) -> tuple[int, ...]:
        """The item, or the two items, that a coordinate of θ belongs to."""
        pair = coordinate - self.p
        return (int(coordinate),) if pair < 0 else (int(self.first[pair]), int(self.second[pair]))
