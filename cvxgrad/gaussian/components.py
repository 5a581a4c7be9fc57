"""The connected components of a graph on the columns. Importing this module imports numba."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import int32, uint64

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

# Below this many columns, a matrix is worked on whole in less time than it takes to split it.
SMALLEST_BLOCK = 64

# Nor is it split if one block would have more than this share of the columns.
LARGEST_SHARE = 0.9

# Far enough below zero that no count of neighbours lifts it back.
VISITED = -(2**30)


class Components(NamedTuple):
    """Component k is `order[starts[k]:starts[k + 1]]`.

    Column j has `earlier[j]` neighbours before it in `order`: a clique, if the graph is chordal.
    """

    order: Array
    starts: Array
    earlier: Array

    def blocks(self, chosen: Iterable[int]) -> list[Array]:
        """The columns of these components, in sets worth working on alone."""
        p, starts = len(self.order), self.starts.tolist()
        pools: list[list[Array]] = []
        room = 0
        for k in sorted(chosen, key=lambda k: starts[k] - starts[k + 1]):
            size = starts[k + 1] - starts[k]
            if size > LARGEST_SHARE * p:
                return [np.arange(p)]
            if room <= 0:
                pools.append([])
                room = SMALLEST_BLOCK
            pools[-1].append(self.order[starts[k] : starts[k + 1]])
            room -= size
        return [np.sort(np.concatenate(pool)) for pool in pools]


@kernel
def components(linked: Array) -> Components:
    """Search the graph with this symmetric mask, always next where most neighbours are visited.

    This is the maximum cardinality search of Tarjan and Yannakakis. A column's key holds that
    count and its own place, so one vectorised maximum finds the next.
    """
    p = len(linked)
    order, starts, count = np.empty(p, np.int64), np.empty(p + 1, np.int64), 0
    keys, best, earlier = np.empty(p, int32), int32(p - 1), np.empty(p, np.int64)
    for i in range(p):
        keys[i] = p - 1 - i
    for turn in range(p):
        if best < p:
            starts[count] = turn
            count += 1
        j = order[turn] = p - 1 - best % p
        earlier[j], keys[j], best = best // p, VISITED, int32(VISITED)
        for i in range(uint64(p)):
            keys[i] += int32(p) * linked[j, i]
            best = max(best, keys[i])
    starts[count] = p
    return Components(order, starts[: count + 1], earlier)
