"""Choosing the reference: mixtures of many sizes, weighted by cross-validation.

Each fold starts with too many clusters and merges them down to one. That finds separated clusters
more surely than growing does, and it passes every size on the way.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from cvxgrad.density.budget import Budget, OutOfTime
from cvxgrad.density.mixture.clusters import LEAST_DF, STRENGTHS, Clusters
from cvxgrad.density.mixture.forms import Blocks
from cvxgrad.density.mixture.seeding import k_means
from cvxgrad.density.mixture.stacking import Stack
from cvxgrad.density.mixture.student import StudentMixture
from cvxgrad.util.aliases import Array

FOLDS = 4
MAX_CLUSTERS = 48
# Each round of merging keeps at least this share of the clusters.
MERGE_RATIO = 0.7
# Steps of EM at each size. Stopping short of convergence is part of the regularisation.
EM_STEPS = 6
# The pairs (tails, trust in the prior) that validation chooses among, for each size.
TAILS, DOUBTS = (1000.0, 30.0, 10.0, 5.0), (0.15, 0.005)
SETTINGS = (*((df, 1.0) for df in TAILS), *((TAILS[0], trust) for trust in DOUBTS))
# Merging ends when the held-out score has fallen by this many nats per row; and since a few
# rows can say anything, by as much as that comes to on this many.
HOPELESS = 0.5
TELLING_ROWS = 100
# Later folds start from this many times the largest size that earlier ones found a use for.
HEADROOM = 3
FEWEST_SEEDS = 8
# The weight of one broad component, which makes the density fall like a power far from the data.
BACKGROUND = 1e-6


@dataclass
class SizeSearch:
    """Cross-validation of mixtures on whitened rows, run a fold at a time.

    `coordinates` are the same rows before whitening, which would squeeze clusters together.
    `labels` say which fold holds each row out. The next fold starts from `most` clusters at most.
    `stacks[k]` weighs the sizes by the first k + 1 folds.
    """

    blocks: Blocks
    coordinates: Array
    labels: Array
    given: int
    rng: np.random.Generator
    most: int = MAX_CLUSTERS
    fits: list[list[Clusters]] = field(default_factory=list)
    scores: list[list[Array]] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)

    def run(self, folds: int, budget: Budget) -> None:
        """Make sure that this many folds are done."""
        for fold in range(len(self.fits), folds):
            train = self.labels != fold
            own, held = self.blocks.take(train), self.blocks.take(~train)
            count = min(self.most, _most_clusters(round(own.heads.sum()), own.rows.shape[1]))
            labels = k_means(self.coordinates[train], count, self.rng)
            start = Clusters.of(labels, own.rows, own.weights, self.given)
            fits, scores, record = [], [], -np.inf
            for fit in _merging(start, own, budget):
                fits.append(fit)
                scores.append(_scores(fit, held))
                level = (scores[-1] @ held.weights).max()
                if level < record - HOPELESS * max(held.weights.sum(), TELLING_ROWS):
                    break
                record = max(record, level)
            self.fits.append(fits)
            self.scores.append(scores)
            self.stacks.append(self._stack(fold + 1))
            wanted = HEADROOM * int(self.stacks[-1].sizes.max())
            self.most = min(max(wanted, FEWEST_SEEDS), MAX_CLUSTERS)

    def held_out(self, folds: int) -> Array:
        """The indices of the rows that the first folds hold out, in the order of their scores."""
        return np.concatenate([np.flatnonzero(self.labels == fold) for fold in range(folds)])

    def _stack(self, folds: int) -> Stack:
        """Weigh the sizes by the likelihood of the rows that the first folds hold out."""
        weights = self.blocks.weights[self.held_out(folds)]
        sizes = sorted({len(fit) for fits in self.fits[:folds] for fit in fits})
        table = np.array(
            [np.hstack([self.scores[f][self._smallest(f, k)] for f in range(folds)]) for k in sizes]
        )
        return Stack.of(np.array(sizes), table, weights)

    def mixture(self, stack: Stack, budget: Budget) -> StudentMixture:
        """The average over folds and sizes, after each member has seen all the rows."""
        members, shares = [], []
        for size, setting, share in zip(stack.sizes, stack.settings, stack.shares, strict=True):
            df, trust = SETTINGS[setting]
            folds = range(1 if size == 1 else len(self.fits))  # Single clusters would all agree.
            for fold in folds:
                clusters = self.fits[fold][self._smallest(fold, size)].with_tails(df)
                with suppress(OutOfTime):
                    clusters = _settle(clusters, self.blocks, budget)
                members.append(clusters.predictive(trust))
                shares.append(share / len(folds))
        return with_background(members, np.array(shares))

    def _smallest(self, fold: int, size: int) -> int:
        """The index of the fold's smallest mixture that has `size` clusters or more."""
        return max(sum(len(fit) >= size for fit in self.fits[fold]) - 1, 0)


def with_background(members: list[StudentMixture], shares: Array) -> StudentMixture:
    """The average of mixtures on whitened rows, with a trace of one that has heavy tails."""
    m, given = members[0].centers.shape[1], members[0].given
    broad = StudentMixture(
        np.ones(1), np.zeros((1, m)), np.eye(m)[None], np.full(1, LEAST_DF), given
    )
    return StudentMixture.average([*members, broad], np.append(shares, BACKGROUND * shares.sum()))


def _scores(clusters: Clusters, held: Blocks) -> Array:
    """The log-density of the rows under each of the `SETTINGS`: (settings, n)."""
    trusting = clusters.scores(TAILS, 1.0, held)
    # Unless the prior is as weak as it can be, the evidence has found that it suits the clusters.
    doubted = 0 < clusters.strength <= len(clusters.prior) + STRENGTHS[1]
    others = (clusters.scores(TAILS[:1], t, held) if doubted else trusting[:1] for t in DOUBTS)
    return np.vstack([trusting, *others])


def _most_clusters(n: int, m: int) -> int:
    """As many as leave a few more rows than columns in each; more, if there are few of those."""
    return max(n // (m + 4), min(n // 6, 12), 1)


def _merging(clusters: Clusters, blocks: Blocks, budget: Budget) -> Iterator[Clusters]:
    clusters = _settle(clusters, blocks, budget)
    while True:
        clusters = _settle(clusters, blocks, budget)
        yield clusters
        if len(clusters) == 1:
            return
        clusters = clusters.merged(min(round(MERGE_RATIO * len(clusters)), len(clusters) - 1))


def _settle(clusters: Clusters, blocks: Blocks, budget: Budget) -> Clusters:
    clusters = clusters.with_fitted_prior()
    for _ in range(EM_STEPS):
        budget.check()
        clusters = clusters.improved(blocks)
    return clusters.with_fitted_prior()
