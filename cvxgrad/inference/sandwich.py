"""The covariance of estimates that set a mean score to zero, whether or not the model is right.

With H minus the mean Hessian of the log-likelihood and s a row's score, the row's influence on the
estimates is H⁻¹ s. Their covariance is that of the mean influence: H⁻¹ mean(s sᵀ) H⁻¹ / n.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxgrad.data.rows import BLOCK_ROWS
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import eigh, gram, tiles

# With a unit diagonal, rounding leaves about 1e-15 of an eigenvalue of H that is really 0.
UNIDENTIFIED = 1e-13


def inverse_information(H: Array, describe: Callable[[int], str]) -> Array:
    """H⁻¹. Raises InputError if H is singular, naming a parameter by `describe(index)`."""
    units = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1.0))
    values, vectors = eigh(H / np.outer(units, units))
    if values.min(initial=1.0) <= UNIDENTIFIED:
        raise InputError(
            f"The data do not identify {describe(int(np.abs(vectors[:, 0]).argmax()))}: other "
            "parameters can make the same change, so it has no standard error. Drop a term that "
            "repeats another."
        )
    return (vectors / values) @ vectors.T / np.outer(units, units)


def variance_weights(weights: Array, survey: bool) -> Array:
    """What each row's square counts for in the variance of a weighted sum.

    A frequency w stands for w independent rows. A survey weight multiplies one row, so it is
    squared.
    """
    return weights**2 if survey else weights


def sandwich(inverse: Array, spread: Array, n: float, used: float) -> Array:
    """H⁻¹ `spread` H⁻¹ / (n − `used`), where `used` is how many rows' worth the fit has used up.

    `spread` is Σ v s sᵀ / n, with v the `variance_weights` and n the sum of the weights.
    """
    if n <= used + 1:
        raise InputError(f"{n:g} rows are too few for the errors of {len(inverse)} parameters.")
    return inverse @ spread @ inverse / (n - used)


def effective_freedom(influence: Array, weights: Array, survey: bool) -> Array:
    """Satterthwaite's degrees of freedom (P,) of each variance, from the rows' influence (n, P).

    Under heavy tails or uneven weights a few rows decide a standard error, and Student's law with
    these degrees of freedom widens the interval to allow for it.
    """
    squares = influence**2
    second = variance_weights(weights, survey) @ squares
    fourth = variance_weights(variance_weights(weights, survey), survey) @ squares**2
    return _satterthwaite(second, fourth)


def influence_covariance(
    influence: Callable[[slice], Array], weights: Array, squares: Array
) -> tuple[Array, Array]:
    """The covariance (P, P) of the mean influence, and its `effective_freedom` (P,).

    `influence(rows)` gives that of some rows, (k, P). `squares` are their `variance_weights`.
    """
    weights, squares = weights.astype(float), squares.astype(float)
    second: Any = 0.0
    fourth: Any = 0.0
    for rows in tiles(0, len(weights), BLOCK_ROWS):
        block = influence(rows)
        second = second + gram(block * np.sqrt(squares[rows, None]))
        fourth = fourth + (squares[rows] ** 3 / weights[rows] ** 2) @ block**4
    return second / weights.sum() ** 2, _satterthwaite(second.diagonal(), fourth)


def _satterthwaite(second: Array, fourth: Array) -> Array:
    return np.divide(second**2, fourth, out=np.ones_like(second), where=fourth > 0).clip(1)
