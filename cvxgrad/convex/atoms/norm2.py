"""f(z) = ‖z‖₂ for each row, with f*(y) = 0 for ‖y‖₂ ≤ 1. Its sum is the group penalty."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom, last_axis
from cvxgrad.util.aliases import Array


class Norm2(Atom):
    axes = 1

    def _value(self, z: Array) -> Array:
        return np.linalg.norm(z, axis=1)

    def _prox(self, v: Array, step: Any) -> Array:
        return v * (1 - step / np.maximum(self._value(v)[:, None], step))

    def _nearest(self, y: Array) -> Array:
        return y / np.maximum(self._value(y)[:, None], 1.0)

    def expression(self, z: Any) -> Any:
        return cp.norm(z, 2, axis=last_axis(z))

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [self.expression(u) <= self.weight]
