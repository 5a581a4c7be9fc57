"""f(z) = max |zⱼ| for each row, with f*(y) = 0 for Σ |yⱼ| ≤ 1."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom, last_axis
from cvxgrad.convex.atoms.roots import onto_simplex
from cvxgrad.util.aliases import Array


class NormInf(Atom):
    axes, polyhedral = 1, True

    def _value(self, z: Array) -> Array:
        return np.abs(z).max(axis=1)

    def _prox(self, v: Array, step: Any) -> Array:
        return v - np.sign(v) * np.minimum(np.abs(v), onto_simplex(np.abs(v), step))

    def _nearest(self, y: Array) -> Array:
        return y / np.maximum(np.abs(y).sum(axis=1, keepdims=True), 1.0)

    def expression(self, z: Any) -> Any:
        return cp.norm_inf(z, axis=last_axis(z))

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [cp.norm1(u, axis=last_axis(u)) <= self.weight]
