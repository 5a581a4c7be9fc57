"""The terms of the normal model."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from cvxgrad.gradient.terms.profiles import PROFILES, Profile
from cvxgrad.gradient.terms.ridge import RidgeTerm
from cvxgrad.util.aliases import Array, Name

# A sample may be singular where the table is not, so the start does not trust smaller eigenvalues
# than this share of the largest.
SMALLEST_START_VARIANCE = 1e-14


@dataclass(frozen=True, eq=False)
class Quadratic(RidgeTerm):
    """½ xᵀKx for a symmetric K. Alone, with the normal reference, it gives N(0, K⁻²).

    K need only keep the whole potential convex; domain="psd" also asks for K ⪰ 0. As ridge atoms,

        xᵀKx = Σⱼ<ₖ Kⱼₖ (xⱼ + xₖ)² + Σⱼ (Kⱼⱼ − Σₖ≠ⱼ Kⱼₖ) xⱼ².
    """

    symmetric: ClassVar[bool] = True

    def shape(self, m: int) -> tuple[int, ...]:
        return (m, m)

    def entry(self, index: tuple[Any, ...], names: list[Name]) -> str:
        return ", ".join(str(names[j]) for j in index)

    def directions(self, m: int) -> Array:
        return _atoms(m)[0]

    def loadings(self, m: int) -> Array:
        return _atoms(m)[1]

    def ridge_function(self) -> Profile:
        return PROFILES["square"]

    def start(self, x: Array) -> Array:
        """The normal model's own maximum, S^(−1/2), or its diagonal's if S is singular."""
        S = x @ x.T / x.shape[1]
        variances, axes = np.linalg.eigh(S)
        if variances[0] <= SMALLEST_START_VARIANCE * variances[-1]:
            variances, axes = np.where(S.diagonal() > 0, S.diagonal(), 1.0), np.eye(len(S))
        return ((axes / np.sqrt(variances)) @ axes.T)[upper_triangle(len(x))]


@dataclass(frozen=True, eq=False)
class Linear(RidgeTerm):
    """bᵀx, which adds b to the gradient map and so moves the density."""

    def shape(self, m: int) -> tuple[int, ...]:
        return (m,)

    def entry(self, index: tuple[Any, ...], names: list[Name]) -> str:
        return ", ".join(str(names[j]) for j in index)

    def directions(self, m: int) -> Array:
        return np.eye(m)

    def ridge_function(self) -> Profile:
        return PROFILES["linear"]


@cache
def upper_triangle(m: int) -> tuple[Array, Array]:
    """The indices of a symmetric matrix's weights. Cached, as they cost a tenth of a small fit."""
    rows, columns = np.triu_indices(m)
    return rows, columns


@cache
def _atoms(m: int) -> tuple[Array, Array]:
    j, k = upper_triangle(m)
    directions = np.maximum(np.eye(m)[j], np.eye(m)[k])
    loadings = np.eye(len(j))
    loadings[j == k] -= directions.T * (j != k)
    return directions, loadings
