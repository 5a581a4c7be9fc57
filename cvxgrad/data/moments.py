"""Means and second moments that merge without losing digits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvxgrad.util.aliases import Array

# A spread of a few units in the last place of the mean is what rounding leaves of a constant.
ROUNDING_NOISE = 4 * np.finfo(float).eps


@dataclass(frozen=True)
class Moments:
    """The total weight, mean and scatter Σ w (x − mean)(x − mean)ᵀ of some rows.

    The mean is kept as `origin + offset`, a point near the data and a small correction, so that
    the difference of two means near 1e9 is still exact. `scatter` is (p, p), or its diagonal.
    `varies` tells a constant from a column whose squares underflow.
    """

    n: float
    origin: Array
    offset: Array
    scatter: Array
    varies: Array

    @classmethod
    def of(cls, values: Array, weights: Array, *, full: bool) -> "Moments":
        """From a block of at least one row. Overflow is left for the caller to find."""
        from cvxgrad.util.dense import gram  # It loads scipy.

        n, origin = float(weights.sum()), values[weights.argmax()].copy()
        with np.errstate(over="ignore", invalid="ignore"):
            centred = values - origin
            offset = weights.dot(centred) / n
            centred -= offset
            if (weights != 1).any():
                centred *= np.sqrt(weights)[:, None]
            scatter = gram(centred) if full else np.einsum("ij,ij->j", centred, centred)
        varies = (scatter.diagonal() if full else scatter) != 0
        return cls(n, origin, offset, scatter, varies if varies.all() else centred.any(axis=0))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, by the update of Chan, Golub and LeVeque."""
        n = self.n + other.n
        with np.errstate(over="ignore", invalid="ignore"):
            step = (other.origin - self.origin) + (other.offset - self.offset)
            between = step * np.sqrt(self.n / n * other.n)
            shift = between**2 if self.scatter.ndim == 1 else np.outer(between, between)
            scatter = shift + self.scatter + other.scatter
            offset = self.offset + step * (other.n / n)
        return Moments(n, self.origin, offset, scatter, self.varies | other.varies | (step != 0))

    def weighted(self, factor: float) -> "Moments":
        """With every weight multiplied by `factor`."""
        if factor == 1:  # A copy of the matrix may take gigabytes.
            return self
        return replace(self, n=self.n * factor, scatter=self.scatter * factor)

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @cached_property
    def scale(self) -> Array:
        """Standard deviations with divisor n; exactly 0 where they are only rounding noise."""
        squares = self.scatter.diagonal() if self.scatter.ndim == 2 else self.scatter
        scale = np.sqrt(squares / self.n)
        scale[scale <= ROUNDING_NOISE * np.abs(self.origin)] = 0.0
        return scale
