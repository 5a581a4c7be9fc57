"""Likelihood-ratio tests, calibrated by simulation or by the χ² law."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cvxgrad.inference.procedure import Repeats
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array

# Statistics this close are the same up to the solver's error: tables tie often, and all tie at 0.
SAME_STATISTIC = 1e-6

LAWS = {"bootstrap": "the bootstrap", "sandwich": "its large-sample law under the sandwich"}

Law: TypeAlias = Callable[[np.random.Generator], float]
"""Draws the statistic under the hypothesis."""


@dataclass(frozen=True, eq=False, repr=False)
class RatioTest(Tabular):
    """A test of `hypothesis` against a larger model.

    Attributes:
        statistic: twice the gain in log-likelihood.
        simulated: its values on data drawn under the hypothesis; None if the χ² law is used.
        df: the gain in free parameters; None for a hypothesis of inequalities.
        law: how the values were simulated, as a key of `LAWS`.
    """

    statistic: float
    simulated: Array | None
    hypothesis: str
    notes: tuple[str, ...] = ()
    df: int | None = None
    law: str = "bootstrap"

    @property
    def method(self) -> str:
        """Where the p-value comes from: "chi-square", "bootstrap" or "sandwich"."""
        return "chi-square" if self.simulated is None else self.law

    @property
    def pvalue(self) -> float:
        """The chance of a statistic at least as large. The data count as one of the draws."""
        if self.simulated is None:
            from scipy.special import chdtrc

            return float(chdtrc(self.df, self.statistic)) if (self.df or 0) > 0 else 1.0
        return float(simulated_pvalue(self.statistic, self.simulated))

    def to_dict(self) -> dict[str, Any]:
        """The statistic, any degrees of freedom and the p-value, as one row."""
        figures = {"statistic": self.statistic, "df": self.df, "pvalue": self.pvalue}
        return {name: [value] for name, value in figures.items() if value is not None}

    def report(self) -> Report:
        columns, method = self.to_dict(), "the χ² law"
        columns["p-value"] = columns.pop("pvalue")
        if self.simulated is not None:
            columns["draws"], method = [len(self.simulated)], LAWS[self.law]
        verdict = (
            f"The data speak against {self.hypothesis} at the 5% level."
            if self.pvalue <= 0.05
            else f"The data do not contradict {self.hypothesis} at the 5% level. "
            "That is no proof of it."
        )
        title = f"Likelihood-ratio test of {self.hypothesis}, by {method}"
        return Report(title, [Grid.of(columns), verdict, *self.notes])


def simulated_test(
    hypothesis: str, statistic: float, simulate: Law, repeats: Repeats, notes: Iterable[str]
) -> RatioTest:
    """Compare the data's `statistic` with draws under the hypothesis."""
    simulated = np.maximum(repeats.run(f"Testing {hypothesis}", simulate), 0.0)
    return RatioTest(max(float(statistic), 0.0), simulated, hypothesis, tuple(notes))


def clear_margin(nobs: float) -> float:
    """The standard errors by which an inequality must hold to count as slack: √(log n).

    The constrained fit leaves about half of the truly tight inequalities slack, so statistics
    simulated from it are too small and the test rejects too often. Simulate instead from a law
    in which all but the clearly slack ones are tight, as in Andrews and Soares's moment selection.
    """
    return math.sqrt(math.log(max(nobs, 1.0)))


def simulated_pvalue(statistic: Any, simulated: Array) -> Array:
    """The share of the draws, on the first axis, that reach `statistic`. It counts as one too."""
    return (1 + (simulated >= statistic - SAME_STATISTIC).sum(axis=0)) / (1 + len(simulated))
