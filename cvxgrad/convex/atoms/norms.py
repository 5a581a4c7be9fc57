"""Norms, and other atoms that are not smooth. Each has f* = 0 on a convex set."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom, Entrywise, last_axis
from cvxgrad.convex.atoms.roots import increasing_root, on_eigenvalues, onto_simplex
from cvxgrad.util.aliases import Array

# Beyond this log of a ratio, the smaller of two numbers is lost in rounding.
WIDEST = 700.0


class Absolute(Entrywise):
    """f(z) = |z|, with f*(y) = 0 for |y| ≤ 1. Its sum is the l1 norm."""

    polyhedral, slopes = True, (-1.0, 1.0)

    def expression(self, z: Any) -> Any:
        return cp.abs(z)

    def domain(self, u: Any) -> list[Any]:
        return [cp.abs(u) <= self.weight]


class Hinge(Entrywise):
    """f(z) = max(z, 0), with f*(y) = 0 for y in [0, 1]."""

    polyhedral, slopes = True, (0.0, 1.0)

    def expression(self, z: Any) -> Any:
        return cp.pos(z)

    def domain(self, u: Any) -> list[Any]:
        return [u >= 0, u <= self.weight]


class Maximum(Atom):
    """f(z) = max zⱼ for each row, with f*(y) = 0 on the simplex."""

    axes, polyhedral = 1, True

    def _nearest(self, y: Array) -> Array:
        return onto_simplex(y, 1.0)

    def _prox(self, v: Array, step: Any) -> Array:
        return v - onto_simplex(v, step)

    def expression(self, z: Any) -> Any:
        return cp.max(z, axis=last_axis(z))

    def domain(self, u: Any) -> list[Any]:
        return [u >= 0, cp.sum(u, axis=last_axis(u)) == self.weight]


class Norm2(Atom):
    """f(z) = ‖z‖₂ for each row, with f*(y) = 0 for ‖y‖₂ ≤ 1. Its sum is the group penalty."""

    axes = 1

    def _prox(self, v: Array, step: Any) -> Array:
        return v * (1 - step / np.maximum(np.linalg.norm(v, axis=1, keepdims=True), step))

    def _nearest(self, y: Array) -> Array:
        return y / np.maximum(np.linalg.norm(y, axis=1, keepdims=True), 1.0)

    def expression(self, z: Any) -> Any:
        return cp.norm(z, 2, axis=last_axis(z))

    def domain(self, u: Any) -> list[Any]:
        return [self.expression(u) <= self.weight]


class NormInf(Atom):
    """f(z) = max |zⱼ| for each row, with f*(y) = 0 for Σ |yⱼ| ≤ 1."""

    axes, polyhedral = 1, True

    def _prox(self, v: Array, step: Any) -> Array:
        return v - np.sign(v) * np.minimum(np.abs(v), onto_simplex(np.abs(v), step))

    def _nearest(self, y: Array) -> Array:
        return y / np.maximum(np.abs(y).sum(axis=1, keepdims=True), 1.0)

    def expression(self, z: Any) -> Any:
        return cp.norm_inf(z, axis=last_axis(z))

    def domain(self, u: Any) -> list[Any]:
        return [cp.norm1(u, axis=last_axis(u)) <= self.weight]


class Nuclear(Atom):
    """f(Z) = the sum of the singular values, with f*(Y) = 0 if none of Y's is above 1."""

    axes = 2

    def _prox(self, v: Array, step: Any) -> Array:
        U, values, Vt = np.linalg.svd(v, full_matrices=False)
        return (U * np.maximum(values - step, 0.0)) @ Vt

    def _nearest(self, y: Array) -> Array:
        """Scaling, unlike projecting, keeps the zeros that the dual's equality asks for."""
        return y / max(1.0, float(np.linalg.norm(y, 2)))

    def expression(self, z: Any) -> Any:
        return cp.normNuc(z)

    def domain(self, u: Any) -> list[Any]:
        return [cp.sigma_max(u) <= self.weight]


class LambdaMax(Atom):
    """f(Z) = the largest eigenvalue of a symmetric Z, with f*(Y) = 0 for Y ⪰ 0 of trace 1."""

    axes = 2

    def _prox(self, v: Array, step: Any) -> Array:
        return v - on_eigenvalues(lambda values: onto_simplex(values, step), v)

    def expression(self, z: Any) -> Any:
        return cp.lambda_max((z + z.T) / 2)

    def domain(self, u: Any) -> list[Any]:
        return [u >> 0, cp.trace(u) == self.weight]


class QuadOverLin(Atom):
    """f(t, v) = ‖v‖²/t for each row (t, v), with f*(s, w) = 0 for s + ‖w‖²/4 ≤ 0."""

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

    def domain(self, u: Any) -> list[Any]:
        return [cp.sum(cp.square(u[:, 1:]), axis=1) <= -cp.multiply(4 * self.weight, u[:, 0])]


class RelativeEntropy(Atom):
    """f(a, b) = a log(a/b) for each row (a, b), with f*(u, v) = 0 for exp(u − 1) + v ≤ 0."""

    axes = 1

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

    def domain(self, u: Any) -> list[Any]:
        w = self.weight
        return [cp.exp(cp.multiply(1 / w, u[:, 0]) - 1) <= -cp.multiply(1 / w, u[:, 1])]
