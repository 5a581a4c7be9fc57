"""The compiled kernel behind Kendall's tau."""

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.compiled import kernel

BITS = 4  # A node of 16 children is updated by a few vector instructions, with no branch.
WIDTH = 1 << BITS
SIGNS = np.sign(np.arange(WIDTH) - np.arange(WIDTH)[:, None]).astype(float)


@kernel
def concordances(ranks: Array, order: Array, weights: Array) -> Array:
    """Σ wₐ w_b sign(xₐ − x_b) sign(yₐ − y_b) over pairs, for x = ranks[0] and each y in ranks.

    `order` sorts x, and `weights` are in that order. Rows enter a tree over the digits of y once
    their x is passed; the entries on the path to a rank r then add up to Σ w_b sign(r − y_b).
    """
    n = len(order)
    depth = 1
    while 1 << (BITS * depth) < n:
        depth += 1
    tree = np.zeros((depth, n // WIDTH + 1, WIDTH))
    x = ranks[0][order]
    totals = np.zeros(len(ranks))
    for column in range(len(ranks)):
        y = ranks[column][order]
        tree[:] = 0.0
        entered, total = 0, 0.0
        for a in range(n):
            while x[entered] < x[a]:
                weight = weights[entered]
                for level in range(depth):
                    digits = y[entered] >> (BITS * level)
                    node, signs = tree[level, digits >> BITS], SIGNS[digits & (WIDTH - 1)]
                    for child in range(WIDTH):
                        node[child] += weight * signs[child]
                entered += 1
            for level in range(depth):
                digits = y[a] >> (BITS * level)
                total += weights[a] * tree[level, digits >> BITS, digits & (WIDTH - 1)]
        totals[column] = total
    return totals
