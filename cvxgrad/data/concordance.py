"""Σ wₐ w_b sign(xₐ − x_b) sign(yₐ − y_b) over pairs of rows: the sums behind Kendall's tau."""

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel


def concordances(ranks: Array, weights: Array) -> Array:
    """The sums (p, p) for every two columns, from their dense ranks (p, n)."""
    C = np.zeros((len(ranks), len(ranks)))
    for j, column in enumerate(ranks):
        order = np.argsort(column)
        C[j, j:] = C[j:, j] = _by_tree(column, order, ranks[j:], weights[order])
    return C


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
