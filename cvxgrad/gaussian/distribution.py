"""A Gaussian on named columns, with its marginals, conditionals and independences."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.alignment import align, map_rows
from cvxgrad.data.names import positions
from cvxgrad.errors import InputError
from cvxgrad.gaussian.linalg import inverse, partial_correlations
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import as_generator, require_count
from cvxgrad.util.dense import cholesky, factor_log_det, gram, product, solve_factor
from cvxgrad.util.frozen import freeze, freeze_fields

# A sum that is this much smaller than its terms is a zero, left inexact by rounding.
CANCELLED = 1e-13

Columns = Name | Iterable[Name]


@dataclass(frozen=True, eq=False, repr=False)
class Gaussian:
    """N(mean, precision⁻¹). Zeros of the precision are exact, and its methods keep them so."""

    names: tuple[Name, ...]
    mean: Array
    precision: Array

    def __post_init__(self) -> None:
        freeze_fields(self)

    @cached_property
    def _factor(self) -> Any:
        factor = cholesky(self.precision)
        if factor is None:
            raise InputError("The precision matrix is not positive definite.")
        return factor

    @cached_property
    def covariance(self) -> Array:
        """The inverse of `precision`."""
        return freeze(inverse(self.precision))

    @cached_property
    def partial_correlations(self) -> Array:
        """−Kᵢⱼ / √(Kᵢᵢ Kⱼⱼ), with ones on the diagonal."""
        return freeze(partial_correlations(self.precision))

    @property
    def edges(self) -> list[tuple[Name, Name]]:
        """The pairs of columns that are dependent given all the others."""
        return [(self.names[i], self.names[j]) for i, j in self._pairs().tolist()]

    def logpdf(self, rows: Any) -> Array:
        """The log-density at each row. Frames match by column name."""
        constant = self._log_det - len(self.names) * math.log(2 * math.pi)

        def of_block(x: Array) -> Array:
            return (constant - self._squares(x - self.mean)) / 2

        return map_rows(of_block, rows, self.names)

    def sample(self, n: int, rng: Seed = None) -> Array:
        """`n` independent draws, of shape (n, p)."""
        require_count("n", n, least=0)
        z = as_generator(rng).standard_normal((n, len(self.names)))
        x = self._solved(z.T, transposed=True).T
        x += self.mean
        return x

    def marginal(self, columns: Columns, *more: Name) -> "Gaussian":
        """The distribution of these columns alone, in this order.

        Its precision is the Schur complement K_AA − K_AB K_BB⁻¹ K_BA. For an MTP2 law all the
        terms of an entry have one sign, so no rounding can make it fail to be MTP2.
        """
        kept = self._distinct(positions(self.names, columns) + positions(self.names, more))
        if not kept:
            raise InputError("A marginal needs at least one column.")
        K = self._entries(kept, kept)
        if rest := self._others(kept):
            X = self._block(rest)._solved(self._entries(rest, kept))
            size = np.abs(K) + gram(np.abs(X))
            K = K - gram(X)
            K[(np.abs(K) <= CANCELLED * size) & ~np.eye(len(K), dtype=bool)] = 0.0
        return Gaussian(tuple(self.names[j] for j in kept), self.mean[kept], K)

    def conditional(
        self, given: Mapping[Name, float] | Columns = (), /, **values: float
    ) -> "Gaussian":
        """The distribution of the other columns, given values by name.

        Columns that are named without a value are held at their means; only the mean of the result
        depends on the values.
        """
        by_name = {**dict(given.items()), **values} if hasattr(given, "items") else values
        at_mean = [] if hasattr(given, "items") else positions(self.names, given)
        valued = positions(self.names, by_name)
        rest = self._others(self._distinct(at_mean + valued))
        if not rest:
            raise InputError("Every column is given, so nothing is left to have a distribution.")
        block = self._block(rest)
        if not valued:
            return block
        (x,) = align([list(by_name.values())], [self.names[j] for j in valued])
        pull = self._entries(rest, valued) @ (x - self.mean[valued])
        shift = block._solved(block._solved(pull[:, None]), transposed=True)
        return self._block(rest, -shift[:, 0])

    def independent(self, a: Columns, b: Columns, given: Columns = ()) -> bool:
        """Whether the columns `a` are independent of the columns `b`, given those of `given`."""
        first, second, third = (positions(self.names, part) for part in (a, b, given))
        if not (first and second):
            raise InputError("independent needs at least one column on each side.")
        self._distinct(first + second + third)
        rest = self.conditional([self.names[j] for j in third])
        K = rest.marginal([self.names[j] for j in first + second]).precision
        return not K[: len(first), len(first) :].any()

    @property
    def _log_det(self) -> float:
        return factor_log_det(self._factor)

    def _squares(self, x: Array) -> Array:
        """xᵀKx for each row."""
        z = product(x, self._factor)
        return np.einsum("ij,ij->i", z, z)

    def _solved(self, B: Array, *, transposed: bool = False) -> Array:
        """C⁻¹B or C⁻ᵀB, where K = CCᵀ. B may be overwritten."""
        return solve_factor(self._factor, B, transposed=transposed)

    def _pairs(self) -> Array:
        return np.argwhere(np.triu(self.precision != 0, 1))

    def _entries(self, rows: list[int], columns: list[int]) -> Array:
        return self.precision[np.ix_(rows, columns)]

    def _block(self, columns: list[int], shift: Array | float = 0.0) -> "Gaussian":
        """These columns, given that the others are at their means, and moved by `shift`."""
        names = tuple(self.names[j] for j in columns)
        return Gaussian(names, self.mean[columns] + shift, self._entries(columns, columns))

    def _others(self, columns: list[int]) -> list[int]:
        return sorted(set(range(len(self.names))) - set(columns))

    def _distinct(self, columns: list[int]) -> list[int]:
        if len(set(columns)) < len(columns):
            twice = {self.names[j] for j in columns if columns.count(j) > 1}
            raise InputError(f"The column {listing(twice)} is named more than once.")
        return columns

    def __repr__(self) -> str:
        return f"<Gaussian on {listing(self.names)}>"
