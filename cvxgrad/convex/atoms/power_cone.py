"""The constraint |t| ≤ Π vⱼ^αⱼ for each row (v, t), where the exponents α sum to 1."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.cones import ConeAtom
from cvxgrad.convex.atoms.roots import increasing_root, positive_root
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class Power(ConeAtom):
    """`exponents` has a row for each row of z."""

    exponents: Any = None

    axes = 1

    def _prox(self, v: Array, step: Any) -> Array:
        """Given the projection's |t| = r, stationarity gives its other coordinates."""
        bases, height = v[:, :-1], np.abs(v[:, -1:])

        def raised(r: Array) -> Array:
            return positive_root(bases, self.exponents * r * (height - r))

        def mean(r: Array) -> Array:
            return np.prod(raised(r) ** self.exponents, axis=1, keepdims=True)

        r = increasing_root(lambda r: r - mean(r), 0 * height, height)
        return np.hstack([raised(r), np.sign(v[:, -1:]) * r])

    def expression(self, z: Any) -> Any:
        return self._holds(z[:, :-1], z[:, -1])

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [self._holds(cp.multiply(1 / self.exponents, u[:, :-1]), u[:, -1])]

    def _holds(self, bases: Any, t: Any) -> Any:
        if bases.shape[1] == 2:
            return cp.PowCone3D(bases[:, 0], bases[:, 1], t, self.exponents[:, 0])
        return cp.PowConeND(bases, t, self.exponents, axis=1)
