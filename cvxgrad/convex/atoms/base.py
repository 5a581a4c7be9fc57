"""What every atom provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cvxgrad.util.aliases import Array

# The share of its size by which a multiplier on a curved boundary may be moved, squared. It is
# small, so that terms with real room take nearly all of a correction.
CURVED_ROOM = 1e-6


@dataclass(frozen=True, eq=False)
class Atom(ABC):
    """Σᵢ weightᵢ f(zᵢ) for a closed convex f, whose conjugate is Σᵢ weightᵢ f*(yᵢ / weightᵢ).

    Each zᵢ has `axes` axes: it is an entry of z, a row of a matrix z, or the matrix z itself.
    `weight` is positive, and is a number or has an entry for each zᵢ. A subclass writes f and f* in
    CVXPY, which also gives their values, and the rest in the methods that begin with an underscore.
    An atom that is not smooth is positively homogeneous, so its f* is 0 on its domain.
    """

    weight: Any = 1.0

    axes: ClassVar[int] = 0
    smooth: ClassVar[bool] = False
    """Whether it has `gradient` and `hessian` inside its domain."""
    polyhedral: ClassVar[bool] = False
    """Whether it is piecewise linear or quadratic, so that it cannot keep an optimum away."""
    sign: ClassVar[float] = 1.0
    """The dual is written in u = sign · y, over the weight too if the atom is smooth."""
    positive: ClassVar[bool] = False
    """Whether it is smooth only where z is positive, or positive definite."""
    bounds: ClassVar[tuple[float, float] | None] = None
    """Those of u. CVXPY clips a solver's answer to them, so that the dual's value is finite."""

    def value(self, z: Array) -> float:
        """It is infinite outside the domain, except that constraints count as 0."""
        with np.errstate(all="ignore"):
            return _total(self.weight * self._value(z))

    def conjugate(self, y: Array) -> float:
        """The conjugate, at a y that `nearest` has returned."""
        with np.errstate(all="ignore"):
            return _total(self.weight * self._conjugate(y / self.spread)) if self.smooth else 0.0

    def nearest(self, y: Array) -> Array:
        """y moved into the conjugate's domain, unless the conjugate is steep at its edge."""
        return self.spread * self._nearest(y / self.spread)

    def prox(self, v: Array, step: Any) -> Array:
        """The z that minimises value(z) + ‖z − v‖² / (2 step). `step` is shaped as `weight` is."""
        return self._prox(v, self._per_entry(step * self.weight))

    def gradient(self, z: Array) -> Array:
        return self.spread * self._gradient(z)

    def hessian(self, z: Array) -> Any:
        """Over the flattened z: its diagonal if `axes` is 0, and otherwise a sparse matrix."""
        return np.ravel(self.weight * self._curvature(z))

    def room(self, z: Array, y: Array, scale: float) -> Any:
        """How freely each entry of y can move, shaped as `hessian`. `scale` is the objective's."""
        if self.smooth:
            return self.hessian(z)
        return np.ravel(self.spread**2 * self._room(y / self.spread)) / scale

    def size(self, y: Array) -> Array:
        """For each entry of y, the size that its rounding error is relative to."""
        axes = tuple(range(y.ndim - self.axes, y.ndim))
        return np.broadcast_to(np.abs(y).max(axis=axes, keepdims=True), y.shape)

    def inside(self, shape: tuple[int, ...]) -> Array | None:
        """A point well inside the domain, or None if the domain is everything."""
        if not self.positive:
            return None
        return np.eye(shape[0]) if self.axes == 2 else np.ones(shape)

    def clipped(self, z: Array) -> Array:
        """z moved onto the domain, if f is finite on its edge."""
        return z

    def margin(self, y: Array) -> Array | None:
        """How far each entry of y is from the edge at which a smooth atom's z runs to infinity."""
        return None

    def stride(self, z: Array, dz: Array) -> float:
        """The largest share by which a step dz changes a smooth atom's margins."""
        return 0.0 if self.polyhedral else float(np.abs(dz).max())

    @property
    def spread(self) -> Any:
        """`weight`, in a shape that broadcasts with z."""
        return self._per_entry(self.weight)

    def _per_entry(self, values: Any) -> Any:
        return values[:, None] if self.axes == 1 and np.ndim(values) else values

    @abstractmethod
    def expression(self, z: Any) -> Any:
        """f(zᵢ) for each i in CVXPY, or the constraint that a cone stands for."""

    def star(self, u: Any) -> Any:
        """A smooth atom's f* at each uᵢ, in CVXPY."""
        raise NotImplementedError

    def domain(self, u: Any) -> list[Any]:
        """The constraints on u that `star` does not imply."""
        return []

    def interval(self) -> tuple[Any, Any] | None:
        """The bounds on each entry of y, if they are all that the conjugate says."""
        return None

    def recession(self) -> "tuple[Atom, float]":
        """g and s, where g(s · dz) is the rate at which a smooth atom grows far along dz."""
        raise NotImplementedError

    def _value(self, z: Array) -> Any:
        return self.expression(z).value

    @abstractmethod
    def _prox(self, v: Array, step: Any) -> Array: ...

    def _conjugate(self, y: Array) -> Any:
        return self.star(self.sign * y).value

    def _nearest(self, y: Array) -> Array:
        """By Moreau's identity, this projects if f is positively homogeneous."""
        return y if self.smooth else y - self._prox(y, 1.0)

    def _room(self, y: Array) -> Array:
        return CURVED_ROOM * self.size(y) ** 2

    def _gradient(self, z: Array) -> Array:
        raise NotImplementedError

    def _curvature(self, z: Array) -> Array:
        raise NotImplementedError


class Entrywise(Atom):
    """f takes single entries. Its `slopes` are the ends of the conjugate's domain.

    If it is not smooth, it is max(low · z, high · z) for these two, and they say all.
    """

    slopes: tuple[float, float] = (-np.inf, np.inf)

    def _nearest(self, y: Array) -> Array:
        return np.clip(y, *self.slopes) if self.polyhedral else y

    def _prox(self, v: Array, step: Any) -> Array:
        return v - np.clip(v, step * self.slopes[0], step * self.slopes[1])

    def _room(self, y: Array) -> Array:
        return np.minimum(y - self.slopes[0], self.slopes[1] - y) ** 2

    def interval(self) -> tuple[Any, Any] | None:
        return None if self.smooth else (self.weight * self.slopes[0], self.weight * self.slopes[1])


def last_axis(u: Any) -> int | None:
    """The axis of a row's entries. In the dual, a single row is a vector."""
    return 1 if u.ndim == 2 else None


def _total(values: Any) -> float:
    total = float(np.sum(values))
    return np.inf if np.isnan(total) else total
