"""The log-density log q(g(x)) + log det G(x) on a block of rows, and its derivatives in θ.

Minus its Hessian, summed over the rows, is

    Hₐᵦ = Σᵢ wᵢ [ gₐᵀ ∇²h gᵦ + tr(A Gₐ A Gᵦ) ],    h = −log q,  A = G(xᵢ)⁻¹.

For two ridge atoms the summand is fᵣ′fₛ′ wᵣᵀ∇²h wₛ + fᵣ″fₛ″ (wᵣᵀA wₛ)², so no Gₐ is ever formed.
"""

from dataclasses import dataclass

import numpy as np

from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.basis import Basis
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.references.base import Curvature, Reference
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# Σᵢ (vᵣᵀvₛ)² is one product of matrices over the m(m + 1)/2 entries of vvᵀ, or a compiled product
# for each row over the m entries of v. The second wins from this m on, and is worth loading when
# the first would take this many multiplications for a block.
ROW_BY_ROW_FROM, COMPILED_FROM = 5, 4e8

# The numbers in a tile of atoms × columns × rows, which should stay in the processor's cache.
TILE_NUMBERS = 2**17


@dataclass(frozen=True)
class Likelihood:
    """A potential with a reference density. Blocks are (columns, n), on the standardised scale."""

    potential: Potential
    reference: Reference

    def scores(self, theta: Array, block: Array) -> Array:
        """The gradient in θ of each row's log-density, of shape (P, n)."""
        basis = self.potential.basis(block)
        A = stacked.inverse(basis.hessian(theta))
        return basis.pull_rows(self.reference.slope(basis.gradient(theta)), A)

    def sums(
        self, theta: Array, block: Array, weights: Array, order: int = 2
    ) -> tuple[float | Array, ...]:
        """The weighted sums of the log-density, its gradient, and at order 2 minus its Hessian.

        If some G(xᵢ) is not positive definite they are −∞, and zeros.
        """
        basis, size = self.potential.basis(block), self.potential.size
        g, L = basis.gradient(theta), stacked.cholesky(basis.hessian(theta))
        value = float(weights @ (stacked.log_det(L) - self.reference.energy(g)))
        if not np.isfinite(value):
            return (-np.inf, np.zeros(size), np.zeros((size, size)))[: order + 1]
        root = stacked.inverse_factor(L)
        A = stacked.gram(root)
        gradient = basis.pull(self.reference.slope(g), A, weights)
        if order == 1:
            return value, gradient
        return value, gradient, information(basis, self.reference.curvature(g), root, A, weights)


def information(basis: Basis, curvature: Curvature, root: Array, A: Array, weights: Array) -> Array:
    """H, of shape (P, P), given ∇²h, and A = rootᵀroot; both of those are (m, m, n)."""
    atoms = basis.atoms
    varying, constant = atoms.varying, atoms.constant
    H = np.empty((atoms.count, atoms.count))
    H[atoms.ridge, atoms.ridge] = _slope_part(basis, curvature, weights)
    if constant.stop > constant.start:
        H[constant, constant] += _constant_part(atoms.constant_hessians, A, weights)
        against = _mixed_part(basis, A, weights) @ atoms.constant_hessians.T
        H[varying, constant] += against
        H[constant, varying] += against.T
    if varying.stop:
        H[varying, varying] += _varying_part(basis, root, A, basis.bends * np.sqrt(weights))
    if len(basis.gradients):
        pushed = -curvature.times(basis.gradients), stacked.sandwich(A, basis.hessians)
        H[atoms.dense] = basis.pull_atoms(*pushed, weights)
        H[:, atoms.dense] = H[atoms.dense].T
    return atoms.loadings.T @ (atoms.loadings.T @ H).T


def _slope_part(basis: Basis, curvature: Curvature, weights: Array) -> Array:
    W, slopes = basis.atoms.directions, basis.slopes
    groups = [W] if len(curvature.diagonal) == 1 else W.T[:, :, None]
    H = np.zeros((len(W), len(W)))
    for directions, diagonal in zip(groups, curvature.diagonal, strict=True):
        scaled = slopes * np.sqrt(weights * diagonal)
        H += (scaled @ scaled.T) * (directions @ directions.T)
    if curvature.relief is not None:
        scaled = slopes * (W @ (curvature.relief * np.sqrt(weights)))
        H -= scaled @ scaled.T
    return H


def _constant_part(hessians: Array, A: Array, weights: Array) -> Array:
    """The Gₐ do not depend on the row, so Σᵢ wᵢ A ⊗ A is summed first."""
    m = len(A)
    scaled = A.reshape(m * m, -1) * np.sqrt(weights)
    kronecker = (scaled @ scaled.T).reshape(m, m, m, m).swapaxes(1, 2).reshape(m * m, m * m)
    return hessians @ (hessians @ kronecker).T


def _mixed_part(basis: Basis, A: Array, weights: Array) -> Array:
    """Σᵢ wᵢ fᵣ″ (A wᵣ)(A wᵣ)ᵀ for each varying atom, flattened."""
    W, m, weighted = basis.atoms.directions[basis.atoms.varying], basis.m, basis.bends * weights
    moments = np.empty((len(W), m, m))
    for tile in tiles(0, len(W), max(TILE_NUMBERS // (m * basis.n), 1)):
        U = (W[tile] @ A.reshape(m, -1)).reshape(-1, m, basis.n)
        moments[tile] = (U * weighted[tile, None]) @ U.mT
    return moments.reshape(len(W), m * m)


def _varying_part(basis: Basis, root: Array, A: Array, c: Array) -> Array:
    """Σᵢ cᵣᵢ cₛᵢ (vᵣᵢᵀvₛᵢ)² over pairs of varying atoms, for vᵣᵢ = rootᵢ wᵣ."""
    W, m = basis.atoms.directions[basis.atoms.varying], basis.m
    total = np.zeros((len(W), len(W)))
    distinct, which = basis.atoms.distinct
    if 2 * len(distinct) <= min(len(W), m * (m + 1)):
        # Atoms that share a direction, as a spline's do, share vᵣᵀvₛ.
        for k, w in enumerate(distinct):
            total[which == k] = c[which == k] @ (c * np.square(distinct @ (w @ A))[which]).T
        return total
    if m >= ROW_BY_ROW_FROM and W.size**2 * basis.n / 2 >= COMPILED_FROM:
        from cvxgrad.gradient.evaluation.squares import squares_by_row

        return squares_by_row(W, root, c)
    for rows in tiles(0, basis.n, max(TILE_NUMBERS // W.size, 128)):
        V = W @ root[:, :, rows]
        for j in range(m):
            scaled = V[j] * c[:, rows]
            for k in range(j + 1):
                entry = scaled * V[k]
                total += (1 if j == k else 2) * (entry @ entry.T)
    return total
