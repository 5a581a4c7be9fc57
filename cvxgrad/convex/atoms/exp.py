"""f(z) = exp z, with f*(y) = y log y − y for y ≥ 0."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import Nonnegative
from cvxgrad.util.aliases import Array


class Exp(Atom):
    smooth, bounds = True, (0.0, np.inf)

    def _value(self, z: Array) -> Array:
        return np.exp(z)

    _gradient = _curvature = _value

    def _conjugate(self, y: Array) -> Array:
        return -special.entr(y) - y

    def _prox(self, v: Array, step: Any) -> Array:
        return v - special.wrightomega(v + np.log(step))

    def margin(self, y: Array) -> Array:
        return y / self.weight

    def expression(self, z: Any) -> Any:
        return cp.exp(z)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return -cp.entr(u) - u, []

    def recession(self) -> tuple[Atom, float]:
        return Nonnegative(), -1.0
