"""Constraints: f is 0 on a cone K and infinite elsewhere, and f*(y) = 0 for −y in the dual cone."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.roots import on_eigenvalues
from cvxgrad.util.aliases import Array


class ConeAtom(Atom):
    """The proximal map is the projection onto the cone."""

    sign = -1.0

    def _value(self, z: Array) -> float:
        return 0.0

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        """Most of the cones are their own duals."""
        return None, [self.expression(u)]


class Zero(ConeAtom):
    """z = 0."""

    polyhedral = True

    def _prox(self, v: Array, step: Any) -> Array:
        return np.zeros(v.shape)

    def _room(self, y: Array) -> Array:
        return np.full(y.shape, np.inf)

    def interval(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def expression(self, z: Any) -> Any:
        return z == 0

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, []


class Nonnegative(ConeAtom):
    """z ≥ 0."""

    polyhedral = True

    def _prox(self, v: Array, step: Any) -> Array:
        return np.maximum(v, 0.0)

    def _room(self, y: Array) -> Array:
        return y**2

    def interval(self) -> tuple[Any, Any]:
        return -np.inf, 0.0

    def expression(self, z: Any) -> Any:
        return z >= 0


class SecondOrder(ConeAtom):
    """‖v‖₂ ≤ t for each row (t, v)."""

    axes = 1

    def _prox(self, v: Array, step: Any) -> Array:
        t, length = v[:, :1], np.linalg.norm(v[:, 1:], axis=1, keepdims=True)
        height = np.maximum(t + length, 0.0) / 2
        edge = np.hstack([height, v[:, 1:] * height / np.where(length > 0, length, 1.0)])
        return np.where(length <= t, v, edge)

    def expression(self, z: Any) -> Any:
        return cp.SOC(z[:, 0], z[:, 1:], axis=1)


class Semidefinite(ConeAtom):
    """Z ⪰ 0, for a symmetric Z."""

    axes = 2

    def _prox(self, v: Array, step: Any) -> Array:
        return on_eigenvalues(lambda values: np.maximum(values, 0.0), v)

    def _nearest(self, y: Array) -> Array:
        """With a unit diagonal, the rounding of each entry is relative to its row and column."""
        roots = np.sqrt(np.maximum(-y.diagonal(), 0.0))
        units = np.outer(roots, roots)
        return -units * self._prox(-y / np.where(units > 0, units, np.inf), 1.0)

    def size(self, y: Array) -> Array:
        return np.sqrt(np.abs(np.outer(y.diagonal(), y.diagonal())))

    def expression(self, z: Any) -> Any:
        return z >> 0
