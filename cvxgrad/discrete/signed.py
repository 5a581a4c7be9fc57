"""The ferromagnetic Ising model after reversing whichever items make it fit best."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import rel_entr

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.counts import Counts, as_counts
from cvxgrad.discrete.inputs import shares_of
from cvxgrad.discrete.ising import existence, solver
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.em import IncompleteInstance
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.discrete.ising.instance import IsingInstance
from cvxgrad.discrete.models import Ising
from cvxgrad.graphs.edges import Edges
from cvxgrad.graphs.sign_search import (
    Bound,
    default_budget,
    describe_proof,
    require_options,
    search_signs,
)
from cvxgrad.graphs.signs import tree_signs
from cvxgrad.model import Search
from cvxgrad.report.blocks import Block
from cvxgrad.util.aliases import Array
from cvxgrad.util.frozen import field_values
from cvxgrad.util.threads import one_thread

# Beyond 12 items the search gets about this much arithmetic, some seconds of it.
WORK = 2e8

# Where a bound is approached only at infinity, Newton's method stops about this far below it.
BOUND_TOL = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SignedIsingFit(IsingFit):
    """`model` is the convex model that `search` chose; `signs_optimal`, whether none is better."""

    search: Any
    signs_optimal: bool

    def findings(self) -> list[Block]:
        return [*super().findings(), describe_proof(self.search.signs, self.signs_optimal)]


@dataclass(frozen=True, eq=False)
class SignedIsing(Search):
    """A search for the items to reverse. It is not a convex program, and has no `primal`.

    Args:
        signs: "chow-liu" makes the edges of the Chow-Liu tree positive. "best" improves on that,
            and for complete rows of up to 12 items always proves that no signs are better.
        graph, method: as for `Ising`.
        budget: beyond 12 items, the most convex fits that the search may use. The default is
            2,000, and fewer if they are slow.
    """

    signs: str = "best"
    graph: Edges | None = None
    method: str = "exact"
    budget: int | None = None

    def __post_init__(self) -> None:
        require_options(self.signs, self.budget, "Ising")
        vars(self).update(graph=Ising(graph=self.graph, method=self.method).graph)

    @one_thread()
    def fit(
        self, data: Any, *, missing: str = "raise", weights: Any = None, **options: Any
    ) -> SignedIsingFit:
        """Choose the signs, then fit `Ising(signs=...)` with the other `options` of its `fit`.

        Raises NoMLEError if the likelihood has no maximum under the signs chosen.
        """
        plain = Ising(graph=self.graph, method=self.method)
        given = as_counts(data, missing=missing, weights=weights, ordered=False)
        # The search orders the levels, so any order will do to start from.
        instance = plain.bind(given.reorder(list(map(range, given.shape))), missing)
        counts = instance.counts
        existence.require_two_levels(counts)
        association = signed_information(counts) * instance.couplings.allowed
        signs, optimal = tree_signs(association), False
        if self.signs == "best":
            signs, optimal = _best_signs(instance, association, self.budget)
        fit = replace(plain, signs=tuple(signs)).fit(counts, missing=missing, **options)
        fit = replace(fit, columns=given.columns)
        return SignedIsingFit(**field_values(fit), search=self, signs_optimal=optimal)


def signed_information(counts: Counts) -> Array:
    """Each pair's mutual information in the rows that answer both, signed as their covariance."""
    joint = existence.pair_tables(counts.patterns, shares_of(counts))
    joint /= np.maximum(joint.sum(axis=(0, 1)), np.finfo(float).tiny)
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    information = np.abs(rel_entr(joint, independent).sum(axis=(0, 1)))
    return np.sign(joint[1, 1] * joint[0, 0] - joint[0, 1] * joint[1, 0]) * information


def _best_signs(
    instance: IsingInstance, association: Array, budget: int | None
) -> tuple[Array, bool]:
    """Leaving the couplings of undecided items free bounds what any way to decide them gives."""
    allowed, p = instance.couplings.allowed, instance.counts.p
    likelihood = instance.likelihood
    if incomplete := isinstance(instance, IncompleteInstance):
        first = replace(instance, couplings=Couplings.on(allowed, tree_signs(association)))
        point = first.solve(None, Settings())[0]
        likelihood = first.likelihood.minorant(first.couplings.pack(point.field, point.coupling))

    def relax(signs: Array, near: Bound | None, level: float | None) -> Bound:
        couplings = Couplings.on(allowed, signs)
        relaxed, settings = replace(likelihood, couplings=couplings), Settings(BOUND_TOL)
        start = None if near is None else couplings.clipped(couplings.pack(*near.state))
        if start is not None and level is not None:
            end = solver.projected_newton(relaxed, start, settings, level)
            return Bound(end.values[-1], couplings.unpack(end.theta), rough=True)
        end = solver.solve(relaxed, start, settings)
        return Bound(end.values[-1], couplings.unpack(end.theta), end.converged)

    work = 2**p if instance.exact else 10 * instance.counts.patterns.size
    found = search_signs(association, relax, budget or default_budget(WORK / work))
    return found.signs, found.optimal and not incomplete
