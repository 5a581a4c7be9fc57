"""The cones that CVXPY reduces convex expressions to, in Clarabel's layout."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky

# The shifts tried for cones that have no formula for the distance to them.
SHIFTS = np.concatenate([[0.0], np.logspace(-16, 16, 129)])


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

    def violation(self, s: Array) -> float:
        """How far s must move toward the cone's middle to be in it; 0 if it is."""
        if not np.isfinite(s).all():
            return math.inf
        match self.kind:
            case "zero":
                return float(np.abs(s).max(initial=0.0))
            case "nonnegative":
                return -float(s.min(initial=0.0))
            case "second_order":
                return max(0.0, float(np.linalg.norm(s[1:]) - s[0]))
            case "psd":
                # Cholesky's method errs in proportion to each row, and eigenvalues to the largest.
                if cholesky(matrix := unpack(s)) is not None:
                    return 0.0
                return max(0.0, -float(np.linalg.eigvalsh(matrix)[0]))
        with np.errstate(all="ignore"):
            if self.kind == "exponential":
                x, y, z = s[0] - SHIFTS, s[1] + SHIFTS, s[2] + SHIFTS
                inside = (y > 0) & (x <= y * np.log(z / y))
            else:
                bases = s[:-1] + SHIFTS[:, None]
                inside = np.prod(bases ** np.array(self.exponents), axis=1) >= abs(s[-1])
        return float(SHIFTS[inside].min(initial=math.inf))

    def from_dual(self, y: Any) -> Any:
        """An array or an expression under the linear map from the dual cone onto this one."""
        if self.kind == "exponential":
            return np.array([[0, -1, 0], [-1, 0, 0], [0, 0, math.e]]) @ y
        if self.kind == "power":
            return np.diag(1 / np.array([*self.exponents, 1.0])) @ y
        return y

    def dual_violation(self, y: Array) -> float:
        """`violation` for the dual cone. That of the zero cone holds every vector."""
        return 0.0 if self.kind == "zero" else self.violation(self.from_dual(y))


def blocks(cones: Iterable[Cone]) -> Iterator[tuple[Cone, slice]]:
    """Each cone with its rows in a vector that stacks them all."""
    start = 0
    for cone in cones:
        yield cone, slice(start, start + cone.size)
        start += cone.size
