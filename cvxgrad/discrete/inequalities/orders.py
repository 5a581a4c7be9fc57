"""Orders of the levels that make a set of two-way tables totally positive.

Each 2 x 2 minor that is not zero ties the order of two levels of one variable to the order of two
levels of another. These ties join the pairs of levels into classes that can only be turned round
as a whole. If a table is MTP2 under some orders, then it is under all those that respect the ties
of its two-way margins, because variables that no tie links are independent. So one try decides.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array, csgraph

from cvxgrad.data.levels import Levels
from cvxgrad.discrete.inequalities.minors import Products
from cvxgrad.errors import InputError
from cvxgrad.graphs.verdict import Verdict, Violation
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

# About a gigabyte of ties: two variables of 80 levels each, or 100 variables of 10 levels.
MAX_MINORS = 10_100_000

ORDERS_NOTE = (
    "The witnesses are for orders that suit every pair. If any orders worked, these would."
)


@dataclass(frozen=True)
class TwoWayTables:
    """`table(i, j)` for each of `pairs`. `used` masks each variable's levels that have any mass."""

    used: Sequence[Array]
    pairs: Sequence[tuple[int, int]]
    table: Callable[[int, int], Array]
    tie: float


def signed_verdict(
    check: Callable[[Sequence[Array]], Verdict], levels: Sequence[Levels], tables: TwoWayTables
) -> Verdict:
    """The verdict of `check` under the given orders if they pass, and else under the best ones."""
    orders = [np.arange(len(item)) for item in levels]
    verdict = replace(check(orders), signed=True)
    if not verdict:
        found = _level_orders(tables, verdict.names, levels)
        if isinstance(found, Violation):
            return replace(verdict, violations=(found,), violated=1, smallest_ratio=None, notes=())
        orders, verdict = found, replace(check(found), signed=True)
    if not verdict:
        return replace(verdict, notes=(ORDERS_NOTE, *verdict.notes))
    labels = [tuple(item[k] for k in order) for item, order in zip(levels, orders, strict=True)]
    rises = [
        np.diff(order[used[order]]) > 0 for order, used in zip(orders, tables.used, strict=True)
    ]
    monotone = all(rise.all() or not rise.any() for rise in rises)
    signs = np.array([1 if rise.all() else -1 for rise in rises]) if monotone else None
    return replace(verdict, signs=signs, orders=dict(zip(verdict.names, labels, strict=True)))


def _level_orders(
    tables: TwoWayTables, names: Sequence[Name], levels: Sequence[Levels]
) -> list[Array] | Violation:
    """Each variable's levels from low to high, or two levels that are each forced before the other.

    Every class keeps the given order of its first pair of levels, and unused levels stay put.
    Raises InputError above MAX_MINORS minors.
    """
    shape = [len(item) for item in levels]
    _require_few_minors(shape, tables.pairs)
    # The statement "a comes before b in variable i" is nodes[i][a, b].
    owners = np.repeat(np.arange(len(shape)), np.square(shape))
    blocks = np.split(np.arange(len(owners), dtype=np.int32), np.cumsum(np.square(shape))[:-1])
    nodes = [block.reshape(size, size) for block, size in zip(blocks, shape, strict=True)]
    ties = [_ties(tables.table(i, j), nodes[i], nodes[j], tables.tie) for i, j in tables.pairs]
    ends = np.hstack([np.empty((2, 0), dtype=np.int32), *ties])
    graph = coo_array((np.ones(ends.shape[1], dtype=bool), tuple(ends)), shape=(len(owners),) * 2)
    _, labels = csgraph.connected_components(graph, directed=False)
    first_of_class = np.unique(labels, return_index=True)[1][labels]

    orders = []
    for i, used in enumerate(tables.used):
        first = first_of_class[nodes[i]]
        if (both := np.argwhere(np.triu(first == first.T, k=1))).size:
            a, b = both[0]
            chain = owners[_between(graph, nodes[i][a, b], nodes[i][b, a])]
            others = [names[j] for j in dict.fromkeys(chain) if j != i]
            statement = (
                f"If {levels[i][a]!r} comes before {levels[i][b]!r} in {names[i]!r}, then the odds "
                f"ratios with {listing(others)} force it to come after, and the other way round."
            )
            return Violation((names[i], *others), statement, math.inf)
        order, predecessors = np.arange(shape[i]), (first < first.T)[np.ix_(used, used)].sum(axis=0)
        order[used] = order[used][np.argsort(predecessors, kind="stable")]
        orders.append(order)
    return orders


def _require_few_minors(shape: Sequence[int], pairs: Sequence[tuple[int, int]]) -> None:
    choices = [math.comb(size, 2) for size in shape]
    minors = sum(choices) + sum(choices[i] * choices[j] for i, j in pairs)
    if minors > MAX_MINORS:
        raise InputError(
            f"Ordering these levels takes {minors:,} 2 x 2 minors, and the limit is "
            f"{MAX_MINORS:,}. Merge some levels."
        )


def _ties(table: Array, rows: Array, columns: Array, tie: float) -> Array:
    """(2, k): the statements on `rows` and on `columns` that a table's minors make equivalent."""
    row_pairs, column_pairs = np.triu_indices(len(rows), k=1), np.triu_indices(len(columns), k=1)
    a, b = np.repeat(row_pairs, len(column_pairs[0]), axis=1).astype(np.int32)
    c, d = np.tile(column_pairs, len(row_pairs[0])).astype(np.int32)
    at = np.arange(table.size, dtype=np.int32).reshape(table.shape)
    ratio = Products(table.ravel(), tie).log_ratio(at[a, c], at[b, d], at[a, d], at[b, c])
    c, d = np.where(ratio > 0, (c, d), (d, c))
    forward, reverse = np.array([rows[a, b], columns[c, d]]), np.array([rows[b, a], columns[d, c]])
    return np.hstack([forward[:, ratio != 0], reverse[:, ratio != 0]])


def _between(graph: coo_array, source: int, node: int) -> list[int]:
    """The statements on a shortest chain of ties from `node` to `source`."""
    _, previous = csgraph.breadth_first_order(graph.tocsr(), source, directed=False)
    chain = []
    while (node := previous[node]) != source:
        chain.append(node)
    return chain
