"""f(z) = −log z, with f*(y) = −log(−y) − 1 for y < 0."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import Nonnegative
from cvxgrad.convex.atoms.roots import positive_root
from cvxgrad.util.aliases import Array


class Log(Atom):
    smooth, sign = True, -1.0

    def _value(self, z: Array) -> Array:
        return -np.log(z)

    def _conjugate(self, y: Array) -> Array:
        return -np.log(-y) - 1

    def _gradient(self, z: Array) -> Array:
        return -1 / z

    def _curvature(self, z: Array) -> Array:
        return 1 / z**2

    def _prox(self, v: Array, step: Any) -> Array:
        return positive_root(v, step)

    def inside(self, shape: tuple[int, ...]) -> Array:
        return np.ones(shape)

    def margin(self, y: Array) -> Array:
        return -y / self.weight

    def stride(self, z: Array, dz: Array) -> float:
        return float(np.abs(dz / z).max())

    def expression(self, z: Any) -> Any:
        return -cp.log(z)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return -cp.log(u) - 1, []

    def recession(self) -> tuple[Atom, float]:
        return Nonnegative(), 1.0
