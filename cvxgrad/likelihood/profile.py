"""Profile intervals: the range of a parameter where 2 (ℓ* − ℓ) is below a cut-off.

Each end is the optimum of a convex program. It is found by fixing the parameter and maximising over
the others, since that program has the same fast solver as the fit.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.convex.atoms.cones import Nonnegative, Zero
from cvxgrad.convex.check import check
from cvxgrad.convex.forms import conic_form
from cvxgrad.convex.linear import Affine, selection
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.methods import solve_terms
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.convex.solver.step import conic_step
from cvxgrad.convex.terms import Answer, Decomposition, Part, Term
from cvxgrad.errors import CvxgradError, InputError, NotCertifiedError
from cvxgrad.likelihood.local import Local, Nearby, cone_law
from cvxgrad.util.aliases import Array

MAX_PARAMETERS = 200

# The statistic is simulated this many times for each parameter.
DRAWS = 499

# With more nearby inequalities than this, the cut-off is a bound and is not simulated.
MAX_SIMULATED = 500

# An end is found when its log-likelihood is right to this share of the cut-off.
ACCURACY, MAX_FITS = 1e-6, 50

# A bound further than this many times the first guess of an end is looked for only if need be.
FARTHEST = 1e3


@dataclass(frozen=True, eq=False)
class Profile:
    """The intervals of a `local` likelihood whose score has the covariance `spread`.

    `freedom` gives each parameter the degrees of freedom of that covariance's estimate.
    """

    local: Local
    spread: Array
    freedom: Array
    nearby: Nearby
    seed: int

    @property
    def is_simulated(self) -> bool:
        return not self.nearby.curved and 0 < len(self.nearby.rows) <= MAX_SIMULATED

    def ends(self, level: float) -> Array:
        """(2, parameters)."""
        if (count := len(self.local.root)) > MAX_PARAMETERS:
            raise InputError(
                f"Profile intervals take at most {MAX_PARAMETERS} parameters, and this model has "
                f"{count:,}. For their variability, use cg.bootstrap."
            )
        return np.transpose([self.interval(j, level) for j in range(count)])

    def interval(self, j: int, level: float) -> list[float]:
        if not self.local.root[j].any():
            return [self.local.x[j]] * 2
        cutoff = self.cutoff(j, level)
        return [self.local.x[j] + sign * self._reach(j, sign, cutoff / 2) for sign in (-1, 1)]

    def cutoff(self, j: int, level: float) -> float:
        """χ² with one degree of freedom is too small where other parameters are near a bound.

        There the statistic is simulated as if they were on it. It never exceeds the statistic for
        all the parameters in those constraints, which gives a bound where it cannot be simulated.
        """
        root, nearby = self.local.root, self.nearby
        plain = special.chdtri(1, 1 - level)
        cutoff = plain * (root[j] @ self.spread @ root[j]) / (root[j] @ root[j])
        if self.is_simulated:
            rows, rng = nearby.rows @ root, np.random.default_rng(self.seed)
            draw = cone_law(self.spread, root[[j]].T / np.linalg.norm(root[j]), rows, rows)
            draws = [draw(rng) for _ in range(DRAWS)]
            cutoff = max(cutoff, np.quantile(draws, level, method="weibull"))
        elif nearby.names:
            count = min(len(self._involved | {j}), root.shape[1])
            cutoff = special.chdtri(count, 1 - level) * np.linalg.eigvalsh(self.spread)[-1]
        return float(cutoff * special.stdtrit(self.freedom[j], (1 + level) / 2) ** 2 / plain)

    @cached_property
    def _involved(self) -> set[int]:
        problem = self.local.program.terms
        terms = [problem.terms[k] for part in self.nearby.curved for k in part.terms]
        columns = {int(j) for term in terms for j in term.A.tocsr().indices if j < problem.free}
        return columns | set(np.flatnonzero(self.nearby.rows.any(axis=0)).tolist())

    @cached_property
    def _top(self) -> float:
        return _loglik(self.local, self.local.x)

    def _reach(self, j: int, sign: int, drop: float) -> float:
        """How far the parameter can move before the maximum over the others falls by `drop`.

        The root of the fall is nearly linear in the move, so Newton's method takes a few fits.
        """
        guess = math.sqrt(2 * drop) * float(np.linalg.norm(self.local.root[j]))
        limit, low, high = self._limit(j, sign, FARTHEST * guess), 0.0, math.inf
        if limit <= ACCURACY * guess:
            return limit
        move, start = min(guess, limit), self.local.x
        for _ in range(MAX_FITS):
            problem = _fixing(self.local.program.terms, j, self.local.x[j] + sign * move)
            fall, slope, answer = math.inf, 0.0, _attempt(problem, start)
            if answer and math.isfinite(value := _loglik(self.local, answer.x)):
                fall, start = max(self._top - value, 0.0), answer.x
                slope = -sign * float(answer.multipliers[-1][0])
            low, high = (move, high) if fall < drop else (low, move)
            if low == limit or high - low <= ACCURACY * guess:
                return move
            if abs(fall - drop) <= ACCURACY * drop:
                if answer and check(problem, answer, DEFAULT_TOL):
                    return move
                break
            if slope > 0:
                move += 2 * (math.sqrt(drop * fall) - fall) / slope
            if not low < move < high:
                move = min((low + high) / 2, 2 * low + guess)
            move = min(move, limit)
        name = self.local.program.terms.describe(j)
        raise NotCertifiedError(f"An end of the profile interval of {name} could not be proven.")

    def _limit(self, j: int, sign: int, far: float) -> float:
        """The longest move that the constraints allow, or infinity if that is more than `far`."""
        local, size = self.local, len(self.local.x)
        if not local.program.restraints:
            return math.inf
        units = local.units
        capped = Term(
            Nonnegative(), _entry(j, size, -sign * units[j] / far, 1 + sign * local.x[j] / far)
        )
        linear = Quadratic(0.0, sign * (np.arange(size) == j), np.zeros((size, size)))
        forms = [local.feasible, conic_form([capped], np.zeros(size), np.ones(size))]
        move = sign * units[j] * conic_step(local.x / units, linear, forms)[0][j]
        return max(float(move), 0.0) if move < far / 2 else math.inf


def _loglik(local: Local, x: Array) -> float:
    """Without its constant."""
    terms = (term.atom.value(term.argument(x)) for term in local.program.loss)
    return -float(local.program.terms.c @ x + sum(terms))


def _entry(j: int, size: int, factor: float, offset: float) -> Affine:
    return Affine(selection(np.array([j]), size, factor), np.array([offset]))


def _fixing(problem: Decomposition, j: int, value: float) -> Decomposition:
    term = Term(Zero(), _entry(j, problem.size, 1.0, -value))
    part = Part("fixed", None, range(len(problem.terms), len(problem.terms) + 1), True)
    return replace(problem, terms=(*problem.terms, term), parts=(*problem.parts, part))


def _attempt(problem: Decomposition, start: Array) -> Answer | None:
    """None if the fixed value is outside the likelihood's domain."""
    try:
        return solve_terms(problem, Settings(), start)
    except CvxgradError:
        return None
