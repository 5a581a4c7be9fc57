"""The multivariate quantile-quantile plot of Easton and McCulloch, by optimal assignment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.data.alignment import aligned_table
from cvxgrad.data.table import Table, as_table
from cvxgrad.errors import InputError
from cvxgrad.report.blocks import Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import as_generator

# The assignment takes about n³ steps: under a second at this size.
MAX_POINTS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class QuantileQuantile(Tabular):
    """Rows paired one to one with reference points, for the least total squared distance.

    Row i of `observed` goes with row i of `expected`; both are (n, m). If the two have the same
    law, each column plots near the diagonal. `rows` are the positions in the data of those shown.
    """

    names: tuple[Name, ...]
    observed: Array
    expected: Array
    rows: Array
    against: str

    @property
    def gaps(self) -> Array:
        """`observed` less `expected`, with each column in units of its spread."""
        return (self.observed - self.expected) / _spread(self.expected)

    @property
    def distances(self) -> Array:
        """How far each row is from its partner: the length of its `gaps`."""
        return np.linalg.norm(self.gaps, axis=1)

    @property
    def distance(self) -> float:
        """The root mean square of `distances`. By chance alone it falls slowly, as n^(−1/m)."""
        return float(np.sqrt(np.mean(self.distances**2)))

    def to_dict(self) -> dict[str, Any]:
        """A line for each row and column."""
        n, m = self.observed.shape
        return {
            "row": self.rows.repeat(m),
            "column": [str(name) for name in self.names] * n,
            "observed": self.observed.ravel(),
            "expected": self.expected.ravel(),
        }

    def report(self) -> Report:
        gaps = np.abs(self.gaps)
        typical, worst = np.sqrt(np.mean(gaps**2, axis=0)), self.rows[gaps.argmax(axis=0)]
        lines = list(zip(map(str, self.names), typical, gaps.max(axis=0), worst, strict=True))
        table = Grid(("column", "typical gap", "largest gap", "in row"), lines)
        note = "Gaps are in standard deviations. Chance alone leaves some, more so in more columns."
        title = f"Quantile-quantile pairs of {len(self.rows)} rows against {self.against}"
        return Report(title, [table, note])


def quantile_quantile(data: Any, against: Any = None, *, rng: Seed = 0) -> QuantileQuantile:
    """Pair each row of `data` with a reference point. In one column this is sorting both.

    `against` is a second sample, or a g-model's fit or distribution (see their `qq`). By default
    it is the normal law with the data's mean and covariance. Of a longer table, or the longer of
    two, a random choice of rows is used: 1,000 at most.
    """
    if hasattr(against, "qq"):
        return against.qq(data, rng=rng)
    table, generator = as_table(data), as_generator(rng)
    if against is None:
        rows = chosen_rows(table, MAX_POINTS, generator)
        scale = np.where(table.scale > 0, table.scale, 1.0)
        x = (table.values - table.mean) / scale
        variances, axes = np.linalg.eigh((x.T * table.frequencies) @ x / table.n)
        root = (axes * np.sqrt(variances.clip(0))) @ axes.T
        points = normal_points(len(rows), table.p, generator) @ root * scale + table.mean
        return paired(table.names, table.values[rows], points, rows, "the normal law")
    other = aligned_table(against, table.columns, "raise")
    rows = chosen_rows(table, min(len(other), MAX_POINTS), generator)
    points = other.values[chosen_rows(other, len(rows), generator)]
    return paired(table.names, table.values[rows], points, rows, "a second sample")


def residual_pairs(law: Any, data: Any, rng: Seed) -> QuantileQuantile:
    """See `Diagnostics.qq`."""
    table = aligned_table(data, getattr(law, "columns", ()) or law.names, "raise")
    generator = as_generator(rng)
    rows = chosen_rows(table, MAX_POINTS, generator)
    residuals = law.residuals(table.values[rows])
    points = normal_points(len(rows), len(law.variables), generator)
    return paired(law.variables, residuals, points, rows, "the model, on the normal scale")


def chosen_rows(table: Table, most: int, rng: np.random.Generator) -> Array:
    """The positions of at most `most` rows; drawn in proportion to the weights, if any."""
    size = min(len(table), most, math.ceil(table.n))
    if size == 0:
        raise InputError("A quantile-quantile plot needs some rows.")
    if table.weights is None:
        return np.sort(rng.choice(len(table), size, replace=False))
    evenly = (np.arange(size) + rng.random()) / size
    return np.searchsorted(np.cumsum(table.weights), evenly * table.n).clip(max=len(table) - 1)


def normal_points(n: int, m: int, rng: np.random.Generator) -> Array:
    """n standard normal points (n, m), more even than random ones.

    Each column holds the quantiles at (i − ½)/n, in the order of a Halton sequence.
    """
    from scipy.special import ndtri
    from scipy.stats import qmc

    ranks = qmc.Halton(m, rng=rng).random(n).argsort(axis=0).argsort(axis=0)
    return ndtri((ranks + 0.5) / n)


def paired(
    names: Sequence[Name], observed: Array, points: Array, rows: Array, against: str
) -> QuantileQuantile:
    """The optimal assignment of `points` to `observed`, whatever the columns' units."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    spread = _spread(points)
    # Moving either cloud changes no assignment, and centring both makes it quicker to find.
    x, y = ((cloud - cloud.mean(axis=0)) / spread for cloud in (observed, points))
    if len(names) == 1:
        partners = y[:, 0].argsort()[x[:, 0].argsort().argsort()]
    else:
        x /= np.sqrt(np.mean(x * x)) or 1.0
        partners = linear_sum_assignment(cdist(x, y, "sqeuclidean"))[1]
    return QuantileQuantile(tuple(names), observed, points[partners], rows, against)


def _spread(points: Array) -> Array:
    return np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)
