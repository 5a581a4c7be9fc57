"""f(Z) = the sum of the singular values, with f*(Y) = 0 if none of Y's is above 1."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.util.aliases import Array


class Nuclear(Atom):
    axes = 2

    def _value(self, z: Array) -> float:
        return float(np.linalg.svd(z, compute_uv=False).sum())

    def _prox(self, v: Array, step: Any) -> Array:
        U, values, Vt = np.linalg.svd(v, full_matrices=False)
        return (U * np.maximum(values - step, 0.0)) @ Vt

    def _nearest(self, y: Array) -> Array:
        """Scaling, unlike projecting, keeps the zeros that the dual's equality asks for."""
        return y / max(1.0, float(np.linalg.norm(y, 2)))

    def expression(self, z: Any) -> Any:
        return cp.normNuc(z)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [cp.sigma_max(u) <= self.weight]
