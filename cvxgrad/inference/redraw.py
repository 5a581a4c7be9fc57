"""New data like the given data: rows and counts with replacement, a covariance from a Wishart."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.counts import Counts
from cvxgrad.data.covariance import Covariance
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_rows
from cvxgrad.util.dense import eigh, gram, product

# numpy's multinomial counts in 64-bit integers.
MAX_ROWS = 2**62


def redrawer(data: Table | Counts | Covariance) -> Callable[[np.random.Generator], Any]:
    """A function that draws one bootstrap sample, of the same type and size as `data`."""
    n = require_rows("Resampling", data.n)
    if n > MAX_ROWS:
        raise InputError(f"The data stands for {n:g} rows, and at most 2^62 can be resampled.")
    if isinstance(data, Covariance):
        eigenvalues, vectors = eigh(data.correlation())
        root = data.scale[:, None] * vectors * np.sqrt(eigenvalues.clip(0))
        return partial(_redraw_covariance, data, root, n)
    if isinstance(data, Counts):
        return partial(_redraw_counts, data)
    return partial(_redraw_rows, data)


def scatter(root: Array, degrees: float, rng: np.random.Generator) -> Array:
    """The sum of xxᵀ over `degrees` draws of N(0, root rootᵀ), by Bartlett's decomposition."""
    p = len(root)
    rank = min(p, int(np.ceil(degrees)))
    triangle = np.tril(rng.standard_normal((p, rank)), -1)
    np.fill_diagonal(triangle, np.sqrt(rng.chisquare(degrees - np.arange(rank))))
    return gram(product(root, triangle).T)


def _redraw_covariance(
    data: Covariance, root: Array, n: float, rng: np.random.Generator
) -> Covariance:
    S = scatter(root, n - 1, rng) / n
    mean = None if data.mean is None else data.mean + root @ rng.normal(size=data.p) / np.sqrt(n)
    return Covariance.unchecked(S, n, data.names, mean)


def _redraw_rows(table: Table, rng: np.random.Generator) -> Table:
    if table.weights is None:
        return table.take(rng.integers(len(table), size=len(table)))
    weights = _multinomial(table.weights, rng)
    return replace(table, weights=weights.astype(float)).take(weights > 0)


def _redraw_counts(counts: Counts, rng: np.random.Generator) -> Counts:
    cells = _multinomial(counts.counts.astype(float), rng)
    return replace(counts, cells=cells[cells > 0], codes=counts.patterns[cells > 0])


def _multinomial(frequencies: Array, rng: np.random.Generator) -> Array:
    total = frequencies.sum()
    return rng.multinomial(round(total), frequencies / total)
