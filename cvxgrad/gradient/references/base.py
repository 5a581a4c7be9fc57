"""What a reference density must supply."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

# The radii on which the law of ‖Y‖ is tabulated, evenly in log r. The interpolation is good to
# about 1e-6, and no double-precision tail probability of a log-concave law lies outside.
LOG_RADII = np.linspace(-25, 25, 50_001)


@dataclass(frozen=True, eq=False)
class Curvature:
    """∇²h(yᵢ) = diag(diagonal[:, i]) − relief[:, i] relief[:, i]ᵀ.

    `diagonal` is (m, n), or (1, n) for a multiple of the identity. `relief` is (m, n) or None.
    """

    diagonal: Array
    relief: Array | None = None

    def times(self, v: Array) -> Array:
        """∇²h v, for v of shape (..., m, n)."""
        if self.relief is None:
            return self.diagonal * v
        return self.diagonal * v - self.relief * (self.relief * v).sum(axis=-2, keepdims=True)


@dataclass(frozen=True)
class Reference:
    """A symmetric density q = exp(−h), positive on the whole space. Points y are (m, n).

    `energy` and `sample` are enough to evaluate and to sample a g-model. Fitting one needs a smooth
    convex h, and the other five methods.
    """

    spherical: ClassVar[bool] = False
    """Whether q depends on ‖y‖ alone. If not, it is a product of equal factors."""

    log_concave: ClassVar[bool] = True

    def energy(self, y: Array) -> Array:
        """h(y) = −log q(y), of shape (n,)."""
        raise self._lacks("energy")

    def sample(self, n: int, m: int, rng: np.random.Generator) -> Array:
        """n draws, of shape (m, n)."""
        raise self._lacks("sample")

    def slope(self, y: Array) -> Array:
        """∇h(y), of shape (m, n)."""
        raise self._lacks("slope")

    def curvature(self, y: Array) -> Curvature:
        """∇²h(y)."""
        raise self._lacks("curvature")

    def conjugate(self, u: Array) -> Array:
        """h*(u) = sup uᵀy − h(y), of shape (n,), and possibly infinite."""
        raise self._lacks("conjugate")

    def energy_expression(self, y: Any) -> Any:
        """`energy` of a CVXPY expression."""
        raise self._lacks("energy_expression")

    def conjugate_expression(self, u: Any) -> Any:
        """`conjugate` of a CVXPY expression."""
        raise self._lacks("conjugate_expression")

    def to_normal(self, y: Array) -> Array:
        """The monotone map from q to the standard normal: by radius, or else by coordinate."""
        return _transport(y, self, _Gaussian(), self.spherical)

    def from_normal(self, z: Array) -> Array:
        """The inverse of `to_normal`."""
        return _transport(z, _Gaussian(), self, self.spherical)

    def _lacks(self, method: str) -> InputError:
        return InputError(f"The reference {self!r} needs a method {method}().")


class _Gaussian(Reference):
    def energy(self, y: Array) -> Array:
        return (y * y).sum(axis=0) / 2


def _transport(y: Array, source: Reference, target: Reference, spherical: bool) -> Array:
    m = len(y) if spherical else 1
    radius = np.linalg.norm(y, axis=0) if spherical else np.abs(y)
    log_radius = np.log(np.maximum(radius, np.exp(LOG_RADII[0])))
    odds = np.interp(log_radius, LOG_RADII[1:-1], _log_odds(source, m))
    return y * np.exp(np.interp(odds, _log_odds(target, m), LOG_RADII[1:-1]) - log_radius)


@lru_cache(maxsize=16)
def _log_odds(reference: Reference, m: int) -> Array:
    """The log-odds of ‖Y‖ ≤ r at the inner radii, for a log-density linear between them."""
    points = np.zeros((m, len(LOG_RADII)))
    points[0] = np.exp(LOG_RADII)
    log_density = m * LOG_RADII - reference.energy(points)
    fall = np.maximum(np.abs(np.diff(log_density)), 1e-300)
    masses = np.maximum(log_density[1:], log_density[:-1]) + np.log(-np.expm1(-fall) / fall)
    below, above = np.logaddexp.accumulate(masses), np.logaddexp.accumulate(masses[::-1])[::-1]
    return below[:-1] - above[1:]
