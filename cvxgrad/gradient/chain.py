"""`Chain`: gradient maps in sequence, each fitted to the output of the one before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgrad.data.names import positions
from cvxgrad.data.table import narrowed
from cvxgrad.errors import InputError
from cvxgrad.fit import Fit
from cvxgrad.gradient.compound import CompoundFit, Part, starting_parts
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.regression.model import Regression
from cvxgrad.model import Search
from cvxgrad.report.blocks import Block
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import require_no_em

CLAIM = "each layer is the maximum given those before it"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChainFit(CompoundFit):
    """The density that the composed maps carry to the last layer's reference.

    `loglik` is that density's. `df` and `objective` are sums over the `layers`; the first counts
    twice whatever two layers can both do, such as rescaling a column.
    """

    @property
    def layers(self) -> tuple[Part, ...]:
        """The fit of each model, in order."""
        return tuple(self.parts.values())

    @property
    def reference(self) -> Reference:
        """The density that `transform` carries the fitted law to."""
        return self.layers[-1].reference

    @property
    def variables(self) -> tuple[Name, ...]:
        return self.layers[-1].variables

    def forward(self, values: Array) -> tuple[Array, Array]:
        volume = np.zeros(len(values))
        for layer in self.layers:
            values, log_det = _pushed(layer, values, self.names)
            volume += log_det
        return values[:, positions(self.names, self.variables)], volume

    def backward(self, ys: Array, z: Array) -> Array:
        for layer in reversed(self.layers):
            ys = layer.backward(ys, z[:, positions(self.covariates, layer.covariates)])
        return ys

    @property
    def title(self) -> str:
        return f"Chain of {len(self.parts)} g-models, with the reference {self.reference}"

    def findings(self) -> Sequence[Block]:
        caveat = "The layers were fitted in turn. Fitting them together is not a convex problem."
        return [*super().findings(), caveat, str(self.layers[-1].misfit)]


@dataclass(frozen=True, eq=False, init=False)
class Chain(Search):
    """G-models or regressions, fitted in turn: `Chain(Spline() + Linear(), Quadratic())`.

    Terms that are added give Kx + s(x); chained, they give K s(x). The density and the sampler
    stay exact. A chain is not one convex program, so it has no `primal`: its layers have.
    """

    models: tuple[GModel | Regression, ...]

    convex_part = "fit.layers[0].model"

    def __init__(self, *layers: Any, models: Sequence[Any] = ()) -> None:
        given = (*layers, *models)
        if not given:
            raise InputError("A chain needs one or more layers, such as Spline() + Linear().")
        vars(self)["models"] = tuple(
            each if isinstance(each, GModel | Regression) else GModel(each) for each in given
        )

    def fit(
        self,
        data: Any,
        *,
        missing: str = "raise",
        weights: Any = None,
        start: Fit | None = None,
        **options: Any,
    ) -> ChainFit:
        """Fit and certify each layer. `options`, such as `solver` and `tol`, go to each `fit`."""
        read = [model.columns if isinstance(model, Regression) else None for model in self.models]
        columns = None if None in read else [name for names in read for name in names or ()]
        named = [name for model in self.models for name in model.named_columns]
        require_no_em(missing)
        table = mapped = narrowed(data, columns, missing, weights, keep=named)
        layers: dict[str, Part] = {}
        volume = 0.0
        starts = starting_parts(start, ChainFit, len(self.models))
        for k, model in enumerate(self.models):
            layer: Part = model.fit(mapped, start=starts[k], **options)
            layers[str(k)] = layer
            if layer.variables != layers["0"].variables:
                raise InputError(
                    f"Layer {k} is a density of {listing(layer.variables)}, and layer 0 of "
                    f"{listing(layers['0'].variables)}. All need the same, in the same order."
                )
            values, log_det = _pushed(layer, mapped.values, table.names)
            loglik = volume + layer.loglik
            mapped, volume = replace(table, values=values), volume + table.frequencies @ log_det
        return ChainFit.of(
            layers,
            CLAIM,
            model=type(self)(*(layer.model for layer in layers.values())),
            names=table.names,
            loglik=float(loglik),
            nobs=table.n,
            notices=table.notices,
            columns=table.columns,
        )


def _pushed(layer: Part, values: Array, names: Sequence[Name]) -> tuple[Array, Array]:
    """The rows with the layer's variables mapped, and the log-determinant of the map."""
    mapped, own = values.copy(), values[:, positions(names, layer.names)]
    mapped[:, positions(names, layer.variables)], log_det = layer.forward(own)
    return mapped, log_det
