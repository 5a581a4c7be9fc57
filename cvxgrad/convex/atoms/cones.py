"""Constraints: f is 0 on a cone K and infinite elsewhere, and f*(y) = 0 for −y in the dual cone."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.base import Atom, Entrywise
from cvxgrad.convex.atoms.roots import increasing_root, on_eigenvalues, positive_root
from cvxgrad.util.aliases import Array

# Beyond this ratio a/b, the exponential cone's boundary is its limiting face to within rounding.
WIDEST = 1e3


class ConeAtom(Atom):
    """The proximal map is the projection onto the cone."""

    sign = -1.0

    def _value(self, z: Array) -> float:
        return 0.0

    def domain(self, u: Any) -> list[Any]:
        """Most of the cones are their own duals."""
        return [self.expression(u)]


class Zero(ConeAtom, Entrywise):
    """z = 0."""

    polyhedral = True

    def expression(self, z: Any) -> Any:
        return z == 0

    def domain(self, u: Any) -> list[Any]:
        return []


class Nonnegative(ConeAtom, Entrywise):
    """z ≥ 0."""

    polyhedral, slopes = True, (-np.inf, 0.0)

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


class Exponential(ConeAtom):
    """b exp(a/b) ≤ c for each row (a, b, c)."""

    axes = 1

    def _prox(self, v: Array, step: Any) -> Array:
        """Outside the cone and its polar, v = s (r, 1, eʳ) + t (1, 1 − r, −e⁻ʳ) with s, t > 0.

        The first two coordinates give s and t, and the third is then an equation in r.
        """
        a, b, c = v.T

        def excess(r: Array) -> Array:
            return ((r - 1) * a + b) * np.exp(r) - (a - r * b) * np.exp(-r) - c * (r * r - r + 1)

        with np.errstate(all="ignore"):
            low = np.clip(np.where(a > 0, 1 - b / a, -WIDEST), -WIDEST, WIDEST)
            high = np.clip(np.where(b > 0, a / b, WIDEST), -WIDEST, WIDEST)
            r = increasing_root(excess, low, high)
            ray = np.column_stack([r, np.ones(len(r)), np.zeros(len(r))])
            ray *= np.exp(-np.maximum(r, 0))[:, None]
            ray[:, 2] = np.exp(np.minimum(r, 0))
            along = ray * (np.maximum((ray * v).sum(axis=1), 0) / (ray**2).sum(axis=1))[:, None]
            face = np.column_stack([np.minimum(a, 0), np.zeros(len(a)), np.maximum(c, 0)])
            lifted = np.column_stack([a, b, np.where(b > 0, np.fmax(c, b * np.exp(a / b)), np.inf)])
            candidates = np.stack([lifted, along, face])
            best = ((candidates - v) ** 2).sum(axis=2).argmin(axis=0)
        return candidates[best, np.arange(len(v))]

    def expression(self, z: Any) -> Any:
        return cp.ExpCone(z[:, 0], z[:, 1], z[:, 2])

    def domain(self, u: Any) -> list[Any]:
        return [cp.ExpCone(-u[:, 1], -u[:, 0], np.e * u[:, 2])]


@dataclass(frozen=True, eq=False)
class Power(ConeAtom):
    """|t| ≤ Π vⱼ^αⱼ for each row (v, t), where the α of that row of `exponents` sum to 1."""

    exponents: Any = None

    axes = 1

    def _prox(self, v: Array, step: Any) -> Array:
        """Given the projection's |t| = r, stationarity gives its other coordinates."""
        bases, height = v[:, :-1], np.abs(v[:, -1:])

        def raised(r: Array) -> Array:
            return positive_root(bases, self.exponents * r * (height - r))

        def mean(r: Array) -> Array:
            return np.prod(raised(r) ** self.exponents, axis=1, keepdims=True)

        r = increasing_root(lambda r: r - mean(r), 0 * height, height)
        return np.hstack([raised(r), np.sign(v[:, -1:]) * r])

    def expression(self, z: Any) -> Any:
        return self._holds(z[:, :-1], z[:, -1])

    def domain(self, u: Any) -> list[Any]:
        return [self._holds(cp.multiply(1 / self.exponents, u[:, :-1]), u[:, -1])]

    def _holds(self, bases: Any, t: Any) -> Any:
        if bases.shape[1] == 2:
            return cp.PowCone3D(bases[:, 0], bases[:, 1], t, self.exponents[:, 0])
        return cp.PowConeND(bases, t, self.exponents, axis=1)
