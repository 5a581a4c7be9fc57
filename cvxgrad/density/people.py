"""Who the rows are, and the folds that keep each person's rows together.

A fit that is validated on other visits of the people whom it has seen is rewarded for memorising
them. So folds hold whole people, and the fit counts people, not rows, behind all that it keeps.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cvxgrad.data.table import Table
from cvxgrad.inference.folds import by_chance
from cvxgrad.util.aliases import Array

FOLDS = 5
# Held-out rows enough to tell when to stop. A longer table runs fewer of its folds.
VALIDATING_ROWS = 2000


@dataclass(frozen=True)
class Sample:
    """Distinct rows in random order, with their `weights`, `folds` and `groups`.

    `heads` is how many people a row stands for: a tenth, if it is one of a person's ten visits.
    """

    values: Array
    weights: Array
    heads: Array
    groups: Array
    folds: Array

    @classmethod
    def of(cls, table: Table, rng: np.random.Generator) -> Self:
        """The rows of `table`, of which those with the same `origins` are one person's.

        Neither the order of the rows matters, nor whether a row comes twice or has the weight 2.
        """
        groups = table.origins
        keys = table.values if groups is None else np.column_stack([table.values, groups])
        first, index = distinct_rows(keys)
        values, weights = table.values[first], np.bincount(index, table.frequencies)
        counts = np.bincount(index) if table.survey else np.maximum(np.rint(weights), 1)
        people = np.ones(len(first))
        if groups is None:
            people = np.where(by_chance(values, counts), counts, 1)
            labels = np.arange(len(first))
        else:
            labels = np.unique(groups[first], return_inverse=True)[1]
        # They sum to Kish's effective number of people, to which copies and visits add nothing.
        weights *= weights.sum() / (weights @ (np.bincount(labels, weights)[labels] / people))
        labels = rng.permutation(labels.max() + 1)[labels]
        dealt = labels[:, None] % FOLDS == np.arange(FOLDS)
        heads = dealt / np.bincount(labels)[labels, None]
        several = people > 1  # People who happen to agree go to folds of their own.
        heads[several] = rng.multinomial(people[several].astype(int), np.full(FOLDS, 1 / FOLDS))
        rows, folds = rng.permutation(np.argwhere(heads)).T
        shares = heads[rows, folds] / heads.sum(axis=1)[rows]
        return cls(values[rows], weights[rows] * shares, heads[rows, folds], labels[rows], folds)

    def only(self, rows: Array) -> Self:
        """With the rows outside this mask given no weight."""
        return replace(self, weights=self.weights * rows, heads=self.heads * rows)

    @property
    def validating(self) -> range:
        """The folds that are held out in turn."""
        return range(min(FOLDS, -(-VALIDATING_ROWS * FOLDS // len(self.folds))))

    def people_at(self, index: Array, rows: Array) -> Array:
        """How many people have each value, given the `index` of the value in each of `rows`."""
        sizes = np.bincount(self.groups, self.heads).round()
        values, groups = np.divmod(np.unique(index * len(sizes) + self.groups[rows]), len(sizes))
        return np.bincount(values, sizes[groups])


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The first of each kind of row, in sorted order, and each row's kind. Gaps are equal."""
    filled = np.where(np.isnan(values), np.inf, values)
    order = np.lexsort(filled.T)
    new = np.append(True, (filled[order[1:]] != filled[order[:-1]]).any(axis=1))
    return order[new], (np.cumsum(new) - 1)[np.argsort(order)]
