"""f(z) = max zⱼ for each row, with f*(y) = 0 on the simplex."""

from typing import Any

import cvxpy as cp

from cvxgrad.convex.atoms.base import Atom, last_axis
from cvxgrad.convex.atoms.roots import onto_simplex
from cvxgrad.util.aliases import Array


class Maximum(Atom):
    axes, polyhedral = 1, True

    def _value(self, z: Array) -> Array:
        return z.max(axis=1)

    def _nearest(self, y: Array) -> Array:
        return onto_simplex(y, 1.0)

    def _prox(self, v: Array, step: Any) -> Array:
        return v - onto_simplex(v, step)

    def expression(self, z: Any) -> Any:
        return cp.max(z, axis=last_axis(z))

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [u >= 0, cp.sum(u, axis=last_axis(u)) == self.weight]
