"""References whose coordinates are independent, so that sums over blocks give independence."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cvxgrad.gradient.references.base import Curvature, Reference
from cvxgrad.util.aliases import Array

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2

# tanh rounds to ±1 beyond 19, so a slope may pass 1 by rounding and still be a true slope.
SLOPE_ROUNDING = 1e-14


@dataclass(frozen=True)
class Normal(Reference):
    """The standard normal: h(y) = ‖y‖²/2 + (m/2) log 2π."""

    spherical: ClassVar[bool] = True

    def energy(self, y: Array) -> Array:
        return np.einsum("jn,jn->n", y, y) / 2 + len(y) * LOG_ROOT_TWO_PI

    def sample(self, n: int, m: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((n, m)).T

    def slope(self, y: Array) -> Array:
        return y

    def curvature(self, y: Array) -> Curvature:
        return Curvature(np.ones((1, y.shape[1])))

    def conjugate(self, u: Array) -> Array:
        return np.einsum("jn,jn->n", u, u) / 2 - len(u) * LOG_ROOT_TWO_PI

    def energy_expression(self, y: Any) -> Any:
        import cvxpy as cp

        return cp.sum(cp.square(y), axis=0) / 2 + y.shape[0] * LOG_ROOT_TWO_PI

    def conjugate_expression(self, u: Any) -> Any:
        import cvxpy as cp

        return cp.sum(cp.square(u), axis=0) / 2 - u.shape[0] * LOG_ROOT_TWO_PI

    def to_normal(self, y: Array) -> Array:
        return y

    def from_normal(self, z: Array) -> Array:
        return z


@dataclass(frozen=True)
class _PowerOfSech(Reference):
    """Each coordinate has h(y) = log(2 cosh(y/a)) · a + c, so h′ = tanh(y/a) and |h′| < 1.

    With p = (1 + u)/2, the conjugate is h*(u) = a [p log p + (1 − p) log(1 − p)] − c.
    """

    a: ClassVar[float]
    c: ClassVar[float]

    def energy(self, y: Array) -> Array:
        size = np.abs(y)
        return (size + self.a * np.log1p(np.exp(size * (-2 / self.a))) + self.c).sum(axis=0)

    def slope(self, y: Array) -> Array:
        return np.tanh(y / self.a)

    def curvature(self, y: Array) -> Curvature:
        decay = np.exp(np.abs(y) * (-2 / self.a))
        return Curvature(4 / self.a * decay / (1 + decay) ** 2)

    def conjugate(self, u: Array) -> Array:
        p = (1 - np.abs(u)) / 2
        inside = np.clip(p, np.finfo(float).tiny, 0.5)
        negentropy = inside * np.log(inside) + (1 - inside) * np.log1p(-inside)
        return np.where(p >= -SLOPE_ROUNDING, self.a * negentropy - self.c, np.inf).sum(axis=0)

    def energy_expression(self, y: Any) -> Any:
        import cvxpy as cp

        return cp.sum(self.a * cp.logistic(2 * y / self.a) - y + self.c, axis=0)

    def conjugate_expression(self, u: Any) -> Any:
        import cvxpy as cp

        return cp.sum(-self.a * (cp.entr((1 + u) / 2) + cp.entr((1 - u) / 2)) - self.c, axis=0)


@dataclass(frozen=True)
class Logistic(_PowerOfSech):
    """Independent standard logistic coordinates, q(y) = ¼ sech²(y/2), with exponential tails."""

    a: ClassVar[float] = 2.0
    c: ClassVar[float] = 0.0

    def sample(self, n: int, m: int, rng: np.random.Generator) -> Array:
        return rng.logistic(size=(n, m)).T


@dataclass(frozen=True)
class HyperbolicSecant(_PowerOfSech):
    """Independent coordinates with q(y) = sech(y)/π: a sharper peak than the logistic's."""

    a: ClassVar[float] = 1.0
    c: ClassVar[float] = math.log(math.pi / 2)

    def sample(self, n: int, m: int, rng: np.random.Generator) -> Array:
        return np.log(np.tan(np.pi / 2 * (1 - rng.random((n, m))))).T
