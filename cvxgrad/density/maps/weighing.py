"""Nearly the best weights for given atoms, quickly. They only guide the search.

With g = ∇ψ and G = ∇²ψ, the objective is mean[log det G − ‖g‖²/2] less the penalty. Its second part
is a quadratic form in the weights, which is computed once. The first has the curvature

    Hₐᵦ = meanᵢ tr(Zᵢ Gₐ Zᵢ Gᵦ),    Zᵢ = G(xᵢ)⁻¹.

Here the sizes sₐᵢ = tr(Zᵢ Gₐ) are exact, but the angles between atoms are taken under the mean of
the Zᵢ. That makes H one product of matrices, and all of it runs in single precision.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxgrad.convex.solver.quadratic import bounded_step
from cvxgrad.density.maps.atoms import LEAST_CURVATURE, RADII, Atoms
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.util.aliases import Array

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


class Design:
    """The atoms at the rows x, of shape (m, n).

    The weights θ are those of ε‖x‖²/2, the radial atoms, and then the ridge atoms: linear terms,
    squares and softplus. A radial atom has the gradient across · x, and the Hessian
    across · I + along · xxᵀ.
    """

    def __init__(self, atoms: Atoms, x: Array) -> None:
        m, n = x.shape
        self.atoms, self.x = atoms, x
        self.w = np.vstack([np.eye(m), atoms.axes, atoms.directions], dtype=np.float32)
        self.outers, self.heights = outers(self.w), self.w @ x
        first = m + len(atoms.axes)
        slopes, bends = softplus(self.heights[first:] - atoms.offsets.astype(np.float32)[:, None])
        ones = np.ones((first, n), np.float32)
        self.slopes = np.vstack([ones[:m], self.heights[m:first], slopes])
        self.bends = np.vstack([0 * ones[:m], ones[m:], bends])
        self.squares = (x * x).sum(axis=0)
        variances = m * np.append(np.inf, RADII).astype(np.float32)[:, None] ** 2
        self.across = (1 + self.squares / variances) ** -0.5
        self.along = -(self.across**3) / variances
        self.radial = len(variances)

    @property
    def theta(self) -> Array:
        """The atoms' own weights."""
        names = "radial", "linear", "squares", "softplus"
        return np.hstack([LEAST_CURVATURE, *(self.atoms.params[name] for name in names)])

    def with_weights(self, theta: Array) -> Atoms:
        ends = np.cumsum([1, len(RADII), len(self.x), len(self.atoms.axes)])
        _, radial, linear, squares, rest = np.split(theta, ends)
        params = {"linear": linear, "radial": radial, "squares": squares, "softplus": rest}
        return self.atoms.weighted(params)

    def gradient(self, theta: Array) -> Array:
        """g, of shape (m, n)."""
        radial, ridge = np.split(theta.astype(np.float32), [self.radial])
        return radial @ self.across * self.x + self.w.T * ridge @ self.slopes

    def hessian(self, theta: Array) -> Array:
        """G, of shape (m, m, n)."""
        radial, ridge = np.split(theta.astype(np.float32), [self.radial])
        G = (self.outers.T * ridge @ self.bends).reshape(len(self.x), len(self.x), -1)
        G += (radial @ self.along * self.x)[:, None] * self.x
        np.einsum("jjn->jn", G)[...] += radial @ self.across
        return G

    def gram(self, shares: Array) -> Array:
        """mean gₐᵀgᵦ."""
        scaled, weighted = self.slopes * np.sqrt(shares), self.across * shares
        mixed = weighted @ (self.slopes * self.heights).T
        ridge = (scaled @ scaled.T) * (self.w @ self.w.T)
        return np.block([[weighted * self.squares @ self.across.T, mixed], [mixed.T, ridge]])

    def derivatives(self, Z: Array, shares: Array) -> tuple[Array, Array]:
        """The gradient of mean log det G, and its approximate curvature."""
        m, flat = len(Z), Z.reshape(-1, Z.shape[2])
        pulled = (np.einsum("jkn,kn->jn", Z, self.x) * self.x).sum(axis=0)
        radial = self.across * np.einsum("jjn->n", Z) + self.along * pulled
        sizes = np.vstack([radial, self.bends * (self.outers @ flat)])
        inner = self.w @ (Z @ shares) @ self.w.T
        angles = np.full((len(sizes), len(sizes)), 1 / m)
        angles[self.radial :, self.radial :] = inner**2 / np.outer(*[inner.diagonal()] * 2)
        scaled = sizes * np.sqrt(shares)
        return sizes @ shares, (scaled @ scaled.T) * angles


@dataclass(frozen=True)
class Point:
    """The weights θ on a design."""

    design: Design
    theta: Array

    @cached_property
    def factor(self) -> Array:
        return stacked.cholesky(self.design.hessian(self.theta))

    @cached_property
    def Z(self) -> Array:
        return stacked.gram(stacked.inverse_factor(self.factor))


def weigh(design: Design, shares: Array, roughness: float, steps: int) -> Point:
    """After some damped Newton steps from the atoms' own weights.

    Each softplus atom costs roughness · θ‖w‖². The rows' `shares` sum to 1.
    """
    point, gram = Point(design, design.theta), design.gram(shares).astype(float)
    lengths = (design.atoms.directions**2).sum(axis=1)
    costs = np.append(np.zeros(len(gram) - len(lengths)), roughness * lengths)
    nonnegative = np.ones(len(gram), dtype=bool)
    nonnegative[design.radial : design.radial + len(design.x)] = False

    def value(point: Point) -> float:
        theta = point.theta
        return shares @ stacked.log_det(point.factor) - theta @ (gram @ theta / 2 + costs)

    for _ in range(steps):
        gradient, curvature = design.derivatives(point.Z, shares)
        gradient, curvature = gradient - gram @ point.theta - costs, curvature + gram
        curvature += DAMPING * np.diag(curvature.diagonal())
        step = bounded_step(curvature[1:, 1:], gradient[1:], point.theta[1:], nonnegative[1:])
        trials = (
            Point(design, point.theta + np.append(0, step) / 2**k) for k in range(MAX_HALVINGS)
        )
        current = value(point)
        better = next((trial for trial in trials if value(trial) > current), None)
        if better is None:
            break
        point = better
    return point
