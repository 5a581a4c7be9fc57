"""A fitted g-model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.rows import Rows
from cvxgrad.fit import Fit, Sampler
from cvxgrad.gradient.distribution import GDistribution
from cvxgrad.gradient.inference.nested import nesting
from cvxgrad.gradient.inference.uncertainty import Uncertainty, fitted_rows, uncertainty
from cvxgrad.gradient.mapped import Mapped
from cvxgrad.gradient.misfit import Misfit
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.terms.base import Term
from cvxgrad.inference.nested import Nesting, Testable
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GFit(Fit, Mapped, Sampler, Testable):
    """A g-model's fit. Its `params` apply to x = (row − center)/scale.

    Attributes:
        terms: the model's terms, with whatever they took from the data.
        active: the labels of the constraints that bind, and "penalty" if there is one.
        misfit: the worst of some moments that the model says are 0.
        data: the rows, not copied. They are neither saved nor pickled, so this is then None.
    """

    terms: tuple[Term, ...]
    center: Array
    scale: Array
    active: tuple[str, ...]
    misfit: Misfit
    data: Rows | None = field(default=None, metadata={"saved": False})

    @cached_property
    def distribution(self) -> GDistribution:
        """The fitted law."""
        own = {term.label: self.params[term.label] for term in self.terms if term.held is None}
        return GDistribution(
            self.terms, self.reference, self.names, own, self.center, self.scale, self.columns
        )

    @property
    def reference(self) -> Reference:
        """The density that `transform` carries the fitted law to."""
        return self.model.reference

    @property
    def variables(self) -> tuple[Name, ...]:
        return self.distribution.variables

    def forward(self, values: Array) -> tuple[Array, Array]:
        return self.distribution.forward(values)

    def backward(self, ys: Array, z: Array) -> Array:
        return self.distribution.backward(ys, z)

    @property
    def standard_errors(self) -> Mapping[str, Any]:
        """Keyed like `params`. They allow for the standardising: see `uncertainty`."""
        return self._uncertainty.standard_errors

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """Confidence intervals: name → (lower, upper)."""
        return self._uncertainty.intervals(level)

    def uncertainty(self, data: Any = None, **options: Any) -> Uncertainty:
        """Standard errors, intervals and the estimates' covariance, as a table.

        They come from a sandwich formula, or from the bootstrap where that does not hold. A loaded
        or unpickled fit needs its `data` again. The options are `method` ("auto", "sandwich" or
        "bootstrap"), the data's `weights`, and the bootstrap's `draws`, `rng`, `n_jobs` and
        `progress`.
        """
        return uncertainty(self, data, **options)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return self.uncertainty()

    def nested_in(self, larger: Any, data: Any, weights: Any) -> Nesting:
        return nesting(self, larger, data, weights)

    def fitted(self, data: Any, weights: Any) -> tuple["GFit", Rows]:
        """This fit, and the rows that it was fitted to: `data`, or else those that it refers to."""
        return self, fitted_rows(self, data, weights)

    def __getstate__(self) -> bytes:
        return Fit.__getstate__(replace(self, data=None))

    @property
    def title(self) -> str:
        terms = " + ".join(term.label for term in self.terms)
        return f"g-model: {terms}, with the reference {self.reference}"

    def findings(self) -> Sequence[Block]:
        blocks: list[Block] = [Grid.of(self.to_dict())]
        if self.model.standardize:
            blocks.append("The parameters apply to the standardised columns.")
        if any(label.startswith("convexity") for label in self.active):
            blocks.append(
                "The fit is on the boundary of the domain that keeps the potential convex "
                "everywhere: the data ask for more than these terms can give. It is a true density."
            )
        if others := [x for x in self.active if not x.startswith("convexity") and x != "penalty"]:
            blocks.append(f"Binding constraints: {listing(others)}.")
        return [*blocks, str(self.misfit)]

    def to_dict(self) -> dict[str, Any]:
        layout = self.distribution.layout
        parameter, entry = [], []
        for slot in layout.slots:
            names = [layout.variables[j] for j in slot.columns]
            _, firsts = np.unique(slot.layout(), return_index=True)
            parameter += [slot.name] * len(firsts)
            entry += [slot.term.entry(np.unravel_index(k, slot.shape), names) for k in firsts]
        return {"parameter": parameter, "entry": entry, "estimate": self.distribution.theta}
