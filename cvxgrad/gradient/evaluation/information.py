"""Minus the Hessian of the log-likelihood in the weights, summed over a block of rows:

    Hₐᵦ = Σᵢ wᵢ [ gₐᵀ ∇²h gᵦ + tr(A Gₐ A Gᵦ) ],    h = −log q,  A = G(xᵢ)⁻¹.

For two ridge atoms the summand is fᵣ′fₛ′ wᵣᵀ∇²h wₛ + fᵣ″fₛ″ (wᵣᵀA wₛ)², so no Gₐ is ever formed.
"""

import numpy as np

from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.basis import Basis
from cvxgrad.gradient.products import sparse_product
from cvxgrad.gradient.references.base import Curvature
from cvxgrad.util.aliases import Array

# Σᵢ (vᵣᵀvₛ)² is one product of matrices over the m(m + 1)/2 entries of vvᵀ, or a compiled product
# for each row over the m entries of v. The second wins from this m on, and is worth loading when
# the first would take this many multiplications for a block.
ROW_BY_ROW_FROM, COMPILED_FROM = 5, 4e8

# The numbers in a tile of atoms × columns × rows, which should stay in the processor's cache.
TILE_NUMBERS = 2**17


def information(basis: Basis, curvature: Curvature, root: Array, A: Array, weights: Array) -> Array:
    """H, of shape (P, P), given ∇²h, and A = rootᵀroot; both of those are (m, m, n)."""
    atoms = basis.atoms
    varying, constant = atoms.varying, atoms.constant
    H = np.empty((atoms.count, atoms.count))
    H[atoms.ridge, atoms.ridge] = _slope_part(basis, curvature, weights)
    if constant.stop > constant.start:
        H[constant, constant] += _constant_part(atoms.constant_hessians, A, weights)
    if varying.stop:
        among, against = _varying_part(basis, root, A, weights)
        H[varying, varying] += among
        H[varying, constant] += against
        H[constant, varying] += against.T
    if atoms.dense_runs:
        pushed = -curvature.times(basis.gradients), stacked.sandwich(A, basis.hessians)
        H[atoms.dense] = basis.pull_atoms(*pushed, weights)
        H[:, atoms.dense] = H[atoms.dense].T
    return atoms.gather(atoms.gather(H).T)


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
    return sparse_product(hessians, sparse_product(hessians, kronecker).T)


def _varying_part(basis: Basis, root: Array, A: Array, weights: Array) -> tuple[Array, Array]:
    """The varying atoms among themselves, and against the constant ones."""
    atoms, m = basis.atoms, basis.m
    W = atoms.directions[atoms.varying]
    among, moments = np.zeros((len(W), len(W))), np.zeros((len(W), m, m))
    scaled, tile = basis.bends * np.sqrt(weights), max(TILE_NUMBERS // (m * len(W)), 128)
    compiled = m >= ROW_BY_ROW_FROM and W.size**2 * basis.n / 2 >= COMPILED_FROM
    if compiled:
        from cvxgrad.gradient.evaluation.squares import squares_by_row

        among = squares_by_row(W, root, scaled)
    for first in range(0, basis.n, tile):
        rows = slice(first, first + tile)
        if not compiled:
            among += _squares_by_entry(W, root[:, :, rows], scaled[:, rows])
        if len(atoms.constant_hessians):
            U = (W @ A[:, :, rows]).swapaxes(0, 1)
            moments += (U * (basis.bends[:, None, rows] * weights[rows])) @ U.mT
    return among, moments.reshape(len(W), -1) @ atoms.constant_hessians.T


def _squares_by_entry(W: Array, root: Array, c: Array) -> Array:
    """Σᵢ cᵣᵢ cₛᵢ (vᵣᵢᵀvₛᵢ)², for vᵣᵢ = rootᵢ wᵣ."""
    V = W @ root
    total = np.zeros((len(W), len(W)))
    for j in range(len(V)):
        scaled = V[j] * c
        for k in range(j + 1):
            entry = scaled * V[k]
            total += (1 if j == k else 2) * (entry @ entry.T)
    return total
