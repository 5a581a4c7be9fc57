"""The cones that CVXPY reduces convex expressions to, in Clarabel's layout."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky


@cache
def _triangle(order: int) -> tuple[Array, Array, Array]:
    rows, columns = np.tril_indices(order)
    return rows, columns, np.where(rows == columns, 1.0, math.sqrt(2))


def pack(matrices: Array) -> Array:
    """Symmetric matrices (..., k, k) as vectors (..., k(k+1)/2) with the same inner products."""
    rows, columns, scale = _triangle(matrices.shape[-1])
    return matrices[..., rows, columns] * scale


def unpack(vectors: Array) -> Array:
    """The inverse of `pack`."""
    order = math.isqrt(2 * vectors.shape[-1])
    rows, columns, scale = _triangle(order)
    matrices = np.empty((*vectors.shape[:-1], order, order))
    matrices[..., rows, columns] = matrices[..., columns, rows] = vectors / scale
    return matrices


def packing(order: int) -> Any:
    """The sparse matrix of `pack`, on flattened matrices. Its transpose is that of `unpack`."""
    from scipy import sparse

    i, j, scale = _triangle(order)
    entries = np.tile(np.arange(len(i)), 2), np.concatenate([i * order + j, j * order + i])
    return sparse.csr_array((np.tile(scale / 2, 2), entries), (len(i), order**2))


@dataclass(frozen=True)
class Cone:
    """A cone of vectors s with `size` entries.

    zero          s = 0
    nonnegative   s ≥ 0
    second_order  ‖s[1:]‖ ≤ s[0]
    psd           unpack(s) ⪰ 0
    exponential   s[1] exp(s[0] / s[1]) ≤ s[2]
    power         |s[-1]| ≤ Π s[i] ^ exponents[i]
    """

    kind: Literal["zero", "nonnegative", "second_order", "psd", "exponential", "power"]
    size: int
    exponents: tuple[float, ...] = ()

    @property
    def order(self) -> int:
        """The number of rows of a semidefinite cone's matrices."""
        return math.isqrt(2 * self.size)

    @property
    def is_polyhedral(self) -> bool:
        return self.kind in ("zero", "nonnegative")

    def violation(self, s: Array) -> float:
        """How far s must move toward the cone's middle to be in it; 0 if it is.

        It is infinite for the cones that are not measured here, which only a user's terms have.
        """
        if not np.isfinite(s).all():
            return math.inf
        match self.kind:
            case "zero":
                return float(np.abs(s).max(initial=0.0))
            case "nonnegative":
                return -float(s.min(initial=0.0))
            case "psd":
                # Cholesky's method errs in proportion to each row, and eigenvalues to the largest.
                if cholesky(matrix := unpack(s)) is not None:
                    return 0.0
                return max(0.0, -float(np.linalg.eigvalsh(matrix)[0]))
        return math.inf


def blocks(cones: Iterable[Cone]) -> Iterator[tuple[Cone, slice]]:
    """Each cone with its rows in a vector that stacks them all."""
    start = 0
    for cone in cones:
        yield cone, slice(start, start + cone.size)
        start += cone.size
