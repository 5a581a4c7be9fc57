"""Smooth functions of single entries."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from cvxgrad.convex.atoms.base import Atom, Entrywise
from cvxgrad.convex.atoms.cones import Nonnegative, Zero
from cvxgrad.convex.atoms.norms import Absolute, Hinge
from cvxgrad.convex.atoms.roots import increasing_root, positive_root
from cvxgrad.util.aliases import Array


class SmoothEntrywise(Entrywise):
    smooth = True

    def margin(self, y: Array) -> Array | None:
        """Slopes of ±∞ have no edge, and Huber's loss reaches its own at a finite z."""
        (low, high), slope = self.slopes, y / self.weight
        return None if low == -high else np.minimum(slope - low, high - slope)

    def recession(self) -> tuple[Atom, float]:
        """Far away, it is the atom with the same slopes that is not smooth."""
        low, high = self.slopes
        if np.isfinite(high - low):
            return (Absolute if low else Hinge)(high * self.weight), 1.0
        return Zero() if low == -high else Nonnegative(), 1.0 if low else -1.0


class Log(SmoothEntrywise):
    """f(z) = −log z, with f*(y) = −log(−y) − 1 for y < 0."""

    slopes, sign, positive = (-np.inf, 0.0), -1.0, True

    def _value(self, z: Array) -> Array:
        return -np.log(z)

    def _gradient(self, z: Array) -> Array:
        return -1 / z

    def _curvature(self, z: Array) -> Array:
        return 1 / z**2

    def _prox(self, v: Array, step: Any) -> Array:
        return positive_root(v, step)

    def stride(self, z: Array, dz: Array) -> float:
        return float(np.abs(dz / z).max())

    def expression(self, z: Any) -> Any:
        return -cp.log(z)

    def star(self, u: Any) -> Any:
        return -cp.log(u) - 1


class Exp(SmoothEntrywise):
    """f(z) = exp z, with f*(y) = y log y − y for y ≥ 0."""

    slopes = bounds = (0.0, np.inf)

    def _value(self, z: Array) -> Array:
        return np.exp(z)

    _gradient = _curvature = _value

    def _prox(self, v: Array, step: Any) -> Array:
        return v - special.wrightomega(v + np.log(step))

    def expression(self, z: Any) -> Any:
        return cp.exp(z)

    def star(self, u: Any) -> Any:
        return -cp.entr(u) - u


class Logistic(SmoothEntrywise):
    """f(z) = log(1 + exp z), with f*(y) = y log y + (1 − y) log(1 − y) for y in [0, 1]."""

    slopes = bounds = (0.0, 1.0)

    def _value(self, z: Array) -> Array:
        return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))

    def _gradient(self, z: Array) -> Array:
        return special.expit(z)

    def _curvature(self, z: Array) -> Array:
        small = np.exp(-np.abs(z))
        return small / (1 + small) ** 2

    def _prox(self, v: Array, step: Any) -> Array:
        return increasing_root(lambda z: z - v + step * special.expit(z), v - step, v)

    def expression(self, z: Any) -> Any:
        return cp.logistic(z)

    def star(self, u: Any) -> Any:
        return -cp.entr(u) - cp.entr(1 - u)


class Entropy(SmoothEntrywise):
    """f(z) = z log z, with f*(y) = exp(y − 1)."""

    positive = True

    def _value(self, z: Array) -> Array:
        return -special.entr(z)

    def _gradient(self, z: Array) -> Array:
        return np.log(z) + 1

    def _curvature(self, z: Array) -> Array:
        return 1 / z

    def _prox(self, v: Array, step: Any) -> Array:
        return step * special.wrightomega(v / step - 1 - np.log(step))

    def clipped(self, z: Array) -> Array:
        return np.maximum(z, 0.0)

    def room(self, z: Array, y: Array, scale: float) -> Array:
        """The Hessian at the z whose gradient is y. A cap keeps its systems well conditioned."""
        z = np.exp(y / self.weight - 1)
        return self.hessian(np.maximum(z, 1e-8 * z.max()))

    def stride(self, z: Array, dz: Array) -> float:
        """The conjugate's domain has no edge."""
        return 0.0

    def expression(self, z: Any) -> Any:
        return -cp.entr(z)

    def star(self, u: Any) -> Any:
        return cp.exp(u - 1)


class Square(SmoothEntrywise):
    """f(z) = z², with f*(y) = y²/4. A quadratic form is a sum of squares."""

    polyhedral = True

    def _value(self, z: Array) -> Array:
        return z**2

    def _gradient(self, z: Array) -> Array:
        return 2 * z

    def _curvature(self, z: Array) -> Array:
        return np.full(z.shape, 2.0)

    def _prox(self, v: Array, step: Any) -> Array:
        return v / (1 + 2 * step)

    def expression(self, z: Any) -> Any:
        return cp.square(z)

    def star(self, u: Any) -> Any:
        return cp.square(u) / 4


@dataclass(frozen=True, eq=False)
class Huber(SmoothEntrywise):
    """f(z) = z² up to |z| = M and 2M|z| − M² beyond, with f*(y) = y²/4 for |y| ≤ 2M."""

    M: float = 1.0

    polyhedral = True

    @property
    def slopes(self) -> tuple[float, float]:  # type: ignore[override]
        return -2 * self.M, 2 * self.M

    def _value(self, z: Array) -> Array:
        inner = np.minimum(np.abs(z), self.M)
        return inner * (2 * np.abs(z) - inner)

    def _gradient(self, z: Array) -> Array:
        return self._nearest(2 * z)

    def _curvature(self, z: Array) -> Array:
        return 2.0 * (np.abs(z) <= self.M)

    def _prox(self, v: Array, step: Any) -> Array:
        return v - step * self._gradient(v / (1 + 2 * step))

    def expression(self, z: Any) -> Any:
        return cp.huber(z, self.M)

    def star(self, u: Any) -> Any:
        return cp.square(u) / 4

    def domain(self, u: Any) -> list[Any]:
        return [cp.abs(u) <= 2 * self.M]
