"""Compiled kernels that grow a decision tree, and send rows down a forest.

A tree is rows of `nodes` (feature, test, next). A row goes to node next + 1 if its code for the
feature is above the test, or for a negative test if it is −1 − test; otherwise to node next.
A leaf has the feature −1, and its next is its index among the leaves.
"""

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel, subroutine


@kernel
def grow(
    codes: Array,
    sizes: Array,
    labelled: Array,
    sums: Array,
    held: Array,
    depth: int,
    least_gain: float,
    fewest: float,
) -> tuple[Array, Array]:
    """The nodes of a greedy tree on the rows not `held` out, and each one's total of `sums`.

    `codes` (n, p) take `sizes` (p,) values. A row of `sums` holds gradients G, as many curvatures
    H, and a count of people. A leaf is worth Σ G² / (H + 1), and has `fewest` people or more.
    """
    most, width = 2 ** (depth + 1), sums.shape[1]
    nodes, levels = np.zeros((most, 3), np.int64), np.zeros(most, np.int64)
    totals = np.zeros((most, width), np.float32)
    histograms = np.empty((len(sizes), sizes.max(), width), np.float32)
    running = np.empty(width, np.float32)
    reached = -held.astype(np.int16)  # Each row's node so far.
    node, count, leaves = 0, 1, 0
    while node < count:
        rows = np.flatnonzero(reached == node)
        for i in rows:
            _add(totals[node], sums[i])
        best, feature, test = least_gain, -1, 0
        if levels[node] < depth and totals[node, -1] >= 2 * fewest:
            for j in range(len(sizes)):
                histograms[j, : sizes[j]] = 0
            for i in rows:
                for j in range(len(sizes)):
                    histogram = histograms[j, codes[i, j]]
                    for c in range(width):
                        histogram[c] += sums[i, c]
            running[:] = 0
            whole = _worth(running, totals[node])
            for j in range(len(sizes)):
                running[:] = 0
                for code in range(sizes[j]):
                    if histograms[j, code, -1] == 0:
                        continue
                    if labelled[j]:
                        running[:] = 0
                    _add(running, histograms[j, code])
                    if min(running[-1], totals[node, -1] - running[-1]) < fewest:
                        continue
                    gain = _worth(running, totals[node]) - whole
                    if gain > best:
                        best, feature, test = gain, j, -1 - code if labelled[j] else code
        nodes[node, 0], nodes[node, 1] = feature, test
        if feature < 0:
            nodes[node, 2] = leaves
            leaves += 1
        else:
            for i in rows:
                reached[i] = count + _goes_right(codes[i, feature], test)
            nodes[node, 2], levels[count : count + 2] = count, levels[node] + 1
            count += 2
        node += 1
    return nodes[:count].copy(), totals[:count]


@kernel
def add_leaves(codes: Array, roots: Array, nodes: Array, leaves: Array, out: Array) -> None:
    """Add to each row of `out` the `leaves` that it reaches from the `roots`."""
    for i in range(len(codes)):
        for node in roots:
            while nodes[node, 0] >= 0:
                node = nodes[node, 2] + _goes_right(codes[i, nodes[node, 0]], nodes[node, 1])
            _add(out[i], leaves[nodes[node, 2]])


@subroutine
def _goes_right(code: int, test: int) -> int:
    return int(code > test if test >= 0 else code == -1 - test)


@subroutine
def _add(total: Array, part: Array) -> None:
    for c in range(len(total)):
        total[c] += part[c]


@subroutine
def _worth(left: Array, total: Array) -> np.float32:
    """The worth of two leaves, one of which has the sums `left`."""
    half, worth, one = len(left) // 2, np.float32(0), np.float32(1)
    for c in range(half):
        G, H = left[c], left[half + c]
        worth += G * G / (H + one) + (total[c] - G) ** 2 / (abs(total[half + c] - H) + one)
    return worth
