"""f(z) = max(z, 0), with f*(y) = 0 for y in [0, 1]."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.util.aliases import Array


class Hinge(Atom):
    polyhedral = True

    def _value(self, z: Array) -> Array:
        return np.maximum(z, 0.0)

    def _nearest(self, y: Array) -> Array:
        return np.clip(y, 0.0, 1.0)

    def _room(self, y: Array) -> Array:
        return np.minimum(y, 1 - y) ** 2

    def _prox(self, v: Array, step: Any) -> Array:
        return v - np.clip(v, 0.0, step)

    def interval(self) -> tuple[Any, Any]:
        return 0.0, self.weight

    def expression(self, z: Any) -> Any:
        return cp.pos(z)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [u >= 0, u <= self.weight]
