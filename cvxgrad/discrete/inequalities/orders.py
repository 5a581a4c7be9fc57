"""Orders of the levels that make a set of two-way tables totally positive.

Each 2 x 2 minor that is not zero ties the order of two levels of one variable to the order of two
levels of another. These ties join the pairs of levels into classes that can only be turned round
as a whole. If a table is MTP2 under some orders, then it is under all those that respect the ties
of its two-way margins, because variables that no tie links are independent. So one try decides.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgrad.data.levels import Levels
from cvxgrad.discrete.inequalities.minors import Products
from cvxgrad.errors import InputError
from cvxgrad.graphs.verdict import Verdict, Violation
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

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


@dataclass(frozen=True)
class Conflict:
    """Levels `a` and `b` of `variable`, each forced before the other by way of `through`."""

    variable: int
    a: int
    b: int
    through: tuple[int, ...]


def signed_verdict(
    check: Callable[[Sequence[Array]], Verdict], levels: Sequence[Levels], tables: TwoWayTables
) -> Verdict:
    """The verdict of `check` under the given orders if they pass, and else under the best ones."""
    orders = [np.arange(len(item)) for item in levels]
    verdict = replace(check(orders), signed=True)
    if not verdict:
        found = level_orders(tables)
        if isinstance(found, Conflict):
            witness = _witness(found, verdict, levels)
            return replace(
                verdict, violations=(witness,), violated=1, smallest_ratio=None, notes=()
            )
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


def level_orders(tables: TwoWayTables) -> list[Array] | Conflict:
    """Each variable's levels from low to high. Raises InputError above MAX_MINORS minors.

    Every class keeps the given order of its first pair of levels, and unused levels stay put.
    """
    from scipy.sparse import coo_array, csgraph

    shape = [len(used) for used in tables.used]
    _require_few_minors(shape, tables.pairs)
    # The statement "a comes before b in variable i" is node starts[i] + a * shape[i] + b.
    starts = np.append(0, np.cumsum(np.square(shape)))
    ties = [_ties(tables.table(i, j), starts[i], starts[j], tables.tie) for i, j in tables.pairs]
    ends = np.hstack([np.empty((2, 0), dtype=np.int32), *ties])
    graph = coo_array((np.ones(ends.shape[1], dtype=bool), tuple(ends)), shape=(starts[-1],) * 2)
    _, labels = csgraph.connected_components(graph, directed=False)
    first_of_class = np.unique(labels, return_index=True)[1][labels]

    orders = []
    for i, used in enumerate(tables.used):
        first = first_of_class[starts[i] : starts[i + 1]].reshape(shape[i], shape[i])
        if (both := np.argwhere(np.triu(first == first.T, k=1))).size:
            return _conflict(graph, starts, i, *both[0])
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


def _ties(table: Array, row_start: int, column_start: int, tie: float) -> Array:
    """The pairs of statements that the minors of one table make equivalent, as a (2, k) array."""
    rows, columns = table.shape
    row_pairs, column_pairs = np.triu_indices(rows, k=1), np.triu_indices(columns, k=1)
    a, b = np.repeat(row_pairs, len(column_pairs[0]), axis=1).astype(np.int32)
    c, d = np.tile(column_pairs, len(row_pairs[0])).astype(np.int32)
    corners = a * columns + c, b * columns + d, a * columns + d, b * columns + c
    ratio = Products(table.ravel(), tie).log_ratio(*corners)
    c, d = np.where(ratio > 0, (c, d), (d, c))
    forward = np.array([row_start + a * rows + b, column_start + c * columns + d], dtype=np.int32)
    reverse = np.array([row_start + b * rows + a, column_start + d * columns + c], dtype=np.int32)
    return np.hstack([forward[:, ratio != 0], reverse[:, ratio != 0]])


def _conflict(graph: Any, starts: Array, variable: int, a: int, b: int) -> Conflict:
    """Follow the shortest chain of ties from "a before b" to "b before a"."""
    from scipy.sparse import csgraph

    size = int(np.sqrt(starts[variable + 1] - starts[variable]))
    source, node = starts[variable] + a * size + b, starts[variable] + b * size + a
    _, previous = csgraph.breadth_first_order(graph.tocsr(), source, directed=False)
    through = []
    while (node := previous[node]) != source:
        through.append(int(np.searchsorted(starts, node, side="right")) - 1)
    others = dict.fromkeys(i for i in through if i != variable)
    return Conflict(variable, int(a), int(b), tuple(others))


def _witness(conflict: Conflict, verdict: Verdict, levels: Sequence[Levels]) -> Violation:
    name, others = verdict.names[conflict.variable], [verdict.names[i] for i in conflict.through]
    a, b = (levels[conflict.variable][code] for code in (conflict.a, conflict.b))
    statement = (
        f"If {a!r} comes before {b!r} in {name!r}, then the odds ratios with {listing(others)} "
        "force it to come after, and the other way round."
    )
    return Violation((name, *others), statement, math.inf)
