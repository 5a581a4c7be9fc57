"""f(z) = |z|, with f*(y) = 0 for |y| ≤ 1. Its sum is the l1 norm."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.util.aliases import Array


class Absolute(Atom):
    polyhedral = True

    def _value(self, z: Array) -> Array:
        return np.abs(z)

    def _nearest(self, y: Array) -> Array:
        return np.clip(y, -1.0, 1.0)

    def _room(self, y: Array) -> Array:
        return (1 - np.abs(y)) ** 2

    def _prox(self, v: Array, step: Any) -> Array:
        return v - np.clip(v, -step, step)

    def interval(self) -> tuple[Any, Any]:
        return -self.weight, self.weight

    def expression(self, z: Any) -> Any:
        return cp.abs(z)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [cp.abs(u) <= self.weight]
