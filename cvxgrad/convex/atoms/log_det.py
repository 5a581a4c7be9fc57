"""f(Z) = −log det Z for a symmetric p x p matrix, with f*(Y) = −log det(−Y) − p."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import Semidefinite
from cvxgrad.convex.atoms.roots import on_eigenvalues, positive_root
from cvxgrad.util.aliases import Array


class LogDet(Atom):
    axes, sign = 2, -1.0
    smooth = positive = True

    def _value(self, z: Array) -> float:
        try:
            return -2 * float(np.log(np.linalg.cholesky(z).diagonal()).sum())
        except np.linalg.LinAlgError:
            return np.inf

    def _conjugate(self, y: Array) -> float:
        return self._value(-y) - len(y)

    def _nearest(self, y: Array) -> Array:
        return (y + y.T) / 2

    def _gradient(self, z: Array) -> Array:
        return -self._nearest(np.linalg.inv(z))

    def hessian(self, z: Array) -> Any:
        """It has p⁴ entries."""
        W = self._gradient(z)
        return sparse.csr_array(self.weight * np.kron(W, W))

    def room(self, z: Array, y: Array, scale: float) -> Array:
        """The Hessian's diagonal."""
        return np.abs(np.outer(y.diagonal(), y.diagonal())).ravel() / self.weight

    def _prox(self, v: Array, step: Any) -> Array:
        return on_eigenvalues(lambda values: positive_root(values, step), v)

    def stride(self, z: Array, dz: Array) -> float:
        relative = np.linalg.solve(z, dz)
        return float(np.sqrt(abs(np.vdot(relative, relative.T))))

    def expression(self, z: Any) -> Any:
        return -cp.log_det(z)

    def star(self, u: Any) -> Any:
        return -cp.log_det(u) - u.shape[0]

    def recession(self) -> tuple[Atom, float]:
        return Semidefinite(), 1.0
