"""f(Z) = the largest eigenvalue of a symmetric Z, with f*(Y) = 0 for Y ⪰ 0 of trace 1."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.roots import on_eigenvalues, onto_simplex
from cvxgrad.util.aliases import Array


class LambdaMax(Atom):
    axes = 2

    def _value(self, z: Array) -> float:
        return float(np.linalg.eigvalsh(z)[-1])

    def _prox(self, v: Array, step: Any) -> Array:
        return v - on_eigenvalues(lambda values: onto_simplex(values, step), v)

    def expression(self, z: Any) -> Any:
        return cp.lambda_max((z + z.T) / 2)

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [u >> 0, cp.trace(u) == self.weight]
