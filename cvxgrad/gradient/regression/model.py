"""`Regression`: a g-model whose location and shape depend on covariates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from cvxgrad.certificate import Certificate
from cvxgrad.convex.extension import Extension
from cvxgrad.data.names import as_names, positions
from cvxgrad.data.table import Table, narrowed
from cvxgrad.errors import InputError
from cvxgrad.explanation import Explanation
from cvxgrad.fit import Fit, SolverStats
from cvxgrad.gradient.instance import GInstance
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.problem import Point
from cvxgrad.gradient.regression.design import Design
from cvxgrad.gradient.regression.fit import RegressionFit
from cvxgrad.gradient.terms.base import Term
from cvxgrad.gradient.terms.quadratic import Linear, Quadratic
from cvxgrad.model import Model
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Name
from cvxgrad.util.arguments import require_count, require_no_em
from cvxgrad.util.frozen import field_values


@dataclass(frozen=True, eq=False)
class Regression(Model[RegressionFit]):
    """The density of some columns x given others z, through the gradient map

        g(x | z) = Σₖ bₖ(z) [g(x; θₖ) + Bₖz].

    The blends bₖ ≥ 0 sum to 1 and each θₖ is in the model's domain, so this is one convex fit, and
    a true density for every z. With no `shape` there is one blend, and the default terms then give
    multivariate least squares.

    Attributes:
        model: the terms of g, or a `GModel` to choose its reference too. `Linear` is always added.
        responses: the columns x. By default, all that are not covariates.
        location: the covariates in Bz. By default, all that are not among the given `responses`.
        shape: the covariates of the blends. Each node of their grid has its own θₖ and Bₖ.
        knots: how many quantiles of each of those make the grid, from the least to the greatest.
    """

    model: GModel = field(default_factory=lambda: GModel((Quadratic(),)))
    responses: tuple[Name, ...] | None = None
    location: tuple[Name, ...] | None = None
    shape: tuple[Name, ...] = ()
    knots: int = 3

    def __post_init__(self) -> None:
        require_count("knots", self.knots, least=2)
        for role in ("responses", "location", "shape"):
            if getattr(self, role) is not None:
                vars(self)[role] = as_block(getattr(self, role))
        if not isinstance(self.model, GModel):
            vars(self)["model"] = GModel(self.model)
        if not (self.responses or self.location or self.shape):
            raise InputError(
                "Say which columns are the responses=, or which are location= covariates."
            )
        if any(term.covariate is not None for term in self.model.terms):
            raise InputError("Regression sets the terms' covariates itself. Use .by() in a GModel.")

    @property
    def columns(self) -> tuple[Name, ...] | None:
        """The columns that it reads, or None if it reads them all."""
        if self.responses is None or self.location is None:
            return None
        return tuple(self.named_columns)

    @property
    def named_columns(self) -> list[Name]:
        """The columns that it names."""
        return [*(self.responses or ()), *(self.location or ()), *self.shape]

    def kept(self) -> Self:
        return replace(super().kept(), model=self.model.kept())

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> Any:
        require_no_em(missing)
        table = narrowed(data, self.columns, missing, weights, keep=self.named_columns)
        responses, location, shape = self._roles(table.names)
        design = Design.of(table, location, shape, self.knots)
        model = self._on_features(design.blend_names, design.shift_names)
        return _Instance(model.bind(design.expanded(table, responses)), self, design, table)

    def explain(self) -> Explanation:
        model = self._on_features(["bₖ(z)"] if self.shape else [], ["z"])
        return replace(
            model.explain(), title="Regression: a g-model with terms times features of z"
        )

    def _roles(self, names: tuple[Name, ...]) -> tuple[tuple[Name, ...], ...]:
        """The responses, the location covariates and the shape covariates among `names`."""
        responses, location, shape = (
            tuple(names[j] for j in positions(names, role or ()))
            for role in (self.responses, self.location, self.shape)
        )
        if self.responses is None:
            responses = tuple(name for name in names if name not in location + shape)
        elif self.location is None:
            location = tuple(name for name in names if name not in responses)
        if not responses:
            raise InputError("Every column is a covariate, which leaves no response.")
        if both := [name for name in responses if name in location + shape]:
            raise InputError(f"{opening(both)} cannot be both a response and a covariate.")
        return responses, location, shape

    def _on_features(self, blends: Sequence[str], shifts: Sequence[str]) -> GModel:
        """The g-model whose terms are multiplied by these features."""
        terms: list[Term] = []
        for term in self.model.terms:
            if term.held is not None:
                terms.append(term)
            elif not isinstance(term, Linear):
                terms += [term.named(f"{term.label}:{b}").by(b) for b in blends] or [term]
        terms += [Linear(), *(Linear().by(shift) for shift in shifts)]
        inner, outer = self.model.extension, self.extension
        both = Extension(inner.constraints + outer.constraints, inner.penalties + outer.penalties)
        return replace(self.model, terms=tuple(terms), extension=both)


@dataclass(frozen=True)
class _Instance:
    """The g-model's instance on the features, with a fit that speaks of the covariates."""

    inner: GInstance
    model: Regression
    design: Design
    table: Table

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def resume(self, fit: Any) -> Point:
        return self.inner.resume(fit.params if isinstance(fit, RegressionFit) else fit)

    def report(self, point: Point, certificate: Certificate, stats: SolverStats) -> RegressionFit:
        fit = self.inner.report(point, certificate, stats)
        shared = field_values(fit, Fit)
        shared |= {"model": self.model, "names": self.table.names, "columns": self.table.columns}
        return RegressionFit(**shared, design=self.design, on_features=fit)


def as_block(columns: Any) -> tuple[Name, ...]:
    """One name or several, as a tuple."""
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    block = list(columns) if several else [columns]
    return as_names(block, len(block))
