"""The invertible maps that a chain is made of, and the proofs that go with them.

A layer works in place on rows (n, q + m) whose first `given` = q columns are covariates. Their
images never depend on the other columns, so only those count towards the log-determinant.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.data.table import Table
from cvxgrad.gradient.distribution import GDistribution
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.models import GModel
from cvxgrad.util.aliases import Array, Name


@dataclass(frozen=True, eq=False)
class Proof:
    """One convex fit inside a search: what it is for, its model, its answer and its certificate.

    `model` is None where the fit is of no g-model, as with regressions.
    """

    purpose: str
    model: GModel | None
    params: Mapping[str, Any]
    df: int
    certificate: Certificate

    @classmethod
    def of(cls, purpose: str, fit: GFit) -> "Proof":
        return cls(purpose, fit.model, fit.params, fit.df, fit.certificate)

    def about(self, column: Name) -> "Proof":
        return replace(self, purpose=f"{self.purpose} for {column!r}")


@dataclass(frozen=True, eq=False)
class Claim:
    """A `Proof` to be: it is checked only if the search comes to need it."""

    purpose: str
    model: GModel
    params: Mapping[str, Any]
    df: int
    rows: Table

    @cached_property
    def proof(self) -> Proof:
        certificate = self.model.certify(self.rows, **self.params)
        return Proof(self.purpose, self.model, self.params, self.df, certificate)


@dataclass(frozen=True, eq=False)
class Affine:
    """x ↦ matrix (x − center), with a matrix that is block lower triangular."""

    center: Array
    matrix: Array

    def push(self, rows: Array, given: int) -> Array:
        """Map the rows, and return the log-determinants."""
        rows[:] = (rows - self.center) @ self.matrix.T
        return np.full(len(rows), np.linalg.slogdet(self.matrix[given:, given:])[1])

    def pull(self, rows: Array) -> None:
        """Undo `push`."""
        rows[:] = rows @ np.linalg.inv(self.matrix).T + self.center


@dataclass(frozen=True, eq=False)
class Monomials:
    """Products of columns, each given by its columns' indices.

    In a product of several, a column is held between its `limits` (2, columns), so that far rows
    are shifted no further than those at the edge of the data.
    """

    factors: tuple[tuple[int, ...], ...]
    limits: Array

    def __call__(self, rows: Array) -> Array:
        held = np.clip(rows, *self.limits).T
        values = np.ones((len(self.factors), len(rows)))
        for value, columns in zip(values, self.factors, strict=True):
            for j in columns:
                value *= held[j] if len(columns) > 1 else rows[:, j]
        return values.T


@dataclass(frozen=True, eq=False)
class GradientMap:
    """A g-model's map of some `columns`, perhaps with `features` of the others as covariates."""

    columns: tuple[int, ...]
    distribution: GDistribution
    features: Monomials | None = None

    def push(self, rows: Array, given: int) -> Array:
        """Map the rows, and return the log-determinants."""
        own = rows[:, self.columns]
        inputs = own if self.features is None else np.hstack([own, self.features(rows)])
        rows[:, self.columns], log_dets = self.distribution.push(inputs)
        return log_dets if self.columns[0] >= given else np.zeros(len(rows))

    def pull(self, rows: Array) -> None:
        """Undo `push`."""
        covariates = None if self.features is None else self.features(rows)
        rows[:, self.columns] = self.distribution.inverse_transform(
            rows[:, self.columns], covariates
        )


Layer: TypeAlias = Affine | GradientMap
