"""Linear and affine maps that keep dense designs dense and sparse ones sparse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.util.aliases import Array

# Products with a dense block take this many entries at a time, which stay in the cache.
CHUNK = 2**16


@dataclass(frozen=True, eq=False)
class Linear:
    """The matrix  plain + left · blockdiag(blocks) · right,  of which only `blocks` are dense.

    A design X in X @ β is one block, and is never copied. In X @ B it is a block for each column.
    """

    plain: Any
    left: Any = None
    blocks: tuple[Array, ...] = ()
    right: Any = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.plain.shape

    def __matmul__(self, x: Array) -> Array:
        z = self.plain @ x
        if self.blocks:
            u = self.right @ x
            z += self.left @ np.concatenate([D @ u[columns] for D, _, columns in self._placed()])
        return z

    def adjoint(self, y: Array) -> Array:
        """Aᵀy."""
        x = self._transposed[0] @ y
        if self.blocks:
            u = self._transposed[1] @ y
            x += self._transposed[2] @ np.concatenate([u[k] @ D for D, k, _ in self._placed()])
        return x

    def size(self, x: Array) -> Array:
        """|A|x: the size of the terms of Ax."""
        z = abs(self.plain) @ x
        if self.blocks:
            u = abs(self.right) @ x
            inner = [np.abs(D[k]) @ u[own] for D, _, own in self._placed() for k in _chunks(D)]
            z += abs(self.left) @ np.concatenate(inner)
        return z

    def adjoint_size(self, y: Array, power: int = 1) -> Array:
        """|A|ᵀy, with each entry of |A| raised to `power`: the size of the terms of Aᵀy."""
        x = y @ abs(self.plain).power(power)
        if self.blocks:
            u = y @ abs(self.left).power(power)
            inner = [
                sum(u[rows][k] @ np.abs(D[k]) ** power for k in _chunks(D))
                for D, rows, _ in self._placed()
            ]
            x += np.concatenate(inner) @ abs(self.right).power(power)
        return x

    def gram(self, weights: Any) -> Array:
        """AᵀWA as a dense matrix, for a sparse symmetric W or the diagonal of one."""
        diagonal = weights.ndim == 1
        weighted = scale_rows(self.plain, weights) if diagonal else weights @ self.plain
        G = (self._transposed[0] @ weighted).toarray()
        if not self.blocks:
            return G
        inner = np.zeros((self.right.shape[0],) * 2)
        if diagonal and self._squared_left is not None:
            w = self._squared_left @ weights
            for D, rows, own in self._placed():
                inner[own, own] = sum((D[k].T * w[rows][k]) @ D[k] for k in _chunks(D))
        else:
            W = self._transposed[1] @ (sparse.diags_array(weights) if diagonal else weights)
            W = W @ self.left
            for (D, rows, own), (E, others, theirs) in product(self._placed(), repeat=2):
                if own.start <= theirs.start:
                    inner[own, theirs] = D.T @ (W[rows, others] @ E)
                    inner[theirs, own] = inner[own, theirs].T
        if weighted.nnz:
            across = (self._transposed[1] @ weighted).T.tocsc()
            mixed = np.hstack([across[:, rows] @ D for D, rows, _ in self._placed()]) @ self.right
            G += mixed + mixed.T
        return G + self._transposed[2] @ (self._transposed[2] @ inner).T

    def tocsr(self) -> Any:
        """The whole matrix, in sparse form."""
        if not self.blocks:
            return self.plain
        left = self.left.tocsc()
        parts = [
            left[:, rows] @ (D if self.shape[0] <= len(D) else sparse.csr_array(D))
            for D, rows, _ in self._placed()
        ]
        parts = [sparse.csr_array(part) for part in parts]
        return self.plain + sparse.hstack(parts, format="csr") @ self.right

    def after(self, inner: "Linear") -> "Linear":
        """This map applied to the result of `inner`."""
        if self.blocks:
            M = inner.tocsr()
            return Linear(self.plain @ M, self.left, self.blocks, self.right @ M)
        if not inner.blocks:
            return Linear(self.plain @ inner.plain)
        both = replace(inner, plain=self.plain @ inner.plain, left=self.plain @ inner.left)
        # Sums over a block's rows are few, and would fill the middle matrix of `gram`.
        summed = np.diff(both.left.indptr).max(initial=0) > 2 * len(both.blocks)
        return Linear(both.tocsr()) if summed else both

    def __add__(self, other: "Linear") -> "Linear":
        plain = self.plain + other.plain
        if not (self.blocks and other.blocks):
            return replace(self if self.blocks else other, plain=plain)
        left = sparse.hstack([self.left, other.left], format="csr")
        right = sparse.vstack([self.right, other.right], format="csr")
        return Linear(plain, left, self.blocks + other.blocks, right)

    def widened(self, columns: int) -> "Linear":
        """The same map of a longer vector."""
        if columns == self.shape[1]:
            return self
        right = _widened(self.right, columns) if self.blocks else None
        return replace(self, plain=_widened(self.plain, columns), right=right)

    def _placed(self) -> Iterator[tuple[Array, slice, slice]]:
        """Each block with its rows and columns in blockdiag(blocks)."""
        row = column = 0
        for D in self.blocks:
            yield D, slice(row, row + D.shape[0]), slice(column, column + D.shape[1])
            row, column = row + D.shape[0], column + D.shape[1]

    @cached_property
    def _transposed(self) -> list[Any]:
        return [M.T.tocsr() for M in (self.plain, self.left, self.right) if M is not None]

    @cached_property
    def _squared_left(self) -> Any:
        """What takes w to the diagonal of leftᵀ diag(w) left, if that matrix is diagonal."""
        return self._transposed[1].power(2) if np.diff(self.left.indptr).max() <= 1 else None


@dataclass(frozen=True, eq=False)
class Affine:
    """x ↦ Ax + b, an array in the shape of b. The rows of A follow numpy's order."""

    A: Linear
    b: Array

    def __call__(self, x: Array) -> Array:
        return (self.A @ x).reshape(self.b.shape) + self.b

    def __add__(self, other: "Affine") -> "Affine":
        return Affine(self.A + other.A, self.b + other.b)

    def mapped(self, M: Linear, shape: tuple[int, ...]) -> "Affine":
        """M applied to the result, in a new shape."""
        return Affine(M.after(self.A), (M @ self.b.ravel()).reshape(shape))

    def taken(self, index: Array, factor: Any = 1.0) -> "Affine":
        """The entries at the flat positions `index`, in its shape, times `factor`."""
        return self.mapped(selection(index, self.b.size, factor), index.shape)

    def times(self, factor: Any) -> "Affine":
        return self.taken(positions(self.b.shape), factor)

    def reshaped(self, *shape: int) -> "Affine":
        return Affine(self.A, self.b.reshape(shape))

    def shifted(self, offset: Any) -> "Affine":
        return Affine(self.A, self.b + offset)

    def widened(self, columns: int) -> "Affine":
        return Affine(self.A.widened(columns), self.b)

    def size(self, units: Array) -> Array:
        """|A| units + |b|: the size of each entry's terms, where x has entries of size `units`."""
        return self.A.size(units).reshape(self.b.shape) + np.abs(self.b)


