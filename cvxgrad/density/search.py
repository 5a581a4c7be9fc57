"""The default search: a race between chains of layers, each ended by its best reference."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cvxgrad.density.budget import Budget, OutOfTime
from cvxgrad.density.draft import Draft, mean_and_error
from cvxgrad.density.maps.bends import bent
from cvxgrad.density.maps.margins import levelled, rotated, stretched
from cvxgrad.density.mixture.clusters import Clusters
from cvxgrad.density.mixture.ladder import FOLDS, Ladders, with_background
from cvxgrad.density.mixture.student import StudentMixture
from cvxgrad.util.aliases import Array

Recipe = tuple[Callable[[Draft, Budget], Draft], ...]

# Each one's beginning comes before it.
RECIPES: tuple[Recipe, ...] = (
    (stretched,),
    (bent,),
    (bent, stretched),
    (stretched, bent),
    (rotated,),
    (stretched, levelled),
)
STAGES = len(RECIPES) + 2
# Rows enough to tell the recipes apart. The winner is then built again on all the rows.
RACING_ROWS = 8000
# The mixtures keep (m + 1)(m + 2) / 2 numbers for each row, and use no more rows than fill this.
MAX_PRODUCTS = 5 * 10**7
# A race ends when one side leads by this many standard errors, or when they are this few nats.
CLEAR_LEAD = 2.0
SMALL_ERROR = 0.02
# A chain replaces an earlier, simpler one only if it leads by this many standard errors.
LEAST_LEAD = 0.5


@dataclass
class Trial:
    """A draft, and the cross-validation of the mixtures that could end it."""

    recipe: Recipe
    draft: Draft
    white: Draft
    ladders: Ladders

    @classmethod
    def of(cls, recipe: Recipe, draft: Draft, rng: np.random.Generator) -> "Trial":
        size = len(draft.names)
        white = draft.whitened().head(2 * MAX_PRODUCTS // ((size + 1) * (size + 2)))
        count = len(white.rows)
        labels = np.arange(count) % FOLDS
        ladders = Ladders(white.rows, draft.rows[:count], white.weights, labels, draft.given, rng)
        return cls(recipe, draft, white, ladders)

    def scores(self, folds: int, budget: Budget) -> Array:
        """The log-densities of the rows that the first folds hold out."""
        self.ladders.run(folds, budget)
        return (
            self.ladders.stacks[folds - 1].scores + self.white.credits[self.ladders.held_out(folds)]
        )

    def beats(self, other: "Trial", budget: Budget) -> bool:
        """Compare held-out scores, on only as many folds as it takes to tell."""
        for folds in range(1, FOLDS + 1):
            leads = self.scores(folds, budget) - other.scores(folds, budget)
            lead, error = mean_and_error(leads, self.ladders.weights[self.ladders.held_out(folds)])
            if abs(lead) > CLEAR_LEAD * error or error < SMALL_ERROR:
                break
        return bool(lead > LEAST_LEAD * error)


def search(start: Draft, rng: np.random.Generator, budget: Budget) -> tuple[Draft, StudentMixture]:
    """The best chain found in the time, ending in a whitening, and its reference."""
    size = len(start.names)
    if len(start.rows) < FOLDS * (size + 2) / (FOLDS - 1):  # A fold would leave too few rows.
        return _predictive_normal(start)
    best = _race(start.head(RACING_ROWS), rng, budget)
    with suppress(OutOfTime):
        budget.begin("reference")
        if len(start.rows) > RACING_ROWS:
            best.ladders.run(1, budget)
            best = _rebuilt(best.recipe, start, rng, budget) or best
        best.ladders.run(FOLDS if len(start.rows) < 4 * RACING_ROWS else 2, budget)
    if not best.ladders.rungs:
        return _predictive_normal(start)
    stack = best.ladders.stacks[-1]
    return best.white.claiming(stack.proof), best.ladders.mixture(stack, budget)


def _race(start: Draft, rng: np.random.Generator, budget: Budget) -> Trial:
    drafts: dict[Recipe, Draft] = {(): start}
    best = Trial.of((), start, rng)
    with suppress(OutOfTime):
        budget.begin("clusters")
        best.ladders.run(1, budget)
        for recipe in RECIPES:
            budget.begin(", ".join(step.__name__ for step in recipe))
            before = drafts[recipe[:-1]]
            if before is start and recipe[:-1] and recipe[-1:] in drafts:
                continue  # Its first step did nothing, and the second has run alone.
            draft = drafts[recipe] = recipe[-1](before, budget)
            if draft is not before and draft.normal_score > best.draft.normal_score:
                trial = Trial.of(recipe, draft, rng)
                trial.ladders.most = best.ladders.most
                best = trial if trial.beats(best, budget) and draft.holds else best
    return best


def _rebuilt(
    recipe: Recipe, draft: Draft, rng: np.random.Generator, budget: Budget
) -> Trial | None:
    for step in recipe:
        draft = step(draft, budget)
    if not draft.holds:
        return None
    trial = Trial.of(recipe, draft, rng)
    trial.ladders.run(1, budget)
    return trial


def _predictive_normal(start: Draft) -> tuple[Draft, StudentMixture]:
    """The normal model, widened to allow for the error in its estimates."""
    white = start.whitened()
    single = Clusters.of(np.zeros(len(white.rows)), white.rows, white.weights, white.given)
    return white, with_background([single.with_fitted_prior().predictive(1.0)], np.ones(1))
