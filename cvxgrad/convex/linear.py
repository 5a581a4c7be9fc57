"""Linear and affine maps that keep dense designs dense and sparse ones sparse."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from operator import matmul
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import TILE, tiles

# Products with a dense block take this many entries at a time, which stay in the cache.
CHUNK = 2**16

# With at most this many entries, scipy's overhead would be most of the work on a matrix.
SMALL = 2**13

# A sum that is below this share of its terms is their rounding.
CANCELLED = 1e-14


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

    @cached_property
    def T(self) -> "Linear":
        if not self.blocks:
            return Linear(self.plain.T)
        return Linear(self.plain.T, self.right.T, tuple(D.T for D in self.blocks), self.left.T)

    def __matmul__(self, x: Array) -> Array:
        return self._times(x, matmul)

    def adjoint(self, y: Array) -> Array:
        """Aᵀy."""
        return self.T @ y

    def size(self, x: Array, power: int = 1) -> Array:
        """|A|x, with each entry of |A| raised to `power`: the size of the terms of Ax."""
        times = partial(_size_times, power)
        return self._times(x, times) if self._small is None else times(self._small, x)

    def adjoint_size(self, y: Array, power: int = 1) -> Array:
        return self.T.size(y, power)

    def _times(self, x: Array, times: Callable[[Any, Array], Array]) -> Array:
        z = times(self.plain, x)
        if self.blocks:
            u = times(self.right, x)
            z += times(self.left, np.concatenate([times(D, u[k]) for D, _, k in self._placed()]))
        return z

    def gram(self, weights: Any) -> Array:
        """AᵀWA as a dense matrix, for a sparse symmetric W or the diagonal of one."""
        diagonal = weights.ndim == 1
        if (A := self._small) is not None:
            return (A.T * weights) @ A if diagonal else A.T @ (weights @ A)
        G, T = np.zeros((self.shape[1],) * 2), self.T
        if self.blocks:
            G += T.left @ (T.left @ self._inner_gram(weights)).T
        if self.plain.nnz:
            weighted = scale_rows(self.plain, weights) if diagonal else weights @ self.plain
            G += (T.plain @ weighted).toarray()
            if self.blocks:
                across = weighted.T @ self.left
                mixed = T.left @ np.hstack([across[:, rows] @ D for D, rows, _ in self._placed()]).T
                G += mixed + mixed.T
        return G

    def _inner_gram(self, weights: Any) -> Array:
        """The gram of left · blockdiag(blocks)."""
        inner = np.zeros((self.right.shape[0],) * 2)
        if weights.ndim == 1 and self._squared_left is not None:
            w = self._squared_left @ weights
            for D, rows, own in self._placed():
                inner[own, own] = sum((D[k].T * w[rows][k]) @ D[k] for k in _chunks(D))
            return inner
        W = sparse.diags_array(weights) if weights.ndim == 1 else weights
        W = self.T.right.tocsr() @ W @ self.left
        for (D, rows, own), (E, others, theirs) in product(self._placed(), repeat=2):
            if own.start <= theirs.start:
                inner[own, theirs] = D.T @ (W[rows, others] @ E)
                inner[theirs, own] = inner[own, theirs].T
        return inner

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
        if not (other.blocks or other.plain.nnz):
            return self
        plain = self.plain + other.plain
        if not (self.blocks and other.blocks):
            return replace(self if self.blocks else other, plain=plain)
        left = sparse.hstack([self.left, other.left], format="csr")
        right = sparse.vstack([self.right, other.right], format="csr")
        return Linear(plain, left, self.blocks + other.blocks, right)

    def _placed(self) -> Iterator[tuple[Array, slice, slice]]:
        """Each block with its rows and columns in blockdiag(blocks)."""
        row = column = 0
        for D in self.blocks:
            yield D, slice(row, row + D.shape[0]), slice(column, column + D.shape[1])
            row, column = row + D.shape[0], column + D.shape[1]

    @cached_property
    def _small(self) -> Array | None:
        return self.tocsr().toarray() if self.shape[0] * self.shape[1] <= SMALL else None

    @cached_property
    def _squared_left(self) -> Any:
        """What takes w to the diagonal of leftᵀ diag(w) left, if that matrix is diagonal."""
        return self.T.right**2 if np.diff(self.left.indptr).max() <= 1 else None


@dataclass(frozen=True, eq=False)
class Affine:
    """x ↦ Ax + b, an array in the shape of b. The rows of A follow numpy's order."""

    A: Linear
    b: Array

    def __call__(self, x: Array) -> Array:
        return (self.A @ x).reshape(self.b.shape) + self.b

    def __add__(self, other: "Affine") -> "Affine":
        return Affine(self.A + other.A, np.asarray(self.b + other.b))

    def mapped(self, M: Linear, shape: tuple[int, ...]) -> "Affine":
        """M applied to the result, in a new shape."""
        b = M @ self.b.ravel() if self.b.any() else np.zeros(M.shape[0])
        return Affine(M.after(self.A), b.reshape(shape))

    def taken(self, index: Array, factor: Any = 1.0) -> "Affine":
        """The entries at the flat positions `index`, in its shape, times `factor`."""
        return self.mapped(selection(index, self.b.size, factor), np.shape(index))

    def times(self, factor: Any) -> "Affine":
        if np.isscalar(factor) and factor == 1:
            return self
        A, rows = self.A, np.broadcast_to(factor, self.b.shape).ravel()
        left = scale_rows(A.left, rows) if A.blocks else None
        scaled = replace(A, plain=scale_rows(A.plain, rows), left=left)
        return Affine(scaled, np.asarray(self.b * factor))

    def reshaped(self, *shape: int) -> "Affine":
        return Affine(self.A, self.b.reshape(shape))

    def shifted(self, offset: Any) -> "Affine":
        return Affine(self.A, np.asarray(self.b + offset))

    def widened(self, columns: int) -> "Affine":
        """The same map of a longer vector."""
        if columns == self.A.shape[1]:
            return self
        return Affine(self.A.after(selection(np.arange(self.A.shape[1]), columns)), self.b)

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


