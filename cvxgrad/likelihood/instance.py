"""A user's likelihood with its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.convex.dual import dual_of
from cvxgrad.convex.optimum import Optimum, certificate_at, optimum
from cvxgrad.convex.problems import value_in
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.errors import InputError
from cvxgrad.fit import SolverStats
from cvxgrad.likelihood.fit import LikelihoodFit
from cvxgrad.likelihood.freedom import degrees_of_freedom
from cvxgrad.likelihood.program import Program, evaluated
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class Point:
    """The variables as one vector. The native solver adds what it `found`."""

    x: Array | None
    found: Optimum | None = None


@dataclass(frozen=True, eq=False)
class LikelihoodInstance:
    program: Program

    def require_maximum(self) -> None:
        """`solve` decides this, since its last step usually proves that there is one."""

    def primal(self) -> cp.Problem:
        _ = self.program.terms  # Reading the terms names whatever is not convex.
        return self.program.problem

    def dual(self) -> cp.Problem:
        return dual_of(self.program.terms)

    def read(self, problem: cp.Problem) -> Point:
        if isinstance(problem.objective, cp.Minimize):
            raise InputError("A Likelihood reads its answer from the primal. Solve that instead.")
        return self.given({each.name(): value_in(each) for each in problem.variables()})

    def given(self, params: Mapping[str, Any]) -> Point:
        shapes = self._shapes
        if set(params) != set(shapes):
            raise InputError(f"Give a value to each of {listing(shapes)}; got {listing(params)}.")
        values = {name: np.asarray(params[name], dtype=float) for name in shapes}
        for name, value in values.items():
            if value.shape != shapes[name] or not np.isfinite(value).all():
                raise InputError(f"{name} must hold finite numbers, in the shape {shapes[name]}.")
        x = self.program.terms.pack(values)
        for name, value in self.program.terms.unpack(x).items():
            if not np.allclose(value, values[name], rtol=1e-9, atol=0):
                raise InputError(f"{name} lacks the symmetry or the zeros of its variable.")
        return Point(x)

    def resume(self, fit: Any) -> Point:
        """A resample may lack a level, and so a parameter. It is then fitted afresh."""
        shapes = {name: np.shape(value) for name, value in fit.params.items()}
        if set(shapes) != set(self._shapes):
            raise InputError(f"start must be a fit of {listing(self._shapes)}.")
        return Point(self.program.terms.pack(fit.params) if shapes == self._shapes else None)

    def solve(self, start: Point | None, settings: Settings) -> tuple[Point, Sequence[float]]:
        found = optimum(self.program.terms, settings, None if start is None else start.x)
        return Point(found.answer.x, found), found.answer.values

    def check(self, point: Point, tol: float) -> Certificate:
        if point.found is not None:
            return point.found.certificate
        assert point.x is not None
        return certificate_at(self.program.terms, point.x, tol)

    def report(self, point: Point, certificate: Certificate, stats: SolverStats) -> LikelihoodFit:
        assert point.x is not None
        found = point.found or optimum(self.program.terms, Settings(certificate.tol))
        program, terms = replace(self.program, rescaled=found.problem), found.problem
        params = {name: value[()] for name, value in terms.unpack(point.x).items()}
        df, active = degrees_of_freedom(program, found)
        penalty = None
        if program.penalty is not None:
            penalty = program.model.alpha * evaluated(program.penalty, params).item()
        if stats.solver == "native":
            stats = replace(stats, solver=found.answer.solver)
        return LikelihoodFit(
            model=replace(program.model, settings=program.stated.settings),
            names=program.sample.names,
            params=params,
            multipliers=terms.labelled(found.answer.multipliers),
            loglik=certificate.primal + (penalty or 0.0),
            df=df,
            nobs=program.nobs,
            certificate=certificate,
            solver_stats=stats,
            notices=program.sample.notices + (() if certificate else certificate.notes),
            penalty=penalty,
            active=active,
            data=program.sample,
        )

    @property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {slot.name: slot.columns.shape for slot in self.program.terms.slots}
