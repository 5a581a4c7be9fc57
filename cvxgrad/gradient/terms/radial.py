"""Potentials that depend on the distance from a centre."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.base import Term
from cvxgrad.util.aliases import Array

# The map grows as r^(power − 1). Beyond this it overflows on rows that are merely far out.
MAX_POWER = 8


@dataclass(frozen=True, eq=False)
class Radial(Term):
    """Σₖ θₖ (sₖ²/q) uₖ^(q/2), with uₖ = 1 + ‖x − cₖ‖²/sₖ²: a weight for each of the `scales` sₖ.

    Each atom is ½‖x − cₖ‖² within about sₖ of its centre, and grows as the `power` q beyond. A
    power below 2 gathers mass at the centre and leaves heavy tails; one above 2 makes them light.
    With d = x − cₖ, the gradient is u^(q/2 − 1) d, and the Hessian is

        u^(q/2 − 1) (I + (q − 2) ddᵀ / (s²u)).

    `centers` is one point, or one for each scale. Both are on the standardised scale.
    """

    scales: Array | tuple[float, ...] | float = (0.5, 1.0, 2.0)
    power: float = 1.0
    centers: Array | float = 0.0

    domain = "nonnegative"

    def __post_init__(self) -> None:
        if not 1 <= self.power <= MAX_POWER:
            raise InputError(f"Radial takes a power from 1 to {MAX_POWER}, not {self.power}.")
        scales = np.array(self.scales, dtype=float, ndmin=1)
        centers = np.array(self.centers, dtype=float, ndmin=2)
        if len(scales) == 1:
            scales = scales.repeat(len(centers))
        if scales.ndim != 1 or not scales.size or not np.all((scales > 0) & (scales < np.inf)):
            raise InputError("Radial takes one or more positive scales.")
        paired = centers.ndim == 2 and len(centers) in (1, len(scales))
        if not paired or not np.isfinite(centers).all():
            raise InputError("Radial takes one finite centre, or one for each scale.")
        vars(self).update(scales=scales, centers=centers)

    def __repr__(self) -> str:
        return f"Radial(scales={np.asarray(self.scales).tolist()}, power={self.power:g})"

    def shape(self, m: int) -> tuple[int, ...]:
        if (width := np.shape(self.centers)[1]) > 1:
            self._require_columns(m, width, " for its centres")
        return np.shape(self.scales)

    def potential(self, x: Array) -> Array:
        _, u, variances = self._geometry(x)
        return variances / self.power * u ** (self.power / 2)

    def gradient(self, x: Array) -> Array:
        d, u, _ = self._geometry(x)
        return (u ** (self.power / 2 - 1))[:, None] * d

    def hessian(self, x: Array) -> Array:
        d, u, variances = self._geometry(x)
        across = u ** (self.power / 2 - 1)
        along = ((self.power - 2) * across / (variances * u))[:, None] * d
        G = along[:, :, None] * d[:, None]
        np.einsum("kjjn->kjn", G)[...] += across[:, None]
        return G

    def curvature(self, m: int) -> tuple[float, float]:
        return (0.0 if self.power < 2 else 1.0), (1.0 if self.power <= 2 else np.inf)

    def _geometry(self, x: Array) -> tuple[Array, Array, Array]:
        """d, of shape (1 or p, m, n); u, of shape (p, n); and s², of shape (p, 1)."""
        d = x - np.asarray(self.centers)[:, :, None]
        variances = np.square(self.scales)[:, None]
        return d, 1 + np.sum(d * d, axis=1) / variances, variances
