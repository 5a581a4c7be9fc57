"""What a scan returns: a row for each triplet, in order of ΔAIC."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.names import positions
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.scan.triplets import SEI
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Displayed, Tabular
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_level

SHOWN = 10
LEVEL = 0.05
HEADINGS = {
    "delta_aic": "ΔAIC",
    "theta": "θ",
    "cumulant": "κ₁₂₃",
    "correlation_above": "r above",
    "correlation_below": "r below",
    "pvalue": "p",
    "adjusted_pvalue": "adjusted p",
}
LEGEND = (
    "ΔAIC and θ are those of Sei's model against the normal one. r is the correlation of the last "
    "two columns where the first is above or below its mean. p is from the pairwise-null test."
)
CAUTION = "ΔAIC also responds to skewness and to non-normal pairs, so it is no test."


@dataclass(frozen=True, eq=False, repr=False)
class Triplet(Displayed):
    """One row of a scan. All but the p-values are on the standardised margins that it used.

    Attributes:
        delta_aic: the AIC of Sei's model less that of the normal model; negative favours Sei's.
        theta: the fitted weight of `ThreeWay`.
        cumulant: κ₁₂₃, the mean product of the three columns.
        correlation_above, correlation_below: of the last two columns, in the rows where the first
            is above or below its mean. NaN if one of them is constant there.
        statistic, pvalue: of the test that the columns interact in pairs only.
        adjusted_pvalue: Holm's, over all the triplets.
        gap: the duality gap in the fit's certificate.
    """

    columns: tuple[Name, ...]
    delta_aic: float
    theta: float
    cumulant: float
    correlation_above: float
    correlation_below: float
    statistic: float
    pvalue: float
    adjusted_pvalue: float
    gap: float
    table: Table = field(repr=False)

    @cached_property
    def data(self) -> Table:
        """The three columns as they were fitted: their normal scores, unless margins="raw"."""
        return self.table.select(self.columns)

    @cached_property
    def fit(self) -> GFit:
        """Sei's model on `data`, with its certificate. A scan keeps the figures, not the fits."""
        return SEI.fit(self.data)

    def report(self) -> Report:
        return Report(f"The triplet {listing(self.columns)}", [_grid([self]), LEGEND])

    def __repr__(self) -> str:
        figures = f"delta_aic={self.delta_aic:.4f}, theta={self.theta:.5f}"
        return f"Triplet({self.columns}, {figures}, pvalue={self.pvalue:.3g})"


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Tabular):
    """A sequence of `Triplet`s, the lowest ΔAIC first. `scan["a", "b", "c"]` finds one by name.

    `indices` (T, 3) are the triplets' positions among the columns of `table`, which holds the
    margins that were fitted. `figures` maps each number in a `Triplet` to a (T,) array.
    `skipped` are the triplets whose columns are collinear, so that no model has a maximum.
    """

    table: Table
    margins: str
    indices: Array
    figures: dict[str, Array]
    skipped: tuple[tuple[Name, ...], ...] = ()

    @property
    def names(self) -> tuple[Name, ...]:
        """The columns that were scanned."""
        return self.table.names

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Triplet]:
        return map(self._row, range(len(self)))

    def __getitem__(self, key: int | slice | tuple[Name, ...]) -> Any:
        if isinstance(key, slice):
            return [self._row(row) for row in range(len(self))[key]]
        if not isinstance(key, tuple):
            return self._row(key)
        wanted = sorted(positions(self.names, key))
        if len(wanted) != 3 or not (found := (self.indices == wanted).all(axis=1)).any():
            raise InputError(f"The scan has no triplet {listing(key)}.")
        return self._row(int(found.argmax()))

    def significant(self, level: float = LEVEL) -> list[Triplet]:
        """The triplets whose adjusted p-value is at most `level`, the smallest first."""
        require_level(level)
        return [self._row(row) for row in self._passing(level)]

    def to_dict(self) -> dict[str, Any]:
        """A row for each triplet."""
        names = np.array(self.names, dtype=object)[self.indices].T.tolist()
        labels = dict(zip(("first", "second", "third"), names, strict=True))
        return labels | self.figures

    def report(self) -> Report:
        margins = "normal scores" if self.margins == "normal" else "raw margins"
        favoured = np.count_nonzero(self.figures["delta_aic"] < 0)
        blocks: list[Block] = [
            *self.table.notices,
            *self._verdict(),
            f"ΔAIC is negative for {favoured} of {len(self)}. {CAUTION} The lowest:",
            _grid(self[:SHOWN]),
            LEGEND,
            f"Every fit is certified; the largest duality gap is {self.figures['gap'].max():.1e}.",
        ]
        if self.skipped:
            blocks.append(
                f"Triplets left out as collinear: {len(self.skipped)}, "
                f"such as {listing(self.skipped[0])}."
            )
        size = f"{len(self.names)} columns and {len(self.table)} rows"
        return Report(f"Three-way scan of {size}, on {margins}", blocks)

    def _verdict(self) -> list[Block]:
        passing = self._passing(LEVEL)
        standard = f"at the {LEVEL:.0%} level, allowing for the {len(self)} tested"
        if not len(passing):
            least = self.figures["adjusted_pvalue"].min()
            return [
                f"No triplet shows a three-way interaction {standard}. "
                f"The smallest adjusted p-value is {least:.2g}."
            ]
        count = "1 triplet shows" if len(passing) == 1 else f"{len(passing)} triplets show"
        ending = ". The clearest:" if len(passing) > SHOWN else ":"
        table = _grid([self._row(row) for row in passing[:SHOWN]])
        return [f"{count} a three-way interaction {standard}{ending}", table]

    def _passing(self, level: float) -> Array:
        order = np.argsort(-np.abs(self.figures["statistic"]), kind="stable")
        return order[self.figures["adjusted_pvalue"][order] <= level]

    def _row(self, row: int) -> Triplet:
        figures = {name: float(values[row]) for name, values in self.figures.items()}
        return Triplet(tuple(self.names[j] for j in self.indices[row]), table=self.table, **figures)


def _grid(triplets: Sequence[Triplet]) -> Grid:
    def line(triplet: Triplet) -> list[object]:
        delta_aic, *sizes, pvalue, adjusted = (getattr(triplet, name) for name in HEADINGS)
        figures = [round(delta_aic, 2), *(round(size, 3) for size in sizes)]
        pvalues = [float(f"{p:.2g}") for p in (pvalue, adjusted)]
        return [", ".join(map(str, triplet.columns)), *figures, *pvalues]

    return Grid(("columns", *HEADINGS.values()), [line(triplet) for triplet in triplets])
