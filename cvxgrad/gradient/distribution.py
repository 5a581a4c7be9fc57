"""The density q(∇ψ(x)) det ∇²ψ(x) of a known potential, in the data's units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvxgrad.data.alignment import align, map_rows
from cvxgrad.data.columns import Column
from cvxgrad.errors import InputError
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.sample import standardized
from cvxgrad.gradient.sampler import invert
from cvxgrad.gradient.terms.base import Term
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import as_generator, require_count
from cvxgrad.util.frozen import freeze_fields


@dataclass(frozen=True, eq=False, repr=False)
class GDistribution(Diagnostics):
    """A g-model with its parameters, which apply to x = (row − center)/scale.

    `names` are the columns of a row: the m variables, and any covariates. Frames match by name and
    arrays by position. Results for a Dask collection are lazy. A fit's `columns` let rows hold its
    labels.
    """

    terms: tuple[Term, ...]
    reference: Reference
    names: tuple[Name, ...]
    params: Mapping[str, Any]
    center: Array
    scale: Array
    columns: tuple[Column, ...] = field(default=(), metadata={"saved": False})

    def __post_init__(self) -> None:
        freeze_fields(self)

    @cached_property
    def layout(self) -> Potential:
        """The terms, placed on the columns."""
        return Potential(self.terms, self.names)

    @cached_property
    def theta(self) -> Array:
        """All the weights in one vector."""
        return self.layout.pack(self.params)

    @property
    def variables(self) -> tuple[Name, ...]:
        return self.layout.variables

    def logpdf(self, rows: Any) -> Array:
        """The log-density at each row, of shape (n,)."""
        return self._map(partial(self._likelihood.logpdf, self.theta), rows) - self._volume

    def transform(self, rows: Any) -> Array:
        """The gradient map ∇ψ, of shape (n, m). It carries this law to the reference."""
        return self._map(lambda block: self.layout.basis(block).gradient(self.theta).T, rows)

    def jacobian(self, rows: Any) -> Array:
        """The derivative of `transform` at each row, of shape (n, m, m)."""
        layout, m = self.layout, self.layout.m
        flat = self._map(lambda b: layout.basis(b).hessian(self.theta).reshape(m * m, -1).T, rows)
        return flat.reshape(-1, m, m) / self.scale[layout.variable_rows]

    def potential(self, rows: Any) -> Array:
        """ψ at each row, of shape (n,)."""
        return self._map(partial(self.layout.value, self.theta), rows)

    def push(self, rows: Any) -> tuple[Array, Array]:
        """`transform`, and the log-determinant of its Jacobian, from one pass."""
        both = self._map(lambda block: np.vstack(self._likelihood.push(self.theta, block)).T, rows)
        return both[:, :-1], both[:, -1] - self._volume

    def inverse_transform(self, ys: Any, covariates: Any = None) -> Array:
        """The points (n, m) that `transform` carries to `ys`, given one row of covariates or n."""
        if covariates is None:
            size = 2**20  # The sampler builds its table of starts once for each block.
            return map_rows(lambda y: self._invert(y.T, None), ys, self.layout.variables, size)
        return self._invert(align(ys, self.layout.variables).T, covariates)

    def sample(self, n: int, rng: Seed = None, covariates: Any = None) -> Array:
        """n exact, independent draws, of shape (n, m), given one row of covariates or n."""
        require_count("n", n, 0)
        y = self.reference.sample(n, self.layout.m, as_generator(rng))
        return self._invert(y, covariates)

    def __repr__(self) -> str:
        terms = " + ".join(term.label for term in self.terms)
        return f"<GDistribution: {terms} on {listing(self.names)}, {self.reference}>"

    @property
    def _likelihood(self) -> Likelihood:
        return Likelihood(self.layout, self.reference)

    @property
    def _volume(self) -> float:
        return float(np.log(self.scale).sum())

    def _map(self, function: Callable[[Array], Array], rows: Any) -> Array:
        def on_values(values: Array) -> Array:
            block = standardized(values, self.center, self.scale)
            self.layout.require_covariates(self.layout.split(block)[1])
            with np.errstate(over="ignore"):  # The log-density of a row beyond 1e154 is −∞.
                return function(block)

        return map_rows(on_values, rows, self.columns or self.names, self.layout.block_rows)

    def _invert(self, y: Array, covariates: Any) -> Array:
        layout, n = self.layout, y.shape[1]
        z = align_covariates(covariates, layout.covariates, n, self.columns).T
        layout.require_covariates(z)
        x = invert(layout, self.theta, y, np.broadcast_to(z, (len(z), n)))
        x *= self.scale[layout.variable_rows, None]
        x += self.center[layout.variable_rows, None]
        return x.T


def align_covariates(
    covariates: Any, names: Sequence[Name], n: int | None = None, columns: Sequence[Column] = ()
) -> Array:
    """A user's values of the covariates `names`: one row of them, or `n` if that is given."""
    if (covariates is None) == bool(names):
        raise InputError(
            f"Give covariates= for {listing(names)}." if names else "There are no covariates."
        )
    described = [column for column in columns if column.name in names]
    z = align(covariates, described or names) if names else np.empty((1, 0))
    if n is not None and len(z) not in (1, n):
        raise InputError(f"Give one row of covariates or {n}, not {len(z)}.")
    return z
