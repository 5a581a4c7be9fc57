"""Collecting the inequalities p(x) p(y) ≤ p(x ∧ y) p(x ∨ y) that fail, and naming the worst."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.graphs.verdict import MAX_WITNESSES, Verdict, Violation
from cvxgrad.util.aliases import Array, Name

Inequalities = tuple["Entries", Array, Array, Array]
"""A table, the rows of some cells x and y, and for each pair the log of right side over left."""


@dataclass(frozen=True)
class Entries:
    """A table as a witness speaks of it: `symbol`(labels), with `values` on `lattice`, else 0."""

    names: Sequence[Name]
    levels: Sequence[Sequence[Any]]
    symbol: str
    lattice: Lattice
    values: Array

    def diamonds(self, log_ratio: Callable[..., Array]) -> Iterator[Inequalities]:
        """The lattice's inequalities, measured by `log_ratio(meet, join, x, y)`."""
        for x, y, meet, join in self.lattice.diamonds_by_pair():
            yield self, x, y, log_ratio(meet, join, x, y)

    def violation(self, size: float, x: int, y: int) -> Violation:
        """The failed inequality for the rows x and y of the lattice."""
        pair = self.lattice.cells[[x, y]]
        four = np.array([*pair, pair.min(axis=0), pair.max(axis=0)])
        labels = tuple(
            tuple(item[code] for item, code in zip(self.levels, cell, strict=True))
            for cell in four.tolist()
        )
        at = [f"{self.symbol}({', '.join(map(_text, cell))})" for cell in labels]
        a, b, c, d = (_text(self.values[row] if row >= 0 else 0) for row in self.lattice.find(four))
        statement = f"{at[0]} {at[1]} > {at[2]} {at[3]}: {a} × {b} > {c} × {d}"
        columns = tuple(self.names[i] for i in np.flatnonzero(pair[0] != pair[1]).tolist())
        return Violation(columns, statement, size, labels)


def tally(
    inequalities: Iterable[Inequalities], names: tuple[Name, ...], subject: str, **details: Any
) -> Verdict:
    """Count the violations, and list the worst. Their size is the log of left side over right."""
    checked, violated, least = 0, 0, math.inf
    worst: list[tuple[float, int, int, Entries]] = []
    for entries, x, y, log_ratios in inequalities:
        checked += len(log_ratios)
        violated += int(np.count_nonzero(log_ratios < 0))
        least = min(least, log_ratios.min(initial=math.inf))
        floor = worst[-1][0] if len(worst) == MAX_WITNESSES else 0.0
        if len(failing := np.flatnonzero(log_ratios < -floor)):
            failing = failing[np.argsort(log_ratios[failing], kind="stable")[:MAX_WITNESSES]]
            worst += [(-float(log_ratios[k]), x[k], y[k], entries) for k in failing]
            worst = sorted(worst, key=lambda each: -each[0])[:MAX_WITNESSES]
    violations = tuple(entries.violation(size, x, y) for size, x, y, entries in worst)
    with np.errstate(over="ignore"):
        details["smallest_ratio"] = float(np.exp(least)) if checked else None
    return Verdict(names, subject, violations, violated, checked, **details)


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
