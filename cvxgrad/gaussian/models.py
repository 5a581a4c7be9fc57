"""The Gaussian models. Each is the bounded problem with its own bounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.certificate import Rule
from cvxgrad.explanation import formula
from cvxgrad.gaussian import notation
from cvxgrad.gaussian.base import GaussianModel
from cvxgrad.gaussian.edge_count import fit_edges
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.notation import Notation
from cvxgrad.gaussian.pairs import Pairwise, Stated, as_pairwise, negative
from cvxgrad.gaussian.tuning import GaussianTuning
from cvxgrad.graphs.edges import Edges, as_edges
from cvxgrad.graphs.signs import Signs, as_signs
from cvxgrad.inference.tuning import Tunable
from cvxgrad.util.arguments import require_count


class _Penalized(GaussianModel, Tunable):
    """A model with an `alpha`, which a path can choose."""

    def tuning(self, data: Any, missing: str, weights: Any) -> GaussianTuning:
        return GaussianTuning.of(self, data, missing, weights)

    def fit(self, data: Any, *, edges: int | None = None, **options: Any) -> GaussianFit:
        """As `GaussianModel.fit`. With `edges`, the penalty is chosen to give that many.

        The count is exact up to 1,000 unless pairs tie, and else at most 0.1% short. The penalty
        is `fit.model.alpha`.
        """
        if edges is None:
            return super().fit(data, **options)
        require_count("edges", edges, least=0)
        tuning = self.tuning(data, options.pop("missing", "raise"), options.pop("weights", None))
        return fit_edges(tuning, edges, **options)


@dataclass(frozen=True, eq=False)
class MTP2(_Penalized):
    """The totally positive Gaussian: no partial correlation is negative, so Kᵢⱼ ≤ 0.

    Attributes:
        alpha: an l1 penalty on the entries off the diagonal: a number or a matrix.
        graph: the only edges allowed, as pairs of names or a networkx graph.
        signs: −1 for the columns to reverse, in column order or by name. The columns times their
            signs are MTP2. `SignedMTP2` finds them.
    """

    alpha: Pairwise = 0.0
    graph: Edges | None = None
    signs: Signs | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(alpha=as_pairwise(self.alpha, "alpha", +1))
        if self.graph is not None:
            vars(self).update(graph=as_edges(self.graph))
        if self.signs is not None:
            vars(self).update(signs=as_signs(self.signs, "SignedMTP2"))

    def stated(self) -> Stated:
        return Stated(negative(self.alpha), np.inf, "alpha", self.graph, self.signs)

    @property
    def title(self) -> str:
        kind = "Gaussian MTP2" if self.signs is None else "Gaussian MTP2 with signs"
        return kind + " on a given graph" * (self.graph is not None) + _penalty(self.alpha)

    @property
    def notation(self) -> Notation:
        if self.graph is not None or self.signs is not None:
            return notation.BOUNDED
        return notation.PENALIZED if _penalty(self.alpha) else notation.POSITIVE

    def _symbols(self) -> tuple[Rule, ...]:
        if self.notation is not notation.BOUNDED:
            return ()
        rules = [formula("L, U", "−α and ∞")]
        if self.signs is not None:
            rules.append(formula("", "−∞ and α between columns of opposite signs"))
        if self.graph is not None:
            rules.append(formula("", "−∞ and ∞ off the graph"))
        return tuple(rules)

    def remedy(self, observed: float) -> str:
        if observed >= 0 or self.signs is not None:
            return ""
        return "MTP2 cannot fit a negative correlation. SignedMTP2 lets columns change sign."


@dataclass(frozen=True, eq=False)
class GraphicalModel(GaussianModel):
    """A known graph: Kᵢⱼ = 0 except on `edges`, which are pairs of names or a networkx graph."""

    edges: Edges

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(edges=as_edges(self.edges))

    def stated(self) -> Stated:
        return Stated(0.0, 0.0, graph=self.edges)

    @property
    def title(self) -> str:
        return "Gaussian graphical model"

    @property
    def notation(self) -> Notation:
        return notation.GRAPH

    def remedy(self, observed: float) -> str:
        return "The graph may lack an edge; stepwise searches for one that fits."


@dataclass(frozen=True, eq=False)
class GraphicalLasso(_Penalized):
    """The penalty Σ αᵢⱼ |Kᵢⱼ| over i ≠ j, where `alpha` is a number or a symmetric matrix.

    With standardize=False this is the problem of scikit-learn's GraphicalLasso.
    """

    alpha: Pairwise = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(alpha=as_pairwise(self.alpha, "alpha", +1))

    def stated(self) -> Stated:
        return Stated(negative(self.alpha), self.alpha, "alpha")

    @property
    def title(self) -> str:
        return "Graphical lasso" + _penalty(self.alpha)

    @property
    def notation(self) -> Notation:
        return notation.LASSO

    def remedy(self, observed: float) -> str:
        return "The penalty shrinks correlations by up to alpha; penalty_path chooses it."


@dataclass(frozen=True, eq=False)
class BoundedGaussian(GaussianModel):
    """The general problem: the fitted covariance is within S + `lower` and S + `upper`.

    lower ≤ 0 ≤ upper are numbers or symmetric matrices, whose diagonals are ignored. A finite
    bound is an l1 penalty on one sign of Kᵢⱼ, and an infinite one forbids that sign.
    """

    lower: Pairwise
    upper: Pairwise

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(lower=as_pairwise(self.lower, "lower", -1))
        vars(self).update(upper=as_pairwise(self.upper, "upper", +1))

    def stated(self) -> Stated:
        return Stated(self.lower, self.upper)

    @property
    def title(self) -> str:
        return "Bounded Gaussian"


def _penalty(alpha: Pairwise) -> str:
    """The end of a title; empty if there is no penalty."""
    if not isinstance(alpha, float):
        return ", with a matrix of penalties"
    return f", alpha = {alpha:g}" if alpha else ""
