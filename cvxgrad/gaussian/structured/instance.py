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
from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.fit import SolverStats
from cvxgrad.gaussian.instance import NO_MEAN, sample_fields
from cvxgrad.gaussian.linalg import inverse_and_log_det
from cvxgrad.gaussian.structured.solver.ascent import Penalties, ascend
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

if TYPE_CHECKING:
    import cvxpy as cp

    from cvxgrad.gaussian.structured.program import Primal

# An entry or an eigenvalue below this share of the tolerance is within the solver's error.
FAINT = 0.1


@dataclass(frozen=True, eq=False)
class Point:
    """An answer.

    Attributes:
        certificate: its check, if the solver has had it made already.
        solution: with a user's statements, what the general solver found.
    """

    params: dict[str, Array]
    iterations: int = 0
    certificate: Certificate | None = None
    solution: Any = None


@dataclass(frozen=True, eq=False)
class StructuredInstance(ABC):
    """What the three models share. A user's statements go to the general solver and its check."""

    model: Any
    names: tuple[Name, ...]

    keys: ClassVar[tuple[str, ...]]
    """The `params` that make an answer."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of each of them."""
        return (len(self.names),) * 2

    @abstractmethod
    def _statement(self) -> "Primal": ...

    @abstractmethod
    def _dual(self) -> "cp.Problem": ...

    @abstractmethod
    def _from_dual(self, problem: "cp.Problem") -> dict[str, Array]: ...

    @abstractmethod
    def _check(self, params: dict[str, Array], tol: float) -> Certificate: ...

    @abstractmethod
    def _report(self, point: Point, **fields: Any) -> Any: ...

    def _rounded(self, params: dict[str, Array], faint: float) -> dict[str, Array]:
        """With exact zeros, ties and rank."""
        return params

    def _problem(self) -> tuple["cp.Problem", dict[str, Any]]:
        import cvxpy as cp

        params, objective, constraints = self._statement()
        if self.model.extension:
            own, penalty = self.model.extension.express(Parameters(params, self.names))
            objective, constraints = objective - penalty, constraints + own
        return cp.Problem(cp.Maximize(objective), constraints), params

    def primal(self) -> "cp.Problem":
        return self._problem()[0]

    def dual(self) -> "cp.Problem":
        from cvxgrad.convex.problems import dual

        return dual(self.primal()) if self.model.extension else self._dual()

    def _variables(self, params: Mapping[str, Array]) -> dict[str, Array]:
        """The values of the primal's variables, by name."""
        return {key: params[key] for key in self.keys}

    def _params(self, variables: Mapping[str, Array]) -> dict[str, Array]:
        return {key: variables[key] for key in self.keys}

    def read(self, problem: "cp.Problem") -> Point:
        import cvxpy as cp

        try:
            if isinstance(problem.objective, cp.Minimize):
                return self.given(self._from_dual(problem))
            return self.given(self._params({v.name(): v.value for v in problem.variables()}))
        except KeyError:
            raise InputError(
                "This problem is not the model's primal or dual for this data."
            ) from None

    def given(self, params: Mapping[str, Any]) -> Point:
        if not params.keys() >= set(self.keys):
            raise InputError(
                f"certify takes {listing(self.keys)}; got {listing(params) or 'none'}."
            )
        found = {key: np.asarray(params[key], dtype=float) for key in self.keys}
        for key, A in found.items():
            if A.shape != self.shape or not np.isfinite(A).all():
                raise InputError(f"{key} must hold finite numbers, in the shape {self.shape}.")
            if not np.allclose(A, A.swapaxes(-1, -2), rtol=0, atol=1e-9 * np.abs(A).max()):
                raise InputError(f"{key} must be symmetric.")
        return Point({key: (A + A.swapaxes(-1, -2)) / 2 for key, A in found.items()})

    def resume(self, fit: Any) -> Point:
        if type(fit.model) is not type(self.model) or fit.names != self.names:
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
        return Point(self._params(solution.params), 0, solution.certificate, solution), ()

    def _ascend(self, S: Array, w: Array, kind: str, settings: Settings) -> Point | None:
        """A certified answer from the dual's gradient, or None if K is too ill-conditioned."""
        model, found = self.model, []

        def residual(T: Array, L: Array, iterations: int) -> float:
            params = {"sparse": T[0], "low_rank": L} if kind == "latent" else {self.keys[0]: T}
            certificate = self._check(params, settings.tol)
            found.append(Point(params, iterations, certificate))
            return max(row.residual for row in certificate.rows)

        penalties = Penalties(kind, model.alpha, model.beta, model.positive)
        return found[-1] if ascend(S, w, penalties, settings, residual) else None

    @abstractmethod
    def _solve(self, start: Point | None, settings: Settings) -> Point: ...

    def _split(self, start: Point | None, settings: Settings) -> Point:
        """By the general splitting method, which conditioning slows less."""
        from cvxgrad.convex.decomposition import decompose
        from cvxgrad.convex.solver import splitting

        terms = decompose(self.primal())
        x = None if start is None else terms.pack(self._variables(start.params))
        with np.errstate(all="ignore"):
            for answer, _ in splitting.attempts(terms, settings, x):
                params = self._rounded(self._params(terms.unpack(answer.x)), FAINT * settings.tol)
                if certificate := self._check(params, settings.tol):
                    break
        return Point(params, answer.iterations, certificate)

    def check(self, point: Point, tol: float) -> Certificate:
        if point.certificate is not None and point.certificate.tol == tol:
            return point.certificate
        if not self.model.extension:
            return self._check(point.params, tol)
        from cvxgrad.convex.problems import certify

        problem, values = self.primal(), self._variables(point.params)
        for variable in problem.variables():
            variable.value = values.get(variable.name())
        return certify(problem, tol)

    def report(self, point: Point, certificate: Certificate, stats: SolverStats) -> Any:
        if not math.isfinite(certificate.primal):
            raise NotCertifiedError(f"The solver {stats.solver!r} stopped at an indefinite matrix.")
        if stats.solver == "native":
            stats = replace(stats, iterations=point.iterations)
        shared = {"model": self.model, "names": self.names}
        fit = self._report(point, **shared, certificate=certificate, solver_stats=stats)
        if point.solution is None:
            return fit
        known = self._variables(point.params)
        own = {name: x for name, x in point.solution.params.items() if name not in known}
        multipliers = {**point.solution.multipliers, **fit.multipliers}
        return replace(fit, params={**fit.params, **own}, multipliers=multipliers)


def gaussian_fields(
    sample: Covariance, S: Array, K: Array, free: int, model: Any
) -> dict[str, Any]:
    """What a `GaussianFit` holds, for the precision K with `free` parameters, fitted to S."""
    W, log_det = inverse_and_log_det(K)
    value = log_det - np.vdot(S, K) - 2 * np.log(sample.scale).sum() * model.standardize
    return {
        "multipliers": {"bounds": W - S},
        "notices": sample.notices + (NO_MEAN,) * (sample.mean is None),
        **sample_fields(sample, model, value, free),
    }


def on_scale(sample: Covariance, model: Any) -> Array:
    """The matrix that is fitted."""
    return sample.correlation() if model.standardize else sample.matrix
