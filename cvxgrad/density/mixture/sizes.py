"""Choosing the reference: mixtures of many sizes, weighted by cross-validation.

Each fold starts with too many clusters and prunes them down to one. That finds separated clusters
more surely than growing does, and it passes every size on the way.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from cvxgrad.density.budget import Budget, OutOfTime
from cvxgrad.density.mixture.clusters import LEAST_DF, Blocks, Clusters, Setting
from cvxgrad.density.mixture.seeding import first_labels
from cvxgrad.density.mixture.stacking import stacked
from cvxgrad.density.mixture.student import StudentMixture, products
from cvxgrad.density.partial import PartialChain, mean_and_error
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

SIZES = np.array([1, 2, 3, 5, 8, 12, 18, 30, 48])
# Validation chooses one of these for each size: normal, normal and alike, and two with tails.
SETTINGS = Setting(1000, 3), Setting(1000, 100), Setting(30, 15), Setting(5, 8)
# Steps of EM at each size. Stopping short of convergence is part of the regularisation.
EM_STEPS = 5
# Nats in all that another setting than the first may gain by chance.
OTHER_SETTING = 1.0
# A chain replaces an earlier, simpler one only if it leads by this many standard errors.
LEAST_LEAD = 0.5
# The weight of one broad component, which makes the density fall like a power far from the data.
BACKGROUND = 1e-6
# Rows to a block of `products`, which then stays in the cache.
BLOCK_ROWS = 1024


@dataclass(frozen=True)
class Validation:
    """The mixtures that could end the chain `white`, and the `scores` of the rows `held` out.

    `members` are those in use: for each, its share of the average, and its clusters.
    """

    white: PartialChain
    members: list[tuple[float, Clusters]]
    held: Array
    scores: Array

    @classmethod
    def of(
        cls, chain: PartialChain, folds: int, most: int, rng: np.random.Generator, budget: Budget
    ) -> Self:
        """From so many of the chain's folds, each starting with `most` clusters at most."""
        budget.bar.update()
        white, ladders, tables = chain.whitened(), [], []
        people, m = chain.heads[chain.folds > 0].sum(), len(chain.names)
        # As many as leave a few more people than columns in each; more, if there are few of those.
        sizes = SIZES[min(most, max(people // (m + 4), min(people // 6, 12), 1)) >= SIZES]
        for fold in range(folds):
            train = chain.folds != fold
            # Whitening would squeeze the clusters together.
            labels = first_labels(chain.rows[train], sizes[-1], rng)
            ladders.append(_ladder(white.take(train), labels, sizes, budget))
            laws = [[fit.under(each).predictive() for each in SETTINGS] for fit in ladders[-1]]
            tables.append([[law.logpdf(white.rows[~train]) for law in own] for own in laws])
        held = np.concatenate([np.flatnonzero(chain.folds == fold) for fold in range(folds)])
        table: Array = np.concatenate(tables, axis=2)  # Sizes, settings and rows.
        weights = chain.weights[held]
        totals = table @ weights
        totals[:, 0] += OTHER_SETTING
        settings = totals.argmax(axis=1)
        shares, scores, proof = stacked(table[range(len(sizes)), settings], weights)
        members = []
        for k in np.flatnonzero(shares):
            own = ladders if k else ladders[:1]  # Single clusters would all agree.
            members += [
                (shares[k] / len(own), fits[k].under(SETTINGS[settings[k]])) for fits in own
            ]
        return cls(white.then(claims=(proof,)), members, held, scores + white.credits[held])

    @property
    def largest(self) -> int:
        """The most clusters in any member."""
        return max(len(clusters.counts) for _, clusters in self.members)

    def beats(self, other: Self) -> bool:
        """Whether it leads another on the same folds."""
        lead, error = mean_and_error(self.scores - other.scores, self.white.weights[self.held])
        return lead > LEAST_LEAD * error

    def mixture(self, budget: Budget) -> StudentMixture:
        """The average of the members, after each has seen all the rows."""
        blocks, laws = _blocks(self.white), []
        for share, clusters in self.members:
            with suppress(OutOfTime):
                clusters = _settled(clusters, blocks, budget)
            laws.append((share, clusters.predictive()))
        return with_background(laws)


def with_background(laws: list[tuple[float, StudentMixture]]) -> StudentMixture:
    """The weighted average of mixtures on whitened rows, with a trace of one with heavy tails."""
    _, first = laws[0]
    m, given = first.centers.shape[1], first.given
    broad = StudentMixture(
        np.ones(1), np.zeros((1, m)), np.eye(m)[None], np.full(1, LEAST_DF), given
    )
    return StudentMixture.average([*laws, (BACKGROUND, broad)])


def _ladder(white: PartialChain, labels: Array, sizes: Array, budget: Budget) -> list[Clusters]:
    """Clusters of each of the rising `sizes`, pruned from those that the rows' `labels` make."""
    blocks, start = _blocks(white), Clusters.of(labels, white.rows, white.weights, white.given)
    fits = [_settled(start, blocks, budget)]
    for size in sizes[::-1]:
        fits.append(_settled(fits[-1].pruned(size, blocks), blocks, budget))
    return fits[:0:-1]


def _blocks(white: PartialChain) -> Blocks:
    parts = tiles(0, len(white.rows), BLOCK_ROWS)
    return [(products(white.rows[s]), white.weights[s], white.heads[s]) for s in parts]


def _settled(clusters: Clusters, blocks: Blocks, budget: Budget) -> Clusters:
    for _ in range(EM_STEPS):
        budget.check()
        clusters = clusters.improved(blocks)
    return clusters
