"""f(t, v) = ‖v‖²/t for each row (t, v), with f*(s, w) = 0 for s + ‖w‖²/4 ≤ 0."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.roots import increasing_root
from cvxgrad.util.aliases import Array


class QuadOverLin(Atom):
    axes = 1

    def _value(self, z: Array) -> Array:
        squares = (z[:, 1:] ** 2).sum(axis=1)
        return np.where(squares > 0, squares / np.maximum(z[:, 0], 0.0), 0.0)

    def _nearest(self, y: Array) -> Array:
        return np.column_stack([np.minimum(y[:, 0], -(y[:, 1:] ** 2).sum(axis=1) / 4), y[:, 1:]])

    def _prox(self, v: Array, step: Any) -> Array:
        """For a given t the best v is explicit, which leaves an equation in t."""
        first, pull = v[:, :1], step * (v[:, 1:] ** 2).sum(axis=1, keepdims=True)
        high = np.maximum(first, 0.0) + np.cbrt(pull)
        t = increasing_root(lambda t: t - first - pull / (t + 2 * step) ** 2, 0 * high, high)
        return np.hstack([t, v[:, 1:] * t / (t + 2 * step)])

    def expression(self, z: Any) -> Any:
        return cp.hstack([cp.quad_over_lin(z[i, 1:], z[i, 0]) for i in range(z.shape[0])])

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [cp.sum(cp.square(u[:, 1:]), axis=1) <= -cp.multiply(4 * self.weight, u[:, 0])]
