"""References that depend on ‖y‖ alone. With `Quadratic` and `Linear` they give elliptical laws."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cvxgrad.gradient.references.base import Curvature, Reference
from cvxgrad.gradient.references.products import SLOPE_ROUNDING
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_positive


@dataclass(frozen=True)
class Hyperbolic(Reference):
    """The spherical hyperbolic law, with exponential tails: h(y) = √(1 + ‖y‖²) + log C.

    C = 2 (2π)^((m − 1)/2) K₍ₘ₊₁₎/₂(1), and h*(u) = −√(1 − ‖u‖²) − log C.
    """

    spherical: ClassVar[bool] = True

    def energy(self, y: Array) -> Array:
        return _height(y) + _log_mass(len(y))

    def sample(self, n: int, m: int, rng: np.random.Generator) -> Array:
        """A normal whose variance is generalised inverse Gaussian."""
        from scipy.stats import geninvgauss

        variance = geninvgauss.rvs((m + 1) / 2, 1.0, size=n, random_state=rng)
        return np.sqrt(variance) * rng.standard_normal((n, m)).T

    def slope(self, y: Array) -> Array:
        return y / _height(y)

    def curvature(self, y: Array) -> Curvature:
        height = _height(y)
        return Curvature(1 / height[None], y / height**1.5)

    def conjugate(self, u: Array) -> Array:
        room = 1 - (u * u).sum(axis=0)
        inside = -np.sqrt(np.maximum(room, 0)) - _log_mass(len(u))
        return np.where(room >= -SLOPE_ROUNDING, inside, np.inf)

    def energy_expression(self, y: Any) -> Any:
        import cvxpy as cp

        return cp.norm(cp.vstack([np.ones((1, y.shape[1])), y]), axis=0) + _log_mass(y.shape[0])

    def conjugate_expression(self, u: Any) -> Any:
        import cvxpy as cp

        return -cp.sqrt(1 - cp.sum(cp.square(u), axis=0)) - _log_mass(u.shape[0])


@dataclass(frozen=True)
class StudentT(Reference):
    """The spherical Student t. It is not log-concave, so it is for sampling and evaluating only."""

    df: float = 4.0

    spherical: ClassVar[bool] = True
    log_concave: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_positive("The df of StudentT", self.df)

    def energy(self, y: Array) -> Array:
        df, m = self.df, len(y)
        log_mass = math.lgamma(df / 2) - math.lgamma((df + m) / 2) + m / 2 * math.log(df * math.pi)
        return (df + m) / 2 * np.log1p((y * y).sum(axis=0) / df) + log_mass

    def sample(self, n: int, m: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((n, m)).T / np.sqrt(rng.chisquare(self.df, n) / self.df)


def _height(y: Array) -> Array:
    return np.sqrt(1 + (y * y).sum(axis=0))


def _log_mass(m: int) -> float:
    from scipy.special import kv

    return math.log(2 * kv((m + 1) / 2, 1.0)) + (m - 1) / 2 * math.log(2 * math.pi)
