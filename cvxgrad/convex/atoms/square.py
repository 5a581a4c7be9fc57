"""f(z) = z², with f*(y) = y²/4. A quadratic form is the sum of squares of a root of its matrix."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import Zero
from cvxgrad.util.aliases import Array


class Square(Atom):
    smooth = polyhedral = True

    def _value(self, z: Array) -> Array:
        return z**2

    def _conjugate(self, y: Array) -> Array:
        return y**2 / 4

    def _gradient(self, z: Array) -> Array:
        return 2 * z

    def _curvature(self, z: Array) -> Array:
        return np.full(z.shape, 2.0)

    def _prox(self, v: Array, step: Any) -> Array:
        return v / (1 + 2 * step)

    def expression(self, z: Any) -> Any:
        return cp.square(z)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return cp.square(u) / 4, []

    def recession(self) -> tuple[Atom, float]:
        return Zero(), 1.0
