"""`SignedMTP2`: the Gaussian that is MTP2 once some of its columns are reversed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.existence import require_maximum
from cvxgrad.gaussian.instance import GaussianInstance
from cvxgrad.gaussian.models import MTP2
from cvxgrad.gaussian.pairs import Pairwise
from cvxgrad.gaussian.selection.search import Choice, GaussianSearch, SearchFit
from cvxgrad.gaussian.solver.native import solve
from cvxgrad.graphs.edges import Edges
from cvxgrad.graphs.sign_search import (
    ALWAYS_PROVEN,
    TIE,
    Bound,
    SignSearch,
    default_budget,
    describe_proof,
    require_options,
    search_signs,
)
from cvxgrad.graphs.signs import describe_signs, tree_signs
from cvxgrad.report.blocks import Block
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Array

# A fit costs about p², so WORK / p² of them take some seconds at any size.
WORK = 1e7

# A search that goes on beyond this many fits repays loading the compiled solver.
MAX_UNCOMPILED_FITS = 300


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SignedFit(SearchFit):
    """`signs_optimal` tells whether it is proven that no other signs fit better."""

    signs_optimal: bool

    @property
    def signs(self) -> Array:
        """±1 for each column, the first +1. The columns times their signs are MTP2."""
        return np.array(self.model.signs, dtype=int)

    @property
    def title(self) -> str:
        return self.model.title.replace("Gaussian MTP2 with signs", "Gaussian signed MTP2")

    def findings(self) -> Sequence[Block]:
        proof = describe_proof(self.search.signs, self.signs_optimal)
        signs = describe_signs(self.names, self.signs)
        return [f"{signs} {proof}", *super().findings()]


@dataclass(frozen=True, eq=False)
class SignedMTP2(GaussianSearch[SignedFit]):
    """A search for the signs D under which D X fits `MTP2` best.

    Attributes:
        signs: "chow-liu" makes the edges of the Chow-Liu tree positive, as in Uhler's talk.
            "best" starts there and searches on. Up to 12 columns it always ends with a proof.
        alpha, graph: as for `MTP2`.
        budget: beyond 12 columns, the most convex fits that the search may use. The default is
            2,000, and fewer above 70 columns.
    """

    signs: str = "best"
    alpha: Pairwise = 0.0
    graph: Edges | None = None
    budget: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_options(self.signs, self.budget, "MTP2")
        checked = self._unsigned()
        vars(self).update(alpha=checked.alpha, graph=checked.graph)

    def _unsigned(self) -> MTP2:
        return MTP2(self.alpha, self.graph, **self._shared())

    def _choose(self, sample: Covariance, observed: bool) -> Choice:
        instance = self._unsigned().bind(sample)
        R, bounds = instance.correlation, instance.bounds
        _require_maximum(instance)
        if self.signs == "best":
            found = best_signs(R, bounds, self.budget)
            signs, optimal = found.signs, found.optimal
        else:
            signs, optimal = tree_signs(_association(R, bounds)), False
        model = replace(self._unsigned(), signs=tuple(signs))
        return Choice(model, partial(SignedFit, signs_optimal=optimal and observed))


def best_signs(R: Array, bounds: Bounds, budget: int | None = None) -> SignSearch:
    """Search the signs for correlations R, under the `bounds` of an unsigned MTP2 model.

    Since Kᵢⱼ ≤ 0, the objective cannot fall when a correlation rises. So giving each undecided
    pair the correlation |Rᵢⱼ| bounds every way to decide it. Unlike leaving those pairs free, this
    bound is finite for a singular R, and exact as soon as the fit's edges can all be made positive.
    """
    size, solves = np.abs(R), itertools.count()

    def relax(signs: Array, near: Bound | None, _level: float | None) -> Bound:
        pattern = np.outer(signs, signs)
        favourable = np.where(pattern == 0, size, R * pattern)
        K, before = near.state if near else (None, None)
        if near and near.converged and _still_optimal(K, before, favourable):
            return near
        long = len(R) > ALWAYS_PROVEN and next(solves) > MAX_UNCOMPILED_FITS
        solution = solve(favourable, bounds, K, TIE / 10, compiled=long or None)
        return Bound(solution.objective, (solution.precision, favourable), solution.converged)

    return search_signs(_association(R, bounds), relax, budget or default_budget(WORK / R.size))


def _still_optimal(K: Any, before: Any, after: Array) -> bool:
    """Lowering correlations where K has no edge loosens only dual constraints with no price."""
    return bool((after <= before).all() and not K[after < before].any())


def _association(R: Array, bounds: Bounds) -> Array:
    """r |r| for the pairs that may be edges."""
    return R * np.abs(R) * np.isfinite(bounds.lower)


def _require_maximum(instance: GaussianInstance) -> None:
    """Some choice of signs turns a correlation of −1 into +1."""
    try:
        require_maximum(np.abs(instance.correlation), instance.bounds, instance.names)
    except NoMLEError as error:
        i, j = map(instance.names.index, error.columns)
        raise NoMLEError(
            f"{opening(error.columns)} have correlation {instance.correlation[i, j]:.0f}, so the "
            "signed MTP2 likelihood has no maximum. Drop one, or use SignedMTP2(alpha=...).",
            error.columns,
        ) from None
