"""A quadratic cone program in coordinates in which all its parts have about unit size.

Clarabel scales rows and columns, but cannot undo a curvature that is nearly singular along a
diagonal, as it is for nearly collinear data. Here the variables are whitened, and each cone is
mapped onto itself. The result is dense, so this is for small programs that Clarabel found hard.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from cvxgrad.aliases import Array
from cvxgrad.conic.cones import Cone, pack, unpack

# Eigenvalues below this share of the largest are rounding error.
FLAT = 1e-14

# Rows and auxiliary variables are scaled in turn, which settles in about this many rounds.
ROUNDS = 3


def balance(
    P: Array, q: Array, A: Array, b: Array, cones: Sequence[Cone], least: float
) -> tuple[Array, Array]:
    """T and L for the program in v with x = Tv, whose data are TᵀPT, Tᵀq, LAT and Lb.

    Its multipliers w give y = Lᵀw. Eigenvalues of P's correlations count as at least `least`.
    """
    curved, T, L = P.diagonal() > 0, np.eye(len(q)), np.eye(len(b))
    if curved.any():
        scale = np.sqrt(P.diagonal()[curved])
        values, vectors = np.linalg.eigh(P[np.ix_(curved, curved)] / scale / scale[:, None])
        values[values < FLAT * values[-1]] = 1.0
        T[np.ix_(curved, curved)] = vectors / np.sqrt(np.maximum(values, least)) / scale[:, None]
    ends = np.cumsum([cone.size for cone in cones])[:-1]
    for _ in range(ROUNDS):
        parts = np.split(L @ np.column_stack([A @ T, b]), ends)
        L = block_diag(*map(_automorphism, cones, parts)) @ L
        T[:, ~curved] /= _lengths(np.vstack([L @ A, q]) @ T[:, ~curved], axis=0)
    return T, L


def _automorphism(cone: Cone, rows: Array) -> Array:
    """A map of the cone onto itself that brings these rows nearer to unit size."""
    if cone.kind in ("zero", "nonnegative"):
        return np.diag(1 / _lengths(rows, axis=1))
    if cone.kind != "psd" or not rows.any():
        return np.eye(cone.size) / _lengths(rows.reshape(1, -1), axis=1)
    matrices = unpack(rows.T)
    values, vectors = np.linalg.eigh((matrices @ matrices).sum(axis=0))
    R = (vectors * np.maximum(values, FLAT * values[-1]) ** -0.25) @ vectors.T
    return pack(R @ unpack(np.eye(cone.size)) @ R).T


def _lengths(matrix: Array, axis: int) -> Array:
    lengths = np.linalg.norm(matrix, axis=axis)
    return np.where(lengths > 0, lengths, 1.0)
