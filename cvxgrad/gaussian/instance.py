"""A Gaussian model together with its data.

Solvers and the check work on the correlation scale. The programs, the objective and the
parameters are on the model's scale, which is the data's if the model does not standardise.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL, Certificate
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.covariance import Covariance
from cvxgrad.data.names import positions
from cvxgrad.errors import InputError, NoMLEError, NotCertifiedError
from cvxgrad.fit import SolverStats
from cvxgrad.gaussian import existence
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.check import Answer, check
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.linalg import EPS, among, dependent_columns, inverse, is_definite, scaled
from cvxgrad.gaussian.pairs import as_square, in_order
from cvxgrad.gaussian.solver import native, starts
from cvxgrad.model import native_fit
from cvxgrad.report.text import listing, opening
from cvxgrad.util.aliases import Array, Name

if TYPE_CHECKING:
    import cvxpy as cp

# CVXPY's log det is a semidefinite cone with 2p rows, which SCS decomposes at every iteration.
MAX_PROGRAM_COLUMNS = 500

# An entry of K below this share of the tolerance is within the error of the solvers.
FAINT = 0.3

# A diagonal entry of K above this, on the correlation scale, costs the inverse digits that matter.
NEARLY_DETERMINED = 1e4

NO_MEAN = "The data came without a mean, so densities and samples are centred at 0."


@dataclass(frozen=True, eq=False)
class GaussianInstance:
    """The bounded problem of a `GaussianModel`. Raises NoMLEError for a constant column."""

    model: Any
    sample: Covariance

    shared: ClassVar[tuple[str, ...]] = ("correlation", "_notices")
    """The cached properties that depend on the sample alone."""

    def __post_init__(self) -> None:
        if constant := self.sample.constant:
            verb = "is" if len(constant) == 1 else "are"
            raise NoMLEError(
                f"{opening(constant)} {verb} constant, so no Gaussian likelihood has a maximum, "
                "with or without a penalty. Drop constant columns.",
                constant,
            )

    def under(self, model: Any) -> Self:
        """The same sample under the same kind of model with another penalty."""
        other = type(self)(model, self.sample)
        vars(other).update({name: getattr(self, name) for name in self.shared})
        return other

    def fit(self, start: GaussianFit | None = None, tol: float = DEFAULT_TOL) -> GaussianFit:
        """The native solver's certified fit, as `model.fit` gives it."""
        began = time.perf_counter()
        self.require_maximum()
        return native_fit(self, start, Settings(tol), began)

    def levels(self) -> Array:
        """For each pair that can be an edge, the penalty below which its bounds exclude Wᵢⱼ = 0.

        They decrease. The model's own penalty must be 1, or a matrix to be multiplied.
        """
        S, (lower, upper) = self.correlation, self.bounds.at()
        room = np.triu(np.where(S > 0, -lower, upper), 1)
        levels = np.abs(S[room > 0]) / room[room > 0]
        return np.sort(levels[levels > 0])[::-1]

    def least_penalty(self) -> float:
        """Where a path must stop, in the units of `levels`, lest a wide graph fill the matrix."""
        return 0.0

    @property
    def names(self) -> tuple[Name, ...]:
        return self.sample.names

    @cached_property
    def correlation(self) -> Array:
        return self.sample.correlation()

    @cached_property
    def bounds(self) -> Bounds:
        """The bounds on the correlation scale."""
        bounds = self.model.bounds(self.names)
        return bounds if self.model.standardize else bounds.standardized(self.sample.scale)

    @cached_property
    def _deviations(self) -> Array:
        """The standard deviations on the model's scale."""
        return np.ones(self.sample.p) if self.model.standardize else self.sample.scale

    @cached_property
    def _shift(self) -> float:
        """The objective on the model's scale, less that on the correlation scale."""
        return 0.0 if self.model.standardize else -2 * float(np.log(self.sample.scale).sum())

    def require_maximum(self) -> None:
        existence.require_maximum(self.correlation, self.bounds, self.names)

    def _program_data(self) -> tuple[Array, Bounds]:
        if self.sample.p > MAX_PROGRAM_COLUMNS:
            raise InputError(
                f"The data has {self.sample.p:,} columns; the limit for CVXPY programs is "
                f"{MAX_PROGRAM_COLUMNS}. Use fit with solver='auto'."
            )
        S = self.correlation if self.model.standardize else self.sample.matrix
        return S, self.model.bounds(self.names)

    def primal(self) -> "cp.Problem":
        import cvxpy as cp

        from cvxgrad.gaussian import program

        _, objective, constraints = program.primal(*self._program_data())
        return cp.Problem(cp.Maximize(objective), constraints)

    def dual(self) -> "cp.Problem":
        import cvxpy as cp

        from cvxgrad.gaussian import program

        objective, constraints = program.dual(*self._program_data())
        return cp.Problem(cp.Minimize(objective), constraints)

    def read(self, problem: "cp.Problem") -> Answer:
        from cvxgrad.gaussian.program import COVARIANCE, PRECISION

        values = {variable.name(): variable.value for variable in problem.variables()}
        found = values.get(PRECISION, values.get(COVARIANCE))
        if found is None or found.shape != self.correlation.shape:
            raise InputError("This problem is not the model's primal or dual for this data.")
        if PRECISION in values:
            return self._answer(scaled(found, self._deviations))
        return self._answer(_inverse_of(scaled(found, 1 / self._deviations)))

    def given(self, params: Mapping[str, Any]) -> Answer:
        K, asymmetry = self.standardized(params)
        return replace(self._answer(K), asymmetry=asymmetry)

    def standardized(self, params: Mapping[str, Any]) -> tuple[Any, float]:
        """The K that a user passed to `certify`, on the correlation scale, and its asymmetry."""
        units = {"precision": self.sample.scale, "scaled_precision": self._deviations}
        units["covariance"] = 1 / self.sample.scale
        if len(params) != 1 or not params.keys() <= units.keys():
            raise InputError(
                "certify takes one of precision= or covariance=, in the data's units, or "
                f"scaled_precision=; got {listing(params) or 'none'}."
            )
        ((kind, value),) = params.items()
        matrix = scaled(self._square(value, kind), units[kind])
        root = np.sqrt(np.abs(matrix.diagonal()))
        asymmetry = abs(scaled(matrix - matrix.T, 1 / np.where(root, root, 1.0))).max()
        matrix = (matrix + matrix.T) / 2
        return _inverse_of(matrix) if kind == "covariance" else matrix, float(asymmetry)

    def _square(self, value: Any, kind: str) -> Any:
        matrix = in_order(as_square(value, kind), self.names, kind)
        if not np.isfinite(matrix).all():
            raise InputError(f"{kind} has an infinite entry.")
        return matrix

    def _answer(self, K: Array) -> Answer:
        """A K that came from outside, ready for the check."""
        return Answer(K)

    def resume(self, fit: Any) -> Answer:
        if not isinstance(fit, GaussianFit) or set(fit.names) != set(self.names):
            raise InputError("start must be a Gaussian fit on the same columns.")
        K = self._precision_of(fit)
        return Answer(K if fit.names == self.names else among(K, positions(fit.names, self.names)))

    def _precision_of(self, fit: GaussianFit) -> Any:
        return fit.standardized_precision

    def solve(self, start: Answer | None, settings: Settings) -> tuple[Answer, Sequence[float]]:
        guess = None if start is None or not np.isfinite(start.K).all() else start.K
        end = native.maximize(self.correlation, self.bounds, guess, settings)
        answer = self._pruned(Answer(end.K, iterations=end.iterations), settings.tol)
        return answer, [v + self._shift for v in end.values]

    def _pruned(self, answer: Answer, tol: float) -> Answer:
        """The answer without edges that are too faint to tell from none, if it still passes.

        They arise where Kᵢⱼ = 0 and Wᵢⱼ is at its bound, as when S is exactly of the model's form.
        """
        i, j, entries = answer.edges
        faint = (np.abs(entries) < FAINT * tol) & np.less(*self.bounds.at(i, j))
        if not faint.any():  # Edges that the model states stay, however faint.
            return answer
        K = starts.without(answer.K, i[faint], j[faint], self.correlation)
        pruned = replace(answer, K=K)
        return pruned if self.check(pruned, tol).ok else answer

    def check(self, point: Answer, tol: float) -> Certificate:
        return self._check(self.correlation, point, tol)

    def _check(self, S: Array, point: Answer, tol: float) -> Certificate:
        rules = self.model.notation.conditions
        return self._on_scale(check(S, self.bounds, point, self.names, rules, tol))

    def _on_scale(self, found: Certificate) -> Certificate:
        """The certificate with its objectives on the model's scale."""
        if self.model.standardize:
            return found
        return replace(found, primal=found.primal + self._shift, dual=found.dual + self._shift)

    def report(self, point: Answer, certificate: Certificate, stats: SolverStats) -> GaussianFit:
        W, log_det = point.inverted
        if W is None:
            raise NotCertifiedError(
                f"The solver {stats.solver!r} stopped at a matrix that is not positive definite. "
                "Use solver='auto' with no limit on its iterations."
            )
        params, multipliers, trace = self._results(point)
        value = log_det - trace - 2 * float(np.log(self.sample.scale).sum())
        stats = replace(
            stats,
            iterations=point.iterations if stats.solver == "native" else stats.iterations,
            values=stats.values or (certificate.primal,) * (point.iterations > 0),
        )
        return GaussianFit(
            model=self.model,
            names=self.names,
            params=params,
            multipliers=multipliers,
            certificate=certificate,
            solver_stats=stats,
            notices=self._notices + _beyond_doubles(point.K, certificate, self.names),
            **sample_fields(self.sample, self.model, value, self._free_entries(point)),
        )

    def _results(self, point: Answer) -> tuple[Mapping[str, Any], Mapping[str, Any], float]:
        """A fit's `params` and `multipliers`, and tr(SK)."""
        K, excess = point.K, point.inverted[0] - self.correlation
        if not self.model.standardize:
            K, excess = scaled(K, 1 / self.sample.scale), scaled(excess, self.sample.scale)
        (variables, own), trace = self._own_results(point), np.vdot(self.correlation, point.K)
        return {"scaled_precision": K} | variables, {"bounds": excess} | own, float(trace)

    @cached_property
    def _notices(self) -> tuple[str, ...]:
        sample, notices = self.sample, list(self.sample.notices)
        if sample.mean is None:
            notices.append(NO_MEAN)
        if (sample.n or 0) > sample.p + 1 and self._is_singular():
            dependent = [self.names[j] for j in dependent_columns(self.correlation)]
            notices.append(
                f"{opening(dependent)} are linearly dependent, as a total and its items are. Edges "
                "among them can reflect that alone. Consider dropping one of these columns."
            )
        return tuple(notices)

    def _is_singular(self) -> bool:
        return not is_definite(self.correlation)

    def _own_results(self, point: Answer) -> tuple[dict[str, Any], dict[str, Any]]:
        """The user's own variables, and the multipliers of their constraints."""
        return {}, {}

    def _free_entries(self, point: Answer) -> int:
        """How many entries of K's upper triangle are not held at a bound."""
        free = (point.K != 0) | np.equal(*self.bounds.at())
        return (int(np.count_nonzero(free)) + len(free)) // 2


