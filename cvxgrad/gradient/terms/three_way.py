"""The three-way interaction of Sei's "Gradient modeling for multivariate quantitative data"."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.profiles import Profile, as_profile
from cvxgrad.gradient.terms.ridge import RidgeTerm
from cvxgrad.util.aliases import Array

TETRAHEDRON = np.array([[1.0, 1, 1], [-1, 1, -1], [-1, -1, 1], [1, -1, -1]])

# Points at which f″ is tested for being odd, with no symmetry that could hide an even part.
PROBES = np.array([[0.3, 0.7, 1.9]])


@dataclass(frozen=True, eq=False)
class ThreeWay(RidgeTerm):
    """θ Σ f(eᵀx), over the four corners e of a tetrahedron, for an odd function f.

    Near 0 it is a multiple of x₁x₂x₃. Since Σ eeᵀ = 4I, adding it to ½ xᵀKx leaves a convex
    potential when λmin(K) ≥ 4μ|θ|, where μ is the largest |f″|: 3^1.5/8 for arctan.

    `function` is "arctan", "tanh", "sin" or a `Profile`. In a wider table, choose the triplet
    with `.on(a, b, c)`.
    """

    function: str | Profile = "arctan"

    def __post_init__(self) -> None:
        derivatives = as_profile(self.function).derivatives
        bend, mirrored = derivatives(PROBES)[1], derivatives(-PROBES)[1]
        if not np.any(bend) or not np.allclose(bend, -mirrored):
            raise InputError(
                f"ThreeWay needs an odd, non-linear function, and {self.function!r} is not one. "
                "Ridge takes any function."
            )

    def shape(self, m: int) -> tuple[int, ...]:
        self._require_columns(m, 3)
        return ()

    def directions(self, m: int) -> Array:
        return TETRAHEDRON

    def loadings(self, m: int) -> Array:
        return np.ones((4, 1))

    def ridge_function(self) -> Profile:
        return as_profile(self.function)
