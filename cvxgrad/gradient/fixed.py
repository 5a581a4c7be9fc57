"""Whole potentials, each with one weight."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.terms.base import Sum, Term, as_terms
from cvxgrad.util.aliases import Array

NO_WEIGHTS = np.zeros(0)


@dataclass(frozen=True, eq=False)
class Fixed(Term):
    """Σₖ θₖ ψₖ(x) for given potentials ψₖ, each a held term or a sum of held terms:

        Fixed(Quadratic().at(K) + ThreeWay().at(0.2))                      # one weight
        Fixed([Quadratic().at(K), Curtain().at(1)], domain="simplex")      # a weight for each

    The weights are non-negative, or on the simplex.
    """

    potentials: tuple[Sum, ...]

    domain = "nonnegative"

    def __post_init__(self) -> None:
        given = self.potentials if isinstance(self.potentials, list | tuple) else [self.potentials]
        sums = tuple(Sum(as_terms(potential)) for potential in given)
        terms = [term for potential in sums for term in potential.terms]
        if not sums or any(term.held is None or term.covariate is not None for term in terms):
            raise InputError(
                "Fixed takes potentials whose terms all have values, as in "
                "Quadratic().at(K) + ThreeWay().at(0.2), and have no covariates."
            )
        if self.weight_domain == "free":
            raise InputError("The weights of Fixed must be 'nonnegative' or 'simplex'.")
        vars(self).update(potentials=sums)

    def shape(self, m: int) -> tuple[int, ...]:
        self._parts(m)  # This raises if m does not suit one of the terms.
        return (len(self.potentials),) if len(self.potentials) > 1 else ()

    def potential(self, x: Array) -> Array:
        return np.stack([part.value(NO_WEIGHTS, x) for part in self._parts(len(x))])

    def gradient(self, x: Array) -> Array:
        return np.stack([part.basis(x).gradient(NO_WEIGHTS) for part in self._parts(len(x))])

    def hessian(self, x: Array) -> Array:
        return np.stack([part.basis(x).hessian(NO_WEIGHTS) for part in self._parts(len(x))])

    def curvature(self, m: int) -> tuple[Array, float]:
        return np.stack([part.held_bound(None) for part in self._parts(m)]), np.inf

    def holds_users_code(self) -> bool:
        return any(term.holds_users_code() for part in self.potentials for term in part.terms)

    def _parts(self, m: int) -> list[Potential]:
        return [Potential(part.terms, self.columns or range(m)) for part in self.potentials]
