"""Finding repeated visits that nobody declared.

A person's rows agree in all that is fixed for that person. Rows also agree by chance, and more so
where columns are dependent; but then about as many pairs of rows miss by one step.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations

import numpy as np

from cvxgrad.data.table import Table
from cvxgrad.density.people import distinct_rows
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

# A column needs more values than this to help in telling people apart.
FEW_VALUES = 10
# Pairs of rows must agree this many times as often as chance explains: in two columns, for the
# search to go on; in all those found, to count as people; and for no more columns to be needed.
PROMISING, CONVINCING, AMPLE = 1.5, 8.0, 100.0
# A column is fixed for each person if this share of a person's pairs of rows agree in it.
FIXED = 0.9
# The share of the rows that must be later visits.
LEAST_REPEATS = 0.15
# Larger groups that share just two columns are taken for places or periods, and not for people.
MOST_VISITS = 50
# A column follows from others if a linear function of them leaves this share of its spread.
DERIVED = 0.02


def with_people(table: Table, keep: Collection[Name], search: bool) -> Table:
    """The table with the people that a `search` finds as its `origins`, and without the categories
    that name them. Those in `keep` stay."""
    numbers = [j for j, column in enumerate(table.columns) if column.kind == "measurement"]
    if search and numbers and (found := fixed_columns(table.values[:, numbers])):
        fixed = [numbers[k] for k in found]
        first, people = distinct_rows(table.values[:, fixed])
        notice = (
            f"Rows that agree in {listing([table.names[j] for j in fixed])} were taken for one "
            f"person's, which makes {len(first):,} people. To settle it yourself, give groups."
        )
        table = replace(table, origins=people, notices=(*table.notices, notice))
    if table.origins is None:
        return table
    labels = [
        column.name
        for column, x in zip(table.columns, table.values.T, strict=True)
        if column.kind == "category" and column.name not in keep and _names_people(x, table.origins)
    ]
    if not labels:
        return table
    if len(labels) == table.p:
        raise InputError(f"There is nothing to model: {listing(labels)} only names people.")
    notice = f"Set aside, as most labels there belong to one person each: {listing(labels)}."
    return replace(table.without(labels), notices=(*table.notices, notice))


def _names_people(codes: Array, people: Array) -> bool:
    seen = ~np.isnan(codes)
    pairs = np.unique(np.column_stack([codes, people])[seen], axis=0)
    holders = np.unique(pairs[:, 0], return_counts=True)[1]
    return bool(2 * np.sum(holders == 1) > len(pairs))


def fixed_columns(values: Array) -> list[int]:
    """Columns of numbers that together mark one person's rows; none if the rows are unrelated."""
    values = values[distinct_rows(values)[0]]
    n = len(values)
    codes = {j: _codes(column) for j, column in enumerate(values.T)}
    repeating = [j for j, code in codes.items() if _pairs(code) >= LEAST_REPEATS * n]
    telling = [j for j in repeating if len(np.unique(values[:, j])) > FEW_VALUES]
    telling = _underived(values, telling)
    chances = {j: _pairs(codes[j]) / (n * (n - 1) / 2) for j in repeating}

    def joined(key: Array, chance: float, j: int) -> tuple[Array, int, float]:
        """The key with column j, the pairs that agree in it, and those that chance explains."""
        longer = key * 2 * n + codes[j]
        cells, index, counts = np.unique(longer, return_inverse=True, return_counts=True)
        near_misses = (counts[1:] * counts[:-1]) @ (np.diff(cells) == 1)
        return index, int(counts @ (counts - 1)) // 2, max(chance * chances[j], near_misses, 1)

    best: tuple[Array, int, float] = np.zeros(n, int), 0, 1.0
    chosen: list[int] = []
    for a, b in combinations(telling, 2):
        _, pairs, chance = found = joined(codes[a], _pairs(codes[a]), b)
        if pairs >= LEAST_REPEATS * n and pairs / chance > max(PROMISING, best[1] / best[2]):
            best, chosen = found, [a, b]
    if not chosen:
        return []
    key, pairs, chance = best
    for j in sorted(set(telling) - set(chosen), key=chances.__getitem__):
        found = joined(key, chance, j)
        keeps_people = found[1] >= FIXED * (pairs - chance)
        if keeps_people and (len(chosen) < 3 or pairs < AMPLE * chance):
            (key, pairs, chance), chosen = found, [*chosen, j]
    sizes = np.bincount(key)
    are_people = len(chosen) > 2 or np.median(sizes[key].astype(float)) <= MOST_VISITS
    are_many = n - len(sizes) >= LEAST_REPEATS * n
    return sorted(chosen) if pairs >= CONVINCING * chance and are_people and are_many else []


def _codes(column: Array) -> Array:
    """Ranks, except that gaps and the commonest value, often a mere zero, agree with nothing."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    alone = np.isnan(column) | (codes == counts.argmax())
    return np.where(alone, len(column) + np.arange(len(column)), codes)


def _pairs(codes: Array) -> int:
    counts = np.bincount(codes)
    return int(counts @ (counts - 1)) // 2


def _underived(values: Array, columns: list[int]) -> list[int]:
    """Without those that are a monotone function of another, or a linear function of several."""
    kept: list[int] = []
    for j in sorted(columns, key=lambda j: -len(np.unique(values[:, j]))):
        rows = values[:, [*kept, j]]
        rows = rows[~np.isnan(rows).any(axis=1)]
        if kept and len(rows) > len(kept) + 1:
            rows = (rows - rows.mean(axis=0)) / (np.ptp(rows, axis=0) + np.finfo(float).tiny)
            steps = [np.diff(rows[np.argsort(other), -1]) for other in rows.T[:-1]]
            monotone = any((step >= 0).all() or (step <= 0).all() for step in steps)
            left = abs(np.linalg.qr(rows).R[-1, -1])
            if monotone or left < DERIVED * np.linalg.norm(rows[:, -1]):
                continue
        kept.append(j)
    return kept
