"""Numerical steps that several proximal maps share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxgrad.util.aliases import Array

# This many halvings leave less of an interval than a double resolves.
HALVINGS = 64


def increasing_root(function: Callable[[Array], Array], low: Any, high: Any) -> Array:
    """Entry by entry, where an increasing function crosses 0 between `low` and `high`."""
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        with np.errstate(all="ignore"):
            above = function(middle) > 0
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return (low + high) / 2


def positive_root(v: Array, q: Any) -> Array:
    """The larger root of z² − vz − q for q ≥ 0, in the form that does not cancel."""
    larger = (np.abs(v) + np.sqrt(v**2 + 4 * q)) / 2
    return np.where(v >= 0, larger, q / np.where(v < 0, larger, 1.0))


def onto_simplex(v: Array, total: Any) -> Array:
    """The nearest nonnegative rows that sum to `total`."""
    sums = np.cumsum(np.sort(v, axis=-1)[..., ::-1], axis=-1)
    level = ((sums - total) / np.arange(1, v.shape[-1] + 1)).max(axis=-1, keepdims=True)
    return np.maximum(v - level, 0.0)


def on_eigenvalues(function: Callable[[Array], Array], V: Array) -> Array:
    """The symmetric part of V, with `function` applied to its eigenvalues."""
    values, vectors = np.linalg.eigh((V + V.T) / 2)
    values = function(values)
    kept = vectors[:, values != 0]
    result = (kept * values[values != 0]) @ kept.T
    return (result + result.T) / 2
