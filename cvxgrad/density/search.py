"""The joint density of smooth columns: the best of several chains, each with its mixture."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from cvxgrad.density.budget import Budget, OutOfTime
from cvxgrad.density.maps.bends import bent
from cvxgrad.density.maps.margins import rotated, stretched
from cvxgrad.density.mixture.clusters import Clusters
from cvxgrad.density.mixture.sizes import SIZES, Validation, with_background
from cvxgrad.density.mixture.student import StudentMixture
from cvxgrad.density.partial import FOLDS, PartialChain, mean_and_error

# Rows enough to tell the chains apart, and people enough to hold out for that.
COMPARING_ROWS, HELD_OUT = 4000, 300
# On more rows than this, an average over two folds is as good as one over all.
MANY_ROWS = 32_000
# The mixtures keep (m + 1)(m + 2) / 2 numbers for each row, and use no more rows than fill this.
MAX_PRODUCTS = 5 * 10**7
# A chain replaces an earlier, simpler one only if it leads by this many standard errors.
LEAST_LEAD = 0.5
# A validation starts from this many times the clusters that the last found a use for, or a few.
HEADROOM, FEWEST_SEEDS = 3, 8


def search(
    start: PartialChain, rng: np.random.Generator, budget: Budget
) -> tuple[PartialChain, StudentMixture]:
    """The best chain found in the time, ending in a whitening, and its reference."""
    size, n, some = len(start.names), len(start.rows), slice(COMPARING_ROWS)
    people = len(np.unique(start.groups[some]))
    folds = min(FOLDS, math.ceil(HELD_OUT * FOLDS / people))
    chain, best = start, None

    def validated(rows: PartialChain, folds: int) -> Validation:
        most = max(HEADROOM * best.largest, FEWEST_SEEDS) if best else SIZES[-1]
        return Validation.of(rows, folds, most, rng, budget)

    if people >= FOLDS * (size + 2) / (FOLDS - 1):  # Or a fold would leave too few.
        with suppress(OutOfTime):
            best = validated(start.take(some), folds)
            for rival in _rivals(start, budget):
                if rival.normal_score > chain.normal_score:
                    trial = validated(rival.take(some), folds)
                    lead, error = mean_and_error(
                        trial.scores - best.scores, start.weights[best.held]
                    )
                    if lead > LEAST_LEAD * error and rival.holds:
                        chain, best = rival, trial
            if folds < FOLDS or n > COMPARING_ROWS:
                fitting = slice(2 * MAX_PRODUCTS // ((size + 1) * (size + 2)))
                best = validated(chain.take(fitting), FOLDS if n < MANY_ROWS else 2)
    if best:
        return best.white, best.mixture(budget)
    white = start.whitened()
    single = Clusters.of(np.zeros(n), white.rows, white.weights, white.given)
    return white, with_background([(1.0, single.predictive())])


def _rivals(start: PartialChain, budget: Budget) -> Iterator[PartialChain]:
    """Chains that may do better than none, simplest first."""
    yield stretched(start, budget)
    if (straight := bent(start, budget)) is not start:
        yield straight
        yield stretched(straight, budget)
    yield rotated(start, budget)
