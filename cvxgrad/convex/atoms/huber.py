"""f(z) = z² up to |z| = M and 2M|z| − M² beyond, with f*(y) = y²/4 for |y| ≤ 2M."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.absolute import Absolute
from cvxgrad.convex.atoms.base import Atom
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class Huber(Atom):
    M: float = 1.0

    smooth = polyhedral = True

    def _value(self, z: Array) -> Array:
        inner = np.minimum(np.abs(z), self.M)
        return inner * (2 * np.abs(z) - inner)

    def _conjugate(self, y: Array) -> Array:
        return y**2 / 4

    def _nearest(self, y: Array) -> Array:
        return np.clip(y, -2 * self.M, 2 * self.M)

    def _gradient(self, z: Array) -> Array:
        return self._nearest(2 * z)

    def _curvature(self, z: Array) -> Array:
        return 2.0 * (np.abs(z) <= self.M)

    def _prox(self, v: Array, step: Any) -> Array:
        return v - step * self._gradient(v / (1 + 2 * step))

    def expression(self, z: Any) -> Any:
        return cp.huber(z, self.M)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return cp.square(u) / 4, [cp.abs(u) <= 2 * self.M]

    def recession(self) -> tuple[Atom, float]:
        return Absolute(2 * self.M * self.weight), 1.0
