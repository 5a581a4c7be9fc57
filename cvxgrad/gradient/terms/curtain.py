"""The curtain potential of Sei's "Gradient modeling for multivariate quantitative data"."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.arguments import require_positive
from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.base import Term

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
        if m != 2:
            raise InputError(
                f"The term {self.label!r} needs 2 columns, not {m}. Choose them with "
                "Curtain().on(a, b)."
            )
        return ()

    def potential(self, x: Array) -> Array:
        return (x * self.gradient(x)).sum(axis=0) / 2  # Euler's identity, as ψ has degree 2.

    def gradient(self, x: Array) -> Array:
        return np.einsum("jkn,kn->jn", self.hessian(x), x)

    def hessian(self, x: Array) -> Array:
        upright = np.abs(x[1]) >= np.abs(x[0])
        u, v = np.where(upright, x, x[::-1])
        s = np.where(upright, self.t, 1 / self.t)
        G = _arc_hessian(u / np.where(v == 0, 1.0, v), s)
        return np.where(upright, G, G[::-1, ::-1])

    def curvature(self, m: int) -> tuple[float, float]:
        """The extremes along the arcs of det/trace ≤ λmin and of trace ≥ λmax."""
        lower, upper = [], []
        for s in (self.t, 1 / self.t):
            G = _arc_hessian(np.linspace(0, 1, ARC_POINTS), np.array(s))
            trace = G[0, 0] + G[1, 1]
            lower.append(((G[0, 0] * G[1, 1] - G[0, 1] ** 2) / trace).min())
            upper.append(trace.max())
        return min(lower) * (1 - ARC_MARGIN), max(upper) * (1 + ARC_MARGIN)


def _arc_hessian(u: Array, s: Array) -> Array:
    """∇²ψ = (∇N∇Nᵀ + N∇²N)/s at the points (u, 1), which stand for their rays."""
    rho = (1 - s) / np.sqrt(2 * s)
    a = 1 + rho * rho
    root = np.sqrt(a + u * u)
    N = root - rho
    slope = np.stack([u / root, a / root - rho])
    across = np.stack([np.ones_like(u), -u])
    return (slope * slope[:, None] + N * a / root**3 * across * across[:, None]) / s
