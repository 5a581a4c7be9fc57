"""Which of several estimates differ by more than they vary between resamples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array

# The table has a row for each pair: half a million at the limit.
MAX_COMPARED = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Differences(Tabular):
    """The bootstrap's range of the difference between each two of k edges or columns.

    Attributes:
        labels, estimates: (k,), from the largest estimate down.
        lower, upper: (k, k), percentiles of the row's value less the column's.
    """

    quantity: str
    labels: tuple[Any, ...]
    estimates: Array
    lower: Array
    upper: Array
    level: float

    @classmethod
    def of(
        cls, quantity: str, labels: Sequence[Any], estimates: Array, draws: Array, level: float
    ) -> "Differences":
        """From the refitted values (draws, k)."""
        if len(labels) > MAX_COMPARED:
            raise InputError(
                f"There are {len(labels):,} to compare; the limit is {MAX_COMPARED:,}."
            )
        order = np.argsort(-estimates, kind="stable")
        draws, lower = draws[:, order], np.zeros((len(order), len(order)))
        for k, column in enumerate(draws.T):
            lower[k] = np.quantile(column[:, None] - draws, (1 - level) / 2, axis=0)
        ordered = tuple(labels[k] for k in order)
        return cls(quantity, ordered, estimates[order], lower, -lower.T, level)

    @property
    def differs(self) -> Array:
        """Whether each range (k, k) leaves out zero."""
        return (self.lower > 0) | (self.upper < 0)

    def to_dict(self) -> dict[str, Any]:
        """A row for each pair."""
        i, j = np.triu_indices(len(self.labels), 1)
        names = [" – ".join(map(str, x)) if isinstance(x, tuple) else x for x in self.labels]
        return {
            "first": [names[k] for k in i],
            "second": [names[k] for k in j],
            "difference": self.estimates[i] - self.estimates[j],
            "lower": self.lower[i, j],
            "upper": self.upper[i, j],
            "differs": self.differs[i, j],
        }

    def report(self) -> Report:
        columns = self.to_dict()
        summary = (
            f"For {columns['differs'].sum():,} of the {len(columns['differs']):,} pairs, the "
            f"{100 * self.level:g}% range of the difference leaves out zero. The ranges show how "
            "the estimates vary. They are not tests, and are not corrected for their number."
        )
        title = f"Differences between {self.quantity.replace('_', ' ')} in the bootstrap"
        return Report(title, [summary, Grid.of(columns, most=20)])
