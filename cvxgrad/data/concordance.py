"""Σ wₐ w_b sign(xₐ − x_b) sign(yₐ − y_b) over pairs of rows: the sums behind Kendall's tau."""

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

# Comparing all pairs of rows, 64 to a word, beats n log n steps up to this many rows; and up to
# this many for each column, since the bits of a column must first be made.
MAX_COMPARED_ROWS, ROWS_PER_COLUMN = 4000, 20
# Pairs of rows whose bits are held at once, and the columns whose bits then fit in the first cache.
PAIRS, CACHED = 2**14, 6


def concordances(ranks: Array, weights: Array | None) -> Array:
    """The sums (p, p) for every two columns, from their dense ranks (p, n)."""
    p, n = ranks.shape
    C = np.zeros((p, p))
    if weights is None and n <= min(MAX_COMPARED_ROWS, ROWS_PER_COLUMN * p):
        short, groups = ranks.astype(np.int16), n * n // (2 * PAIRS) + 1
        for first in range(1, min(groups + 1, n)):
            rises, falls = (_rises(each, range(first, n, groups)) for each in (short, -short))
            _by_bits(rises, falls, C)
        return C
    counts = np.ones(n) if weights is None else weights
    for j in range(p):
        order = np.argsort(ranks[j])
        C[j, j:] = C[j:, j] = _by_tree(ranks[j], order, ranks[j:], counts[order])
    return C


def _rises(ranks: Array, lags: range) -> Array:
    """Words (p, ·) with a bit for each two rows at these lags, set where the column rises."""
    bits = np.hstack([np.packbits(ranks[:, lag:] > ranks[:, :-lag], axis=1) for lag in lags])
    return np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.uint64)


@kernel
def _by_bits(rises: Array, falls: Array, C: Array) -> None:
    """Add these pairs' share to the entries (j, k) and (k, j), for k ≥ j."""
    for first in range(0, len(C), CACHED):
        for k in range(first, len(C)):
            for j in range(first, min(first + CACHED, k + 1)):
                total = 0
                for i in range(rises.shape[1]):
                    total += _ones((rises[j, i] & rises[k, i]) | (falls[j, i] & falls[k, i]))
                    total -= _ones((rises[j, i] & falls[k, i]) | (falls[j, i] & rises[k, i]))
                C[j, k] = C[k, j] = C[j, k] + total


@kernel
def _ones(word: np.uint64) -> np.int64:
    """The number of bits set. The compiler knows this formula, and makes it one instruction."""
    u = np.uint64
    word -= (word >> u(1)) & u(0x5555555555555555)
    word = (word & u(0x3333333333333333)) + ((word >> u(2)) & u(0x3333333333333333))
    word = (word + (word >> u(4))) & u(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * u(0x0101010101010101)) >> u(56))


@kernel
def _by_tree(x: Array, order: Array, ranks: Array, weights: Array) -> Array:
    """The sums for x and each y in `ranks`.

    `order` sorts x, and `weights` are in that order. Once its x is passed, a row's weight goes
    into a binary tree over y. Each node holds its sibling's weight, negated if the sibling is the
    higher, so the nodes from a leaf r to the root add up to Σ w_b sign(r − y_b).
    """
    n, one = len(order), np.uint64(1)  # Unsigned indices need no check for wrapping.
    leaves = 1
    while leaves < n:
        leaves *= 2
    tree = np.zeros(2 * leaves)
    x = x[order]
    totals = np.zeros(len(ranks))
    for column in range(len(ranks)):
        y = ranks[column][order] + leaves
        tree[:] = 0.0
        entered = 0
        for a in range(n):
            while x[entered] < x[a]:
                node, weight = np.uint64(y[entered]), weights[entered]
                while node > one:
                    tree[node ^ one] += -weight if node & one else weight
                    node >>= one
                entered += 1
            node, below = np.uint64(y[a]), 0.0
            while node > one:
                below += tree[node]
                node >>= one
            totals[column] += weights[a] * below
    return totals
