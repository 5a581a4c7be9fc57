"""The Hessian of −log det K in the coordinates K = Σₑ wₑ aₑ aₑᵀ, where aₑ = e[i] − sign e[j].

It is Hₑf = (aₑᵀ W a_f)². An edge has sign ±1, and a diagonal entry has i = j and sign 0. Two nearly
equal columns make one row of H small, which is harmless, where the entries of K as coordinates
would make three rows nearly dependent. On sparse graphs H is close to its own diagonal.
"""

import numpy as np
from scipy.linalg import lapack

from cvxgrad.aliases import Array

# H is formed and factorised up to this many coordinates, which covers every graph on 44 columns.
MOST_FACTORIZED = 1_000

# Conjugate gradients stop at this relative residual, or after this many products.
CG_ACCURACY = 1e-2
MOST_PRODUCTS = 200


class FactorizedCurvature:
    """H as a matrix."""

    def __init__(self, W: Array, i: Array, j: Array, sign: Array) -> None:
        column = sign[:, None]
        half = (W.take(i, 0) - column * W.take(j, 0)).T
        self.H = half.take(i, 0)
        self.H -= column * half.take(j, 0)
        self.H *= self.H

    def times(self, step: Array) -> Array:
        return self.H @ step

    def solve(self, residual: Array, free: Array | None) -> Array:
        """The step on the `free` coordinates (None for all) that H maps to `residual` there."""
        if free is None:
            return _solve_semidefinite(self.H, residual)
        step = np.zeros(len(residual))
        step[free] = _solve_semidefinite(self.H.take(free, 0).take(free, 1), residual[free])
        return step


def _solve_semidefinite(H: Array, target: Array) -> Array:
    """H⁻¹ target, with the least ridge that rounding makes necessary."""
    _, solution, info = lapack.dposv(H.T, target, lower=True)
    ridge = 1e-14
    while info != 0 and ridge < 1:
        _, solution, info = lapack.dposv(H + ridge * np.diag(H.diagonal()), target, lower=True)
        ridge *= 100
    return solution


class ImplicitCurvature:
    """H as a product, which costs O(p) for each coordinate and needs no matrix but W."""

    def __init__(self, W: Array, i: Array, j: Array, sign: Array) -> None:
        self.W, self.edges = W, (i, j, sign)
        self.diagonal = (W[i, i] - 2 * sign * W[i, j] + sign**2 * W[j, j]) ** 2
        self.scratch = np.empty_like(W), np.empty_like(W)

    def times(self, step: Array) -> Array:
        from cvxgrad.gaussian.subsystems import gather_edges, spread_edges

        spread, transposed = self.scratch
        spread_edges(self.W, *self.edges, step, spread)
        np.copyto(transposed, spread.T)
        return gather_edges(self.W, transposed, *self.edges)

    def solve(self, residual: Array, free: Array | None) -> Array:
        """As `FactorizedCurvature.solve`, but approximate, by conjugate gradients."""
        from scipy.sparse.linalg import LinearOperator, cg

        chosen = slice(None) if free is None else free
        scale = np.zeros(len(residual))
        scale[chosen] = self.diagonal[chosen] ** -0.5
        scaled = LinearOperator(
            (len(scale), len(scale)), lambda x: scale * self.times(scale * x), dtype=float
        )
        return scale * cg(scaled, scale * residual, rtol=CG_ACCURACY, maxiter=MOST_PRODUCTS)[0]


Curvature = FactorizedCurvature | ImplicitCurvature


def curvature(W: Array, i: Array, j: Array, sign: Array) -> Curvature:
    """H in whichever form is cheaper at this size."""
    form = FactorizedCurvature if len(i) <= MOST_FACTORIZED else ImplicitCurvature
    return form(W, i, j, sign)
