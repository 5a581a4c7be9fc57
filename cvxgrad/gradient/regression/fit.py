"""A fitted regression: a density for each value of the covariates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.data.alignment import align, map_rows
from cvxgrad.data.names import positions
from cvxgrad.data.rows import Rows
from cvxgrad.data.table import Table, narrowed
from cvxgrad.errors import InputError
from cvxgrad.fit import Density, Fit, Sampler
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.gradient.distribution import GDistribution, align_covariates
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.inference.nested import nesting
from cvxgrad.gradient.inference.uncertainty import Uncertainty
from cvxgrad.gradient.misfit import Misfit
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.regression.design import Design
from cvxgrad.gradient.terms.base import Term
from cvxgrad.inference.nested import Nesting, Testable
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import require_level


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionFit(Fit, Density, Sampler, Diagnostics, Testable):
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
    def covariates(self) -> tuple[Name, ...]:
        """The columns that the density is conditional on."""
        return self.design.covariates

    @property
    def misfit(self) -> Misfit:
        """The worst of some moments that the model says are 0."""
        return self.on_features.misfit

    def logpdf(self, rows: Any) -> Array:
        """The log-density of each row's responses given its covariates."""
        return self._map(self.on_features.logpdf, rows)

    def transform(self, rows: Any) -> Array:
        """g(x | z), of shape (n, m). It has the reference law, whatever z is."""
        return self._map(self.on_features.transform, rows)

    def push(self, rows: Any) -> tuple[Array, Array]:
        """`transform`, and the log-determinant of its Jacobian in the responses."""
        return self.on_features.push(self.expand(align(rows, self.columns or self.names)))

    def _map(self, function: Callable[[Array], Array], rows: Any) -> Array:
        return map_rows(lambda part: function(self.expand(part)), rows, self.columns or self.names)

    def inverse_transform(self, ys: Any, covariates: Any = None) -> Array:
        """The responses that `transform` carries to `ys`, given one row of covariates or n."""
        return self.on_features.inverse_transform(ys, self._features(covariates))

    def _draw(self, n: int, rng: Seed = None, covariates: Any = None) -> Array:
        return self.on_features.sample(n, rng, self._features(covariates))

    def predict(self, covariates: Any) -> Array:
        """The centre of each conditional density, where g(x | z) = 0: in one column, the median."""
        features = self._features(covariates)
        count = 1 if features is None else len(features)
        return self.on_features.inverse_transform(np.zeros((count, len(self.variables))), features)

    def region(self, covariates: Any, level: float = 0.95, points: int = 200) -> Array:
        """The boundary of the prediction region for one row of covariates. See `contour`."""
        return self.given(covariates).contour(level, points)

    def covers(self, rows: Any, level: float = 0.95) -> Array:
        """Whether each row's responses are in the prediction region for its covariates."""
        require_level(level)
        return self.ranks(rows) <= level

    def given(self, covariates: Any) -> GDistribution:
        """The density of the responses at one value of the covariates."""
        features, inner, m = self._features(covariates), self.on_features, len(self.variables)
        if features is None:
            return inner.distribution
        if len(features) != 1:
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

    def expand(self, rows: Array) -> Array:
        """Rows (n, len(names)) as the responses followed by the design's features."""
        x, z = (rows[:, positions(self.names, part)] for part in (self.variables, self.covariates))
        return np.hstack([x, self.design.features(z)])

    def _features(self, covariates: Any) -> Array | None:
        if not self.covariates:
            return None
        return self.design.features(
            align_covariates(covariates, self.covariates, columns=self.columns)
        )

    @property
    def title(self) -> str:
        given = f" given {listing(self.covariates)}" if self.covariates else ""
        subject = listing(self.variables) + given
        return f"Regression g-model: {subject}, with the reference {self.reference}"

    def findings(self) -> Sequence[Block]:
        blocks: list[Block] = []
        if self.covariates:
            lines = [
                (str(z), *row) for z, row in zip(self.covariates, self.coefficients, strict=True)
            ]
            blocks.append("The centre's slope at the mean covariates, in the data's units:")
            blocks.append(Grid(("covariate", *self.variables), lines))
        for name, knots in zip(self.design.shape, self.design.knots, strict=True):
            places = ", ".join(f"{name}[{k}] = {knot:.6g}" for k, knot in enumerate(knots))
            blocks.append(f"The shape is interpolated between {places}, and is constant beyond.")
        return [*blocks, *self.on_features.findings()]

    def to_dict(self) -> dict[str, Any]:
        return self.on_features.to_dict()
