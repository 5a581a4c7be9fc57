"""`GModel`: a potential that is linear in its weights, and a reference density."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from cvxgrad.data.covariance import is_covariance
from cvxgrad.data.names import as_names
from cvxgrad.data.table import as_rows
from cvxgrad.errors import InputError
from cvxgrad.explanation import Explanation
from cvxgrad.gradient import notation
from cvxgrad.gradient.distribution import GDistribution
from cvxgrad.gradient.domain import Domain
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.fixed import Fixed
from cvxgrad.gradient.instance import GInstance
from cvxgrad.gradient.references.base import Reference
from cvxgrad.gradient.references.products import Normal
from cvxgrad.gradient.terms.base import Sum, Term, as_terms
from cvxgrad.gradient.terms.quadratic import Linear
from cvxgrad.model import Model
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.arguments import as_flag, require_no_em, require_positive

SCALE = "scale"  # The name of τ in a conic extension.

# Weights on a simplex, or a semidefinite matrix, printed to six digits.
PRINTED = 1e-6

MAX_GUESSED_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class GModel(Model[GFit]):
    """The densities p(x) = q(∇ψ(x)) det ∇²ψ(x), where ψ is a sum of terms with unknown weights.

        GModel(Quadratic() + ThreeWay()).fit(triplet)

    The weights are confined to where ψ is convex on the whole space and ∇ψ is onto, so a fit is
    a true density. The objective is the mean log-density per row, minus any penalty.

    Attributes:
        terms: a term, or a sum of them.
        reference: q. Fitting needs it to be log-concave.
        standardize: whether the potential acts on standardised columns.
        floor: the least curvature that ψ may have anywhere. By default it is 0.01 if a term can
            flatten far from the data, as a softplus does, and otherwise 1e-7.
        extended: whether this is a conic extension. See `conic`.
    """

    terms: tuple[Term, ...]
    reference: Reference = field(default_factory=Normal)
    _: KW_ONLY
    standardize: bool = True
    floor: float | None = None
    extended: bool = False

    def __post_init__(self) -> None:
        vars(self)["terms"] = as_terms(self.terms)
        vars(self)["standardize"] = as_flag("standardize", self.standardize)
        if not self.terms:
            raise InputError("A g-model needs at least one term, such as Quadratic().")
        if not isinstance(self.reference, Reference):
            raise InputError(f"reference must be one such as Normal(); got {self.reference!r}.")
        if self.floor is not None:
            require_positive("floor", self.floor, "Without one the density could lose mass.")

    def conic(self) -> "GModel":
        """The conic extension: the gradient maps b + τ∇ψ, for any shift b and scale τ ≥ 0.

        Its parameters are φ = τθ under the old names, "linear" for b, and "scale" for τ where held
        terms or a simplex make τ identifiable. Penalties apply to φ.
        """
        if self.extension.constraints:
            raise InputError(
                "Constraints on θ do not carry over to φ = τθ. Call conic() first, and then "
                "subject_to, multiplying each constant by p['scale']."
            )
        return replace(self, extended=True)

    def distribution(
        self, names: Sequence[Name] | int | None = None, **params: Any
    ) -> GDistribution:
        """The member of this model with the given parameters. It needs no data.

        `names` are the columns, or their number, and are needed only if the terms and the shapes of
        the parameters leave that open. Raises InputError outside the model's domain.
        """
        if names is None:
            names = _implied_names(self.terms, params)
        names = as_names(None, names) if isinstance(names, int) else as_names(names, len(names))
        potential = Potential(self.full_terms, names)
        theta = potential.pack(params)
        scaled_by = SCALE if self.extended else None
        _require_member(Domain(potential, 0.0, np.ones(potential.m), scaled_by), theta)
        center, scale = np.zeros(len(names)), np.ones(len(names))
        return GDistribution(
            potential.terms, self.reference, names, potential.unpack(theta), center, scale
        )

    def bind(self, data: Any, missing: str = "raise", weights: Any = None) -> GInstance:
        if not self.reference.log_concave:
            raise InputError(
                f"{self.reference} is not log-concave, so the likelihood is not concave and no "
                "certificate could prove a maximum. It works in distribution(); to fit heavy "
                "tails use Logistic() or Hyperbolic()."
            )
        if is_covariance(data):
            raise InputError("A g-model needs the rows themselves, not their covariance matrix.")
        require_no_em(missing)
        rows = as_rows(data, missing=missing, weights=weights, keep=self.named_columns)
        return GInstance(self, rows)

    def explain(self) -> Explanation:
        return notation.explain(self.full_terms, self.reference, self.extension)

    @property
    def named_columns(self) -> list[Name]:
        """The columns that the terms name."""
        named = (name for term in self.terms for name in (*(term.columns or ()), term.covariate))
        return [name for name in dict.fromkeys(named) if name is not None]

    @property
    def full_terms(self) -> tuple[Term, ...]:
        """The terms, with those that a conic extension adds."""
        if not self.extended:
            return self.terms
        held = Sum(tuple(term for term in self.terms if term.held is not None))
        terms = [term for term in self.terms if term.held is None]
        if held.terms or any(term.weight_domain == "simplex" for term in terms):
            terms.append(Fixed((held,), name=SCALE))
        if not any(isinstance(term, Linear) and term.label == "linear" for term in terms):
            terms.append(Linear())
        return tuple(terms)

    def domain(self, potential: Potential, spread: Array) -> Domain:
        """The weights that a fit may take, for variables of the given sizes."""
        return Domain(potential, self.floor, spread, SCALE if self.extended else None)


def _require_member(domain: Domain, theta: Array) -> None:
    if (negative := domain.nonnegative & (theta < 0)).any():
        raise InputError(f"{domain.potential.describe(int(negative.argmax()))} cannot be negative.")
    (flatness, _), (violation, name) = domain.violations(theta)
    if violation > PRINTED:
        raise InputError(f"The parameters break the constraint {name!r}.")
    if flatness >= 0:
        raise InputError(
            "These parameters may not give a density: the lower bound on the potential's "
            f"Hessian has the eigenvalue {-flatness:.3g}, and must be positive definite. "
            "Enlarge the quadratic term, or shrink the others."
        )


def _implied_names(terms: Sequence[Term], params: Mapping[str, Any]) -> Sequence[Name] | int:
    """The columns that the terms name, or else the only number of them that suits every term."""
    named = list(dict.fromkeys(column for term in terms for column in term.columns or ()))
    covariates = list(dict.fromkeys(t.covariate for t in terms if t.covariate is not None))
    if all(isinstance(column, int) for column in named):
        named.sort()
    loose = [term for term in terms if term.columns is None]
    counts = [m for m in range(1, MAX_GUESSED_COLUMNS) if all(_suits(t, m, params) for t in loose)]
    if len(counts) == 1 and counts != [len(named)] and set(named) <= set(range(counts[0])):
        return [*range(counts[0]), *covariates]
    if len(named) in counts:
        return named + covariates
    shapes = {name: np.shape(value) for name, value in params.items()}
    raise InputError(
        f"The terms {[term.label for term in terms]} and parameters of the shapes {shapes} do not "
        "settle the columns. Correct the parameters, or give names=."
    )


def _suits(term: Term, m: int, params: Mapping[str, Any]) -> bool:
    value = params.get(term.label) if term.held is None else term.held
    try:
        shape = term.shape(m)
    except InputError:
        return False
    return value is None or shape == np.shape(value) or math.prod(shape) == np.size(value) == 1
