"""The Hessian of −log det K in the coordinates K = Σₑ wₑ aₑ aₑᵀ, where aₑ = e[i] − sign e[j].

It is Hₑf = (aₑᵀ W a_f)². An edge has sign ±1, and a diagonal entry has i = j and sign 0. Two nearly
equal columns make one row of H small, which is harmless, where the entries of K as coordinates
would make three rows nearly dependent. On sparse graphs H is close to its own diagonal.
"""

from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from cvxgrad.gaussian.linalg import among
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky, ridged_cholesky

# Up to this many columns Newton's method takes milliseconds, and nothing is compiled.
MAX_UNCOMPILED = 40

# With this many coordinates H takes 130 MB, and half a second to factorise. With this many columns
# the graph must then be nearly a forest, and more Newton steps with rough solves cost less.
MAX_FACTORIZED, MAX_FACTORIZED_COLUMNS = 4_000, 500

# Beyond this degree, the cost of Newton's method in sweeps grows as its square.
SPARSE_DEGREE = 16

# Conjugate gradients stop at this relative residual, or after this many products.
CG_ACCURACY = 0.03
MAX_PRODUCTS = 150

# Later solves with one H only amend the first, and stop at its goal, but gain at least this much.
LEAST_GAIN = 0.5


def is_factorizable(p: int, coordinates: int) -> bool:
    """Whether H may be held as a matrix."""
    return coordinates <= MAX_FACTORIZED and p <= MAX_FACTORIZED_COLUMNS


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

    def solve(self, residual: Array, free: Array) -> Array:
        """The step on the `free` coordinates (a mask) that H maps to `residual` there."""
        step = np.zeros(len(residual))
        factor = ridged_cholesky(self.H if free.all() else among(self.H, free.nonzero()[0]))
        step[free] = lapack.dpotrs(factor, residual[free], lower=True)[0]
        return step


class ImplicitCurvature:
    """H as a product, which costs O(p) for each coordinate. The first p are the diagonal.

    Conjugate gradients are preconditioned by H's block on the diagonal coordinates, W ∘ W, which
    holds nearly all its ill-conditioning, and by H's diagonal on the edges.
    """

    def __init__(self, W: Array, i: Array, j: Array, sign: Array) -> None:
        from cvxgrad.gaussian.solver.edge_products import hessian_product

        self.W, self.edges = W, (i, j, sign)
        self.roots = np.abs(W[i, i] - 2 * sign * W[i, j] + sign**2 * W[j, j])
        self.block = cholesky(W * W, overwrite=True)
        self.goal = 0.0
        self.times = partial(hessian_product, W, i, j, sign, np.empty_like(W))
        self.factorized: FactorizedCurvature | None = None

    def _whitened(self, x: Array, *, transposed: bool = False) -> Array:
        """C⁻¹x or C⁻ᵀx, for the preconditioner CCᵀ."""
        p, result = len(self.W), x / self.roots
        if self.block is not None:
            result[:p] = blas.dtrsv(self.block, x[:p], lower=True, trans=transposed)
        return result

    def solve(self, residual: Array, free: Array) -> Array:
        """As `FactorizedCurvature.solve`, by a factorisation if it must and can.

        The system is whitened first, since the plain norm of a residual, on which `cg` stops, does
        not see the edges between nearly equal columns.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        def image(x: Array) -> Array:
            return self._whitened(free * self.times(self._whitened(x, transposed=True)))

        if self.factorized is not None:
            return self.factorized.solve(residual, free)
        right = self._whitened(free * residual)
        self.goal = self.goal or CG_ACCURACY * float(np.linalg.norm(right))
        goal = min(self.goal, LEAST_GAIN * float(np.linalg.norm(right)))
        H = LinearOperator((len(free), len(free)), image, dtype=float)
        x, has_failed = cg(H, right, atol=goal, maxiter=MAX_PRODUCTS)
        if not (has_failed and is_factorizable(len(self.W), len(free))):
            return self._whitened(x, transposed=True)
        self.factorized = FactorizedCurvature(self.W, *self.edges)
        return self.factorized.solve(residual, free)


def curvature(W: Array, i: Array, j: Array, sign: Array) -> FactorizedCurvature | ImplicitCurvature:
    """H in whichever form is cheaper at this size."""
    small = len(W) <= MAX_UNCOMPILED or len(i) <= 10 * MAX_UNCOMPILED
    return (FactorizedCurvature if small else ImplicitCurvature)(W, i, j, sign)
