"""The connected components of a graph on the columns. Importing this module imports numba.

Where Wᵢⱼ = 0 is within the bounds for all pairs across two sets of columns, the optimal K is block
diagonal. So a problem splits over the components of the pairs whose bounds exclude zero.
"""

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel, subroutine

# Smaller components are solved together, since a call costs more than their arithmetic.
SMALLEST_BLOCK = 64


@subroutine
def join(parents: Array, a: int, b: int) -> bool:
    """Merge the sets of a and b, under their first column. False if they were one already."""
    while parents[a] != a:
        parents[a] = parents[parents[a]]
        a = parents[a]
    while parents[b] != b:
        parents[b] = parents[parents[b]]
        b = parents[b]
    parents[max(a, b)] = min(a, b)
    return a != b


@kernel
def components(p: int, i: Array, j: Array) -> Array:
    """For each of p columns, the first column of its component in the graph of the pairs i, j."""
    labels = np.arange(p)
    for k in range(len(i)):
        if labels[i[k]] != labels[j[k]]:
            join(labels, i[k], j[k])
    for a in range(p):
        labels[a] = labels[labels[a]]
    return labels


def blocks(labels: Array, chosen: Array) -> list[Array]:
    """The `chosen` columns (a mask) in blocks of whole components, the largest first."""
    columns, sizes = np.flatnonzero(chosen), np.bincount(labels)
    columns = columns[np.lexsort((labels[columns], -sizes[labels[columns]]))]
    found, first = [], 0
    for end in (np.flatnonzero(np.diff(labels[columns])) + 1).tolist():
        if min(end - first, 2 * (len(columns) - end)) >= SMALLEST_BLOCK:
            found.append(np.sort(columns[first:end]))
            first = end
    return [*found, np.sort(columns[first:])] if len(columns) else []
