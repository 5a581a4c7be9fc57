"""Choosing the reference: mixtures of many sizes, weighted by cross-validation.

Each fold starts with too many clusters and merges them down to one. That finds separated clusters
more surely than growing does, and it passes every size on the way.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.gradient.auto.budget import Budget, OutOfTime
from cvxgrad.gradient.auto.clusters import LEAST_DF, Blocks, Clusters, as_blocks
from cvxgrad.gradient.auto.mixture import StudentMixture, normalised
from cvxgrad.gradient.auto.rotation import negentropy

FOLDS = 4
MOST_CLUSTERS = 48
# Each rung keeps at least this share of the clusters of the one above.
RUNG_RATIO = 0.7
# Steps of EM on each rung. Stopping short of convergence is part of the regularisation.
EM_STEPS = 6
# The pairs (tails, trust in the prior) that validation chooses among, for each size.
SETTINGS = ((1000.0, 1.0), (1000.0, 0.15), (1000.0, 0.005), (30.0, 1.0), (10.0, 1.0), (5.0, 1.0))
STACKING_STEPS = 60
# Sizes with less weight than this cost more to evaluate than they add.
LEAST_SHARE = 0.04
# The weight of one broad component, which makes the density fall like a power far from the data.
BACKGROUND = 1e-6
# Rows enough to place the first centres.
SEEDING_ROWS = 4000


@dataclass(frozen=True)
class Stack:
    """A weight and one of the `SETTINGS` for each size, and the held-out log-densities (n,)."""

    sizes: list[int]
    settings: Array
    shares: Array
    scores: Array


@dataclass
class Ladders:
    """Cross-validation of mixtures on whitened rows, run a fold at a time.

    `coordinates` are the same rows before whitening, which would squeeze clusters together.
    `labels` say which fold holds each row out.
    """

    rows: Array
    coordinates: Array
    weights: Array
    labels: Array
    given: int
    rng: np.random.Generator
    rungs: list[list[Clusters]] = field(default_factory=list)
    scores: list[list[Array]] = field(default_factory=list)

    def run(self, folds: int, budget: Budget) -> None:
        """Make sure that this many folds are done."""
        for fold in range(len(self.rungs), folds):
            train, held = self.labels != fold, self.rows[self.labels == fold]
            rows, weights = self.rows[train], self.weights[train]
            labels = _k_means(self.coordinates[train], _most_clusters(*rows.shape), self.rng)
            start = Clusters.of(labels, rows, weights, self.given)
            rungs, scores = [], []
            for rung in _descend(start, as_blocks(rows, weights), budget):
                laws = [rung.with_tails(df).predictive(trust) for df, trust in SETTINGS]
                rungs.append(rung)
                scores.append(np.array([law.logpdf(held) for law in laws]))
            self.rungs.append(rungs)
            self.scores.append(scores)

    def held_out(self, folds: int) -> Array:
        """The indices of the rows that the first folds hold out, in the order of their scores."""
        return np.concatenate([np.flatnonzero(self.labels == fold) for fold in range(folds)])

    def stack(self, folds: int) -> Stack:
        """Weigh the sizes by the likelihood of the rows that the first folds hold out."""
        weights = self.weights[self.held_out(folds)]
        sizes = sorted({len(rung) for rungs in self.rungs[:folds] for rung in rungs})
        table = np.array(
            [np.hstack([self.scores[f][self._rung(f, k)] for f in range(folds)]) for k in sizes]
        )
        settings = (table @ weights).argmax(axis=1)
        densities, offsets = normalised(table[range(len(sizes)), settings])
        shares = np.full(len(sizes), 1 / len(sizes))
        for _ in range(STACKING_STEPS):
            shares *= densities @ (weights / (shares @ densities)) / weights.sum()
        return Stack(sizes, settings, shares, offsets + np.log(shares @ densities))

    def mixture(self, budget: Budget) -> StudentMixture:
        """The average over folds and sizes, after each member has seen all the rows."""
        stack = self.stack(len(self.rungs))
        shares: dict[tuple[int, int], float] = {}
        settings = {}
        for i in np.argsort(stack.shares):
            for fold in range(len(self.rungs)):
                size = stack.sizes[i]
                key = (0, -1) if size == 1 else (fold, self._rung(fold, size))
                shares[key] = shares.get(key, 0.0) + stack.shares[i]
                settings[key] = SETTINGS[stack.settings[i]]
        kept = [key for key in shares if shares[key] >= min(LEAST_SHARE, max(shares.values()))]
        blocks, members = as_blocks(self.rows, self.weights), []
        for fold, index in kept:
            df, trust = settings[fold, index]
            clusters = self.rungs[fold][index].with_tails(df)
            with suppress(OutOfTime):
                clusters = _settle(clusters, blocks, budget)
            members.append(clusters.predictive(trust))
        return with_background(members, np.array([shares[key] for key in kept]))

    def _rung(self, fold: int, size: int) -> int:
        """The index of the fold's smallest mixture that has `size` clusters or more."""
        return max(sum(len(rung) >= size for rung in self.rungs[fold]) - 1, 0)


