"""A term placed on a table's columns, and its place in the flat vector of weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxgrad.data.names import positions
from cvxgrad.errors import InputError
from cvxgrad.gradient.terms.base import Term
from cvxgrad.gradient.terms.quadratic import upper_triangle
from cvxgrad.util.aliases import Array, Name

# A matrix printed to six digits, or computed as an inverse, still counts as symmetric.
SYMMETRY_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Slot:
    """`columns` index the variables, `covariate` the covariates, and `span` the weights."""

    term: Term
    name: str
    columns: list[int]
    covariate: int | None
    shape: tuple[int, ...]
    span: slice

    @property
    def m(self) -> int:
        return len(self.columns)

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start

    def pack(self, value: ArrayLike) -> Array:
        """The weights of a parameter. Raises InputError if it does not suit the term."""
        try:
            value = np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"The parameter {self.name!r} must be numbers.") from None
        if value.size == 1 == np.prod(self.shape):
            value = value.reshape(self.shape)
        if value.shape != self.shape:
            raise InputError(
                f"The parameter {self.name!r} has shape {value.shape}, and needs {self.shape}."
            )
        if not np.isfinite(value).all():
            raise InputError(f"The parameter {self.name!r} holds NaN or infinity.")
        if not self.term.symmetric:
            return value.ravel()
        if np.abs(value - value.T).max() > SYMMETRY_TOLERANCE * np.abs(value).max():
            raise InputError(f"The parameter {self.name!r} must be a symmetric matrix.")
        return ((value + value.T) / 2)[upper_triangle(len(value))]

    def unpack(self, weights: Array) -> Array | float:
        """The parameter that these weights make."""
        if not self.shape:
            return float(weights[0])
        return weights[self.layout()]

    def layout(self) -> Array:
        """For each entry of the parameter, the position of its weight within the span."""
        positions = np.arange(self.size)
        if not self.term.symmetric:
            return positions.reshape(self.shape)
        layout = np.empty(self.shape, dtype=int)
        j, k = upper_triangle(self.shape[0])
        layout[j, k] = layout[k, j] = positions
        return layout

    def embed(self, matrices: Array, m: int) -> Array:
        """Matrices (..., self.m, self.m) on the term's columns, as matrices on all m."""
        if self.columns == list(range(m)):
            return matrices
        embedded = np.zeros((*matrices.shape[:-2], m, m))
        embedded[..., np.array(self.columns)[:, None], self.columns] = matrices
        return embedded


def place(
    terms: Sequence[Term], variables: tuple[Name, ...], covariates: tuple[Name, ...]
) -> tuple[Slot, ...]:
    """Slots for the terms, with their weights one after another."""
    slots, used = [], 0
    for term in terms:
        if term.columns is None:
            term = term.on(*variables)
        columns = positions(variables, term.columns or ())
        if len(set(columns)) < len(columns):
            raise InputError(f"The term {term.label!r} is on the same column twice.")
        covariate = None if term.covariate is None else covariates.index(term.covariate)
        span = slice(used, used + term.size(len(columns)))
        slots.append(Slot(term, term.label, columns, covariate, term.shape(len(columns)), span))
        used = span.stop
    return tuple(slots)
