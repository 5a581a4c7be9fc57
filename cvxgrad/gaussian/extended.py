"""A Gaussian model with a user's own constraints and penalties.

They become terms in the entries of K on the correlation scale. To the check of the bounded problem
they are then a matrix T added to S, and a constant added to the dual.

    The statements                      Method
    a few linear rows                   plain fits, with a search for the rows' multipliers
    any others                          operator splitting
    where that fails, as it does if     Newton's method on a working set of entries
    K is very ill-conditioned
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.certificate import DEFAULT_TOL, Certificate
from cvxgrad.convex import terms
from cvxgrad.convex.dual import Dual
from cvxgrad.convex.extension import Parameters
from cvxgrad.convex.freedom import Face, count_held, faces
from cvxgrad.convex.linear import selection
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.convex.solver import splitting
from cvxgrad.convex.solver.choice import Settings, solve_program
from cvxgrad.errors import CvxgradError, InputError, NoMLEError, NotCertifiedError
from cvxgrad.gaussian import program
from cvxgrad.gaussian.check import Answer
from cvxgrad.gaussian.instance import GaussianInstance
from cvxgrad.gaussian.linalg import scaled
from cvxgrad.gaussian.solver import few_constraints, native, working_set
from cvxgrad.gaussian.terms import as_matrix, entry_count, placed, with_likelihood
from cvxgrad.util.aliases import Array

# If the constraints allow no K with all eigenvalues above this, they allow no definite one.
DEFINITE = 1e-7

# A partial correlation below this share of the tolerance is a zero that the solver missed.
FAINT = 0.1


@dataclass(frozen=True, eq=False)
class ExtendedInstance(GaussianInstance):
    """`GaussianInstance`, solved as any convex problem is. An answer's witness is `OwnTerms`."""

    def _parameters(self, K: cp.Expression) -> Parameters:
        """What the user's functions receive, from K on the model's scale."""
        units = self._deviations / self.sample.scale
        precision = cp.multiply(np.outer(units, units), K)
        return Parameters({"scaled_precision": K, "precision": precision}, self.names)

    @cached_property
    def _own(self) -> terms.Decomposition:
        K = cp.Variable(self.correlation.shape, symmetric=True, name="K")
        units = 1 / np.outer(self._deviations, self._deviations)
        p = self._parameters(K if self.model.standardize else cp.multiply(units, K))
        return self.model.extension.terms(K, p)

    @cached_property
    def _plain_error(self) -> NoMLEError | None:
        """Why the model has no maximum without the user's statements, if it has none."""
        try:
            super().require_maximum()
        except NoMLEError as error:
            return error
        return None

    def require_maximum(self) -> None:
        """The user's statements may supply a maximum that the model lacks. Only solving tells."""
        if self._plain_error is None:
            return
        with suppress(NoMLEError, NotCertifiedError):
            if self.check(self.solve(None, Settings())[0], DEFAULT_TOL):
                return
        raise self._plain_error

    def primal(self) -> cp.Problem:
        K, objective, constraints = program.primal(*self._program_data())
        own, penalty = self.model.extension.express(self._parameters(K))
        return cp.Problem(cp.Maximize(objective - penalty), constraints + own)

    def dual(self) -> cp.Problem:
        S, bounds = self._program_data()
        own = Dual(self._own, kept=self._own.slots[0])
        units = np.outer(self._deviations, self._deviations)
        T = own.tilt if self.model.standardize else cp.multiply(units, own.tilt)
        objective, constraints = program.dual(S + T, bounds)
        objective += own.objective(-1.0)
        return cp.Problem(cp.Minimize(objective), constraints + own.constraints)

    def _answer(self, K: Array) -> Answer:
        """The multipliers of any optimum prove every optimum, so they come from our own."""
        bare = Answer(K)
        if bare.inverted[0] is not None:
            with suppress(NoMLEError, NotCertifiedError):
                return self._with(K, self.solve(bare, Settings())[0].witness.found)
        zeros = tuple(np.zeros(term.b.shape) for term in self._own.terms)
        return self._with(K, terms.Answer(np.zeros(self._own.size), zeros))

    def _with(self, K: Array, found: terms.Answer) -> Answer:
        """K with the multipliers and the user's own variables of an answer to the whole problem."""
        own = self._own
        found = replace(found, multipliers=found.multipliers[: len(own.terms)])
        witness = OwnTerms(own, placed(own, K)[: entry_count(own)], found)
        return Answer(K, witness, iterations=found.iterations)

    @np.errstate(all="ignore")
    def solve(self, start: Answer | None, settings: Settings) -> tuple[Answer, Sequence[float]]:
        guess = start.K if start is not None and start.inverted[0] is not None else None
        best: Answer | None = None
        for found in self._attempts(guess, settings):
            K = self._own.slots[0].read(found.x)
            faint = np.abs(scaled(K, K.diagonal() ** -0.5)) < FAINT * settings.tol
            for each in (np.where(faint, 0.0, K), K) if K[faint].any() else (K,):
                if self.check(answer := self._with(each, found), settings.tol):
                    return answer, ()
            best = answer if best is None or answer.inverted[0] is not None else best
        if best is None:
            raise NotCertifiedError("The solver broke down without an answer.")
        return best, ()

    def _attempts(self, K: Array | None, settings: Settings) -> Iterator[terms.Answer]:
        """Answers from each method of the table in turn."""
        own, S, bounds, is_bounded = self._own, self.correlation, self.bounds, not self._plain_error
        if is_bounded and few_constraints.suits(own):
            with suppress(CvxgradError):
                yield few_constraints.solve(own, S, bounds, K, settings)
        whole = with_likelihood(own, S, bounds)
        start = None if K is None else placed(whole, K)
        try:
            with suppress(NotCertifiedError):
                yield from (each.answer for each in splitting.attempts(whole, settings, start))
        except NoMLEError:  # Constraints that cannot hold drive K away too.
            if self._has_definite_point():
                raise
        else:
            self._has_definite_point()
        with suppress(NotCertifiedError):
            K = native.solve(S, bounds, K).precision if is_bounded else np.eye(len(S))
            yield from working_set.answers(own, S, bounds, K, settings)

    def _has_definite_point(self) -> bool:
        """True if the constraints allow a positive definite K, and False if SCS cannot tell.

        Raises InputError if they allow none.
        """
        K, _, constraints = program.primal(*self._program_data())
        own, _ = self.model.extension.express(self._parameters(K))
        if not own:
            return True
        least = cp.lambda_min(cp.multiply(np.outer(self._deviations, self._deviations), K))
        problem = cp.Problem(cp.Maximize(cp.minimum(least, 1)), constraints + own)
        solve_program(problem, "SCS", {"eps": 1e-9, "max_iters": 2000})
        if problem.status not in (cp.OPTIMAL, cp.INFEASIBLE):
            return False
        if problem.value < DEFINITE:
            raise InputError(
                "No positive definite matrix satisfies all the constraints, the model's own among "
                "them. Remove or loosen one of yours."
            )
        return True

    def check(self, point: Answer, tol: float) -> Certificate:
        own: OwnTerms = point.witness
        T = as_matrix(own.tilt, self._own.slots[0].columns)
        tilted = self._check(self.correlation + T, point, tol)
        primal = tilted.primal + float(own.tilt @ own.theta)
        note = "In (b) and (c), S includes the gradient of your constraints and penalties."
        scale = max(1.0, abs(primal - own.cost))
        return own.added_to(replace(tilted, primal=primal, notes=(note,)), scale)

    def _own_results(self, point: Answer) -> tuple[dict[str, Any], dict[str, Any]]:
        return point.witness.variables, point.witness.labelled

    def _free_entries(self, point: Answer) -> int:
        problem, (L, U) = self._own, self.bounds.full()
        zeros = problem.slots[0].columns[np.triu((point.K == 0) & (L < U))]
        kinked = [term for term in problem.terms if not term.atom.smooth]
        held = [
            Face(selection(zeros, problem.size).plain),
            *faces(problem, point.witness.answer, kinked).values(),
        ]
        return problem.free - count_held(problem, held)
