"""The path from data to certified fit, which every convex model shares."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar

from cvxgrad.certificate import DEFAULT_TOL, Certificate
from cvxgrad.convex.extension import Extension, Statement
from cvxgrad.convex.solver.choice import Settings, solve_program
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.explanation import Explanation
from cvxgrad.fit import Fit, SolverStats
from cvxgrad.util.arguments import require_fraction
from cvxgrad.util.threads import one_thread

if TYPE_CHECKING:
    import cvxpy as cp

Point = TypeVar("Point")
FitType = TypeVar("FitType", bound=Fit, covariant=True)


class Instance(Protocol[Point, FitType]):
    """A model together with its data. A `Point` is a family's candidate answer."""

    def require_maximum(self) -> None:
        """Raise `NoMLEError` if the objective has no maximum."""

    def primal(self) -> "cp.Problem": ...

    def dual(self) -> "cp.Problem": ...

    def read(self, problem: "cp.Problem") -> Point:
        """The answer in a solved primal (which maximises) or dual (which minimises)."""

    def given(self, params: Mapping[str, Any]) -> Point:
        """The answer that a user passed to `certify`."""

    def resume(self, fit: Any) -> Point:
        """A starting point from an earlier fit on the same columns."""

    def solve(self, start: Point | None, settings: Settings) -> tuple[Point, Sequence[float]]:
        """The native solver's last point, and its objective step by step.

        `start` may be infeasible, or outside the objective's domain.
        """

    def check(self, point: Point, tol: float) -> Certificate: ...

    def report(self, point: Point, certificate: Certificate, stats: SolverStats) -> FitType: ...


@dataclass(frozen=True, eq=False)
class Model(ABC, Generic[FitType]):
    """An immutable description of a concave likelihood. It holds no data."""

    extension: Extension = field(default=Extension(), kw_only=True, repr=False)

    @abstractmethod
    def bind(
        self, data: Any, missing: str = "raise", weights: Any = None
    ) -> Instance[Any, FitType]:
        """Validate `data`, and pair it with this model."""

    @abstractmethod
    def explain(self) -> Explanation:
        """The primal, the dual and the optimality conditions, as text and as LaTeX."""

    def subject_to(self, constraints: Statement) -> Self:
        """This model with `constraints(p)`: convex CVXPY constraints on the parameters `p`."""
        return replace(self, extension=self.extension.with_constraints(constraints))

    def penalized(self, penalty: Statement) -> Self:
        """This model with the convex CVXPY expression `penalty(p)` taken off its objective."""
        return replace(self, extension=self.extension.with_penalty(penalty))

    def kept(self) -> Self:
        """This model for one fit: its statements go on making what they make the first time."""
        return replace(self, extension=self.extension.kept()) if self.extension else self

    def primal(self, data: Any, *, missing: str = "raise", weights: Any = None) -> "cp.Problem":
        """The maximum-likelihood problem, as an unsolved CVXPY program."""
        return self.bind(data, missing, weights).primal()

    def dual(self, data: Any, *, missing: str = "raise", weights: Any = None) -> "cp.Problem":
        """The dual of `primal`, as an unsolved CVXPY program with the same optimal value."""
        return self.bind(data, missing, weights).dual()

    @one_thread()
    def certify(
        self,
        data: Any,
        *,
        tol: float = DEFAULT_TOL,
        missing: str = "raise",
        weights: Any = None,
        **params: Any,
    ) -> Certificate:
        """Check anybody's answer `params` against the data."""
        instance = self.bind(data, missing, weights)
        return instance.check(instance.given(self.extension.without_variables(params)), _valid(tol))

    def from_solution(
        self,
        problem: "cp.Problem",
        data: Any,
        *,
        tol: float = DEFAULT_TOL,
        missing: str = "raise",
        weights: Any = None,
    ) -> FitType:
        """The fit in a solved `primal` or `dual`: unpolished, whatever its certificate says."""
        instance = self.kept().bind(data, missing, weights)
        instance.require_maximum()
        return instance.report(*_answer_in(problem, instance, _valid(tol)))

    @one_thread()
    def fit(
        self,
        data: Any,
        *,
        solver: Any = "auto",
        solver_options: Mapping[str, Any] | None = None,
        tol: float = DEFAULT_TOL,
        missing: str = "raise",
        weights: Any = None,
        start: Fit | None = None,
        polish: bool = True,
    ) -> FitType:
        """Fit the model, and prove that the answer is the maximum.

        Args:
            data: an array of rows, a pandas or polars frame, or the result of `read_table`.
            solver: "auto" for the native solver, or a CVXPY solver such as "CLARABEL" or "SCS".
            solver_options: passed to the CVXPY solver. The native one takes `max_iter`.
            tol: the certificate's tolerance.
            missing: "raise", or "drop" to leave out incomplete rows.
            weights: one for each row, or a column's name. Whole weights are frequencies, and any
                others survey weights; `FrequencyWeights` and `SurveyWeights` declare the kind.
            start: an earlier fit on the same columns, for the native solver to start from.
            polish: False returns a CVXPY solver's own answer, whatever its certificate says.

        Raises:
            InputError: if the data or the model is bad.
            NoMLEError: if the likelihood has no maximum.
            NotCertifiedError: if the check fails.
        """
        began, tol = time.perf_counter(), _valid(tol)
        instance = self.kept().bind(data, missing, weights)
        instance.require_maximum()
        if solver == "auto":
            return native_fit(instance, start, Settings.from_options(tol, solver_options), began)
        problem = solve_program(instance.primal(), solver, solver_options)
        point, certificate, stats = _answer_in(problem, instance, tol)
        if not polish:
            return instance.report(point, certificate, stats)
        point, values = instance.solve(point, Settings(tol))
        return _checked_fit(instance, point, values, stats, tol, began)