def with_background(members: list[StudentMixture], shares: Array) -> StudentMixture:
    """The average of mixtures on whitened rows, with a trace of one that has heavy tails."""
    m, given = members[0].centers.shape[1], members[0].given
    broad = StudentMixture(
        np.ones(1), np.zeros((1, m)), np.eye(m)[None], np.full(1, LEAST_DF), given
    )
    return StudentMixture.average([*members, broad], np.append(shares, BACKGROUND * shares.sum()))


def _most_clusters(n: int, m: int) -> int:
    """As many as leave a few more rows than columns in each; more, if there are few of those."""
    return min(MOST_CLUSTERS, max(n // (m + 4), min(n // 6, 12), 1))


def _descend(clusters: Clusters, blocks: Blocks, budget: Budget) -> Iterator[Clusters]:
    clusters = _settle(clusters, blocks, budget)
    while True:
        clusters = _settle(clusters, blocks, budget)
        yield clusters
        if len(clusters) == 1:
            return
        clusters = clusters.merged(min(round(RUNG_RATIO * len(clusters)), len(clusters) - 1))


def _settle(clusters: Clusters, blocks: Blocks, budget: Budget) -> Clusters:
    clusters = clusters.with_fitted_prior()
    for _ in range(EM_STEPS):
        budget.check()
        clusters = clusters.improved(blocks)
    return clusters.with_fitted_prior()


def _k_means(rows: Array, k: int, rng: np.random.Generator) -> Array:
    """Labels from greedy k-means++ and a few of Lloyd's steps.

    Columns that look normal count for little, or many of them would hide clusters in the others.
    """
    rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), np.finfo(float).tiny)
    rows *= np.sqrt(np.clip(negentropy(rows[:SEEDING_ROWS]), 0, 1) + 0.01)
    some = rows[:SEEDING_ROWS]
    norms = (some**2).sum(axis=1)
    chosen, nearest = [], np.full(len(some), 4 * norms.max())
    for _ in range(k):
        totals = nearest.cumsum()
        tries = totals.searchsorted(rng.random(3) * totals[-1])
        distances = np.clip(norms + norms[tries, None] - 2 * some[tries] @ some.T, 0, nearest)
        best = distances.sum(axis=1).argmin()
        chosen.append(tries[best])
        nearest = distances[best]
    centers = some[chosen]
    for _ in range(3):
        members = (_nearest(some, centers) == np.arange(len(centers))[:, None]).astype(float)
        members = members[members.any(axis=1)]
        centers = members @ some / members.sum(axis=1, keepdims=True)
    return _nearest(rows, centers)


def _nearest(rows: Array, centers: Array) -> Array:
    return (rows @ centers.T - (centers**2).sum(axis=1) / 2).argmax(axis=1)
