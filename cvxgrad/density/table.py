"""The density of a table whose columns may be of any kind."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from cvxgrad.data.columns import Column
from cvxgrad.density.conditional.features import Features
from cvxgrad.density.conditional.law import Conditional, Laws
from cvxgrad.density.conditional.margin import Cells, Margin
from cvxgrad.density.density import ChainDensity
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.dense import tiles

# What an impossible cell costs a row, in nats: as much as one chance in ten million.
IMPOSSIBLE = -16.0
# Rows to a block: enough that the fixed cost of each of many small steps is lost.
BLOCK_ROWS = 16_384
TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class TableDensity:
    """p(row) = `joint`(the smooth columns) × Π `conditionals`(a column, given those before it).

    `order` lists the positions of the `columns`: the `given` covariates, the variables of `joint`,
    and then one for each conditional. `margins` follow the columns. Rows and covariates are arrays
    of numbers, with NaN for a missing cell.
    """

    columns: tuple[Column, ...]
    margins: tuple[Margin, ...]
    order: tuple[int, ...]
    given: int
    joint: ChainDensity | None
    conditionals: tuple[Conditional, ...]

    @property
    def names(self) -> tuple[Name, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def covariates(self) -> tuple[Name, ...]:
        return tuple(self.names[j] for j in self.order[: self.given])

    @property
    def variables(self) -> tuple[Name, ...]:
        return tuple(self.names[j] for j in self._modelled)

    @property
    def steps(self) -> dict[Name, float]:
        """The rounding step of each variable that has one."""
        return {self.names[j]: self.margins[j].step for j in self._modelled if self.margins[j].step}

    @property
    def searched(self) -> int:
        """The number of parameters that come from no convex fit."""
        trees = sum(each.shape.leaves.size + each.tilt.leaves.size for each in self.conditionals)
        mixture = self.joint.mixture.size if self.joint and self.joint.mixture else 0
        return trees + mixture + sum(self.margins[j].size for j, _ in self._chained)

    def logpdf(self, rows: Array) -> Array:
        self._require_known(rows)
        logs = np.zeros(len(rows))
        if self.joint:
            opened, log_slopes = self.opened(rows)
            impossible = sum(~self.margins[j].allows(rows[:, j]) for j in self._smooth)
            logs += self.joint.logpdf(opened) + log_slopes + IMPOSSIBLE * impossible
        for j, laws, cells in self._laws(rows):
            own = laws.log_probabilities(cells) - cells.log_volume
            own[~cells.possible] = IMPOSSIBLE + _broad(self.margins[j], rows[~cells.possible, j])
            logs += own
        return logs

    def transform(self, rows: Array, rng: np.random.Generator) -> Array:
        self._require_known(rows)
        scores, places = np.zeros(rows.shape), rng.random(rows.shape)
        for j, laws, cells in self._laws(rows):
            margin = self.margins[j]
            has_width = cells.missing | bool(margin.rounding) | (cells.log_volume == 0)
            below, above = laws.tails(cells, np.where(has_width, places[:, j], 0.5))
            distances = -ndtri(np.maximum(np.minimum(below, above), TINY))
            scores[:, j] = np.where(below < above, -distances, distances)
        if self.joint:
            opened, _ = self.opened(rows + self.jitter(places))
            scores[:, self._smooth] = self.joint.transform(opened)
        return scores[:, self._modelled]

    def inverse_transform(self, ys: Array, covariates: Array) -> Array:
        rows, scores = self._begun(covariates), np.zeros((len(ys), len(self.columns)))
        scores[:, self._modelled] = ys
        if self.joint:
            self._place(rows, self.joint.inverse_transform(scores[:, self._smooth], covariates))
        return self._completed(rows, scores)

    def sample(self, n: int, rng: np.random.Generator, covariates: Array) -> Array:
        rows = self._begun(covariates)
        if self.joint:
            self._place(rows, self.joint.sample(n, rng, covariates))
        return self._completed(rows, rng.standard_normal(rows.shape))

    def opened(self, rows: Array) -> tuple[Array, Array]:
        """The rows that `joint` takes, and the log-determinant of the map to them."""
        opened = [self.margins[j].opened(rows[:, j]) for j in self._smooth]
        values, log_slopes = zip(*opened, strict=True)
        return np.column_stack([rows[:, self.order[: self.given]], *values]), np.sum(log_slopes, 0)

    def jitter(self, places: Array) -> Array:
        """What moves the smooth columns' values to these `places` in their cells, from 0 to 1."""
        steps = [margin.step * (j in self._smooth) for j, margin in enumerate(self.margins)]
        return (places - 0.5) * steps

    @cached_property
    def _modelled(self) -> list[int]:
        return sorted(self.order[self.given :])

    @cached_property
    def _smooth(self) -> list[int]:
        return list(self.order[self.given : len(self.order) - len(self.conditionals)])

    def _laws(self, rows: Array) -> Iterator[tuple[int, Laws, Cells]]:
        """For each conditional: its column, its law in each row, and the rows' cells."""
        features = self._features(rows)
        for j, conditional in self._chained:
            cells = self.margins[j].cells(rows[:, j])
            yield j, conditional.given(self.margins[j], features), cells
            features.add(self.margins[j], rows[:, j], cells)

    def _completed(self, rows: Array, scores: Array) -> Array:
        """The variables, with the conditionals' columns filled in from their normal `scores`."""
        for block in tiles(0, len(rows), BLOCK_ROWS):
            features = self._features(rows[block])
            for j, conditional in self._chained:
                margin, y = self.margins[j], scores[block, j]
                x = rows[block, j] = conditional.given(margin, features).quantile(ndtr(y), ndtr(-y))
                features.add(margin, x, margin.cells(x))
        return rows[:, self._modelled]

    @property
    def _chained(self) -> list[tuple[int, Conditional]]:
        first = len(self.order) - len(self.conditionals)
        return list(zip(self.order[first:], self.conditionals, strict=True))

    def _features(self, rows: Array) -> Features:
        """Those of the columns that come before the conditionals."""
        earlier = self.order[: -len(self.conditionals)]
        return Features.of([self.margins[j] for j in earlier], rows[:, earlier])

    def _place(self, rows: Array, opened: Array) -> None:
        for j, column in zip(self._smooth, opened.T, strict=True):
            rows[:, j] = self.margins[j].closed(column)

    def _begun(self, covariates: Array) -> Array:
        """Rows that hold only their covariates."""
        rows = np.zeros((len(covariates), len(self.columns)))
        rows[:, self.order[: self.given]] = covariates
        self._require_known(rows)
        return rows

    def _require_known(self, rows: Array) -> None:
        for j in self.order[: self.given]:
            if not self.margins[j].gaps and np.isnan(rows[:, j]).any():
                raise InputError(
                    f"The covariate {self.names[j]!r} has a missing cell, and had none in the rows "
                    "that were fitted. Fill it in, or leave the row out."
                )


def _broad(margin: Margin, x: Array) -> Array:
    """The log-density of a Cauchy law as wide as the column, which orders impossible values."""
    distances = np.nan_to_num((x - margin.center) / margin.spread)
    width = margin.spread if len(margin.knots) else 1.0
    return -2 * np.log(np.hypot(1, distances)) - np.log(np.pi * width)
