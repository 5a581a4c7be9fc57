"""Squared distances as linear forms in the products of a row's entries.

The distances to all the components of a mixture, and all their moments, are then one matrix
product each.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from cvxgrad.gradient.terms.quadratic import upper_triangle
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# exp(−40) is lost beside 1, and stopping there keeps clear of slow subnormal numbers.
NEGLIGIBLE = -40.0
# Rows beyond this are evaluated here, so that their squares stay finite.
FARTHEST = 1e100
# Rows to a block of `products`, which then stays in the cache.
BLOCK_ROWS = 2048
# A search works in single precision while the terms that cancel in a squared distance are below
# this, which leaves it right to about 1e-3. No entry of a row may be larger either.
MAX_SINGLE_TERM = 1e4


def products(rows: Array, dtype: Any = float) -> Array:
    """The upper triangle of (1, x)(1, x)ᵀ for each row x: ((m + 1)(m + 2) / 2, n)."""
    padded = np.ones((rows.shape[1] + 1, len(rows)), dtype)
    padded[1:] = np.clip(rows.T, -FARTHEST, FARTHEST)
    return np.vstack([row * padded[j:] for j, row in enumerate(padded)])


@cache
def places(m: int) -> Array:
    """For each entry of (1, x)(1, x)ᵀ, its index among the `products`."""
    j, k = upper_triangle(m + 1)
    index = np.empty((m + 1, m + 1), dtype=np.intp)
    index[j, k] = index[k, j] = range(len(j))
    return index


def exponentiate(logs: Array) -> tuple[Array, Array]:
    """Overwrite (K, n) `logs` with exp(logs − top), and return each column's sum and top."""
    top = logs.max(axis=0)
    logs -= top
    np.exp(np.maximum(logs, NEGLIGIBLE, out=logs), out=logs)
    return logs.sum(axis=0), top


def log_sum(logs: Array) -> Array:
    """log Σ exp(logs) down each column. It overwrites them."""
    total, top = exponentiate(logs)
    return top + np.log(total)


class Distances(NamedTuple):
    """K squared distances as `forms` in the `products`, and the log det of each scale's root."""

    forms: Array
    log_dets: Array

    @classmethod
    def of(cls, centers: Array, scales: Array) -> "Distances":
        inverse = np.linalg.cholesky(scales)
        # Four times quicker than `inv`. LAPACK would print an error for a matrix of no columns.
        for upper in inverse.mT if inverse.size else ():
            upper[:] = dtrtri(upper, overwrite_c=True)[0]
        affine = np.concatenate([inverse @ -centers[:, :, None], inverse], axis=2)
        j, k = upper_triangle(affine.shape[2])
        forms = (affine.mT @ affine)[:, j, k] * (2 - (j == k))
        return cls(forms, -np.log(inverse.diagonal(0, 1, 2)).sum(axis=1))


class Kernels:
    """The K functions peaks − (df + m)/2 · log(1 + distance² / df), in one precision."""

    def __init__(self, forms: Array, peaks: Array, df: Any, m: int, dtype: Any = float) -> None:
        df = np.asarray(df)[..., None]
        self.forms = (forms / df).astype(dtype, copy=False)
        self.forms[:, 0] += 1
        self.peaks, self.powers = peaks.astype(dtype)[:, None], (-(df + m) / 2).astype(dtype)

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """Their values, and each 1 + distance² / df: both (K, n)."""
        spreads = self.forms @ features
        logs = np.log(np.maximum(spreads, 1, out=spreads))
        logs *= self.powers
        logs += self.peaks
        return logs, spreads


@dataclass(frozen=True, eq=False)
class Blocks:
    """Whitened rows that a search passes over many times, as blocks of `products` and weights.

    `heads` is the share of a person that each row is.
    """

    rows: Array
    weights: Array
    heads: Array

    def suiting(self, forms: Array) -> list[tuple[Array, ...]]:
        """The blocks in single precision if that will do for these forms, or else in double."""
        single = self._moderate and np.abs(forms).max() < MAX_SINGLE_TERM
        return self._single if single else self._double

    def take(self, rows: Array) -> "Blocks":
        return Blocks(self.rows[rows], self.weights[rows], self.heads[rows])

    def leading(self, count: int) -> "Blocks":
        """The first columns only."""
        return Blocks(self.rows[:, :count], self.weights, self.heads)

    @cached_property
    def _moderate(self) -> bool:
        return bool(np.abs(self.rows).max() < MAX_SINGLE_TERM)

    @cached_property
    def _single(self) -> list[tuple[Array, ...]]:
        return self._split(np.float32)

    @cached_property
    def _double(self) -> list[tuple[Array, ...]]:
        return self._split(float)

    def _split(self, dtype: Any) -> list[tuple[Array, ...]]:
        weights, heads = self.weights.astype(dtype), self.heads.astype(dtype)
        parts = tiles(0, len(self.rows), BLOCK_ROWS)
        return [(products(self.rows[s], dtype), weights[s], heads[s]) for s in parts]