def positions(shape: tuple[int, ...]) -> Array:
    """The flat position of each entry of an array."""
    return np.arange(int(np.prod(shape))).reshape(shape)


def selection(index: Array, columns: int, factor: Any = 1.0) -> Linear:
    """x ↦ factor · x[index], where an index of −1 gives 0."""
    factors = np.broadcast_to(np.asarray(factor, dtype=float), np.shape(index)).ravel()
    index = np.ravel(index)
    kept = (index >= 0) & (factors != 0)
    starts = np.concatenate([[0], np.cumsum(kept)])
    return Linear(sparse.csr_array((factors[kept], index[kept], starts), (len(index), columns)))


def side_by_side(parts: Sequence[Affine]) -> Affine:
    """Maps with values (k, mᵢ), as one with values (k, Σ mᵢ)."""
    width, start, placed = sum(part.b.shape[1] for part in parts), 0, []
    for part in parts:
        index = np.full((len(part.b), width), -1)
        index[:, start : start + part.b.shape[1]] = positions(part.b.shape)
        start += part.b.shape[1]
        placed.append(part.taken(index))
    return sum(placed[1:], placed[0])


def stacked(parts: Sequence[Affine]) -> Affine:
    """The maps' flattened values, one after another, with a sparse matrix."""
    A = sparse.vstack([part.A.tocsr() for part in parts], format="csr")
    return Affine(Linear(A), np.concatenate([part.b.ravel() for part in parts]))


def scale_rows(M: Any, factors: Array) -> Any:
    """diag(factors) M, for a CSR matrix M."""
    data = M.data * np.repeat(factors, np.diff(M.indptr))
    return sparse.csr_array((data, M.indices, M.indptr), M.shape)


def _widened(M: Any, columns: int) -> Any:
    return sparse.csr_array((M.data, M.indices, M.indptr), (M.shape[0], columns))


def _chunks(D: Array) -> Iterator[slice]:
    rows = max(CHUNK // D.shape[1], 256)
    return (slice(start, start + rows) for start in range(0, len(D), rows))
