"""The potentials that column generation grows: with every weight θ ≥ 0,

ψ(x) = ε‖x‖²/2 + bᵀx + Σ θⱼ radialⱼ(x) + Σ θⱼ (vⱼᵀx)²/2 + Σ θⱼ softplus(wⱼᵀx − cⱼ).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.gradient.distribution import GDistribution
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
    """The `axes` vⱼ, the `directions` wⱼ and the `offsets` cⱼ, and the weights by term."""

    axes: Array
    directions: Array
    offsets: Array
    params: dict[str, Any]

    @classmethod
    def unweighted(cls, axes: Array, directions: Array, offsets: Array) -> "Atoms":
        """These atoms, with every weight zero."""
        sizes = axes.shape[1], len(RADII), len(axes), len(offsets)
        zeros = zip(("linear", "radial", "squares", "softplus"), map(np.zeros, sizes), strict=True)
        return cls(axes, directions, offsets, dict(zeros))

    @classmethod
    def identity(cls, m: int) -> "Atoms":
        atoms = cls.unweighted(np.eye(m), np.eye(m)[:1], np.zeros(1))
        atoms.params["squares"] += 1
        return atoms

    def weighted(self, params: Mapping[str, Any]) -> "Atoms":
        """Those of these atoms to which `params` give weight; but one of each kind at least."""
        a, b = (np.union1d(np.flatnonzero(params[name]), 0) for name in ("squares", "softplus"))
        kept = {**params, "squares": params["squares"][a], "softplus": params["softplus"][b]}
        return Atoms(self.axes[a], self.directions[b], self.offsets[b], kept)

    @classmethod
    def joined(cls, parts: list["Atoms"], scale: float = 1.0) -> "Atoms":
        """The sum of these potentials, times `scale`."""
        params = {}
        for name in parts[0].params:
            weights = [scale * part.params[name] for part in parts]
            shared = name in ("linear", "radial")
            params[name] = np.sum(weights, axis=0) if shared else np.hstack(weights)
        axes = np.vstack([part.axes for part in parts])
        directions = np.vstack([part.directions for part in parts])
        return cls(axes, directions, np.hstack([part.offsets for part in parts]), params)

    @property
    def df(self) -> int:
        return sum(int(np.count_nonzero(weights)) for weights in self.params.values())

    @cached_property
    def distribution(self) -> GDistribution:
        return self.model.distribution(**self.params)

    @property
    def model(self) -> GModel:
        m = self.axes.shape[1]
        terms = Quadratic().at(LEAST_CURVATURE * np.eye(m)) + Linear() + Radial(np.sqrt(m) * RADII)
        terms += Ridge(self.axes, "square", name="squares")
        terms += Ridge(self.directions, "softplus", self.offsets, name="softplus")
        return GModel(terms.terms, standardize=False)
