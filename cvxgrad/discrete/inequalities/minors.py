"""The sign of ad − bc for arrays of counts: exact for integers of any size."""

import math

import numpy as np

from cvxgrad.util.aliases import Array

# Products of floats that agree to this are a tie: it covers the rounding in a computed table.
FLOAT_TIE = 1e-10

# A log ratio beyond this has a certain sign: logs of integers under 1e308 err by under 1e-12.
CLEAR_LOG_RATIO = 1e-11

# Products of two integers below this fit in an int64.
SMALL_INTEGER = 2**31


class Products:
    """Compares products of two entries of the non-negative vector `values`."""

    def __init__(self, values: Array, tie: float = FLOAT_TIE) -> None:
        self.exact = values.dtype.kind != "f"
        self._tie = CLEAR_LOG_RATIO if self.exact else tie
        self.logs = logarithms(values)
        if self.exact:
            self._integers = values.astype(np.int64 if values.max() < SMALL_INTEGER else object)

    def log_ratio(self, a: Array, d: Array, b: Array, c: Array) -> Array:
        """log(v[a] v[d] / v[b] v[c]), which is 0 exactly for a tie and never of the wrong sign."""
        logs = self.logs
        with np.errstate(invalid="ignore"):  # 0 against 0 is a tie.
            ratio = logs.take(a) + logs.take(d) - (logs.take(b) + logs.take(c))
        close = np.flatnonzero(~(np.abs(ratio) > self._tie))
        ratio[close] = self._near_one(a[close], d[close], b[close], c[close]) if self.exact else 0
        return ratio

    def _near_one(self, a: Array, d: Array, b: Array, c: Array) -> Array:
        counts = self._integers
        below = counts.take(b) * counts.take(c)
        excess = counts.take(a) * counts.take(d) - below
        unequal = np.flatnonzero(excess)
        ratio = np.zeros(len(excess))
        relative = np.abs(excess[unequal]) / below[unequal]
        ratio[unequal] = np.sign(excess[unequal]) * np.maximum(relative, np.finfo(float).tiny)
        return ratio


def logarithms(values: Array) -> Array:
    """Logs of non-negative numbers, which may be Python integers. Zero gives −inf."""
    if values.dtype == object:
        return np.array([math.log(value) if value else -math.inf for value in values])
    with np.errstate(divide="ignore"):
        return np.log(values.astype(float))
