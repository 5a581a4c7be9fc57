"""A Gaussian model with a user's own constraints and penalties.

They are compiled to conic data over θ, the upper triangle of K on the correlation scale. To the
bounded problem they are then a matrix T added to S, and a constant added to the dual.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.certificate import DEFAULT_TOL, Certificate
from cvxgrad.convex.conic.form import ConicForm, Witnessed, degrees_of_freedom
from cvxgrad.convex.conic.program import dual_terms
from cvxgrad.convex.extension import Parameters
from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings, solve_program
from cvxgrad.convex.solver.quadratic import Expansion
from cvxgrad.errors import CvxgradError, InputError, NoMLEError, NotCertifiedError
from cvxgrad.gaussian import existence, program
from cvxgrad.gaussian.check import Answer
from cvxgrad.gaussian.instance import GaussianInstance
from cvxgrad.gaussian.solver import native
from cvxgrad.gaussian.triangle import Likelihood, Triangle
from cvxgrad.util.aliases import Array

# No entry of K may pass this. If tr(SK) is then above its root, a penalty is paying for the growth;
# otherwise S is singular in that direction, or too nearly so for doubles.
RUNAWAY = 1e13

# The curvature's condition number is that of K squared. Above this entry of K, steps use the
# curvature's root, if it has few enough columns to be quick.
DELICATE, MAX_FACTORED = 1e4, 300

# If the constraints allow no K with all eigenvalues above this, they allow no definite one.
DEFINITE = 1e-7

# Up to this many columns, or from this share of the entries on, a working set saves nothing.
MAX_DENSE = 12
FULLEST = 0.6


@dataclass(frozen=True, eq=False)
class ExtendedInstance(GaussianInstance):
    """`GaussianInstance`, solved by the shared Newton method, whose steps are conic programs."""

    @cached_property
    def _triangle(self) -> Triangle:
        return Triangle(np.ones(self.correlation.shape, dtype=bool))

    def _parameters(self, K: cp.Expression) -> Parameters:
        """What the user's functions receive, from K on the model's scale."""
        units = self._deviations / self.sample.scale
        precision = cp.multiply(np.outer(units, units), K)
        return Parameters({"scaled_precision": K, "precision": precision}, self.names)

    def _view(self, theta: cp.Expression) -> Parameters:
        units = np.outer(self._deviations, self._deviations)
        return self._parameters(cp.multiply(1 / units, theta[self._triangle.index]))

    @cached_property
    def _forms(self) -> tuple[ConicForm, ConicForm]:
        """The bounds and the user's statements, as conic data."""
        user = self.model.extension.compile(self._triangle.size, self._view)
        return self._triangle.form(self.bounds), user

    def require_maximum(self) -> None:
        """The user's statements may supply a maximum that the model lacks. Only solving tells."""
        try:
            super().require_maximum()
        except NoMLEError as error:
            try:
                found = self.check(self.solve(None, Settings())[0], DEFAULT_TOL).ok
            except (NoMLEError, NotCertifiedError):
                found = False
            if not found:
                raise error from None

    def primal(self) -> cp.Problem:
        K, objective, constraints = program.primal(*self._program_data())
        own, penalty = self.model.extension.express(self._parameters(K))
        return cp.Problem(cp.Maximize(objective - penalty), constraints + own)

    def dual(self) -> cp.Problem:
        S, bounds = self._program_data()
        tilt, offset, own = dual_terms(self._forms[1])
        units = np.outer(self._deviations, self._deviations)
        T = cp.multiply(units * self._triangle.shares, tilt[self._triangle.index])
        objective, constraints = program.dual(S + T, bounds)
        return cp.Problem(cp.Minimize(objective + offset), constraints + own)

    def _answer(self, K: Array) -> Answer:
        theta = self._triangle.pack(K)
        if not np.isfinite((local := Likelihood(self._triangle, self.correlation, theta)).value):
            return Answer(K)
        return Answer(K, newton.witnesses_at(theta, local, self._forms)[1])

    def solve(self, start: Answer | None, settings: Settings) -> tuple[Answer, Sequence[float]]:
        K = start.K if start is not None and start.inverted[0] is not None else None
        if self.sample.p > MAX_DENSE:
            with suppress(CvxgradError):  # Only the whole problem can tell whose fault it is.
                if found := self._on_working_set(K, settings):
                    return found
        try:
            K = np.eye(self.sample.p) if K is None else K
            answer, values, converged = self._maximize(self._triangle, K, settings)
        except NotCertifiedError:
            self._require_definite_point()
            raise
        if not converged or answer.inverted[0] is None:
            self._require_definite_point()
        return answer, values

    def _on_working_set(
        self, K: Array | None, settings: Settings
    ) -> tuple[Answer, list[float]] | None:
        """A certified answer from few entries, or None. A step costs the cube of their number.

        They are the edges of the fit without the user's statements, the entries that those
        involve, and then any whose Wᵢⱼ is outside its bounds.
        """
        S, (L, U) = self.correlation, self.bounds.full()
        existence.require_maximum(S, self.bounds, self.names)
        K = native.solve(S, self.bounds, K).precision
        kept = (K != 0) | self._forms[1].involved()[self._triangle.index]
        values: list[float] = []
        while kept.mean() < FULLEST:
            answer, more, converged = self._maximize(Triangle(kept), K, settings)
            K, W, values = answer.K, answer.inverted[0], values + more
            if not converged or W is None:
                break
            joining = ~kept & ((W < S + L) | (W > S + U))
            if not joining.any():
                answer = replace(answer, iterations=len(values))
                return (answer, values) if self.check(answer, settings.tol).ok else None
            kept |= joining
        return None

    def _maximize(
        self, triangle: Triangle, K: Array, settings: Settings
    ) -> tuple[Answer, list[float], bool]:
        """Newton's method on the entries of `triangle`: the answer, values and success."""
        expand = partial(_expansion, triangle, self.correlation)
        user = self._forms[1].among(triangle.pack(self._triangle.index))
        forms = triangle.form(self.bounds), user
        end = newton.maximize_at_once(expand, triangle.pack(K), settings, forms)
        if end is None or not end.converged:
            if triangle.size > MAX_FACTORED:  # Newton's steps would be slow to find this out.
                self._require_definite_point()
            end = newton.maximize(expand, triangle.pack(K), settings, forms=forms)
        own, auxiliaries = np.split(end.witnesses[1].anchor, [triangle.size])
        anchor = np.concatenate([self._triangle.pack(triangle.unpack(own)), auxiliaries])
        witness = replace(end.witnesses[1], anchor=anchor)
        answer = Answer(triangle.unpack(end.theta), witness, 0.0, len(end.values))
        return answer, [value + self._shift for value in end.values], end.converged

    def _require_definite_point(self) -> None:
        """Raise InputError if the constraints allow no positive definite K."""
        if self._most_definite < DEFINITE:
            raise InputError(
                "No positive definite matrix satisfies all the constraints, the model's own among "
                "them. Remove or loosen one of yours."
            )

    @cached_property
    def _most_definite(self) -> float:
        """The greatest least eigenvalue of K that the constraints allow, up to 1."""
        K, _, constraints = program.primal(*self._program_data())
        own, _ = self.model.extension.express(self._parameters(K))
        least = cp.lambda_min(cp.multiply(np.outer(self._deviations, self._deviations), K))
        problem = cp.Problem(cp.Maximize(cp.minimum(least, 1)), constraints + own)
        return solve_program(problem, "SCS", {"eps": 1e-9}).value

    def check(self, point: Answer, tol: float) -> Certificate:
        user, witness = self._forms[1], point.witness
        if witness is None:
            return self._check(self.correlation, point, tol)
        theta, tilt = self._triangle.pack(point.K), user.tilt(witness)
        T = self._triangle.shares * tilt[self._triangle.index]
        found = self._check(self.correlation + T, point, tol)
        note = "In (b) and (c), S includes the gradient that they add."
        untilted = replace(found, primal=found.primal + float(tilt @ theta), notes=(note,))
        return Witnessed(theta, [user], [witness]).added_to(untilted)

    def _own_results(self, point: Answer) -> tuple[dict[str, Any], dict[str, Any]]:
        assert point.witness is not None
        found = Witnessed(self._triangle.pack(point.K), self._forms[1:], [point.witness])
        return found.variables, found.labelled

    def _free_entries(self, point: Answer) -> int:
        assert point.witness is not None
        theta, (L, U) = self._triangle.pack(point.K), self.bounds.full()
        held = (theta == 0) & self._triangle.pack(L < U)
        return degrees_of_freedom(theta, self._forms[1:], [point.witness], held)


def _expansion(triangle: Triangle, S: Array, theta: Array) -> Expansion:
    """The likelihood near θ. Raises NoMLEError if a penalty has let K run away."""
    local = Likelihood(triangle, S, theta)
    if theta.max() > RUNAWAY:
        if -np.inf < local.value < -(RUNAWAY**0.5):
            raise NoMLEError("With your constraints and penalties the objective has no maximum.")
        local.value = -np.inf
    delicate = theta.max() > DELICATE and triangle.size <= MAX_FACTORED
    return local.factored() if delicate and np.isfinite(local.value) else local
