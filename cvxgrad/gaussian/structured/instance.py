"""A structured model together with its data. Everything is on the model's scale."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.extension import Parameters
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.fit import SolverStats
from cvxgrad.gaussian.structured.problem import Point
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True, eq=False)
class StructuredInstance(ABC):
    """What the three models share. A user's statements go to the general solver and its check.

    `problem` is a `Lasso` or a `Variogram`.
    """

    model: Any
    problem: Any

    keys: ClassVar[tuple[str, ...]]
    """The `params` that make an answer."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of each of them."""
        return (len(self.problem.names),) * 2

    @property
    def variables(self) -> Sequence[str]:
        """The names of a `Point`'s matrices in the primal."""
        return self.keys

    @abstractmethod
    def _solve(self, start: Point | None, settings: Settings) -> Point: ...

    @abstractmethod
    def _check(self, X: Array, tol: float) -> Certificate: ...

    @abstractmethod
    def _report(self, X: Array, **fields: Any) -> Any: ...

    def primal(self) -> "cp.Problem":
        import cvxpy as cp

        from cvxgrad.gaussian.structured.program import PRIMALS

        params, objective, constraints = PRIMALS[self.problem.kind](self.problem)
        if self.model.extension:
            own, penalty = self.model.extension.express(Parameters(params, self.problem.names))
            objective, constraints = objective - penalty, constraints + own
        return cp.Problem(cp.Maximize(objective), constraints)

    def dual(self) -> "cp.Problem":
        from cvxgrad.convex.problems import dual
        from cvxgrad.gaussian.structured.program import DUALS

        return (
            dual(self.primal()) if self.model.extension else DUALS[self.problem.kind](self.problem)
        )

    def read(self, problem: "cp.Problem") -> Point:
        import cvxpy as cp

        from cvxgrad.gaussian.structured.program import from_dual

        try:
            if isinstance(problem.objective, cp.Minimize):
                found = from_dual(self.problem, problem)
            else:
                found = [problem.var_dict[name].value for name in self.variables]
        except KeyError:
            raise InputError(
                "This problem is not the model's primal for this data, nor its dual without "
                "constraints and penalties of your own."
            ) from None
        parts = [found] if len(self.shape) == 3 else found
        return self.given(dict(zip(self.keys, parts, strict=True)))

    def given(self, params: Mapping[str, Any]) -> Point:
        if not params.keys() >= set(self.keys):
            raise InputError(
                f"certify takes {listing(self.keys)}; got {listing(params) or 'none'}."
            )
        found = {key: np.asarray(params[key], dtype=float) for key in self.keys}
        for key, A in found.items():
            if A.shape != self.shape or not np.isfinite(A).all():
                raise InputError(f"{key} must hold finite numbers, in the shape {self.shape}.")
            if not np.allclose(A, A.mT, rtol=0, atol=1e-9 * np.abs(A).max()):
                raise InputError(f"{key} must be symmetric.")
        X = np.reshape([*found.values()], (-1, *self.shape[-2:]))
        return Point((X + X.mT) / 2)

    def resume(self, fit: Any) -> Point:
        if type(fit.model) is not type(self.model) or fit.names != self.problem.names:
            raise InputError(
                f"start must be a fit of {type(self.model).__name__} to these columns."
            )
        return self.given(fit.params)

    def solve(self, start: Point | None, settings: Settings) -> tuple[Point, Sequence[float]]:
        if not self.model.extension:
            return self._solve(start, settings), ()
        from cvxgrad.convex.problems import solve

        options = None if settings.max_iter is None else {"max_iter": settings.max_iter}
        solution = solve(self.primal(), tol=settings.tol, solver_options=options)
        X = np.array([solution.params[name] for name in self.variables])
        return Point(X, 0, solution.certificate, solution), ()

    def check(self, point: Point, tol: float) -> Certificate:
        if point.certificate is not None and point.certificate.tol == tol:
            return point.certificate
        if not self.model.extension:
            return self._check(point.X, tol)
        from cvxgrad.convex.problems import certify

        problem, values = self.primal(), dict(zip(self.variables, point.X, strict=True))
        for variable in problem.variables():
            variable.value = values.get(variable.name())
        return certify(problem, tol)

    def report(self, point: Point, certificate: Certificate, stats: SolverStats) -> Any:
        if not math.isfinite(certificate.primal):
            raise NotCertifiedError(f"The solver {stats.solver!r} stopped at an indefinite matrix.")
        if stats.solver == "native":
            stats = replace(stats, iterations=point.iterations)
        shared = {"model": self.model, "names": self.problem.names}
        fit = self._report(point.X, **shared, certificate=certificate, solver_stats=stats)
        if point.solution is None:
            return fit
        own = {name: x for name, x in point.solution.params.items() if name not in self.variables}
        multipliers = {**point.solution.multipliers, **fit.multipliers}
        return replace(fit, params={**fit.params, **own}, multipliers=multipliers)
