"""The joint density of smooth columns: the best of several chains, each with its mixture."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce

import numpy as np

from cvxgrad.density.budget import Budget, OutOfTime
from cvxgrad.density.maps.bends import bent
from cvxgrad.density.maps.margins import rotated, stretched
from cvxgrad.density.mixture.clusters import Clusters
from cvxgrad.density.mixture.sizes import SIZES, Validation, with_background
from cvxgrad.density.mixture.student import StudentMixture
from cvxgrad.density.partial import FOLDS, PartialChain

Recipe = tuple[Callable[[PartialChain, Budget], PartialChain], ...]

# Each one's beginning comes before it.
RECIPES: tuple[Recipe, ...] = ((stretched,), (bent,), (bent, stretched), (rotated,))
# Rows enough to tell the recipes apart. The winner is then built again on all the rows.
COMPARING_ROWS = 5000
# People enough to hold out: to compare recipes, and to gain all that averaging folds can.
COMPARING_PEOPLE, AVERAGING_PEOPLE = 300, 15_000
# The mixtures keep (m + 1)(m + 2) / 2 numbers for each row, and use no more rows than fill this.
MAX_PRODUCTS = 5 * 10**7
# A validation starts from this many times the clusters that the last found a use for, or a few.
HEADROOM, FEWEST_SEEDS = 3, 8


def search(
    start: PartialChain, rng: np.random.Generator, budget: Budget
) -> tuple[PartialChain, StudentMixture]:
    """The best chain found in the time, ending in a whitening, and its reference."""
    size, some, best = len(start.names), start.take(slice(COMPARING_ROWS)), None
    chains: dict[Recipe, PartialChain] = {(): some}
    winner: Recipe = ()

    def validated(chain: PartialChain, held_out: int) -> Validation:
        most = max(HEADROOM * best.largest, FEWEST_SEEDS) if best else SIZES[-1]
        folds = min(FOLDS, math.ceil(held_out * FOLDS / chain.heads.sum()))
        return Validation.of(chain, folds, most, rng, budget)

    if len(np.unique(some.groups)) >= FOLDS * (size + 2) / (FOLDS - 1):  # A fold needs them.
        with suppress(OutOfTime):
            best = validated(some, COMPARING_PEOPLE)
            for recipe in RECIPES:
                before = chains[recipe[:-1]]
                if recipe[:-1] and before is some:
                    continue  # Its first step did nothing, and the second has run alone.
                rival = chains[recipe] = recipe[-1](before, budget)
                if rival is not before and rival.normal_score > chains[winner].normal_score:
                    trial = validated(rival, COMPARING_PEOPLE)
                    if trial.beats(best) and rival.holds:
                        winner, best = recipe, trial
            chain = chains[winner]
            if len(start.rows) > COMPARING_ROWS:
                chain = reduce(lambda chain, step: step(chain, budget), winner, start)
            if len(best.held) < len(chain.rows) and chain.holds:
                fitting = slice(2 * MAX_PRODUCTS // ((size + 1) * (size + 2)))
                best = validated(chain.take(fitting), AVERAGING_PEOPLE)
    if best:
        return best.white, best.mixture(budget)
    white = start.whitened()
    single = Clusters.of(np.zeros(len(white.rows)), white.rows, white.weights, white.given)
    return white, with_background([(1.0, single.predictive())])
