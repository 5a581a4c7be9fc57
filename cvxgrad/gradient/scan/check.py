"""The certificate of Sei's model for many triplets at once, where the domain does not bind.

The objective is a concave mean of log-determinants, less mean ‖g‖²/2, which is a quadratic form in
the weights with some matrix Γ. So if r is its gradient at a point, no weights gain more than
rᵀΓ⁻¹r/2 on that point. This is the duality gap for Zᵢ = G(xᵢ)⁻¹, with uᵢ moved from g(xᵢ) just far
enough for Stein's identity to hold. It is computed from the rows and the answer alone.
"""

import math

import numpy as np

from cvxgrad.gradient.domain import MARGIN
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.terms.profiles import ARCTAN_BEND, PROFILES
from cvxgrad.gradient.terms.three_way import TETRAHEDRON
from cvxgrad.util.aliases import Array

# The weights are the upper triangle k of K, and then θ. K is Σ kₐ UNITS[a], flattened.
UNITS = np.eye(6)[:, [0, 1, 2, 1, 3, 4, 2, 4, 5]]
OUTER = np.einsum("rj,rk->jkr", TETRAHEDRON, TETRAHEDRON).reshape(9, 4)
# The columns are standardised, so rounding moves the eigenvalues of Γ by about 1e-15.
LEAST_CURVATURE = 1e-10


class Objective:
    """The mean log-density on each of the triplets x (T, 3, n), in which G = K + θB."""

    def __init__(self, x: Array) -> None:
        self.count, _, self.n = x.shape
        slopes, bends = PROFILES["arctan"].derivatives(TETRAHEDRON @ x)
        self.B = np.tensordot(OUTER, bends, (1, 1))
        maps = np.hstack([UNITS.reshape(-1, 3) @ x, TETRAHEDRON.T @ slopes]).reshape(len(x), 7, -1)
        self.gram = maps @ maps.mT / self.n

    def at(self, weights: Array) -> tuple[Array, Array, Array]:
        """Its value and gradient at the weights (T, 7), and each G⁻¹. NaN unless each G ≻ 0."""
        G = self.B * weights[:, 6, None]
        G += (weights[:, :6] @ UNITS).T[..., None]
        L = stacked.cholesky(G.reshape(3, 3, -1))
        A = stacked.gram(stacked.inverse_factor(L))
        log_det = stacked.log_det(L).reshape(self.count, self.n).mean(axis=1)
        pull = np.einsum("tab,tb->ta", self.gram, weights)
        value = log_det - np.vecdot(weights, pull) / 2 - 1.5 * math.log(2 * math.pi)
        return value, self.traces(A) - pull, A

    def traces(self, Z: Array) -> Array:
        """meanᵢ tr(Zᵢ Gₐ(xᵢ)) for each triplet and each weight a. Z is (3, 3, Tn)."""
        Z = Z.reshape(self.B.shape)
        sums = Z.sum(axis=2).T @ UNITS.T, np.vecdot(Z, self.B).sum(axis=0)
        return np.column_stack(sums) / self.n


def check(objective: Objective, weights: Array, tol: float) -> tuple[Array, Array]:
    """The objective and the duality gap of each triplet's weights.

    The gap is infinite unless the potential is convex everywhere, the gradient is within `tol` of
    0, and Γ is far enough from singular to be inverted.
    """
    K, theta = np.nan_to_num(weights[:, :6] @ UNITS).reshape(-1, 3, 3), weights[:, 6]
    convex = np.linalg.eigvalsh(K)[:, 0] - 4 * ARCTAN_BEND * np.abs(theta) >= MARGIN
    value, r, _ = objective.at(weights)
    values, vectors = np.linalg.eigh(objective.gram)
    gap = (np.einsum("ta,tab->tb", r, vectors) ** 2 / values.clip(LEAST_CURVATURE)).sum(axis=1) / 2
    proven = convex & (values[:, 0] > LEAST_CURVATURE) & (np.abs(r).max(axis=1) <= tol)
    return value, np.where(proven, gap, np.inf)
