"""Where the Cholesky factor of a sparse matrix has entries, found before any is computed.

SuperLU orders the columns. In each component the factor starts sparse and may end in a dense
*core*, as it does on a random graph. The sparse columns are stored by their rows, and each core as
a square matrix for LAPACK.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from cvxgrad.gaussian.components import components
from cvxgrad.gaussian.limits import MAX_DENSE
from cvxgrad.gaussian.linalg import among, edges_of
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel, subroutine

# A core starts at a column with more entries than this, and than this share of the rows below it.
# From there on, LAPACK's speed makes up for the zeros that it multiplies.
LEAST_CORE, CORE_SHARE = 24, 1 / 8


class Pattern(NamedTuple):
    """Column k of the factor is the matrix's `order[k]`, whose component ends at `ends[k]`.

    Its diagonal entry is stored at `starts[k]`, and those below follow it. A sparse column has
    `sizes[k]` entries, in the increasing `rows` at the same places. A column of a core has size 0.
    """

    order: Array
    ends: Array
    starts: Array
    sizes: Array
    rows: Array

    @property
    def ranks(self) -> Array:
        """The inverse of `order`."""
        ranks = np.empty_like(self.order)
        ranks[self.order] = np.arange(len(ranks))
        return ranks

    @property
    def cores(self) -> list[tuple[int, int]]:
        """The first column and the end of each core."""
        dense = np.flatnonzero(self.sizes == 0)
        ends, firsts = np.unique(self.ends[dense], return_index=True)
        return list(zip(dense[firsts].tolist(), ends.tolist(), strict=True))

    @property
    def largest_core(self) -> int:
        return max((end - first for first, end in self.cores), default=0)

    @property
    def counts(self) -> Array:
        """The number of entries in each column, in the matrix's order."""
        below = self.ends - np.arange(len(self.ends))
        return np.where(self.sizes, self.sizes, below)[self.ranks]

    def places(self, i: Array, j: Array) -> Array:
        """Where the entries (i, j) of the matrix are stored."""
        ranks = self.ranks
        return _places(self, np.maximum(ranks[i], ranks[j]), np.minimum(ranks[i], ranks[j]))


def analyse(graph: Any) -> Pattern:
    """The pattern for a matrix with the entries of a symmetric CSR mask, its diagonal included.

    Minimum degree gives the sparser factor, but is slow where a large core is inevitable.
    """
    rough = rough_pattern(graph)
    core, longest = rough.largest_core, np.bincount(rough.ends).max()
    is_sparse = rough.counts.sum() < 1.2 * (len(rough.order) + graph.nnz) / 2
    if is_sparse or core > min(2 * MAX_DENSE, 0.7 * longest):
        return rough
    return rough_pattern(graph, "MMD_AT_PLUS_A")


def rough_pattern(graph: Any, ordering: str = "COLAMD") -> Pattern:
    """As `analyse`, by default from a quick ordering whose cores may be twice as large."""
    p = graph.shape[0]
    dominant = sparse.csc_array(graph + 1e3 * p * sparse.eye_array(p))
    # scipy orders only in order to factorise. This incomplete factor drops all but its diagonal.
    options = {"SymmetricMode": True, "DiagPivotThresh": 0.0}
    ranks = spilu(dominant, 1.0, 1.0, permc_spec=ordering, options=options).perm_c
    labels = components(p, *edges_of(graph))
    order = np.lexsort((ranks, labels))
    ends = np.cumsum(np.bincount(labels))[labels[order]]
    permuted = among(dominant, order)
    links = permuted.indptr.astype(np.int64), permuted.indices.astype(np.int64)
    return Pattern(order, ends, *_fill_in(*links, ends))


@kernel
def _fill_in(pointers: Array, neighbours: Array, ends: Array) -> tuple[Array, Array, Array]:
    """Each column has the rows of its later neighbours, and those of its children.

    A column's parent is its first row below the diagonal.
    """
    p = len(ends)
    starts, sizes = np.zeros(p, np.int64), np.zeros(p, np.int64)
    child, sibling, seen = np.full(p, -1), np.full(p, -1), np.full(p, -1)
    rows, used, k = np.empty(4 * p, np.int32), 0, 0
    while k < p:
        if used + p > len(rows):
            rows = np.concatenate((rows, rows))
        column, size = rows[used:], 1
        column[0], below = k, child[k]
        while below >= 0:
            for m in range(starts[below] + 2, starts[below] + sizes[below]):
                size = _insert(column, size, np.int64(rows[m]), seen)
            below = sibling[below]
        for m in range(pointers[k], pointers[k + 1]):
            if neighbours[m] > k:
                size = _insert(column, size, neighbours[m], seen)
        if size > max(LEAST_CORE, CORE_SHARE * (ends[k] - k)):
            k = ends[k]
            continue
        if size > 1:
            sibling[k], child[column[1]] = child[column[1]], k
        starts[k], sizes[k] = used, size
        used += size
        k += 1
    place, width = used, 0
    for k in range(p):
        if sizes[k] == 0:
            width = width or ends[k] - k
            starts[k] = place
            place += width + 1
            if k + 1 == ends[k]:
                place, width = starts[k] + 1, 0
    return starts, sizes, rows[:used].copy()


@subroutine
def _insert(column: Array, size: int, row: int, seen: Array) -> int:
    """Put `row` in its place in the increasing `column`, unless it is there. Returns the size."""
    if seen[row] == column[0]:
        return size
    seen[row], m = column[0], size
    while column[m - 1] > row:
        column[m] = column[m - 1]
        m -= 1
    column[m] = row
    return size + 1


@subroutine
def place_of(pattern: Pattern, row: int, column: int, after: int) -> int:
    """Where an entry of the factor is stored, given a place in its column that is not beyond it."""
    if pattern.sizes[column] == 0:
        return pattern.starts[column] + row - column
    while pattern.rows[after] < row:
        after += 1
    return after


@kernel
def _places(pattern: Pattern, rows: Array, columns: Array) -> Array:
    places = np.empty(len(rows), np.int64)
    for m in range(len(rows)):
        places[m] = place_of(pattern, rows[m], columns[m], pattern.starts[columns[m]])
    return places
