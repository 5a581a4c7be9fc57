"""The density and the sampler that follow from a map onto a reference, and its inverse."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.alignment import align, map_rows
from cvxgrad.errors import InputError
from cvxgrad.fit import Density
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import as_generator, require_count


class Mapped(Density, Diagnostics):
    """The law of the m `variables` that a map carries to `reference`, given any `covariates`.

    Rows hold all of `names`. Frames match by name and arrays by position, and a fit's `columns`
    let rows hold its labels. Results for a Dask collection are lazy.
    """

    columns: Any

    @abstractmethod
    def forward(self, values: Array) -> tuple[Array, Array]:
        """`push`, of an array whose columns are `names`."""

    @abstractmethod
    def backward(self, ys: Array, z: Array) -> Array:
        """`inverse_transform`, of arrays. z has one row, or one for each of `ys`."""

    @property
    def covariates(self) -> tuple[Name, ...]:
        """The columns that the density is conditional on."""
        return tuple(name for name in self.names if name not in self.variables)

    def logpdf(self, rows: Any) -> Array:
        """The log-density at each row, in the data's units; given the row's covariates, if any."""
        return map_rows(self._logpdf, rows, self.columns or self.names)

    def transform(self, rows: Any) -> Array:
        """The map that carries this law to the reference, of shape (n, m)."""
        return self.push(rows)[0]

    def push(self, rows: Any) -> tuple[Array, Array]:
        """`transform`, and the log-determinant of its Jacobian, from one pass."""
        columns = self.columns or self.names
        both = map_rows(lambda values: np.column_stack(self.forward(values)), rows, columns)
        return both[:, :-1], both[:, -1]

    def inverse_transform(self, ys: Any, covariates: Any = None) -> Array:
        """The `variables` that `transform` carries to `ys`, given one row of covariates or n."""
        if covariates is None:
            size = 2**20  # The sampler builds its table of starts once for each block.
            return map_rows(partial(self.backward, z=self._given(None)), ys, self.variables, size)
        ys = align(ys, self.variables)
        return self.backward(ys, self._given(covariates, len(ys)))

    @np.errstate(over="ignore", invalid="ignore")  # It is −∞ at a row beyond 1e154.
    def _logpdf(self, values: Array) -> Array:
        ys, log_det = self.forward(values)
        energy = self.reference.energy(ys.T)
        return np.where(energy == np.inf, -np.inf, log_det - energy)

    def _draw(self, n: int, rng: Seed = None, covariates: Any = None) -> Array:
        require_count("n", n, 0)
        ys = self.reference.sample(n, len(self.variables), as_generator(rng)).T
        return self.backward(ys, self._given(covariates, n))

    def _given(self, covariates: Any, n: int | None = None) -> Array:
        """A user's values of the covariates: one row of them, or `n` if that is given."""
        names = self.covariates
        if (covariates is None) == bool(names):
            raise InputError(
                f"Give covariates= for {listing(names)}." if names else "There are no covariates."
            )
        described = [column for column in self.columns if column.name in names]
        z = align(covariates, described or names) if names else np.empty((1, 0))
        if n is not None and len(z) not in (1, n):
            raise InputError(f"Give one row of covariates or {n}, not {len(z)}.")
        return z
