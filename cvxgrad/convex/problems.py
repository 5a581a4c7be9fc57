"""The dual, the explanation, the certificate and the solution of any CVXPY problem."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as Unpacked
from scipy import sparse

from cvxgrad.certificate import DEFAULT_TOL, Certificate
from cvxgrad.convex.decomposition import decompose
from cvxgrad.convex.dual import dual_of
from cvxgrad.convex.notation import explanation_of
from cvxgrad.convex.optimum import certificate_at, optimum
from cvxgrad.convex.solver.choice import Settings, solve_program
from cvxgrad.convex.terms import Decomposition
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.explanation import Explanation
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Displayed
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_fraction
from cvxgrad.util.threads import one_thread


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Displayed):
    """The certified optimum of a CVXPY problem.

    Attributes:
        params: each variable's value, by its name.
        multipliers: each constraint's multiplier, with CVXPY's signs. Its key is its label, or
            else "constraint_0", "constraint_1", ... by its position.
        objective: the optimal value.
        certificate: the proof, with the duality gap split by term.
    """

    params: Mapping[str, Array]
    multipliers: Mapping[str, Any]
    objective: float
    certificate: Certificate

    def report(self) -> Report:
        verdict = "certified" if self.certificate.ok else "NOT certified"
        rows = [
            (name, " ".join(np.array2string(value, precision=4, threshold=8, edgeitems=2).split()))
            for name, value in self.params.items()
        ]
        title = f"Objective {self.objective:.10g}, {verdict} (gap {self.certificate.gap:.1e})"
        return Report(title, [Grid(("variable", "value"), rows)])


def dual(problem: cp.Problem) -> cp.Problem:
    """The Fenchel dual of a DCP problem, which has the same optimal value under strong duality.

    Each term and constraint has a variable, `y_<name>` or for a matrix `Y_<name>`, where the name
    is its label or else its atom's. Each of the problem's variables has an equation, labelled
    `stationarity_<variable>`. Multipliers that are only slacks are eliminated. Parameters are
    taken at their present values.

    Raises:
        InputError: if the problem is not convex, or has integer variables.
    """
    return dual_of(_decomposed(problem))


def explain(problem: cp.Problem) -> Explanation:
    """The primal, the Lagrangian, the dual and the KKT conditions, as text and as LaTeX.

    Variables, parameters and named constants keep their names. Other arrays get letters.
    """
    return explanation_of(decompose(problem))


@one_thread()
def certify(problem: cp.Problem, tol: float = DEFAULT_TOL) -> Certificate:
    """Judge the values that are now in the problem's variables, whoever found them.

    A solver proposes multipliers, and numpy checks them and the values. The gap is split by term,
    so a failure names the term at fault. Where no optimum exists, every answer fails.

    Raises:
        InputError: if a variable has no value, or the problem is not convex.
    """
    require_fraction("tol", tol, "1e-7")
    terms = _decomposed(problem)
    if unset := [slot.name for slot in terms.slots if value_in(slot.variable) is None]:
        raise InputError(f"The variable {unset[0]!r} has no value. Solve the problem, or set it.")
    values = {slot.name: value_in(slot.variable) for slot in terms.slots}
    return certificate_at(terms, terms.pack(values), float(tol))


@one_thread()
def solve(
    problem: cp.Problem,
    solver: Any = "auto",
    tol: float = DEFAULT_TOL,
    solver_options: Mapping[str, Any] | None = None,
) -> Solution:
    """Solve a DCP problem and prove the answer. This sets the variables' values, as CVXPY does.

    Args:
        problem: minimises or maximises.
        solver: "auto", or a CVXPY solver such as "CLARABEL" or "SCS", whose answer is polished.
        tol: the certificate's tolerance.
        solver_options: passed to the CVXPY solver. With "auto" the only one is `max_iter`.

    Raises:
        InputError: if the problem is infeasible or not convex, or has integer variables.
        NoMLEError: if the optimum is not attained. Its `columns` are the variables that run away.
        NotCertifiedError: if the check fails. Its `fit` is the attempt.
    """
    require_fraction("tol", tol, "1e-7")
    terms, start = _decomposed(problem), None
    settings = Settings.from_options(float(tol), solver_options if solver == "auto" else None)
    if solver != "auto":
        solve_program(cp.Problem(problem.objective, problem.constraints), solver, solver_options)
        values = {slot.name: value_in(slot.variable) for slot in terms.slots}
        start = None if any(value is None for value in values.values()) else terms.pack(values)
    try:
        terms, answer, certificate, _ = optimum(terms, settings, start)
    except InputError:
        raise InputError(
            "The problem is infeasible: no point satisfies all its constraints and lies in the "
            "domains of its functions. Remove or loosen a constraint."
        ) from None
    multipliers = terms.labelled(answer.multipliers)
    solution = Solution(terms.unpack(answer.x), multipliers, certificate.primal, certificate)
    if not certificate:
        cause = " ".join(certificate.notes) or (
            "The problem may be beyond double precision, or lack strong duality, as when no point "
            "is strictly inside its constraints."
        )
        raise NotCertifiedError(
            f"{certificate.complaint} {cause} The attempt is in this error's `fit`.", solution
        )
    _unpack(problem, terms, solution)
    return solution


def _decomposed(problem: cp.Problem) -> Decomposition:
    terms = decompose(problem)
    if not terms.free:
        raise InputError("The problem has no variables.")
    return terms


def value_in(variable: cp.Variable) -> Array | None:
    """The value that is now in a variable, as a dense array."""
    value = variable.value_sparse if variable.attributes["sparsity"] else variable.value
    return value.toarray() if sparse.issparse(value) else value


def _unpack(problem: cp.Problem, terms: Decomposition, solution: Solution) -> None:
    """Leave the answer where CVXPY leaves it, for constraints with one multiplier too."""
    values = {slot.variable.id: solution.params[slot.name].copy() for slot in terms.slots}
    duals = {
        part.source.id: np.array(solution.multipliers[part.name])
        for part in terms.parts
        if part.is_constraint and len(part.source.dual_variables) == 1
    }
    with warnings.catch_warnings():  # CVXPY evaluates the objective, perhaps on its domain's edge.
        warnings.simplefilter("ignore", RuntimeWarning)
        problem.unpack(Unpacked(cp.OPTIMAL, solution.objective, values, duals, {}))
