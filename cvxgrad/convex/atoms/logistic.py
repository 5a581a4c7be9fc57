"""f(z) = log(1 + exp z), with f*(y) = y log y + (1 − y) log(1 − y) for y in [0, 1]."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.hinge import Hinge
from cvxgrad.convex.atoms.roots import increasing_root
from cvxgrad.util.aliases import Array


class Logistic(Atom):
    smooth, bounds = True, (0.0, 1.0)

    def _value(self, z: Array) -> Array:
        return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))

    def _conjugate(self, y: Array) -> Array:
        return -special.entr(y) - special.entr(1 - y)

    def _gradient(self, z: Array) -> Array:
        return special.expit(z)

    def _curvature(self, z: Array) -> Array:
        small = np.exp(-np.abs(z))
        return small / (1 + small) ** 2

    def _prox(self, v: Array, step: Any) -> Array:
        return increasing_root(lambda z: z - v + step * special.expit(z), v - step, v)

    def margin(self, y: Array) -> Array:
        return np.minimum(y, self.weight - y) / self.weight

    def expression(self, z: Any) -> Any:
        return cp.logistic(z)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return -cp.entr(u) - cp.entr(1 - u), []

    def recession(self) -> tuple[Atom, float]:
        return Hinge(self.weight), 1.0
