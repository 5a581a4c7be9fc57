"""The covariance of estimates that set a mean score to zero, whether or not the model is right.

With H minus the mean Hessian of the log-likelihood and s a row's score, the row's influence on the
estimates is H⁻¹ s. Their covariance is that of the mean influence: H⁻¹ mean(s sᵀ) H⁻¹ / n.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from cvxgrad.data.rows import BLOCK_ROWS, add
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import eigh, gram, tiles

# With a unit diagonal, rounding leaves about 1e-15 of an eigenvalue of H that is really 0.
UNIDENTIFIED = 1e-13


def inverse_information(H: Array, describe: Callable[[int], str]) -> Array:
    """H⁻¹. Raises InputError if H is singular, naming a parameter by `describe(index)`."""
    units, values, vectors = _spectrum(H)
    if values.min(initial=1.0) <= UNIDENTIFIED:
        raise InputError(
            f"The data do not identify {describe(int(np.abs(vectors[:, 0]).argmax()))}: other "
            "parameters can make the same change, so it has no standard error. Drop a term that "
            "repeats another."
        )
    return (vectors / values) @ vectors.T / np.outer(units, units)


def covariance_root(covariance: Array) -> Array:
    """A with AAᵀ = `covariance`, whatever the units. It gives no weight to rounding error."""
    units, values, vectors = _spectrum(covariance)
    return units[:, None] * vectors * np.sqrt(np.where(values > UNIDENTIFIED, values, 0.0))


def _spectrum(H: Array) -> tuple[Array, Array, Array]:
    """The units that give H a unit diagonal, and then its eigenvalues and eigenvectors."""
    units = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1.0))
    return units, *eigh(H / np.outer(units, units))


@dataclass(frozen=True)
class Spread:
    """Of a weighted sum of independent vectors with mean 0: sums of the powers of its terms.

    `covariance` (P, P) is that of the sum. `third` and `fourth` (P,) are entry by entry.
    """

    covariance: Array
    third: Array
    fourth: Array

    @classmethod
    def of(cls, vectors: Array, weights: Array, squares: Array) -> "Spread":
        """From a vector (n, P) for each row, whose people have these sums of weights and squares.

        A frequency w stands for w rows, and its `squares` are w. Those of a survey weight are w².
        """
        each = squares / weights
        terms, people = vectors * each[:, None], weights / each
        squared = terms * terms
        covariance = gram(terms * np.sqrt(people)[:, None])
        return cls(covariance, people @ (squared * terms), people @ (squared * squared))

    @classmethod
    def in_blocks(
        cls, vectors: Callable[[slice], Array], weights: Array, squares: Array
    ) -> "Spread":
        """The same in little memory, where `vectors(rows)` gives those of some rows."""
        weights, squares = weights.astype(float), squares.astype(float)
        blocks = tiles(0, len(weights), BLOCK_ROWS)
        return reduce(add, (cls.of(vectors(k), weights[k], squares[k]) for k in blocks))

    def __add__(self, other: "Spread") -> "Spread":
        covariance = self.covariance + other.covariance
        return Spread(covariance, self.third + other.third, self.fourth + other.fourth)

    @property
    def freedom(self) -> Array:
        """Satterthwaite's degrees of freedom (P,) of each variance.

        Under heavy tails or uneven weights a few rows decide a standard error, and Student's law
        with these degrees of freedom widens the interval to allow for it.
        """
        fourth = np.where(self.fourth > 0, self.fourth, 1.0)
        return (self.covariance.diagonal() ** 2 / fourth).clip(1)

    @property
    def skewness(self) -> Array:
        """That of each entry of the sum, (P,)."""
        return self.third / np.where(self.fourth > 0, self.covariance.diagonal(), 1.0) ** 1.5


def rows_left(n: float, used: float, count: int) -> float:
    """n less the rows' worth that a fit of `count` parameters has `used` up."""
    if n <= used + 1:
        raise InputError(f"{n:g} rows are too few for the errors of {count} parameters.")
    return n - used
