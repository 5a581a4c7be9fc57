"""The convex models for items and tables."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.convex.extension import Extension
from cvxgrad.data.counts import Counts, as_counts
from cvxgrad.discrete import notation
from cvxgrad.discrete.ising.check import IsingRules, ising_rules
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.em import IncompleteInstance
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.discrete.ising.instance import IsingInstance
from cvxgrad.discrete.ising.likelihood import MAX_EXACT_ITEMS
from cvxgrad.discrete.ising.tuning import IsingTuning
from cvxgrad.discrete.table.fit import TableFit
from cvxgrad.discrete.table.instance import TableInstance, sample_lattice
from cvxgrad.errors import InputError
from cvxgrad.explanation import Explanation
from cvxgrad.graphs.edges import Edges, adjacency, as_edges
from cvxgrad.graphs.signs import Signs, as_signs, signs_of
from cvxgrad.inference.tuning import Tunable
from cvxgrad.model import Model
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import as_flag, require_choice

# The pseudo-likelihood holds about five arrays with a float for each answer of each distinct row,
# and twenty with one for each pair. These limits keep either under 2 GB.
MAX_PSEUDO_ITEMS = 2000
MAX_PSEUDO_ANSWERS = 50_000_000

# A fit takes some hundreds of matrix products of answers times items: here, minutes.
MAX_PSEUDO_WORK = 20_000_000_000


@dataclass(frozen=True, eq=False)
class Ising(Model[IsingFit], Tunable):
    """p(s) ∝ exp(Σᵢ hᵢsᵢ + Σᵢ<ⱼ Jᵢⱼsᵢsⱼ) for items with two levels, s = ±1.

    `fit(data, missing="em")` uses incomplete rows too, and then proves a stationary point only.

    Args:
        ferromagnetic: require J ≥ 0. That is MTP2, and makes the graph sparse with no tuning.
        graph: the only pairs that may be coupled, as pairs of names or a networkx graph.
        method: "exact" sums over all patterns, for up to 24 items. "pseudo" maximises the
            pseudo-likelihood instead, for up to 2,000.
        signs: −1 for the items to reverse, in column order or by name; the bound is then
            signᵢ signⱼ Jᵢⱼ ≥ 0. `SignedIsing` finds them.
        alpha: takes α Σᵢ<ⱼ |Jᵢⱼ| off the mean over rows, which removes weak edges.
            `penalty_path` chooses it.
    """

    ferromagnetic: bool = True
    graph: Edges | None = None
    method: str = "exact"
    signs: Signs | None = None
    alpha: float = 0.0

    def __post_init__(self) -> None:
        remedy = "Give a graph as graph=, and use SignedIsing() for signed couplings."
        ferromagnetic = as_flag("ferromagnetic", self.ferromagnetic, remedy)
        require_choice("method", self.method, ("exact", "pseudo"))
        if self.signs is not None and not self.ferromagnetic:
            raise InputError(
                "Free couplings have no signs. Leave out ferromagnetic=False, or signs."
            )
        if not isinstance(self.alpha, numbers.Real) or not 0 <= float(self.alpha) < np.inf:
            raise InputError(f"alpha must be a number of at least 0; got {self.alpha!r}.")
        vars(self).update(
            alpha=float(self.alpha),
            ferromagnetic=ferromagnetic,
            graph=None if self.graph is None else as_edges(self.graph),
            signs=None if self.signs is None else as_signs(self.signs, "SignedIsing"),
        )

    def item_signs(self, names: Sequence[Name]) -> Array:
        """Each item's sign, or all 0 for free couplings."""
        return signs_of(self.signs, names) * self.ferromagnetic

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> IsingInstance:
        counts = as_counts(data, missing=missing, weights=weights, ordered=False)
        _require_binary(counts)
        if self.ferromagnetic:  # Free couplings give the same law in either order of the levels.
            counts.require_order()
        incomplete = counts.patterns.min() < 0
        self._require_within_limits(counts, incomplete)
        everything = np.ones((counts.p, counts.p), dtype=bool)
        allowed = everything if self.graph is None else adjacency(self.graph, counts.names)
        alpha, extension = self._penalties()
        couplings = Couplings.on(allowed, self.item_signs(counts.names), alpha)
        kind = IncompleteInstance if incomplete else IsingInstance
        return kind(self, counts, couplings, self.method == "exact", self.rules, extension)

    def _penalties(self) -> tuple[float, Extension]:
        """The α that the model handles itself, and the other terms. α joins a user's terms."""
        if not (self.alpha and self.extension):
            return self.alpha, self.extension
        import cvxpy as cp

        return 0.0, self.extension.with_penalty(
            lambda p: self.alpha * cp.norm1(cp.upper_tri(p["coupling"]))
        )

    def tuning(self, data: Any, missing: str, weights: Any) -> IsingTuning:
        counts = self.bind(data, missing, weights).counts
        return IsingTuning(self.kept(), counts, missing, counts.n, counts.p)

    def _require_within_limits(self, counts: Counts, incomplete: bool) -> None:
        p = counts.p
        if self.method == "exact":
            if p > MAX_EXACT_ITEMS:
                raise InputError(
                    f"The exact likelihood sums over all 2^{p} patterns, and the limit is "
                    f'{MAX_EXACT_ITEMS} items. Use Ising(method="pseudo").'
                )
        elif incomplete:
            raise InputError(
                'The pseudo-likelihood needs complete rows. Use missing="drop", or method="exact".'
            )
        elif p > MAX_PSEUDO_ITEMS:
            raise InputError(
                f"The pseudo-likelihood takes up to {MAX_PSEUDO_ITEMS:,} items, and these data "
                f"have {p:,}."
            )
        elif len(counts.patterns) > (most := min(MAX_PSEUDO_ANSWERS // p, MAX_PSEUDO_WORK // p**2)):
            raise InputError(
                f"With {p:,} items the pseudo-likelihood takes up to {most:,} distinct "
                f"rows; got {len(counts.patterns):,}. Use fewer items, or a subsample of the rows."
            )

    @property
    def rules(self) -> IsingRules:
        """The optimality conditions, which the certificate measures and `explain` shows."""
        signed, penalized = self.signs is not None, bool(self._penalties()[0])
        return ising_rules(self.ferromagnetic, signed, self.graph is not None, penalized)

    def explain(self) -> Explanation:
        exact, signed = self.method == "exact", self.signs is not None
        return notation.ising(self.rules, exact, signed, self.alpha > 0, self.extension)


@dataclass(frozen=True, eq=False)
class DiscreteMTP2(Model[TableFit]):
    """Every MTP2 table of ordered items: p(x) p(y) ≤ p(x ∧ y) p(x ∨ y) for all cells x and y.

    The maximum always exists. It is positive on the lattice that the sample generates under ∧ and
    ∨, which may have up to 16,384 cells, and exactly zero elsewhere.
    """

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> TableInstance:
        counts = as_counts(data, missing=missing, weights=weights)
        if counts.patterns.min() < 0:
            raise InputError(
                'DiscreteMTP2 needs complete rows. Use missing="drop". Only Ising takes "em".'
            )
        return TableInstance(self, counts, *sample_lattice(counts))

    def explain(self) -> Explanation:
        return notation.table(self.extension)


def _require_binary(counts: Counts) -> None:
    for name, levels in zip(counts.names, counts.levels, strict=True):
        if len(levels) > 2:
            raise InputError(
                f"An Ising model needs items with two levels, and {name!r} has {len(levels)}: "
                f"{listing(levels)}. Merge them, or use DiscreteMTP2(). To fit a table of counts, "
                "pass Counts(table): a bare array means rows."
            )
