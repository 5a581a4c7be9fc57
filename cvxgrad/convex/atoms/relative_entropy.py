"""f(a, b) = a log(a/b) for each row (a, b), with f*(u, v) = 0 for exp(u − 1) + v ≤ 0."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.roots import increasing_root
from cvxgrad.util.aliases import Array

# Beyond this log of a ratio, the smaller of a and b is lost in rounding.
WIDEST = 700.0


class RelativeEntropy(Atom):
    axes = 1

    def _value(self, z: Array) -> Array:
        return special.rel_entr(z[:, 0], z[:, 1])

    def _nearest(self, y: Array) -> Array:
        return np.column_stack([y[:, 0], np.minimum(y[:, 1], -np.exp(y[:, 0] - 1))])

    def _prox(self, v: Array, step: Any) -> Array:
        """With r = log(a/b), stationarity gives a and b, and a = b exp r then gives r."""

        def point(r: Array) -> Array:
            return np.maximum(v + step * np.hstack([-r - 1, np.exp(r)]), 0.0)

        def excess(r: Array) -> Array:
            a, b = np.hsplit(point(r), 2)
            return b * np.exp(r) - a

        return point(increasing_root(excess, np.full((len(v), 1), -WIDEST), WIDEST))

    def clipped(self, z: Array) -> Array:
        return np.maximum(z, [0.0, np.finfo(float).tiny])

    def expression(self, z: Any) -> Any:
        return cp.rel_entr(z[:, 0], z[:, 1])

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        w = self.weight
        return None, [cp.exp(cp.multiply(1 / w, u[:, 0]) - 1) <= -cp.multiply(1 / w, u[:, 1])]
