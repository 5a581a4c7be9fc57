"""The proof that a fit is the maximum: optimality conditions, and a duality gap."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Displayed
from cvxgrad.util.aliases import Array

# Well above the rounding error of the checks, and far below any statistical error.
DEFAULT_TOL = 1e-7

RELATIVE_GAP = "(dual − primal) / max(1, |primal|)"


@dataclass(frozen=True)
class Condition:
    """One optimality condition, how far it is from holding, and where it is worst."""

    name: str
    formula: str
    residual: float
    where: str = ""


@dataclass(frozen=True)
class Rule:
    """A named formula, as text and as LaTeX. Checks measure it; `explain` shows it."""

    name: str
    formula: str
    latex: str

    def measured(self, residual: float, where: str = "") -> Condition:
        """This rule with its residual. A negative one counts as 0, and NaN as infinite."""
        residual = math.inf if math.isnan(residual) else max(0.0, float(residual))
        return Condition(self.name, self.formula, residual, where if residual else "")

    def at_worst(self, residuals: Array, where: Callable[[int], str]) -> Condition:
        """This rule with the largest of `residuals` (k,), at the place that `where` names."""
        if not len(residuals):
            return self.measured(0.0)
        largest = residuals.item(worst := int(residuals.argmax()))
        return self.measured(largest, where(worst) if largest else "")


@dataclass(frozen=True, repr=False)
class Certificate(Displayed):
    """The result of checking an answer against the data. It is truthy when `ok`.

    `primal` is the objective at the answer, and `dual` is an upper bound on the objective of
    every feasible answer: infinite if the check found no feasible dual point. `claim` is what a
    pass proves, and `notes` say how.
    """

    conditions: tuple[Condition, ...]
    primal: float
    dual: float
    tol: float = DEFAULT_TOL
    claim: str = "this is the maximum"
    notes: tuple[str, ...] = ()

    @property
    def gap(self) -> float:
        """The most by which any answer can beat this one. Rounding never makes it negative."""
        gap = abs(float(self.dual) - float(self.primal))
        return math.inf if math.isnan(gap) else gap

    @cached_property
    def failures(self) -> tuple[Condition, ...]:
        """The conditions whose residual is above `tol`, the duality gap among them."""
        return tuple(row for row in self.rows if not row.residual <= self.tol)

    @property
    def ok(self) -> bool:
        """Whether every condition and the duality gap are within `tol`."""
        return not self.failures

    @property
    def rows(self) -> tuple[Condition, ...]:
        """All that `tol` applies to: the conditions, and then the relative duality gap."""
        gap = self.gap
        relative = gap / max(1.0, abs(self.primal)) if math.isfinite(gap) else math.inf
        return (*self.conditions, Condition("duality gap", RELATIVE_GAP, relative))

    @property
    def complaint(self) -> str:
        """The first failure, as a sentence."""
        first = self.failures[0]
        where = f" at {first.where}" if first.where else ""
        failed = f"The answer failed its check of {first.name}: {first.formula}"
        if math.isinf(first.residual):
            return f"{failed} is unproven{where}."
        return f"{failed} is off by {first.residual:.1e}{where}, and the tolerance is {self.tol:g}."

    def report(self) -> Report:
        verdict = f"passed: {self.claim}" if self.ok else "FAILED"
        failures = self.failures
        rows = [
            (
                "FAIL" if row in failures else "ok",
                row.name,
                row.formula,
                f"{row.residual:.1e}",
                row.where,
            )
            for row in self.rows
        ]
        table = Grid(("", "condition", "formula", "residual", "worst at"), rows, most=len(rows))
        return Report(f"Certificate {verdict} (tolerance {self.tol:g})", [table, *self.notes])

    def __bool__(self) -> bool:
        return self.ok
