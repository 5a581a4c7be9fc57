"""The directions in which binding constraints and kinks of penalties hold the parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.cones import Cone, blocks, pack, unpack
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import product

# A constraint's normal counts as new when this much of it is independent of the others.
RANK_TOLERANCE = 1e-6

# Interior-point answers reach about 1e-12 in the product of a slack and its multiplier.
NEGLIGIBLE = 1e-6


def normals(A: Any, cones: Sequence[Cone], size: int, s: Array, y: Array) -> Array:
    """The unit normals of s = b − Az in the cones, on θ = z[:size], less what the rest absorbs."""
    choice = sparse.block_diag([_normals(cone, s[k], y[k]) for cone, k in blocks(cones)], "csr")
    N = sparse.csr_array(choice @ A)
    N = sparse.csc_array(N * _inverse(np.sqrt(N.power(2).sum(axis=1)), 0.0)[:, None])
    # Most auxiliaries, such as a lasso's, share no row with another. Their columns are orthogonal.
    pattern = N[:, size:] != 0
    is_lone = (pattern.sum(axis=1) > 1) @ pattern == 0
    C, N = N[:, size:][:, is_lone], N[:, np.concatenate([np.ones(size, dtype=bool), ~is_lone])]
    N = N - (C * _inverse(C.power(2).sum(axis=0), RANK_TOLERANCE**2)) @ (C.T @ N)
    on_theta, on_auxiliaries = np.hsplit(N.toarray(), [size])
    U, values, _ = np.linalg.svd(on_auxiliaries, full_matrices=False)
    U = U[:, values > RANK_TOLERANCE]
    return on_theta - product(U, product(U.T, on_theta))


def _normals(cone: Cone, s: Array, y: Array) -> Any:
    """Rows that span the directions in which the multiplier y holds the slack s in place.

    At an optimum one of a slack and its multiplier vanishes, so the larger tells which.
    """
    if cone.kind in ("zero", "nonnegative"):
        return sparse.eye_array(cone.size, format="csr")[(y > s) | (cone.kind == "zero")]
    if cone.kind == "psd":
        values, vectors = np.linalg.eigh(unpack(y - s))
        U = vectors[:, values > 0].T
        i, j = np.tril_indices(len(U))
        products = U[i, :, None] * U[j, None, :]
        return pack(products + products.transpose(0, 2, 1))
    slack, pull = np.linalg.norm(s), np.linalg.norm(y)
    if pull <= NEGLIGIBLE * slack:
        return np.empty((0, cone.size))
    return sparse.eye_array(cone.size) if slack <= NEGLIGIBLE * pull else y[None, :] / pull


def _inverse(sizes: Array, least: float) -> Array:
    """1/sizes, or 0 where they are at most `least`."""
    return 1 / np.where(sizes > least, sizes, np.inf)
