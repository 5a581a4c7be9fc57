"""Square matrices filled by strips of rows. Merely filling a large one at once holds off Ctrl-C."""

from collections.abc import Callable

import numpy as np

from cvxgrad.util.aliases import Array

STRIP = 512  # Rows.


def by_strips(p: int, strip: Callable[[slice], Array]) -> Array:
    """The matrix (p, p) with these rows."""
    if p <= STRIP:
        return strip(slice(None))
    matrix = np.empty((p, p))
    for first in range(0, p, STRIP):
        matrix[first : first + STRIP] = strip(slice(first, first + STRIP))
    return matrix


def copied(S: Array) -> Array:
    """A C-ordered copy of a square matrix."""
    return S.copy() if len(S) <= STRIP else by_strips(len(S), S.__getitem__)
