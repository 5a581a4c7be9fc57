"""The correlations of wide data, which are multiplied out only where they are needed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance, as_mean
from cvxgrad.data.rows import Rows
from cvxgrad.errors import InputError
from cvxgrad.gaussian.limits import require_room
from cvxgrad.gaussian.linalg import among, scaled
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.dense import gram, tiles

# Rows that come in parts are gathered if they have at most this many cells, which take 4 GB.
MAX_GATHERED = 500_000_000


@dataclass(frozen=True, eq=False)
class Correlations:
    """S, as `values` (p, p); or if `is_root`, as the products of the rows of `values` (p, n)."""

    values: Array
    is_root: bool

    def __len__(self) -> int:
        return len(self.values)

    def select(self, columns: Array) -> "Correlations":
        """The correlations among these distinct columns, which are in increasing order."""
        if len(columns) == len(self):
            return self
        part = self.values[columns] if self.is_root else among(self.values, columns)
        return Correlations(part, self.is_root)

    def dense(self) -> Array:
        """S as a matrix, which must not be changed."""
        if not self.is_root:
            return self.values
        S = gram(self.values.T)
        np.fill_diagonal(S, 1.0)
        return S.clip(-1.0, 1.0, out=S)

    def diagonal(self) -> Array:
        return np.ones(len(self))

    def __getitem__(self, pairs: tuple[Array, Array]) -> Array:
        i, j = pairs
        if not self.is_root:
            return self.values[i, j]
        found = np.empty(len(i))
        for part in tiles(0, len(i)):
            found[part] = np.vecdot(self.values[i[part]], self.values[j[part]])
        return found


class WideCovariance(Covariance):
    """The covariance of rows, held as those rows. Its matrix is made only if it is asked for."""

    correlations: Correlations

    @classmethod
    def of(cls, rows: Rows, mean: Any) -> "WideCovariance":
        """With divisor n, about `mean` if that is known."""
        table = rows.thinned(most := MAX_GATHERED // rows.p + 1)
        if table is not rows and len(table) == most:
            raise InputError(
                f"Data of {rows.p:,} columns is fitted in memory, and the limit for gathering it "
                f"is {most - 1:,} rows. Fit fewer rows or columns."
            )
        shares, known = table.frequencies / table.n, as_mean(mean, table.names)
        # Taking off a row first keeps the digits of columns that lie far from 0.
        origin = table.values[shares.argmax()] if known is None else known
        root = np.subtract(table.values.T, origin[:, None], order="C")
        if known is None:
            root -= (root @ shares)[:, None]
        root *= np.sqrt(shares)
        varies = (table.scale > 0) | (known is not None and table.mean != known)
        scale = np.sqrt(np.vecdot(root, root)) * varies
        root /= np.where(varies, scale, 1.0)[:, None]

        center = table.mean if known is None else known
        self: Any = cls.unchecked(root, table.n, table.names, center, rows.notices, like=rows)
        del vars(self)["matrix"]
        vars(self).update(correlations=Correlations(root, True), _scale=scale)
        return self

    @cached_property
    def matrix(self) -> Array:
        return scaled(self.correlation(), self.scale)

    @property
    def scale(self) -> Array:
        return vars(self)["_scale"]

    @property
    def constant(self) -> tuple[Name, ...]:
        return tuple(self.names[j] for j in np.flatnonzero(self.scale == 0))

    def correlation(self) -> Array:
        remedy = "GraphicalLasso, MTP2 and GraphicalModel need none if alpha is one number."
        require_room(self.p, "The covariance", remedy)
        return self.correlations.dense()
