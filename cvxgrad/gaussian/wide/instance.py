"""A Gaussian model with wide data. K is a CSR array, and S is multiplied out in strips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from cvxgrad.certificate import Certificate
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.errors import InputError
from cvxgrad.gaussian.bounds import PairBounds
from cvxgrad.gaussian.check import Answer
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.instance import FAINT, GaussianInstance
from cvxgrad.gaussian.limits import MAX_DENSE, require_room
from cvxgrad.gaussian.linalg import scaled
from cvxgrad.gaussian.wide.check import SparseAnswer, check
from cvxgrad.gaussian.wide.fill import Levels
from cvxgrad.gaussian.wide.results import Excess, Expanded
from cvxgrad.gaussian.wide.sample import Correlations, WideCovariance
from cvxgrad.gaussian.wide.solver import native
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import eigh, gram, product

# A path stops where a dense block would have about this many columns, and each fit takes seconds.
PATH_BLOCK = 2_000


@dataclass(frozen=True, eq=False)
class WideInstance(GaussianInstance):
    """For a model that has `pair_bounds`. A dense answer from outside gets the dense check."""

    shared: ClassVar[tuple[str, ...]] = ("correlations", "_public_correlations", "_notices")

    @cached_property
    def correlations(self) -> Correlations:
        if isinstance(self.sample, WideCovariance):
            return self.sample.correlations
        return Correlations(self.correlation, False)

    @cached_property
    def pair_bounds(self) -> PairBounds:
        """The bounds on the correlation scale."""
        bounds = self.model.pair_bounds(self.names)
        return replace(bounds, units=bounds.units / self._deviations)

    def require_maximum(self) -> None:
        """The solver tests each block as it comes to it."""

    @cached_property
    def _levels(self) -> Levels:
        return Levels.of(self.correlations, self.pair_bounds)

    def levels(self) -> Array:
        return self._levels.levels

    def least_penalty(self) -> float:
        return self._levels.least_penalty(PATH_BLOCK)

    def _square(self, value: Any, kind: str) -> Any:
        p = self.sample.p
        if kind == "covariance" or not sparse.issparse(value):
            require_room(p, "This answer", "Pass precision= as a scipy sparse array.")
            return super()._square(value, kind)
        K = sparse.csr_array(value, dtype=float)
        if K.shape != (p, p) or not np.isfinite(K.data).all():
            raise InputError(f"{kind} must hold finite numbers, in the shape {p, p}.")
        return K

    def _answer(self, K: Any) -> Answer:
        return SparseAnswer(K, graph=self.pair_bounds.graph) if sparse.issparse(K) else Answer(K)

    def _precision_of(self, fit: GaussianFit) -> Any:
        return scaled(fit.sparse_precision, fit.scale)

    def solve(self, start: Answer | None, settings: Settings) -> tuple[Answer, Sequence[float]]:
        bounds, guess = self.pair_bounds, None if start is None else sparse.csr_array(start.K)
        end = native.maximize(self.correlations, bounds, self.names, guess, settings)
        answer = SparseAnswer(end.K, iterations=end.iterations, graph=bounds.graph)
        return self._pruned(answer, settings.tol), []

    def _pruned(self, answer: Any, tol: float) -> Answer:
        faint = np.abs(answer.K.data) < FAINT * tol
        if not faint.any() or self.pair_bounds.lower == self.pair_bounds.upper:
            return answer
        K = answer.K.copy()
        K.data[faint] = 0.0
        K.eliminate_zeros()
        pruned = replace(answer, K=K)
        return pruned if self.check(pruned, tol).ok else answer

    def check(self, point: Answer, tol: float) -> Certificate:
        if not isinstance(point, SparseAnswer):
            return super().check(point, tol)
        problem, rules = (self.correlations, self.pair_bounds), self.model.notation.conditions
        found = self._on_scale(check(*problem, point, self.names, rules, tol))
        holds = all(condition.residual <= tol for condition in found.conditions)
        if holds and not found.ok and self.sample.p <= MAX_DENSE:
            # Where K is large, the bound from norms is loose, and a dense factor gives the gap.
            return super().check(Answer(point.K.toarray(), asymmetry=point.asymmetry), tol)
        return found

    def _results(self, point: Answer) -> tuple[Mapping[str, Any], Mapping[str, Any], float]:
        (i, j, entries), (W, _), deviations = point.edges, point.inverted, self._deviations
        observed, K = self.correlations[i, j], scaled(point.K, 1 / deviations)
        trace = float(point.K.trace() + entries @ observed)
        if self.sample.p > MAX_DENSE:
            excess = sparse.csr_array((W[i, j] - observed, (i, j)), shape=K.shape)
            return {"scaled_precision": K}, {"bounds": scaled(excess, deviations)}, trace
        S = self._public_correlations
        multipliers = Excess("bounds", point.K, S.values, S.is_root, deviations)
        return Expanded("scaled_precision", K), multipliers, trace

    def _free_entries(self, point: Answer) -> int:
        p, bounds = self.sample.p, self.pair_bounds
        if bounds.lower < bounds.upper:
            return p + len(point.edges[0]) // 2
        return (p + (p * p if bounds.graph is None else bounds.graph.nnz)) // 2

    @cached_property
    def _public_correlations(self) -> Correlations:
        """S in a form that a fit may keep: the rows give way to their principal components."""
        S = self.correlations
        if not S.is_root or len(S) > MAX_DENSE:
            return S
        return Correlations(product(S.values, eigh(gram(S.values))[1]), True)

    def _is_singular(self) -> bool:
        """Testing that would take a dense factor, which this instance exists to avoid."""
        return False
