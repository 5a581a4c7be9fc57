"""A fitted density as the plots see it: the data's rows, exact draws, and exact margins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.alignment import aligned_table
from cvxgrad.data.names import positions
from cvxgrad.data.table import Table, as_rows, is_lazy
from cvxgrad.errors import InputError
from cvxgrad.gaussian.distribution import Gaussian
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.gradient.regression.fit import RegressionFit
from cvxgrad.plots import canvas
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

# More points than this hide each other.
MAX_ROWS = 4000

# Enough to place a 99% contour's mass to within 0.1%.
DRAWS = 40_000


@dataclass(frozen=True, eq=False)
class Law:
    """A density on `source.names`, and the rows to compare it with, if there are any."""

    source: Any
    rows: Table | None
    note: str = ""

    @classmethod
    def of(cls, source: Any, data: Any, columns: Any, most: int) -> tuple["Law", list[int]]:
        """The law, and the positions of `columns` in it: by default the first `most`."""
        canvas.require(source, Diagnostics | GaussianFit | Gaussian, "a continuous density")
        rows, note = _rows(getattr(source, "data", None) if data is None else data, source), ""
        if rows is None and isinstance(source, RegressionFit):
            source, note = source.given(source.design.center), "at the mean covariates"
        chosen = _columns(source, columns, most)
        if isinstance(source, GaussianFit | Gaussian):
            source = source.marginal([source.names[j] for j in chosen])
            rows, chosen = rows and rows.select(source.names), list(range(len(chosen)))
        law = cls(source, rows, note)
        if not getattr(source, "is_continuous", True):
            kinds = [source.columns[j].kind for j in chosen]
            if "category" in kinds or np.isnan(law.draws[:, chosen]).any():
                raise InputError("Categories and gaps have no density. Use kind='synthetic'.")
        return law, chosen

    @property
    def names(self) -> tuple[Name, ...]:
        return self.source.names

    @cached_property
    def draws(self) -> Array:
        """(DRAWS, p), the same every time."""
        return made_rows(self.source, DRAWS, self.rows, np.random.default_rng(0))

    def margin(self, columns: Sequence[int]) -> Callable[[Array], Array] | None:
        """The log-density of these columns at points (n, k), or None if it has no formula."""
        if isinstance(self.source, Gaussian):
            return self.source.marginal([self.names[j] for j in columns]).logpdf
        continuous = getattr(self.source, "is_continuous", True)
        if continuous and len(columns) == len(self.names) == len(_variables(self.source)):
            return lambda points: self.source.logpdf(points[:, np.argsort(columns)])
        return None

    def label(self, column: int) -> str:
        return canvas.column_label(self.names[column])


def made_rows(source: Any, n: int, real: Table | None, rng: np.random.Generator) -> Array:
    """`n` draws. If `source` has covariates, those are drawn from the `real` rows."""
    variables = positions(source.names, _variables(source))
    if not (known := [j for j in range(len(source.names)) if j not in variables]):
        return source.sample(n, rng)
    if real is None:
        wanted = listing(source.names[j] for j in known)
        raise InputError(f"This density depends on {wanted}. Pass the rows, as data=.")
    made = rng.choice(real.values, n, p=real.frequencies / real.frequencies.sum())
    made[:, variables] = source.sample(n, rng, covariates=made[:, known])
    return made


def _variables(source: Any) -> tuple[Name, ...]:
    return getattr(source, "variables", source.names)


def _columns(source: Any, columns: Any, most: int) -> list[int]:
    if columns is None:
        variables = positions(source.names, _variables(source))
        covariates = [j for j in range(len(source.names)) if j not in variables]
        return covariates[: max(most - len(variables), 0)] + variables[:most]
    chosen = positions(source.names, columns)
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError(f"columns must name different columns; got {columns!r}.")
    return chosen


def _rows(data: Any, source: Any) -> Table | None:
    """At most MAX_ROWS complete rows, evenly spaced."""
    if data is None:
        return None
    if is_lazy(data):
        data = as_rows(data, missing="drop").thinned(MAX_ROWS)
    columns = getattr(source, "columns", ()) or source.names
    return aligned_table(data, columns, "drop").thinned(MAX_ROWS)
