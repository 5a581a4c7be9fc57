"""f(z) = log Σ exp zⱼ for each row, with f*(y) = Σ yⱼ log yⱼ on the simplex."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse, special

from cvxgrad.convex.atoms.base import Atom, last_axis
from cvxgrad.convex.atoms.norms import Maximum
from cvxgrad.convex.atoms.roots import increasing_root
from cvxgrad.util.aliases import Array


class LogSumExp(Atom):
    axes, smooth, bounds = 1, True, (0.0, np.inf)

    def _value(self, z: Array) -> Array:
        top = z.max(axis=1)
        return top + np.log(np.exp(z - top[:, None]).sum(axis=1))

    def _nearest(self, y: Array) -> Array:
        return y / y.sum(axis=1, keepdims=True)

    def _gradient(self, z: Array) -> Array:
        return special.softmax(z, axis=1)

    def hessian(self, z: Array) -> Any:
        """diag(p) − ppᵀ for each row."""
        p, (rows, width) = self._gradient(z), z.shape
        blocks = (self.spread * p)[:, :, None] * (np.eye(width) - p[:, None, :])
        return sparse.bsr_array((blocks, np.arange(rows), np.arange(rows + 1))).tocsr()

    def _prox(self, v: Array, step: Any) -> Array:
        """z = v − step · softmax(z), which is explicit once the level log Σ exp z is known."""

        def taken(level: Array) -> Array:
            return special.wrightomega(v - level + np.log(step))

        high = self._value(v)[:, None]
        level = increasing_root(lambda t: step - taken(t).sum(1, keepdims=True), high - step, high)
        return v - taken(level)

    def margin(self, y: Array) -> Array:
        return y / self.spread

    def expression(self, z: Any) -> Any:
        return cp.log_sum_exp(z, axis=last_axis(z))

    def star(self, u: Any) -> Any:
        return -cp.sum(cp.entr(u), axis=last_axis(u))

    def domain(self, u: Any) -> list[Any]:
        return [cp.sum(u, axis=last_axis(u)) == 1]

    def recession(self) -> tuple[Atom, float]:
        return Maximum(self.weight), 1.0
