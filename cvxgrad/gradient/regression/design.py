"""The features of the covariates that multiply a regression's terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np

from cvxgrad.data.names import positions
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing, opening
from cvxgrad.util.aliases import Array, Name

# Each node has its own copy of the terms, and needs rows of its own.
MAX_NODES = 81
# A feature whose part outside the earlier ones is smaller than this would lose half its digits.
DEPENDENT = 1e-8


@dataclass(frozen=True, eq=False)
class Design:
    """Blends bₖ(z) ≥ 0 that sum to 1, and shifts, as functions of the `covariates` z.

    The blends interpolate multilinearly between the nodes of the grid that the `knots` of the
    `shape` covariates span, and are constant beyond it. The candidate shifts are the standardised
    `location` covariates, the blends, and their products. `kept` are those that are linearly
    independent on the data, beside a constant.
    """

    covariates: tuple[Name, ...]
    location: tuple[Name, ...]
    shape: tuple[Name, ...]
    center: Array
    scale: Array
    knots: tuple[Array, ...]
    kept: Array

    @classmethod
    def of(
        cls, table: Table, location: Sequence[Name], shape: Sequence[Name], knots: int
    ) -> "Design":
        """The design for these columns. Raises InputError if the rows cannot identify it."""
        covariates = tuple(name for name in table.names if name in (*location, *shape))
        at = positions(table.names, covariates)
        if constant := [name for name in table.constant if name in covariates]:
            raise InputError(f"{opening(constant)} never varies, so it cannot be a covariate.")
        grid = tuple(_knots(table[name], table.frequencies, knots) for name in shape)
        if (nodes := math.prod(map(len, grid))) > MAX_NODES:
            raise InputError(
                f"The shape would be fitted at {nodes} nodes, and the limit is {MAX_NODES}. "
                "Use fewer covariates in shape=, or fewer knots."
            )
        parts = covariates, tuple(location), tuple(shape), table.mean[at], table.scale[at], grid
        draft = cls(*parts, np.zeros(0, dtype=int))
        return cls(*parts, draft._identified(table.values[:, at]))

    @property
    def blend_names(self) -> list[str]:
        """Such as "dose[0]", for the first knot of "dose"."""
        axes = [
            [f"{name}[{k}]" for k in range(len(knots))]
            for name, knots in zip(self.shape, self.knots, strict=True)
        ]
        return [",".join(node) for node in product(*axes)] if axes else []

    @property
    def shift_names(self) -> list[str]:
        """The names of the shifts that are kept. Some may be blends too."""
        products = [f"{name}*{blend}" for name in self.location for blend in self.blend_names]
        candidates = [*map(str, self.location), *self.blend_names, *products]
        return [candidates[k] for k in self.kept]

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of `features`."""
        return tuple(dict.fromkeys(self.blend_names + self.shift_names))

    def features(self, z: Array) -> Array:
        """The (n, len(names)) features of the (n, len(covariates)) covariates."""
        blends, first = self._blends(z), len(self.location)
        others = self.kept[(self.kept < first) | (self.kept >= first + blends.shape[1])]
        return np.hstack([blends, self._shifts(z, blends)[:, others]])

    def expanded(self, table: Table, responses: tuple[Name, ...]) -> Table:
        """The table of the `responses` and then the features, with the same weights."""
        own, z = table.select(responses), table.select(self.covariates).values
        values = np.hstack([own.values, self.features(z)])
        return replace(own, values=values, names=responses + self.names)

    def _blends(self, z: Array) -> Array:
        hats = [
            np.transpose([np.interp(z[:, j], knots, unit) for unit in np.eye(len(knots))])
            for j, knots in zip(positions(self.covariates, self.shape), self.knots, strict=True)
        ]
        return reduce(_products, hats) if hats else z[:, :0]

    def _shifts(self, z: Array, blends: Array) -> Array:
        location = ((z - self.center) / self.scale)[:, positions(self.covariates, self.location)]
        return np.hstack([location, blends, _products(location, blends)])

    def _identified(self, z: Array) -> Array:
        blends = self._blends(z)
        if unseen := _left_out(self.blend_names, _independent(blends)):
            raise InputError(
                f"No rows settle the shape at the node {listing(unseen)}. "
                "Use fewer covariates in shape=, or fewer knots."
            )
        kept = _independent(np.hstack([np.ones((len(z), 1)), self._shifts(z, blends)]))[1:] - 1
        if repeated := _left_out(self.location, kept):
            raise InputError(
                f"The covariate {listing(repeated)} is a linear function of the ones before it, "
                "so its effect cannot be told from theirs. Leave it out."
            )
        return kept


def _knots(column: Array, weights: Array, count: int) -> Array:
    """Evenly spaced quantiles, from the least value to the greatest, without repeats."""
    levels = np.linspace(0, 1, count)
    return np.unique(np.quantile(column, levels, weights=weights, method="inverted_cdf"))


def _products(a: Array, b: Array) -> Array:
    """Each column of a times each column of b."""
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), a.shape[1] * b.shape[1])


def _independent(columns: Array) -> Array:
    """The indices of the columns that are not linear combinations of earlier ones."""
    reduced = np.asarray(np.linalg.qr(columns, mode="r"))
    basis, kept = reduced[:, :0], []
    for k, column in enumerate(reduced.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)  # A second pass restores what the first lost to rounding.
        if np.linalg.norm(rest) > DEPENDENT * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(k)
    return np.array(kept, dtype=int)


def _left_out(names: Sequence[Name], kept: Array) -> list[Name]:
    return [name for k, name in enumerate(names) if k not in kept]
