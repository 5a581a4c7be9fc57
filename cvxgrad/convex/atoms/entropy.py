"""f(z) = z log z, with f*(y) = exp(y − 1)."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import Zero
from cvxgrad.util.aliases import Array


class Entropy(Atom):
    smooth = True

    def _value(self, z: Array) -> Array:
        return -special.entr(z)

    def _conjugate(self, y: Array) -> Array:
        return np.exp(y - 1)

    def _gradient(self, z: Array) -> Array:
        return np.log(z) + 1

    def _curvature(self, z: Array) -> Array:
        return 1 / z

    def _prox(self, v: Array, step: Any) -> Array:
        return step * special.wrightomega(v / step - 1 - np.log(step))

    def inside(self, shape: tuple[int, ...]) -> Array:
        return np.ones(shape)

    def clipped(self, z: Array) -> Array:
        return np.maximum(z, 0.0)

    def room(self, z: Array, y: Array, scale: float) -> Array:
        """The Hessian at the z whose gradient is y. A cap keeps its systems well conditioned."""
        z = np.exp(y / self.weight - 1)
        return self.hessian(np.maximum(z, 1e-8 * z.max()))

    def stride(self, z: Array, dz: Array) -> float:
        """The conjugate's domain has no edge."""
        return 0.0

    def expression(self, z: Any) -> Any:
        return -cp.entr(z)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return cp.exp(u - 1), []

    def recession(self) -> tuple[Atom, float]:
        return Zero(), 1.0
