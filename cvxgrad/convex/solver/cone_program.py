"""A quadratic cone program, its scaling, and its solution by Clarabel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.cones import Cone
from cvxgrad.convex.conic.form import between
from cvxgrad.convex.solver.choice import without_panics
from cvxgrad.errors import NotCertifiedError
from cvxgrad.util.aliases import Array
from cvxgrad.util.foreign import require_moderate

# Clarabel stops where it can get no further, and the check then judges its answer.
ACCURACY = 1e-13

# Residuals fall with the gap. Clarabel gives up if one rises a hundredfold to a hundred times this
# tolerance, which rounding alone would do at ACCURACY.
FEASIBILITY = 1e-10

# An answer with a larger residual may be hiding that there is no feasible point.
CREDIBLE = 1e-5

# With more entries than this in its curvature, a program is first tried with settings that halve
# the time. That answer is kept if its residuals are below the second figure.
LARGE, GOOD_ENOUGH = 100_000, 1e-8

# Rows with no part in a contradiction are left with multipliers below one of these shares.
NEGLIGIBLE = (0.0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4)


class Solution(NamedTuple):
    """`status` is in Clarabel's words, and `error` is the largest residual."""

    status: str
    x: Array
    multipliers: Array
    error: float


@dataclass(frozen=True)
class ConeProgram:
    """Minimise ½ xᵀQx + qᵀx with b − Ax in the cones. Q and A are both dense or both sparse."""

    Q: Any
    q: Array
    A: Any
    b: Array
    cones: Sequence[Cone]

    @property
    def is_polyhedral(self) -> bool:
        return all(cone.is_polyhedral for cone in self.cones)

    def rows_of(self, *kinds: str) -> Array:
        """A mask of the rows in cones of these kinds."""
        return np.array([cone.kind in kinds for cone in self.cones], dtype=bool)[self._cone_index]

    def is_refuted_by(self, multipliers: Array) -> bool:
        """Whether these y, in the dual cones, show that no x is feasible: Aᵀy = 0 and bᵀy < 0.

        Each entry of Aᵀy is judged by its own terms. One that is merely small, as for a variable in
        the wrong units, shows only that the feasible points are far away.
        """
        for share in NEGLIGIBLE:
            y = multipliers * (np.abs(multipliers) > share * np.abs(multipliers).max())
            sizes = abs(self.A).T @ np.abs(y)
            imbalance = (np.abs(self.A.T @ y) * _reciprocal(sizes, 0.0)).max(initial=0.0)
            if imbalance < CREDIBLE and -self.b @ y > imbalance * (np.abs(self.b) @ np.abs(y)):
                return True
        return False

    def scaled(self, largest: Array) -> tuple["ConeProgram", Array, Array]:
        """The program in x / units with its rows divided by lengths; the units; and the lengths.

        A variable's unit gives it a curvature of 1, but is at most `largest`. One with no curvature
        takes its unit from the rows that it shares with the others. Rows get length 1.
        """
        stiffness, squares = self.Q.diagonal(), self.A**2
        curved = stiffness > 0
        units = curved / np.maximum(stiffness, largest**-2.0)
        sizes = _reciprocal(self._by_cone(squares @ units), 0.0) @ squares
        units = np.where(curved, units, _reciprocal(sizes, 1.0))
        factors, units = np.sqrt(_reciprocal(self._by_cone(squares @ units), 1.0)), np.sqrt(units)
        Q, A = between(units, self.Q, units), between(factors, self.A, units)
        return ConeProgram(Q, self.q * units, A, self.b * factors, self.cones), units, 1 / factors

    def _by_cone(self, values: Array) -> Array:
        """A cone stays a cone only if all its rows are scaled alike, so they take their mean."""
        index = self._cone_index
        means = (np.bincount(index, values) / np.bincount(index).clip(1))[index]
        return np.where(self.rows_of("zero", "nonnegative"), values, means)

    @cached_property
    def _cone_index(self) -> Array:
        return np.repeat(np.arange(len(self.cones)), [cone.size for cone in self.cones])


def solve(program: ConeProgram) -> Solution:
    """Clarabel's answer.

    A badly scaled objective can hide that there is no feasible point, or make it seem so. In doubt,
    the constraints are therefore tried alone.
    """
    if program.Q.size > LARGE and (found := _clarabel(program, hasty=True)).error < GOOD_ENOUGH:
        return found
    found = _clarabel(program)
    if found.error < CREDIBLE and "Infeasible" not in found.status:
        return found
    nearest = _clarabel(replace(program, Q=0 * program.Q, q=0 * program.q))
    if "PrimalInfeasible" in nearest.status:
        return nearest
    return _breakdown(program) if "PrimalInfeasible" in found.status else found


def _clarabel(program: ConeProgram, hasty: bool = False) -> Solution:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = ACCURACY
    settings.tol_feas = FEASIBILITY
    settings.chordal_decomposition_enable = False  # It would only estimate the multipliers.
    settings.max_threads = 1  # By default it takes every core, in a worker process too.
    if hasty:
        settings.iterative_refinement_enable = settings.equilibrate_enable = False
        settings.tol_feas = GOOD_ENOUGH
    elif not program.is_polyhedral:
        settings.max_step_fraction = 0.9  # Shorter steps stay central, and end with more digits.
    Q, A = sparse.triu(program.Q, format="csc"), sparse.csc_array(program.A)
    cones = list(map(_clarabel_cone, program.cones))
    try:
        require_moderate(Q.data, program.q, A.data, program.b)
        with without_panics():
            found = clarabel.DefaultSolver(Q, program.q, A, program.b, cones, settings).solve()
    except NotCertifiedError:
        return _breakdown(program)
    gap = abs(found.obj_val - found.obj_val_dual) / max(1.0, abs(found.obj_val))
    error = float(np.nan_to_num(np.max([gap, found.r_prim, found.r_dual]), nan=math.inf))
    return Solution(str(found.status), np.array(found.x), np.array(found.z), error)


def _breakdown(program: ConeProgram) -> Solution:
    return Solution("NumericalError", program.q * np.nan, program.b * np.nan, math.inf)


def _clarabel_cone(cone: Cone) -> Any:
    match cone.kind:
        case "zero":
            return clarabel.ZeroConeT(cone.size)
        case "nonnegative":
            return clarabel.NonnegativeConeT(cone.size)
        case "second_order":
            return clarabel.SecondOrderConeT(cone.size)
        case "psd":
            return clarabel.PSDTriangleConeT(cone.order)
        case "exponential":
            return clarabel.ExponentialConeT()
    if cone.size == 3:
        return clarabel.PowerConeT(cone.exponents[0])
    return clarabel.GenPowerConeT(list(cone.exponents), 1)


def _reciprocal(values: Array, otherwise: float) -> Array:
    return np.divide(1.0, values, out=np.full(len(values), otherwise), where=values > 1e-300)
