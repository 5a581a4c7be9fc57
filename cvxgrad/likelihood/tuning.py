"""A `Likelihood` along a path, on which its penalty is multiplied by alpha."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp

from cvxgrad.convex.decomposition import decompose
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.methods import solve_terms
from cvxgrad.errors import InputError
from cvxgrad.inference.tuning import Complexity, Tuning
from cvxgrad.likelihood.program import Program, evaluated
from cvxgrad.likelihood.scoring import require_row_terms

# The search for the largest penalty moves by this factor, this many times at most, and then halves
# the step on a log scale a few times.
FACTOR, MAX_MOVES, HALVINGS = 4.0, 40, 5

# A smooth penalty sets nothing to zero. Its path starts where it has fallen to this share.
SHRUNK = 1e-3

# A penalty that costs less than this share of the log-likelihood is at its least.
NEGLIGIBLE = 1e-10


@dataclass(frozen=True, eq=False)
class LikelihoodTuning(Tuning):
    """`p` counts the entries of the variables in the penalty."""

    program: Program

    def largest(self) -> float:
        fit = self.fit(alpha := 1.0, None)
        allowed = 0.0 if self._selects else SHRUNK * (fit.penalty - self._least)

        def is_spent(alpha: float, fit: Any) -> bool:
            excess = fit.penalty / alpha - self._least
            return excess <= allowed or alpha * excess <= NEGLIGIBLE * (1 + abs(fit.loglik))

        spent, working, halvings = 0.0, 0.0, 0
        for _ in range(MAX_MOVES):
            spent, working = (alpha, working) if is_spent(alpha, fit) else (spent, alpha)
            if spent and working and (halvings := halvings + 1) > HALVINGS:
                return spent
            alpha = (spent * working) ** 0.5 or spent / FACTOR or working * FACTOR
            fit = self.fit(alpha, fit)
        raise InputError("No penalty was found at which the fit stops changing. Give the alphas.")

    def complexity(self, fit: Any) -> Complexity:
        selected = max(fit.df - (self.program.terms.free - self.p), 0) if self._selects else 0
        return Complexity(-2 * fit.loglik, fit.df, selected / 2)

    def rows(self, data: Any, weights: Any) -> Any:
        require_row_terms(self.program, "Cross-validation")
        return self.data

    @cached_property
    def _selects(self) -> bool:
        """Whether the penalty has a kink, or is linear and so presses against bounds."""
        problem = decompose(cp.Problem(cp.Minimize(self.program.penalty)))
        terms = [problem.terms[k] for p in problem.parts if not p.is_constraint for k in p.terms]
        return not terms or not all(term.atom.smooth for term in terms)

    @cached_property
    def _least(self) -> float:
        """The least penalty that the constraints allow."""
        penalty = self.program.penalty
        terms = decompose(cp.Problem(cp.Minimize(penalty), self.program.problem.constraints))
        return float(evaluated(penalty, terms.unpack(solve_terms(terms, Settings()).x)).item())
