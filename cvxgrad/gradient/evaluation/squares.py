"""The costliest sum in the curvature of many ridge atoms on many columns, compiled."""

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

# The vectors of this many rows stay in the cache.
BATCH = 8


def squares_by_row(W: Array, root: Array, c: Array) -> Array:
    """Σᵢ cᵣᵢ cₛᵢ (vᵣᵢᵀvₛᵢ)², for vᵣᵢ = rootᵢ wᵣ. W is (R, m), root (m, m, n), and c (R, n)."""
    count, (atoms, entries) = len(W), -np.array(W.shape) % 4
    W, c = np.pad(W, [(0, atoms), (0, 0)]), np.pad(c, [(0, atoms), (0, 0)]).T.copy()
    root = np.pad(root, [(0, entries), (0, 0), (0, 0)]).transpose(2, 0, 1).copy()
    total = np.zeros((len(W), len(W)))
    for first in range(0, len(c), BATCH):
        rows = slice(first, first + BATCH)
        V = root[rows].reshape(-1, W.shape[1]) @ W.T
        _add_lower_triangle(V.reshape(-1, root.shape[1], len(W)), c[rows], total)
    total = total[:count, :count]
    return np.tril(total) + np.tril(total, -1).T


@kernel
def _add_lower_triangle(V: Array, c: Array, total: Array) -> None:
    """Four atoms and four entries at a time, which stay in registers. V is (n, m, R)."""
    n, m, count = V.shape
    products = np.zeros((4, count))
    for top in range(0, count, 4):
        for i in range(n):
            for j in range(0, m, 4):
                first, second = _four(V, i, j, top), _four(V, i, j, top + 1)
                third, fourth = _four(V, i, j, top + 2), _four(V, i, j, top + 3)
                for s in range(top + 4):
                    other = _four(V, i, j, s)
                    products[0, s] += _dot(first, other)
                    products[1, s] += _dot(second, other)
                    products[2, s] += _dot(third, other)
                    products[3, s] += _dot(fourth, other)
            for r in range(4):
                own = c[i, top + r]
                for s in range(top + 4):
                    total[top + r, s] += own * c[i, s] * products[r, s] * products[r, s]
                    products[r, s] = 0.0


@kernel
def _four(V: Array, i: int, j: int, s: int) -> tuple[float, ...]:
    return V[i, j, s], V[i, j + 1, s], V[i, j + 2, s], V[i, j + 3, s]


@kernel
def _dot(a: tuple[float, ...], b: tuple[float, ...]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]
