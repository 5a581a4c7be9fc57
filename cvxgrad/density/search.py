"""The joint density of smooth columns: the best of several chains, each with its mixture."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cvxgrad.density.budget import Budget, OutOfTime
from cvxgrad.density.maps.bends import bent
from cvxgrad.density.maps.margins import rotated, stretched
from cvxgrad.density.mixture.clusters import Clusters
from cvxgrad.density.mixture.forms import Blocks
from cvxgrad.density.mixture.sizes import FOLDS, SizeSearch, with_background
from cvxgrad.density.mixture.student import StudentMixture
from cvxgrad.density.partial import PartialChain, mean_and_error
from cvxgrad.util.aliases import Array

Recipe = tuple[Callable[[PartialChain, Budget], PartialChain], ...]

# Each one's beginning comes before it.
RECIPES: tuple[Recipe, ...] = (
    (stretched,),
    (bent,),
    (bent, stretched),
    (stretched, bent),
    (rotated,),
)
# Rows enough to tell the recipes apart. The winner is then built again on all the rows.
COMPARING_ROWS = 8000
# The mixtures keep (m + 1)(m + 2) / 2 numbers for each row, and use no more rows than fill this.
MAX_PRODUCTS = 5 * 10**7
# A comparison ends at a lead of this many standard errors, or when they are this few nats.
CLEAR_LEAD = 2.0
SMALL_ERROR = 0.02
# A chain replaces an earlier, simpler one only if it leads by this many standard errors.
LEAST_LEAD = 0.5


@dataclass
class Candidate:
    """A chain, and the cross-validation of the mixtures that could end it."""

    recipe: Recipe
    chain: PartialChain
    white: PartialChain
    sizes: SizeSearch

    @classmethod
    def of(cls, recipe: Recipe, chain: PartialChain, rng: np.random.Generator) -> "Candidate":
        size = len(chain.names)
        white = chain.whitened().head(2 * MAX_PRODUCTS // ((size + 1) * (size + 2)))
        count, labels = len(white.rows), white.folds(FOLDS)
        blocks = Blocks(white.rows, white.weights, 1 / np.bincount(white.groups)[white.groups])
        sizes = SizeSearch(blocks, chain.rows[:count], labels, chain.given, rng)
        return cls(recipe, chain, white, sizes)

    def scores(self, folds: int, budget: Budget) -> Array:
        """The log-densities of the rows that the first folds hold out."""
        self.sizes.run(folds, budget)
        return self.sizes.stacks[folds - 1].scores + self.white.credits[self.sizes.held_out(folds)]

    def beats(self, other: "Candidate", budget: Budget) -> bool:
        """Compare held-out scores, on only as many folds as it takes to tell."""
        for folds in range(1, FOLDS + 1):
            leads = self.scores(folds, budget) - other.scores(folds, budget)
            lead, error = mean_and_error(leads, self.white.weights[self.sizes.held_out(folds)])
            if abs(lead) > CLEAR_LEAD * error or error < SMALL_ERROR:
                break
        return bool(lead > LEAST_LEAD * error)


def search(
    start: PartialChain, rng: np.random.Generator, budget: Budget
) -> tuple[PartialChain, StudentMixture]:
    """The best chain found in the time, ending in a whitening, and its reference."""
    size, people = len(start.names), len(np.unique(start.groups))
    if people < FOLDS * (size + 2) / (FOLDS - 1):  # A fold would leave too few.
        return _predictive_normal(start)
    best = _best_candidate(start.head(COMPARING_ROWS), rng, budget)
    with suppress(OutOfTime):
        budget.begin("reference")
        if len(start.rows) > COMPARING_ROWS:
            best.sizes.run(1, budget)
            best = _rebuilt(best.recipe, start, rng, budget) or best
        best.sizes.run(FOLDS if len(start.rows) < 4 * COMPARING_ROWS else 2, budget)
    if not best.sizes.fits:
        return _predictive_normal(start)
    stack = best.sizes.stacks[-1]
    return best.white.claiming(stack.proof), best.sizes.mixture(stack, budget)


def _best_candidate(start: PartialChain, rng: np.random.Generator, budget: Budget) -> Candidate:
    chains: dict[Recipe, PartialChain] = {(): start}
    best = Candidate.of((), start, rng)
    with suppress(OutOfTime):
        budget.begin("clusters")
        best.sizes.run(1, budget)
        for recipe in RECIPES:
            budget.begin(", ".join(step.__name__ for step in recipe))
            before = chains[recipe[:-1]]
            if before is start and recipe[:-1] and recipe[-1:] in chains:
                continue  # Its first step did nothing, and the second has run alone.
            chain = chains[recipe] = recipe[-1](before, budget)
            if chain is not before and chain.normal_score > best.chain.normal_score:
                candidate = Candidate.of(recipe, chain, rng)
                candidate.sizes.most = best.sizes.most
                best = candidate if candidate.beats(best, budget) and chain.holds else best
    return best


def _rebuilt(
    recipe: Recipe, chain: PartialChain, rng: np.random.Generator, budget: Budget
) -> Candidate | None:
    for step in recipe:
        chain = step(chain, budget)
    if not chain.holds:
        return None
    candidate = Candidate.of(recipe, chain, rng)
    candidate.sizes.run(1, budget)
    return candidate


def _predictive_normal(start: PartialChain) -> tuple[PartialChain, StudentMixture]:
    """The normal model, widened to allow for the error in its estimates."""
    white = start.whitened()
    single = Clusters.of(np.zeros(len(white.rows)), white.rows, white.weights, white.given)
    return white, with_background([single.with_fitted_prior().predictive(1.0)], np.ones(1))
