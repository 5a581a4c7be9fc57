"""Likelihood-ratio tests of inequalities, calibrated by a parametric bootstrap."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.aliases import Array, Seed
from cvxgrad.arguments import require_count
from cvxgrad.display import Displayed, Grid, Report
from cvxgrad.fit import frame
from cvxgrad.parallel import parallel_map, spawn

# Statistics this close are the same up to the solver's error: tables tie often, and all tie at 0.
SAME_STATISTIC = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class RatioTest(Displayed):
    """A test of `hypothesis` against the unrestricted model.

    `statistic` is twice the difference in log-likelihood, and `simulated` holds its values on
    data drawn under the hypothesis.
    """

    statistic: float
    simulated: Array
    hypothesis: str
    notes: tuple[str, ...] = ()

    @property
    def pvalue(self) -> float:
        """The share of statistics at least as large, counting the data as one of the draws."""
        as_large = np.count_nonzero(self.simulated >= self.statistic - SAME_STATISTIC)
        return float(1 + as_large) / (1 + len(self.simulated))

    def report(self) -> Report:
        table = Grid(
            ("statistic", "p-value", "draws"), [(self.statistic, self.pvalue, len(self.simulated))]
        )
        verdict = (
            f"The data speak against {self.hypothesis} at the 5% level."
            if self.pvalue <= 0.05
            else f"The data do not contradict {self.hypothesis} at the 5% level. "
            "That is no proof of it."
        )
        title = f"Likelihood-ratio test of {self.hypothesis}, by parametric bootstrap"
        return Report(title, [table, verdict, *self.notes])

    def to_frame(self, backend: str = "pandas") -> Any:
        """The statistic and the p-value, as one row."""
        return frame({"statistic": [self.statistic], "pvalue": [self.pvalue]}, backend)

    def __repr__(self) -> str:
        return str(self)


def clear_margin(nobs: float) -> float:
    """The standard errors by which an inequality must hold to count as slack: √(log n).

    The constrained fit leaves about half of the truly tight inequalities slack, so statistics
    simulated from it are too small and the test rejects too often. Simulate instead from a law
    in which all but the clearly slack ones are tight, as in Andrews and Soares's moment selection.
    """
    return math.sqrt(math.log(max(nobs, 1.0)))


def bootstrap_test(
    statistic: float,
    simulate: Callable[[np.random.Generator], float],
    *,
    hypothesis: str,
    draws: int = 999,
    rng: Seed = None,
    n_jobs: int | None = None,
    notes: tuple[str, ...] = (),
) -> RatioTest:
    """Compare `statistic` with `draws` values of `simulate`, which draws under the hypothesis."""
    require_count("draws", draws)
    simulated = parallel_map(
        lambda seed: simulate(np.random.default_rng(seed)),
        spawn(rng, draws),
        description=f"Testing {hypothesis}",
        n_jobs=n_jobs,
    )
    return RatioTest(max(float(statistic), 0.0), np.maximum(simulated, 0.0), hypothesis, notes)
