"""Gradient boosting of trees with several outputs, stopped by cross-validation."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from cvxgrad.density.budget import Budget, OutOfTime
from cvxgrad.density.people import Sample
from cvxgrad.density.support import FEWEST_PEOPLE
from cvxgrad.util.aliases import Array

DEPTH = 4
MAX_ROUNDS = 60
# Rounds without a better held-out score, after which the growth stops.
PATIENCE = 4
# Nats that count as better: in all, and for each row.
LEAST_GAIN, LEAST_GAIN_PER_ROW = 0.5, 2e-4
# The least gain of a split, in half nats. Validation, and not this, keeps out the noise.
LEAST_SPLIT = 0.5


class Loss(Protocol):
    """A log-likelihood that depends on so many `outputs` of a forest."""

    outputs: int

    def derivatives(self, outputs: Array) -> tuple[Array, Array, Array]:
        """At the outputs (n, k): each row's log-likelihood (n,), gradient and curvature (n, k)."""

    def step(self, G: Array, H: Array) -> Array:
        """The outputs of leaves in which the gradients sum to G and the curvatures to H."""


class Inputs(NamedTuple):
    """What trees split on: `codes` (n, p), with `sizes` values each, unordered if `labelled`."""

    codes: Array
    sizes: Array
    labelled: Array


@dataclass(frozen=True, eq=False)
class Forest:
    """A sum of trees, laid out as `trees.py` says. `leaves` has a column for each output."""

    roots: Array
    nodes: Array
    leaves: Array

    @classmethod
    def joined(cls, trees: list["Forest"], outputs: int, scale: float = 1.0) -> "Forest":
        """The sum of single trees, times `scale`."""
        starts = np.cumsum([(0, 0), *((len(t.nodes), len(t.leaves)) for t in trees)], axis=0)
        nodes = np.vstack([np.empty((0, 3), np.int64), *(tree.nodes for tree in trees)])
        shifts = np.repeat(starts[:-1], np.diff(starts[:, 0]), axis=0)
        nodes[:, 2] += np.where(nodes[:, 0] < 0, shifts[:, 1], shifts[:, 0])
        leaves = np.vstack([np.empty((0, outputs)), *(tree.leaves for tree in trees)])
        return cls(starts[:-1, 0].copy(), nodes, scale * leaves)

    def __call__(self, codes: Array) -> Array:
        """The outputs (n, k)."""
        out = np.zeros((len(codes), self.leaves.shape[1]))
        if len(self.roots):
            from cvxgrad.density.conditional.trees import add_leaves

            # Copies, as the kernel would be compiled again for read-only arrays.
            add_leaves(codes, self.roots.copy(), self.nodes.copy(), self.leaves.copy(), out)
        return out


def boost(loss: Loss, inputs: Inputs, sample: Sample, budget: Budget) -> tuple[Forest, Array]:
    """The average of the folds' forests, and each row's outputs from a forest that never saw it.

    On a long table only some folds are run, and the rows of the others get the average.
    """
    n, outputs, folds = len(sample.weights), loss.outputs, sample.validating
    held = [sample.folds == fold for fold in folds]
    weights = sample.weights.astype(np.float32)[:, None]
    states = np.zeros((len(folds), n, outputs), np.float32)
    sums = np.empty((n, 2 * outputs + 1), np.float32)
    sums[:, -1] = sample.heads
    least = max(LEAST_GAIN, LEAST_GAIN_PER_ROW * sum(weights[rows].sum() for rows in held))
    idle = outputs == 1 or not len(inputs.sizes)  # One bin has nothing to be weighed against.
    rounds: list[list[Forest]] = []
    record, best = -np.inf, 0
    with suppress(OutOfTime):
        while not idle and len(rounds) <= min(MAX_ROUNDS, best + PATIENCE):
            budget.check()
            score, trees = 0.0, []
            for state, rows in zip(states, held, strict=True):
                logs, gradient, curvature = loss.derivatives(state)
                score += sample.weights[rows] @ logs[rows]
                np.multiply(gradient, weights, out=sums[:, :outputs])
                np.multiply(curvature, weights, out=sums[:, outputs:-1])
                trees.append(_tree(inputs, sums, rows, loss.step))
                state += trees[-1](inputs.codes)
            if score > record + least:
                record, best = score, len(rounds)
            rounds.append(trees)
    kept = [[trees[k] for trees in rounds[:best]] for k in range(len(folds))]
    forest = Forest.joined([tree for trees in kept for tree in trees], outputs, 1 / len(folds))
    unseen = forest(inputs.codes)
    for trees, rows in zip(kept, held, strict=True):
        unseen[rows] = Forest.joined(trees, outputs)(inputs.codes[rows])
    return forest, unseen


def _tree(
    inputs: Inputs, sums: Array, held: Array, step: Callable[[Array, Array], Array]
) -> Forest:
    from cvxgrad.density.conditional.trees import grow

    outputs = sums.shape[1] // 2
    nodes, totals = grow(*inputs, sums, held, DEPTH, LEAST_SPLIT, float(FEWEST_PEOPLE))
    totals = totals[nodes[:, 0] < 0].astype(float)
    steps = step(totals[:, :outputs], totals[:, outputs:-1])
    return Forest(np.zeros(1, np.int64), nodes, steps)