def _beyond_doubles(K: Array, certificate: Certificate, names: Sequence[Name]) -> tuple[str, ...]:
    """A notice of why rounding alone can have failed this check, if it can."""
    sizes, worst = K.diagonal(), max(row.residual for row in certificate.conditions)
    if sizes.max() < NEARLY_DETERMINED or certificate.ok:
        return ()
    if max(worst, certificate.tol) > 100 * EPS * sizes.sum() ** 2:
        return ()
    guilty = [names[j] for j in np.flatnonzero(sizes > sizes.max() / 10).tolist()]
    return (
        f"The other columns determine {listing(guilty)} to within {1 / sizes.max():.0e} of their "
        "variance, which is too fine for double precision at this tolerance. Drop a column or an "
        "outlier, use a penalty, or pass a larger tol.",
    )


def _inverse_of(W: Array) -> Array:
    """W⁻¹ if W is positive definite. Otherwise W itself, which the check then refuses."""
    K = inverse(W)
    return W if K is None else K


def sample_fields(sample: Covariance, model: Any, value: float, free: int) -> dict[str, Any]:
    """The fields of a `GaussianFit` that follow from its sample.

    `value` is log det K − tr(SK) in the data's units, and K has `free` parameters.
    """
    twice = value - sample.p * math.log(2 * math.pi)
    return {
        "loglik": None if sample.n is None else float(sample.n * twice / 2),
        "df": free + sample.p * (model.mean is None),
        "nobs": sample.n,
        "columns": sample.columns,
        "mean": np.zeros(sample.p) if sample.mean is None else sample.mean,
        "scale": sample.scale,
        "survey": sample.survey,
        "method": sample.method,
    }
