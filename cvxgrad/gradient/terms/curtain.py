"""The curtain potential of Sei's "Gradient modeling for multivariate quantitative data"."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.gradient.terms.base import Term
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_positive

# The Hessian depends on u/v in [0, 1] alone, and its logarithmic derivatives there are of order 1
# for every t. So its extremes on this grid are within the margin of the true ones.
ARC_POINTS = 1001
ARC_MARGIN = 0.01


@dataclass(frozen=True, eq=False)
class Curtain(Term):
    """A potential on two columns whose contour ψ = 1 is four circular arcs through (±1, ±1).

    With v the coordinate of larger size, u the other, s = t if v is the second and s = 1/t if it
    is the first, and ρ = (1 − s)/√(2s):

        ψ = N²/(2s),    N = √((1 + ρ²) v² + u²) − ρ|v|.

    The Hessian jumps across the diagonals and at 0, where the gradient is still continuous.
    """

    t: float = 0.05

    domain = "nonnegative"

    def __post_init__(self) -> None:
        require_positive("The t of Curtain", self.t)

    def shape(self, m: int) -> tuple[int, ...]:
        self._require_columns(m, 2)
        return ()

    def potential(self, x: Array) -> Array:
        return (x * self.gradient(x)).sum(axis=0) / 2  # Euler's identity, as ψ has degree 2.

    def gradient(self, x: Array) -> Array:
        upright, u, v, s = self._upright(x)
        rho, root = _arc(u, s)
        size = (root - rho) * v / s
        along, across = size * u / root, size * ((1 + rho * rho) / root - rho)
        return np.array([np.where(upright, along, across), np.where(upright, across, along)])

    def hessian(self, x: Array) -> Array:
        upright, u, _, s = self._upright(x)
        uu, uv, vv = _arc_hessian(u, s)
        return np.array([[np.where(upright, uu, vv), uv], [uv, np.where(upright, vv, uu)]])

    def curvature(self, m: int) -> tuple[float, float]:
        """The extremes along the arcs of det/trace ≤ λmin and of trace ≥ λmax."""
        lower, upper = [], []
        for s in (self.t, 1 / self.t):
            uu, uv, vv = _arc_hessian(np.linspace(0, 1, ARC_POINTS), np.array(s))
            lower.append(((uu * vv - uv**2) / (uu + vv)).min())
            upper.append((uu + vv).max())
        return min(lower) * (1 - ARC_MARGIN), max(upper) * (1 + ARC_MARGIN)

    def _upright(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """Where v is the second coordinate; and u/v, v and s."""
        upright = np.abs(x[1]) >= np.abs(x[0])
        u, v = np.where(upright, x[0], x[1]), np.where(upright, x[1], x[0])
        return upright, u / (v + (v == 0)), v, np.where(upright, self.t, 1 / self.t)


def _arc(u: Array, s: Array) -> tuple[Array, Array]:
    """ρ, and the square root in N, at the points (u, 1), which stand for their rays."""
    rho = (1 - s) / np.sqrt(2 * s)
    return rho, np.sqrt(1 + rho * rho + u * u)


def _arc_hessian(u: Array, s: Array) -> tuple[Array, Array, Array]:
    """The entries uu, uv and vv of ∇²ψ = (∇N∇Nᵀ + N∇²N)/s at the points (u, 1)."""
    rho, root = _arc(u, s)
    share = (1 + rho * rho) / root
    du, dv, bend = u / root, share - rho, (root - rho) * share / (root * root)
    return (du * du + bend) / s, (du * dv - bend * u) / s, (dv * dv + bend * u * u) / s
