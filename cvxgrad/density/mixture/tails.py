"""Student laws' tails at many points, ten times quicker than by `stdtr`.

With s = |t| / √(df + t²), P(T > |t|) = (1 − s²)^(df/2) R(s). The ratio R is analytic on [0, 1],
and tends to Mills's as df grows. A polynomial in v = 1 / (1 + s √df / 4) matches it for every df.
"""

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy.special import stdtr

from cvxgrad.util.aliases import Array

# The least tail probability that double precision holds: a normal score of 37.
LEAST_TAIL = 1e-300
# This many terms give a tail eleven digits.
TERMS = 18
NODES = chebyshev.chebpts1(TERMS)
POWERS = polynomial.polyvander(NODES, TERMS - 1)


class Tails:
    """For K degrees of freedom, of shape (K, 1)."""

    def __init__(self, df: Array) -> None:
        self.df, self._rate = df, np.sqrt(df) / 4
        farthest = np.sqrt(-np.expm1(2 * np.log(LEAST_TAIL) / df))
        self._half = (1 - 1 / (1 + self._rate * farthest)) / 2  # Of the range of v.
        s = (1 / (1 + self._half * (NODES - 1)) - 1) / self._rate
        ratios = stdtr(df, -s * np.sqrt(df / (1 - s * s))) / np.exp(df / 2 * np.log1p(-s * s))
        self._coefficients = np.linalg.solve(POWERS, ratios.T)[::-1, :, None]

    def __call__(self, r: Array) -> Array:
        """P(T > |t|), for r = t / √df of shape (K, n)."""
        squares = r * r
        decay = np.exp(np.maximum(np.log1p(squares) * (-self.df / 2), np.log(LEAST_TAIL)))
        reach = np.abs(r) * self._rate
        place = np.maximum(1 - reach / ((np.sqrt(squares + 1) + reach) * self._half), -1)
        tails = self._coefficients[0] * place
        for coefficient in self._coefficients[1:-1]:
            tails += coefficient
            tails *= place
        tails += self._coefficients[-1]
        return tails * decay
