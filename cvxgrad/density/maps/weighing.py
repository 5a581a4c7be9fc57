"""Nearly the best weights for given atoms, quickly. They only guide the search.

With g = ∇ψ and G = ∇²ψ, the objective is mean[log det G − ‖g‖²/2] less the penalty. Its second part
is a quadratic form in the weights, which is computed once. The first has the curvature

    Hₐᵦ = meanᵢ tr(Zᵢ Gₐ Zᵢ Gᵦ),    Zᵢ = G(xᵢ)⁻¹.

Here the sizes sₐᵢ = tr(Zᵢ Gₐ) are exact, but the angles between atoms are taken under the mean of
the Zᵢ. That makes H one product of matrices, and all of it runs in single precision.
"""

import numpy as np

from cvxgrad.convex.solver.quadratic import bounded_step
from cvxgrad.data.table import Table
from cvxgrad.density.maps.atoms import LEAST_CURVATURE, RADII, Atoms
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.util.aliases import Array

# Each unit of curvature θⱼ‖wⱼ‖² is charged m + 3 times this against the summed log-likelihood.
ROUGHNESS = 0.03
MAX_HALVINGS = 8
# Added to the curvature's diagonal, as a share of it, to cover the rounding of single precision.
DAMPING = 1e-5


def softplus(t: Array) -> tuple[Array, Array]:
    """Its slope and its bend. The tails are cut before their squares turn subnormal, and slow."""
    slopes = 1 / (1 + np.exp(-np.clip(t, -16, 16)))
    return slopes, slopes * (1 - slopes)


def outers(w: Array) -> Array:
    """wwᵀ for each row w of (k, m), flattened: (k, m²)."""
    return (w[:, :, None] * w[:, None, :]).reshape(len(w), -1)


def roughness(rows: Table) -> float:
    """What a unit of θⱼ‖wⱼ‖² costs the mean log-likelihood."""
    return ROUGHNESS * (rows.p + 3) / rows.n


class Design:
    """The atoms at the rows x, of shape (m, n), whose `shares` sum to 1.

    The radial atoms come first, and then the ridge atoms: linear terms, squares and softplus. A
    radial atom has the gradient across · x, and the Hessian across · I + along · xxᵀ. The squares
    carry ε‖x‖²/2 too, as the weights `least`.
    """

    def __init__(self, atoms: Atoms, rows: Table) -> None:
        self.x = x = np.ascontiguousarray(rows.values.T, np.float32)
        self.shares, m = (rows.frequencies / rows.n).astype(np.float32), rows.p
        self.w = np.vstack([np.eye(m), np.eye(m), atoms.directions], dtype=np.float32)
        self.least = np.repeat([0, LEAST_CURVATURE, 0], [len(RADII) + m, m, len(atoms.offsets)])
        self.outers, self.heights = outers(self.w), self.w @ x
        slopes, bends = softplus(self.heights[2 * m :] - atoms.offsets.astype(np.float32)[:, None])
        self.slopes = np.vstack([np.ones_like(x), x, slopes])
        self.bends = np.vstack([np.zeros_like(x), np.ones_like(x), bends])
        self.squares, variances = (x * x).sum(axis=0), m * RADII.astype(np.float32)[:, None] ** 2
        self.across = (1 + self.squares / variances) ** -0.5
        self.along = -(self.across**3) / variances

    def gradient(self, theta: Array) -> Array:
        """g, of shape (m, n)."""
        radial, ridge = np.split((theta + self.least).astype(np.float32), [len(RADII)])
        return radial @ self.across * self.x + self.w.T * ridge @ self.slopes

    def factor(self, theta: Array) -> Array:
        """The Cholesky factor of G, of shape (m, m, n)."""
        radial, ridge = np.split((theta + self.least).astype(np.float32), [len(RADII)])
        G = (self.outers.T * ridge @ self.bends).reshape(len(self.x), len(self.x), -1)
        G += (radial @ self.along * self.x)[:, None] * self.x
        np.einsum("jjn->jn", G)[...] += radial @ self.across
        return stacked.cholesky(G)

    def gram(self) -> Array:
        """mean gₐᵀgᵦ."""
        scaled, weighted = self.slopes * np.sqrt(self.shares), self.across * self.shares
        mixed = weighted @ (self.slopes * self.heights).T
        ridge = (scaled @ scaled.T) * (self.w @ self.w.T)
        return np.block([[weighted * self.squares @ self.across.T, mixed], [mixed.T, ridge]])

    def derivatives(self, factor: Array) -> tuple[Array, Array]:
        """The gradient of mean log det G, and its approximate curvature."""
        Z, m = stacked.gram(stacked.inverse_factor(factor)), len(factor)
        pulled = (np.einsum("jkn,kn->jn", Z, self.x) * self.x).sum(axis=0)
        radial = self.across * np.einsum("jjn->n", Z) + self.along * pulled
        sizes = np.vstack([radial, self.bends * (self.outers @ Z.reshape(m * m, -1))])
        inner = self.w @ (Z @ self.shares) @ self.w.T
        angles = np.full((len(sizes), len(sizes)), 1 / m)
        angles[len(RADII) :, len(RADII) :] = inner**2 / np.outer(*[inner.diagonal()] * 2)
        scaled = sizes * np.sqrt(self.shares)
        return sizes @ self.shares, (scaled @ scaled.T) * angles


def weighed(atoms: Atoms, rows: Table, steps: int) -> Atoms:
    """After some damped Newton steps from the atoms' own weights."""
    design, theta = Design(atoms, rows), atoms.theta
    gram = design.gram().astype(float)
    costs = gram @ design.least
    costs[len(atoms.base) :] += roughness(rows) * (atoms.directions**2).sum(axis=1)
    nonnegative = np.repeat([True, False, True], [len(RADII), rows.p, rows.p + len(atoms.weights)])

    def value(theta: Array, factor: Array) -> float:
        return design.shares @ stacked.log_det(factor) - theta @ (gram @ theta / 2 + costs)

    factor = design.factor(theta)
    for _ in range(steps):
        gradient, curvature = design.derivatives(factor)
        gradient, curvature = gradient - gram @ theta - costs, curvature + gram
        curvature += DAMPING * np.diag(curvature.diagonal())
        step, current = bounded_step(curvature, gradient, theta, nonnegative), value(theta, factor)
        for trial in (theta + step / 2**k for k in range(MAX_HALVINGS)):
            if value(trial, factor := design.factor(trial)) > current:
                theta = trial
                break
        else:
            break
    return atoms.weighted(theta)
