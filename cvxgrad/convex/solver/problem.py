"""A quadratic cone program, and how well an answer solves it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cvxgrad.convex.conic.cones import Cone, blocks
from cvxgrad.convex.solver.quadratic import Expansion, curvature_times
from cvxgrad.util.aliases import Array


class Solution(NamedTuple):
    """`status` is in Clarabel's words, and `error` is the largest residual."""

    status: str
    x: Array
    multipliers: Array
    error: float


@dataclass(frozen=True)
class ConeProgram:
    """Minimise ½ ΔᵀHΔ − gᵀΔ + ½ xᵀPx + qᵀx with b − Ax in the cones, where x = (Δ, t).

    g and H are the gradient and the dense curvature of `local`. P and A are sparse.
    """

    local: Expansion
    P: Any
    q: Array
    A: Any
    b: Array
    cones: Sequence[Cone]

    @property
    def size(self) -> int:
        """The length of Δ."""
        return len(self.local.gradient)

    @property
    def unsolved(self) -> Solution:
        """What a method returns if it breaks down."""
        return Solution("NumericalError", self.q * np.nan, self.b * np.nan, math.inf)

    def padded(self, v: Array) -> Array:
        """A vector over Δ, as one over x."""
        return np.concatenate([v, np.zeros(len(self.q) - len(v))])

    def stiffness(self, local: Expansion) -> Array:
        """The diagonal of the whole curvature, with that of `local` for H."""
        return self.P.diagonal() + self.padded(local.curvature.diagonal())

    def steepest(self, slope: Array, local: Expansion) -> float:
        """The largest entry of a gradient in x, each in its own units."""
        stiffness = self.stiffness(local)
        return float(np.abs(slope / np.sqrt(np.where(stiffness > 0, stiffness, 1.0))).max())

    def violation(self, x: Array) -> float:
        """How far b − Ax is outside the cones."""
        s = self.b - self.A @ x
        return max((cone.violation(s[rows]) for cone, rows in blocks(self.cones)), default=0.0)

    @np.errstate(all="ignore")
    def error(self, x: Array, y: Array) -> float:
        """The largest residual of the optimality conditions, for the multipliers y."""
        s, rise = self.b - self.A @ x, curvature_times(self.local, x[: self.size])
        slope = self.padded(rise - self.local.gradient) + self.P @ x + self.q + self.A.T @ y
        error = np.max([abs(y @ s), self.steepest(slope, self.local), self.violation(x)])
        return float(error) if np.isfinite(error) else math.inf