def stacked(parts: Sequence[Affine]) -> Affine:
    """The maps' flattened values, one after another, with a sparse matrix."""
    A = sparse.vstack([part.A.tocsr() for part in parts], format="csr")
    return Affine(Linear(A), np.concatenate([part.b.ravel() for part in parts]))


def with_auxiliaries(z: Affine, count: int, start: int) -> Affine:
    """x ↦ (z(x), x[start : start + count])."""
    if not count:
        return z
    t = selection(np.arange(start, start + count), start + count)
    return stacked([z.widened(start + count), Affine(t, np.zeros(count))])


def exact_product(A: Any, B: Any, offset: Any = 0.0) -> Any:
    """AB + offset, with exact zeros where its terms cancel to rounding.

    A cone form may say that a symmetric matrix equals its transpose. What rounding leaves of such
    a row would be scaled up into a constraint that nobody wrote.
    """
    if not sparse.issparse(B):
        product = A @ B + offset
        return product * (np.abs(product) > CANCELLED * (abs(A) @ np.abs(B) + np.abs(offset)))
    product = A @ B
    return sparse.csr_array(product * (abs(product) > CANCELLED * (abs(A) @ abs(B))))


def scale_rows(M: Any, factors: Array) -> Any:
    """diag(factors) M, for a CSR matrix M."""
    data = M.data * np.repeat(factors, np.diff(M.indptr))
    scaled = sparse.csr_array((data, M.indices.copy(), M.indptr.copy()), M.shape)
    if not data.all():
        scaled.eliminate_zeros()
    return scaled


def _size_times(power: int, M: Any, x: Array) -> Array:
    """|M|ᵖx, without a copy of a large dense M."""
    sizes: Any = abs if power == 1 else lambda entries: entries**power
    if sparse.issparse(M) or M.size <= CHUNK:
        return sizes(M) @ x
    if len(M) > len(x):
        return np.concatenate([sizes(M[k]) @ x for k in _chunks(M)])
    return np.sum([sizes(M[:, k]) @ x[k] for k in _chunks(M.T)], axis=0)


def _chunks(D: Array) -> list[slice]:
    return tiles(0, len(D), max(CHUNK // D.shape[1], TILE))