class Search(ABC):
    """An immutable description of a choice among convex models. It holds no data.

    A search is no convex program, so it has no `primal`, `dual` or `certify`. It promises that:

    - `fit` takes the data, `missing` and `weights` as `Model.fit` does, and returns a `Fit`;
    - each convex model in that fit is certified, or else `fit` raises;
    - the fit's summary says what the certificate proves, and what was only searched for.
    """

    convex_part: ClassVar[str] = "fit.model"
    """Where its fit keeps a convex model."""

    @abstractmethod
    def fit(self, data: Any, *, missing: str = "raise", weights: Any = None) -> Fit:
        """Choose convex models for the data, and fit them."""

    if not TYPE_CHECKING:  # Type checkers would take any attribute to exist.

        def __getattr__(self, name: str) -> Any:
            message = f"{type(self).__name__} has no attribute {name!r}."
            if not name.startswith("_") and name in vars(Model):
                message += (
                    f" It is not a convex program: after fitting, use {self.convex_part}.{name}."
                )
            raise AttributeError(message)


def native_fit(
    instance: Instance[Point, FitType], start: Fit | None, settings: Settings, began: float
) -> FitType:
    """The native solver's certified fit, of an instance that has a maximum.

    `began` is the `time.perf_counter()` at which the work began.
    """
    point, values = instance.solve(_resumed(instance, start), settings)
    stats = SolverStats("native", "optimal", len(values), 0.0)
    return _checked_fit(instance, point, values, stats, settings.tol, began)


def _checked_fit(
    instance: Instance[Point, FitType],
    point: Point,
    values: Sequence[float],
    stats: SolverStats,
    tol: float,
    began: float,
) -> FitType:
    certificate = instance.check(point, tol)
    stats = replace(
        stats,
        status=stats.status if certificate.ok else "not certified",
        seconds=time.perf_counter() - began,
        values=tuple(map(float, values)),
    )
    return certified(instance.report(point, certificate, stats))


def certified(fit: FitType) -> FitType:  # type: ignore[misc]
    """`fit` if its certificate passes. Otherwise raises `NotCertifiedError`, which holds it."""
    if not fit.certificate:
        sentences = fit.certificate.complaint, "The attempt is in this error's `fit`.", *fit.notices
        raise NotCertifiedError(" ".join(sentences), fit)
    return fit


def _valid(tol: Any) -> float:
    require_fraction("tol", tol, "1e-7")
    return float(tol)


def _resumed(instance: Instance[Point, Fit], start: Fit | None) -> Point | None:
    if start is None:
        return None
    if not isinstance(start, Fit):
        raise InputError(f"start must be an earlier fit; got a {type(start).__name__}.")
    return instance.resume(start)


def _answer_in(
    problem: "cp.Problem", instance: Instance[Point, Fit], tol: float
) -> tuple[Point, Certificate, SolverStats]:
    """The answer in a solved program, with its check and its solver's account of it."""
    status = getattr(problem, "status", None)
    if status is None:
        raise InputError("The problem is not solved yet. Call problem.solve() first.")
    if all(variable.value is None for variable in problem.variables()):
        raise NotCertifiedError(f"The solver ended with the status {status!r}, and gave no answer.")
    point = instance.read(problem)
    certificate = instance.check(point, tol)
    own = problem.solver_stats
    stats = SolverStats(
        own.solver_name, status, int(own.num_iters or 0), own.solve_time or 0.0, certificate.gap
    )
    return point, certificate, stats
