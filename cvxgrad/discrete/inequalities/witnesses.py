"""Collecting the inequalities p(x) p(y) ≤ p(x ∧ y) p(x ∨ y) that fail, and naming the worst."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxgrad.graphs.verdict import MAX_WITNESSES, Verdict, Violation
from cvxgrad.util.aliases import Array, Name


@dataclass(frozen=True)
class Entries:
    """A table as a witness speaks of it: `symbol`(labels), with `values` at (4, p) level codes."""

    names: Sequence[Name]
    levels: Sequence[Sequence[Any]]
    symbol: str
    cells: Array
    values: Callable[[Array], Sequence[Any]]

    def violation(self, size: float, x: int, y: int) -> Violation:
        """The failed inequality for the rows x and y of `cells`."""
        pair = self.cells[[x, y]]
        four = np.array([*pair, pair.min(axis=0), pair.max(axis=0)])
        labels = tuple(
            tuple(item[code] for item, code in zip(self.levels, cell, strict=True))
            for cell in four.tolist()
        )
        at = [f"{self.symbol}({', '.join(map(_text, cell))})" for cell in labels]
        a, b, c, d = map(_text, self.values(four))
        statement = f"{at[0]} {at[1]} > {at[2]} {at[3]}: {a} × {b} > {c} × {d}"
        columns = tuple(self.names[i] for i in np.flatnonzero(pair[0] != pair[1]).tolist())
        return Violation(columns, statement, size, labels)


@dataclass
class Tally:
    """How many inequalities were checked and violated, and the worst of them.

    A violation's size is the log of its left side over its right.
    """

    checked: int = 0
    violated: int = 0
    least: float = math.inf
    worst: list[tuple[float, int, int, Entries]] = field(default_factory=list)

    def add(self, log_ratios: Array, x: Array, y: Array, entries: Entries) -> None:
        """Count inequalities, given the log of right over left, and the rows of the cells x, y."""
        self.checked += len(log_ratios)
        self.least = min(self.least, float(log_ratios.min(initial=math.inf)))
        self.violated += int(np.count_nonzero(log_ratios < 0))
        floor = self.worst[-1][0] if len(self.worst) == MAX_WITNESSES else 0.0
        failing = np.flatnonzero(log_ratios < -floor)
        if len(failing):
            failing = failing[np.argsort(log_ratios[failing], kind="stable")[:MAX_WITNESSES]]
            self.worst += [(-float(log_ratios[k]), x[k], y[k], entries) for k in failing]
            self.worst.sort(key=lambda each: -each[0])
            del self.worst[MAX_WITNESSES:]

    def verdict(self, names: tuple[Name, ...], subject: str, **details: Any) -> Verdict:
        violations = tuple(entries.violation(size, x, y) for size, x, y, entries in self.worst)
        with np.errstate(over="ignore"):
            smallest = float(np.exp(self.least)) if self.checked else None
        counts = self.violated, self.checked
        return Verdict(names, subject, violations, *counts, smallest_ratio=smallest, **details)


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
