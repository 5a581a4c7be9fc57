"""Folds for cross-validation, in which a row is never scored by a fit to its own copy.

Equal rows are of two kinds. Answers to a few items, counts and rounded values repeat by chance,
and are separate people. A row that was entered twice, or drawn twice by a bootstrap, is one person.
They differ in their surroundings: where chance fills a cell of the table several times, it fills
the adjacent cells too.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvxgrad.data.counts import Counts
from cvxgrad.errors import InputError
from cvxgrad.inference.redraw import holding, people_in
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import as_generator, require_count

# Adjacent cells understate the peaks of dependent columns, by up to about this factor.
PEAKS = 2.0
# Repeats are put down to chance unless they are less likely than this.
UNLIKELY = 0.01
# A pattern with this share of the rows, and this many times the median count, is a point mass of
# the distribution, as a row of zeros often is.
MASS_SHARE, MASS_RATIO = 0.05, 10
# One column has no others to show that it is discrete. It is if it has at most this many values.
FEW_VALUES = 20


def by_chance(values: Array, weights: Array | None = None) -> Array:
    """For each row of `values` (n, p), whether its repeats are separate people."""
    return _copies(values, weights, None)[1]


def splits(data: Any, folds: int, rng: Seed) -> Iterator[tuple[Any, Any]]:
    """The training and the held-out part of rows or counts, for each of `folds` random folds."""
    require_count("folds", folds, least=2)
    rng, people = as_generator(rng), people_in(data)
    values = data.patterns if isinstance(data, Counts) else data.values
    labels, separate = _copies(values, people, getattr(data, "origins", None))
    shared = separate & (people > 1)  # Such a row stands for several people.
    total = len(np.unique(labels[~shared])) + int(people[shared].sum())
    if folds > total or total - np.ceil(total / folds) < 2:
        raise InputError(f"{total} different rows are too few for {folds} folds.")
    dealt = (rng.permutation(labels.max() + 1) % folds)[labels]
    held = people[:, None] * (dealt[:, None] == np.arange(folds))
    held[shared] = _deal_evenly(people[shared], folds, rng)
    for part in held.T:
        yield holding(data, people - part), holding(data, part)


def _deal_evenly(counts: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each person of each row goes to a random fold: (rows, folds). No fold is left empty."""
    counts = counts.astype(np.int64)
    first = np.zeros((len(counts), folds), dtype=np.int64)
    if counts.sum() >= folds:
        chosen = rng.choice(counts.sum(), folds, replace=False)
        first[np.searchsorted(counts.cumsum(), chosen, side="right"), np.arange(folds)] = 1
    return first + rng.multinomial(counts - first.sum(axis=1), np.full(folds, 1 / folds))


def _copies(values: Array, weights: Array | None, origins: Array | None) -> tuple[Array, Array]:
    """A label for each row, shared by its copies; and the rows that only chance repeats.

    `origins` tell, for the rows of a resample, which person of the data each one is.
    """
    if origins is not None:
        _, first, person = np.unique(origins, return_index=True, return_inverse=True)
        return _copies(values[first], None, None)[0][person], np.zeros(len(values), dtype=bool)
    pattern, columns = _patterns(values)
    separate = _by_chance(values[:, columns], pattern, weights)[pattern]
    first = np.unique(pattern, return_index=True)[1]
    leaders = np.where(separate, np.arange(len(values)), first[pattern])
    return np.unique(leaders, return_inverse=True)[1], separate


def _patterns(values: Array) -> tuple[Array, list[int]]:
    """A number for each distinct row, and columns that tell them apart with none to spare.

    A column that the earlier ones determine, such as a total, would leave adjacent cells empty.
    """
    pattern, columns = np.zeros(len(values), dtype=np.int64), []
    for j, column in enumerate(values.T):
        codes = np.unique(column, return_inverse=True)[1]
        finer = np.unique(pattern * len(values) + codes, return_inverse=True)[1]
        if finer.max() > pattern.max():
            pattern = finer
            columns.append(j)
        if pattern.max() == len(values) - 1:
            break
    return pattern, columns


def _by_chance(values: Array, pattern: Array, weights: Array | None) -> Array:
    """For each pattern, whether its rows are separate people."""
    from scipy.special import pdtrc

    counts = np.bincount(pattern, weights)
    repeated = np.count_nonzero(counts > 1)
    if not repeated or not values.shape[1]:
        return np.ones(len(counts), dtype=bool)
    cells = values[np.unique(pattern, return_index=True)[1]]
    rates = _rates(cells, counts) if cells.shape[1] > 1 else _rates_on_a_line(cells[:, 0], counts)
    rates = rates.clip(1e-12)
    expected = (pdtrc(1, rates) / pdtrc(0, rates)).sum()  # Of the occupied cells, those with two.
    if pdtrc(repeated - 1, PEAKS * expected) >= UNLIKELY:
        return np.ones(len(counts), dtype=bool)
    masses = counts >= max(MASS_SHARE * counts.sum(), MASS_RATIO * np.median(counts))
    return masses | (rates >= counts)


def _rates(cells: Array, counts: Array) -> Array:
    """The count to expect in each cell, from the cells one step away in one column.

    Each of those is scaled by how common the two values are, the cell's own rows left out. So a
    value that no other row has, as with any exact measurement, gives a rate of zero.
    """
    codes = np.array([np.unique(column, return_inverse=True)[1] for column in cells.T])
    strides = np.random.default_rng(0).integers(2**63, size=len(codes))
    keys = strides @ codes  # A hash of the cell, in which a step adds that column's stride.
    order = np.argsort(keys)
    total, steps = np.zeros(len(cells)), np.zeros(len(cells))
    for code, stride in zip(codes, strides, strict=True):
        margin = np.bincount(code, counts)
        for step in (-1, 1):
            inside = (code + step >= 0) & (code + step < len(margin))
            wanted = keys + step * stride
            near = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
            found = inside & (keys[near] == wanted)
            odds = (margin[code] - counts) / np.maximum(margin[code[near]] - counts[near], 1)
            total += found * counts[near] * odds
            steps += inside
    return total / steps


def _rates_on_a_line(cells: Array, counts: Array) -> Array:
    """The same for one column, whose adjacent cells are those one rounding step away."""
    if len(cells) <= FEW_VALUES:
        return counts
    gaps = np.diff(cells)
    adjacent = gaps < 1.5 * np.nanmin(gaps)
    return (np.append(adjacent * counts[1:], 0) + np.append(0, adjacent * counts[:-1])) / 2
