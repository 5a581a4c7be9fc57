"""Sums over all 2ᵖ patterns of p spins, with no design matrix.

Patterns are in the C order of a 2 x ... x 2 table, and level 0 is the spin −1. A set A of items is
the bit mask of the pattern that is high on A, and its monomial is s_A = ∏_{i ∈ A} sᵢ. Since
s_A s_B = s_{A xor B}, one Walsh–Hadamard transform gives all moments and all their covariances.
"""

from functools import cache, reduce

import numpy as np

from cvxgrad.util.aliases import Array

# Items transformed in one matrix product: more cost arithmetic, fewer cost passes over memory.
ITEMS_PER_PASS = 4


def item_masks(p: int) -> Array:
    """The bit mask of each item."""
    return 1 << np.arange(p - 1, -1, -1)


def spins_at(patterns: Array, p: int) -> Array:
    """The (k, p) spins of patterns given by their index."""
    return np.where(patterns[:, None] & item_masks(p), 1.0, -1.0)


def indices(codes: Array) -> Array:
    """The index of each row of (k, p) levels. Any level but 1 counts as low."""
    flat = np.zeros(len(codes), dtype=np.intp)
    for column in codes.T:
        flat = 2 * flat + (column == 1)
    return flat


def moments(table: Array) -> Array:
    """Σₛ table(s) s_A for every mask A."""
    return _transform(table, transpose=False)


def polynomial(masks: Array, coefficients: Array, p: int) -> Array:
    """Σₖ coefficientsₖ s_{masksₖ} at every pattern s."""
    spectrum = np.zeros(2**p)
    spectrum[masks] = coefficients
    return _transform(spectrum, transpose=True)


@cache
def _monomials(items: int, transpose: bool) -> Array:
    """s_A, with patterns down the rows and masks across."""
    matrix = reduce(np.kron, [np.array([[1.0, -1.0], [1.0, 1.0]])] * items)
    return matrix.T.copy() if transpose else matrix


def _transform(values: Array, transpose: bool) -> Array:
    p = values.size.bit_length() - 1
    for done in range(0, p, ITEMS_PER_PASS):
        items = min(ITEMS_PER_PASS, p - done)
        # The leading items are transformed and move to the end, so p of them restore the order.
        values = values.reshape(2**items, -1).T @ _monomials(items, transpose)
    return values.ravel()
