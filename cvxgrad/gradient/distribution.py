"""The density q(∇ψ(x)) det ∇²ψ(x) of a known potential, in the data's units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvxgrad.data.alignment import map_rows
from cvxgrad.data.columns import Column
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.mapped import Mapped
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.sample import standardized
from cvxgrad.gradient.sampler import invert
from cvxgrad.gradient.terms.base import Term
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.dense import tiles
from cvxgrad.util.frozen import freeze_fields


@dataclass(frozen=True, eq=False, repr=False)
class GDistribution(Mapped):
    """A g-model with its parameters, which apply to x = (row − center)/scale.

    `names` are the columns of a row: the m variables, and any covariates. `transform` is ∇ψ.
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

    def forward(self, values: Array) -> tuple[Array, Array]:
        block = standardized(values, self.center, self.scale)
        ys, log_det = np.empty((self.layout.m, len(values))), np.empty(len(values))
        for rows in tiles(0, len(values), self.layout.block_rows):
            with np.errstate(over="ignore"):
                basis = self.layout.basis(block[:, rows])
                ys[:, rows] = basis.gradient(self.theta)
                log_det[rows] = stacked.log_det(stacked.cholesky(basis.hessian(self.theta)))
        return ys.T, log_det - np.log(self.scale).sum()

    def backward(self, ys: Array, z: Array) -> Array:
        layout = self.layout
        layout.require_covariates(z.T)
        x = invert(layout, self.theta, ys.T, np.broadcast_to(z, (len(ys), z.shape[1])).T).T
        x *= self.scale[layout.variable_rows]
        x += self.center[layout.variable_rows]
        return x

    def sample(self, n: int, rng: Seed = None, covariates: Any = None) -> Array:
        """n exact, independent draws, of shape (n, m), given one row of covariates or n."""
        return self._draw(n, rng, covariates)

    def jacobian(self, rows: Any) -> Array:
        """The derivative of `transform` at each row, of shape (n, m, m)."""
        layout, m = self.layout, self.layout.m
        flat = self._map(lambda b: layout.basis(b).hessian(self.theta).reshape(m * m, -1).T, rows)
        return flat.reshape(-1, m, m) / self.scale[layout.variable_rows]

    def potential(self, rows: Any) -> Array:
        """ψ at each row, of shape (n,)."""
        return self._map(partial(self.layout.value, self.theta), rows)

    def __repr__(self) -> str:
        terms = " + ".join(term.label for term in self.terms)
        return f"<GDistribution: {terms} on {listing(self.names)}, {self.reference}>"

    def _map(self, function: Callable[[Array], Array], rows: Any) -> Array:
        def on_values(values: Array) -> Array:
            with np.errstate(over="ignore"):
                return function(standardized(values, self.center, self.scale))

        return map_rows(on_values, rows, self.columns or self.names, self.layout.block_rows)
