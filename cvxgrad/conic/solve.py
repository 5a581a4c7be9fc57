"""Quadratic cone programs, solved by Clarabel to as many digits as it can give."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from cvxgrad.aliases import Array
from cvxgrad.conic.balance import balance
from cvxgrad.conic.cones import Cone, blocks
from cvxgrad.errors import NotCertifiedError
from cvxgrad.foreign import interruptibly

# Clarabel stops where it can get no further, and the check then judges its answer.
ACCURACY = 1e-13

# An answer with larger residuals could fail a certificate, and is worth a second try.
GOOD_ENOUGH = 1e-9

# The second try is dense, so it is made only up to this many variables and rows together.
MOST_BALANCED = 1000

# Whitening stretches the constraints along flat directions. If that fails, a third try does less.
LEAST_EIGENVALUES = (0.0, 1e-7)


class Solution(NamedTuple):
    status: str
    x: Array
    multipliers: Array


@dataclass(frozen=True)
class ConeProgram:
    """Minimise ½ xᵀPx + qᵀx subject to b − Ax in the cones. P and A are sparse."""

    P: Any
    q: Array
    A: Any
    b: Array
    cones: Sequence[Cone]

    def solve(self) -> Solution:
        """Clarabel's answer, or if that is poor its best answer in balanced coordinates."""
        best = self._clarabel()
        if len(self.q) + len(self.b) > MOST_BALANCED:
            return best
        with np.errstate(all="ignore"):
            error = self._error(best)
            for least in LEAST_EIGENVALUES:
                if error < GOOD_ENOUGH:
                    break
                other = self._balanced(least)
                if "Infeasible" in other.status and "Infeasible" in best.status:
                    break
                if (other_error := self._error(other)) < error:
                    best, error = other, other_error
        return best

    def _balanced(self, least: float) -> Solution:
        P, A = self.P.toarray(), self.A.toarray()
        T, L = balance(P, self.q, A, self.b, self.cones, least)
        P, A = sparse.csc_array(T.T @ P @ T), sparse.csc_array(L @ A @ T)
        status, v, w = ConeProgram(P, T.T @ self.q, A, L @ self.b, self.cones)._clarabel()
        return Solution(status, T @ v, L.T @ w)

    def _error(self, solution: Solution) -> float:
        """The largest residual of the optimality conditions, each slope in its own units."""
        _, x, y = solution
        s, curvature = self.b - self.A @ x, self.P.diagonal()
        slope = (self.P @ x + self.q + self.A.T @ y) / np.sqrt(
            np.where(curvature > 0, curvature, 1)
        )
        outside = [cone.violation(s[rows]) for cone, rows in blocks(self.cones)]
        error = np.max([abs(y @ s), np.abs(slope).max(), *outside])
        return float(error) if np.isfinite(error) else math.inf

    def _clarabel(self) -> Solution:
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = ACCURACY
        settings.chordal_decomposition_enable = False  # It would only estimate the multipliers.
        settings.max_step_fraction = 0.9  # Shorter steps stay central, and end with more digits.
        upper, cones = sparse.triu(self.P, format="csc"), list(map(_clarabel_cone, self.cones))
        solver = clarabel.DefaultSolver(upper, self.q, self.A.tocsc(), self.b, cones, settings)
        abandoned = threading.Event()
        solver.set_termination_callback(lambda _: abandoned.is_set())
        try:
            solution = interruptibly(solver.solve)
        except NotCertifiedError:
            return Solution("Panic", np.full(len(self.q), np.nan), np.full(len(self.b), np.nan))
        finally:
            abandoned.set()
        return Solution(str(solution.status), np.array(solution.x), np.array(solution.z))


def _clarabel_cone(cone: Cone) -> Any:
    match cone.kind:
        case "zero":
            return clarabel.ZeroConeT(cone.size)
        case "nonnegative":
            return clarabel.NonnegativeConeT(cone.size)
        case "second_order":
            return clarabel.SecondOrderConeT(cone.size)
        case "psd":
            return clarabel.PSDTriangleConeT(math.isqrt(2 * cone.size))
        case "exponential":
            return clarabel.ExponentialConeT()
    if cone.size == 3:
        return clarabel.PowerConeT(cone.exponents[0])
    return clarabel.GenPowerConeT(list(cone.exponents), 1)
