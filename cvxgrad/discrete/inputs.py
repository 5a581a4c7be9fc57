"""Small conversions that the discrete models share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvxgrad.data.counts import Counts
from cvxgrad.data.levels import Levels
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import as_generator, require_count


def shares_of(counts: Counts) -> Array:
    """Each pattern's share of the sample, as floats however large the counts are."""
    return np.asarray(counts.counts / counts.n, dtype=float)


def cell_label(levels: Sequence[Levels], cell: Array) -> str:
    """A cell in the user's own labels: "(y, n, n)"."""
    return f"({', '.join(str(item[code]) for item, code in zip(levels, cell, strict=True))})"


def number_array(value: Any, name: str, shape: tuple[int, ...] | None = None) -> Array:
    """`value` as a new array of finite floats. Raises `InputError`, which calls it `name`."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers.") from None
    if shape is not None and array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}; got {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds NaN or infinity.")
    return array


def draw(probabilities: Array, n: int, rng: Seed) -> Array:
    """`n` independent indices into `probabilities`."""
    require_count("n", n, least=0)
    return as_generator(rng).choice(len(probabilities), size=n, p=probabilities)
