"""The bounded problem over θ, the upper triangle of K, as the shared Newton method needs it."""

from functools import cached_property

import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.cones import Cone, congruence
from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.solver.quadratic import Factored
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse_and_log_det
from cvxgrad.util.aliases import Array


class Triangle:
    """Where each entry of a symmetric (p, p) matrix is in θ. Those that are not `kept` are 0.

    If all are kept, the matrix is `theta[index]`, and gᵀθ is tr(TK) for T = `shares * g[index]`.
    """

    def __init__(self, kept: Array) -> None:
        self.i, self.j = np.nonzero(np.triu(kept))
        p, self.size = len(kept), len(self.i)
        self.index = np.full((p, p), self.size)
        self.index[self.i, self.j] = self.index[self.j, self.i] = np.arange(self.size)
        self.shares = (1 + np.eye(p)) / 2
        self.entries = self.i, self.j, np.where(self.i == self.j, 1.0, 2.0)

    def pack(self, matrix: Array) -> Array:
        return matrix[self.i, self.j]

    def unpack(self, theta: Array) -> Array:
        return np.append(theta, 0.0)[self.index]

    def form(self, bounds: Bounds) -> ConicForm:
        """The bounds' penalty and constraints. Two finite bounds need a t ≥ max(θ, 0)."""
        L, U = (2 * self.pack(side) for side in bounds.full())
        no_negative, no_positive = np.isinf(L), np.isinf(U)
        kinked = np.flatnonzero(~no_negative & ~no_positive & (L < U))
        absent, signed = np.flatnonzero(no_negative & no_positive), no_negative ^ no_positive

        unit = sparse.eye_array(self.size + len(kinked), format="csr")
        t = unit[self.size :]
        sign = np.where(no_positive, 1.0, -1.0)[signed]
        rows = [unit[absent], unit[np.flatnonzero(signed)] * sign[:, None], unit[kinked] - t, -t]
        A = sparse.vstack(rows, format="csr")
        # max(Lθ, Uθ) = Lθ + (U − L) max(θ, 0).
        slope = np.where(no_negative, np.where(no_positive, 0.0, U), L)
        c = np.concatenate([slope, U[kinked] - L[kinked]])
        cones = Cone("zero", len(absent)), Cone("nonnegative", A.shape[0] - len(absent))
        used, b = tuple(cone for cone in cones if cone.size), np.zeros(A.shape[0])
        return ConicForm(self.size, A, b, used, c=c if c.any() else None, name="bounds")


class Likelihood:
    """log det K − tr(SK) near θ, with its derivatives in θ."""

    def __init__(self, triangle: Triangle, S: Array, theta: Array) -> None:
        K = triangle.unpack(theta)
        W, log_det = inverse_and_log_det(K)
        self.triangle, self.S, self.W = triangle, S, S if W is None else W
        self.K, self.value = K, log_det - float(np.vdot(S, K))

    @cached_property
    def gradient(self) -> Array:
        return self.triangle.pack((self.W - self.S) / self.triangle.shares)

    @cached_property
    def curvature(self) -> Array:
        return congruence(self.W, self.triangle.entries)

    def factored(self) -> Factored:
        """The same, with the curvature's root: Δ ↦ RΔRᵀ, where RᵀR = W."""
        p, size = len(self.W), self.triangle.size
        R = np.linalg.inv(np.linalg.cholesky(self.K))
        units = np.eye(size, size + 1)[:, self.triangle.index]
        root = np.linalg.qr((R @ units @ R.T).reshape(size, p * p).T, mode="r")
        return Factored(self.value, self.gradient, lambda: np.asarray(root))
