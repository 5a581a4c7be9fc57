"""A Gaussian model with wide data. K is a CSR array, and S is multiplied out in strips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from cvxgrad.certificate import Certificate
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.names import positions
from cvxgrad.errors import InputError
from cvxgrad.fit import SolverStats
from cvxgrad.gaussian.bounds import PairBounds
from cvxgrad.gaussian.check import Answer
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.instance import FAINT, GaussianInstance
from cvxgrad.gaussian.limits import MAX_DENSE, require_room
from cvxgrad.gaussian.linalg import scaled
from cvxgrad.gaussian.wide.check import Inverse, check
from cvxgrad.gaussian.wide.fill import Levels
from cvxgrad.gaussian.wide.results import Excess, Expanded
from cvxgrad.gaussian.wide.sample import Correlations, WideCovariance
from cvxgrad.gaussian.wide.solver import native
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import eigh, gram, product

# A path stops where a dense block would have about this many columns, and each fit takes seconds.
PATH_BLOCK = 2_000


@dataclass(frozen=True, eq=False)
class SparseAnswer(Answer):
    """An `Answer` whose K is a CSR array. `graph` holds the only pairs with finite bounds."""

    K: Any
    graph: Any = None

    @cached_property
    def inverse(self) -> Inverse | None:
        return Inverse.of(self.K, self.graph)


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
        assert bounds is not None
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

    def given(self, params: Mapping[str, Any]) -> Answer:
        units = {"precision": self.sample.scale, "scaled_precision": self._deviations}
        kind, p = next(iter(params), ""), self.sample.p
        if len(params) != 1 or kind not in units or not sparse.issparse(params[kind]):
            require_room(p, "This answer", "Pass precision= as a scipy sparse array.")
            return super().given(params)
        K = sparse.csr_array(params[kind], dtype=float)
        if K.shape != (p, p) or not np.isfinite(K.data).all():
            raise InputError(f"{kind} must hold finite numbers, in the shape {p, p}.")
        K, root = scaled(K, units[kind]), np.sqrt(np.abs(K.diagonal())) * units[kind]
        asymmetry = abs(scaled(K - K.T, 1 / np.where(root, root, 1.0))).max()
        return SparseAnswer((K + K.T) / 2, asymmetry=asymmetry, graph=self.pair_bounds.graph)

    def resume(self, fit: Any) -> Answer:
        self._require_same_columns(fit)
        K = scaled(fit.sparse_precision, fit.scale)
        if fit.names != self.names:
            order = positions(fit.names, self.names)
            K = K[order][:, order]
        return SparseAnswer(K)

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
        found = check(*problem, point.K, point.inverse, point.asymmetry, self.names, rules, tol)
        found = replace(found, primal=found.primal + self._shift, dual=found.dual + self._shift)
        holds = all(condition.residual <= tol for condition in found.conditions)
        if holds and not found.ok and self.sample.p <= MAX_DENSE:
            # Where K is large, the bound from norms is loose, and a dense factor gives the gap.
            return super().check(Answer(point.K.toarray(), asymmetry=point.asymmetry), tol)
        return found

    def report(self, point: Answer, certificate: Certificate, stats: SolverStats) -> GaussianFit:
        assert isinstance(point, SparseAnswer)
        if (inverse := point.inverse) is None:
            raise self._indefinite(stats)
        p, deviations, (i, j) = self.sample.p, self._deviations, (inverse.i, inverse.j)
        observed, K = self.correlations.at(i, j), scaled(point.K, 1 / deviations)
        params: Mapping[str, Any]
        multipliers: Mapping[str, Any]
        if p <= MAX_DENSE:
            S = self._public_correlations
            params = Expanded("scaled_precision", K)
            multipliers = Excess("bounds", point.K, S.values, S.is_root, deviations)
        else:
            excess = np.where(inverse.entries, inverse.covariances - observed, 0.0)
            half = scaled(sparse.csr_array((excess, (i, j)), shape=(p, p)), deviations)
            params, multipliers = {"scaled_precision": K}, {"bounds": half + half.T}
        lower, upper = self.pair_bounds.at(i, j)
        free = p + int(np.count_nonzero((inverse.entries != 0) | (lower == upper)))
        if self.pair_bounds.lower == self.pair_bounds.upper and self.pair_bounds.graph is None:
            free = p * (p + 1) // 2
        trace = point.K.diagonal().sum() + 2 * inverse.entries @ observed
        value = inverse.factor.log_det - float(trace)
        return self._fit(point, certificate, stats, params, multipliers, value, free)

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
