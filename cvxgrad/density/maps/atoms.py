"""The potentials that column generation grows: with every weight θ ≥ 0,

ψ(x) = ε‖x‖²/2 + bᵀx + Σ θⱼ radialⱼ(x) + Σ θⱼ xⱼ²/2 + Σ θⱼ softplus(wⱼᵀx − cⱼ).
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.terms.quadratic import Linear, Quadratic
from cvxgrad.gradient.terms.radial import Radial
from cvxgrad.gradient.terms.ridge import Ridge
from cvxgrad.util.aliases import Array

# ε, in whitened units: it bounds how flat the map can be, and so how far out a draw can land.
LEAST_CURVATURE = 0.02
# The scales of the radial atoms, which give heavy tails, as shares of a typical row's length.
RADII = np.array([0.25, 0.7, 2.0])


@dataclass(frozen=True)
class Atoms:
    """The softplus atoms' `directions` wⱼ, `offsets` cⱼ and `weights`.

    `base` has the weights of the atoms that every potential has: radial, linear, and the squares.
    """

    base: Array
    directions: Array
    offsets: Array
    weights: Array

    @classmethod
    def identity(cls, m: int) -> Self:
        base = np.repeat([0.0, 1.0], [len(RADII) + m, m])
        return cls(base, np.eye(m)[:1], np.zeros(1), np.zeros(1))

    @classmethod
    def joined(cls, parts: list[Self], scale: float = 1.0) -> Self:
        """The sum of these potentials, times `scale`."""
        return cls(
            scale * np.sum([part.base for part in parts], axis=0),
            np.vstack([part.directions for part in parts]),
            np.hstack([part.offsets for part in parts]),
            scale * np.hstack([part.weights for part in parts]),
        )

    def weighted(self, theta: Array) -> Self:
        """With the weights θ, and without the softplus atoms that have none; but one at least."""
        base, weights = np.split(theta, [len(self.base)])
        kept = np.union1d(np.flatnonzero(weights), 0)
        return type(self)(base, self.directions[kept], self.offsets[kept], weights[kept])

    @property
    def theta(self) -> Array:
        """All the weights, in the order of the `model`."""
        return np.append(self.base, self.weights)

    @property
    def params(self) -> dict[str, Any]:
        radial, linear, squares = np.split(self.base, [len(RADII), -self.directions.shape[1]])
        return {"radial": radial, "linear": linear, "squares": squares, "softplus": self.weights}

    @property
    def model(self) -> GModel:
        m = self.directions.shape[1]
        terms = Quadratic().at(LEAST_CURVATURE * np.eye(m)) + Radial(np.sqrt(m) * RADII) + Linear()
        terms += Ridge(np.eye(m), "square", name="squares")
        terms += Ridge(self.directions, "softplus", self.offsets, name="softplus")
        return GModel(terms.terms, standardize=False)
