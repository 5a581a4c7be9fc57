"""A fitted regression: a density for each value of the covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.data.names import positions
from cvxgrad.data.rows import Rows
from cvxgrad.data.table import Table, narrowed
from cvxgrad.errors import InputError
from cvxgrad.fit import Fit, Sampler
from cvxgrad.gradient.distribution import GDistribution
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.inference.nested import nesting
from cvxgrad.gradient.inference.uncertainty import Uncertainty
from cvxgrad.gradient.mapped import Mapped
from cvxgrad.gradient.misfit import Misfit
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.regression.design import Design
from cvxgrad.gradient.terms.base import Term
from cvxgrad.inference.nested import Nesting, Testable
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_level


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionFit(Fit, Mapped, Sampler, Testable):
    """The conditional density of the responses, `variables`, given the `covariates`.

    Rows hold all of `names`. An argument `covariates` is a frame, a dictionary or an array that
    holds those columns. `on_features` is the g-model's own fit, to the features of `design`.
    """

    design: Design
    on_features: GFit

    @property
    def reference(self) -> Reference:
        """The density that `transform` carries the fitted law to."""
        return self.on_features.reference

    @property
    def variables(self) -> tuple[Name, ...]:
        return self.on_features.variables

    @property
    def misfit(self) -> Misfit:
        """The worst of some moments that the model says are 0."""
        return self.on_features.misfit

    def forward(self, values: Array) -> tuple[Array, Array]:
        x, z = (values[:, positions(self.names, own)] for own in (self.variables, self.covariates))
        return self.on_features.forward(np.hstack([x, self.design.features(z)]))

    def backward(self, ys: Array, z: Array) -> Array:
        return self.on_features.backward(ys, self.design.features(z))

    def predict(self, covariates: Any) -> Array:
        """The centre of each conditional density, where g(x | z) = 0: in one column, the median."""
        z = self._given(covariates if self.covariates else None)
        return self.backward(np.zeros((len(z), len(self.variables))), z)

    def region(self, covariates: Any, level: float = 0.95, points: int = 200) -> Array:
        """The boundary of the prediction region for one row of covariates. See `contour`."""
        return self.given(covariates).contour(level, points)

    def covers(self, rows: Any, level: float = 0.95) -> Array:
        """Whether each row's responses are in the prediction region for its covariates."""
        require_level(level)
        return self.ranks(rows) <= level

    def given(self, covariates: Any) -> GDistribution:
        """The density of the responses at one value of the covariates."""
        inner, m = self.on_features, len(self.variables)
        if not self.covariates:
            return inner.distribution
        if len(features := self.design.features(self._given(covariates))) != 1:
            raise InputError(f"Give one row of covariates, not {len(features)}.")
        factors = dict(zip(self.design.names, features[0], strict=True))
        terms: dict[str, Term] = {}
        params: dict[str, Any] = {}
        for slot in inner.distribution.layout.slots:
            name = slot.name.removesuffix(f":{slot.term.covariate}")
            terms[name] = slot.term.named(name).by(None)
            factor = factors.get(str(slot.term.covariate), 1.0)
            params[name] = params.get(name, 0.0) + factor * self.params[slot.name]
        every = (*terms.values(), *(term for term in inner.terms if term.held is not None))
        return GDistribution(
            every, self.reference, self.variables, params, inner.center[:m], inner.scale[:m]
        )

    @property
    def coefficients(self) -> Array:
        """The slopes (covariates, responses) of `predict` at the mean covariates, in data units.

        They are central differences over one standard deviation to each side, and so are exactly
        the coefficients of least squares when the terms are `Quadratic` alone.
        """
        design = self.design
        if not design.covariates:
            return np.zeros((0, len(self.variables)))
        steps = np.diag(design.scale)
        rise = self.predict(design.center + steps) - self.predict(design.center - steps)
        return rise / (2 * design.scale[:, None])

    @property
    def standard_errors(self) -> Mapping[str, Any]:
        """Keyed like `params`. The design counts as known."""
        return self.on_features.standard_errors

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """Confidence intervals: name → (lower, upper)."""
        return self.on_features.intervals(level)

    def uncertainty(self, data: Any = None, *, weights: Any = None, **options: Any) -> Uncertainty:
        """See `GFit.uncertainty`."""
        return self.on_features.uncertainty(self._expanded(data, weights), **options)

    def nested_in(self, larger: Any, data: Any, weights: Any) -> Nesting:
        return nesting(self, larger, data, weights)

    def fitted(self, data: Any, weights: Any) -> tuple[GFit, Rows]:
        """`on_features`, and the rows that it was fitted to."""
        return self.on_features.fitted(self._expanded(data, weights), None)

    def _expanded(self, data: Any, weights: Any) -> Table | None:
        if data is None:
            return None
        table = narrowed(data, self.model.columns, "drop", weights, keep=self.model.named_columns)
        return self.design.expanded(table, self.variables)

    @property
    def title(self) -> str:
        given = f" given {listing(self.covariates)}" if self.covariates else ""
        subject = listing(self.variables) + given
        return f"Regression g-model: {subject}, with the reference {self.reference}"

    def findings(self) -> Sequence[Block]:
        blocks: list[Block] = []
        if self.covariates:
            lines = list(zip(map(str, self.covariates), *self.coefficients.T, strict=True))
            blocks.append("The centre's slope at the mean covariates, in the data's units:")
            blocks.append(Grid(("covariate", *self.variables), lines))
        for name, knots in zip(self.design.shape, self.design.knots, strict=True):
            places = ", ".join(f"{name}[{k}] = {knot:.6g}" for k, knot in enumerate(knots))
            blocks.append(f"The shape is interpolated between {places}, and is constant beyond.")
        return [*blocks, *self.on_features.findings()]

    def to_dict(self) -> dict[str, Any]:
        return self.on_features.to_dict()
