"""log det K, and entries of W = K⁻¹, from the Cholesky factor K = LLᵀ of a sparse matrix.

Sparse libraries give no entries of the inverse, and are ten times slower than LAPACK on a dense
core. So the sparse columns are eliminated here, and LAPACK inverts what they leave of each core.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import uint64

from cvxgrad.gaussian.wide.pattern import Pattern, place_of
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import lean_kernel, subroutine
from cvxgrad.util.dense import cholesky, factor_inverse, factor_log_det

# Entries of W fall with the distance in the graph. Below this, which is far less than the rounding
# of the others, they are taken as 0, so that distant parts of the graph cost nothing.
NEGLIGIBLE = 1e-22


@dataclass(frozen=True, eq=False)
class Factor:
    """`lower` holds L's sparse columns, and `inverse` holds W wherever L has an entry."""

    pattern: Pattern
    lower: Array
    inverse: Array
    log_det: float
    cores: list[tuple[int, int]]

    @classmethod
    def of(cls, pattern: Pattern, places: Array, entries: Array) -> "Factor | None":
        """For the K with these entries at these places. None unless it is positive definite."""
        cores = pattern.cores
        values = np.zeros(len(pattern.rows) + sum((end - first) ** 2 for first, end in cores))
        values[places] = entries
        log_det = _eliminate(pattern, values)
        if not math.isfinite(log_det):
            return None
        for first, end in cores:
            factor = cholesky(_core(pattern, values, first, end), overwrite=True)
            if factor is None:
                return None
            log_det += factor_log_det(factor)
            factor_inverse(factor)
        lower = values[: len(pattern.rows)].copy()
        _invert(pattern, lower, values)
        return cls(pattern, lower, values, log_det, cores)

    def __getitem__(self, pairs: tuple[Array, Array]) -> Array:
        """Wᵢⱼ for a list of pairs within the pattern."""
        return self.inverse[self.pattern.places(*pairs)]

    def columns(self, strip: slice, X: Array) -> Array:
        """Write these columns of W into X (p, width), and return the mask of the rows written.

        All is in the factor's order. The other rows are 0, or above the strip.
        """
        first, end = strip.start, int(self.pattern.ends[strip.stop - 1])
        live = np.zeros(len(self.pattern.order), dtype=bool)
        X[strip], live[strip] = np.eye(strip.stop - first, X.shape[1]), True
        _forward(self.pattern, self.lower, first, end, X, live)
        for start, stop in self.cores:
            if start < end and stop > first:
                W, top = _core(self.pattern, self.inverse, start, stop), max(first, start)
                reached = np.flatnonzero(live[start:stop])
                X[top:stop] = W[reached, top - start :].T @ X[start + reached]
                live[top:stop] = True
        _backward(self.pattern, self.lower, first, end, X, live)
        return live


def _core(pattern: Pattern, values: Array, first: int, end: int) -> Array:
    start, size = pattern.starts[first], end - first
    return values[start : start + size * size].reshape(size, size)


@lean_kernel
def _eliminate(pattern: Pattern, values: Array) -> float:
    """Turn the sparse columns of K into those of L, and each core into its Schur complement.

    Returns their part of log det K, which is not finite unless they are positive definite.
    """
    _, _, starts, sizes, rows = pattern
    log_det = 0.0
    for k in range(len(sizes)):
        first, end = starts[k], starts[k] + sizes[k]
        if first == end:
            continue
        log_det += np.log(values[first])
        root = np.sqrt(values[first])
        for m in range(first, end):
            values[m] /= root
        for m in range(first + 1, end):
            place = starts[rows[m]]
            for n in range(m, end):
                place = place_of(pattern, rows[n], rows[m], place)
                values[place] -= values[m] * values[n]
    return log_det


@lean_kernel
def _invert(pattern: Pattern, L: Array, W: Array) -> None:
    """Takahashi's recurrence: W on the sparse columns, from the last, given W on the cores.

    For the rows R below the diagonal of column k, W[R, k] = −W[R, R] L[R, k] / Lₖₖ.
    """
    _, _, starts, sizes, rows = pattern
    for k in range(len(sizes) - 1, -1, -1):
        first, end = starts[k], starts[k] + sizes[k]
        if first == end:
            continue
        for m in range(first + 1, end):
            W[m] = 0.0
        variance = 1 / L[first]
        for m in range(first + 1, end):
            place = starts[rows[m]]
            total = W[m] + W[place] * L[m]
            for n in range(m + 1, end):
                place = place_of(pattern, rows[n], rows[m], place)
                total += W[place] * L[n]
                W[n] += W[place] * L[m]
            W[m] = -total / L[first]
            variance -= W[m] * L[m]
        W[first] = variance / L[first]


@subroutine
def _subtract(X: Array, live: Array, target: int, factor: float, source: int) -> None:
    if not live[target]:
        X[target], live[target] = 0.0, True
    for c in range(uint64(X.shape[1])):
        X[target, c] -= factor * X[source, c]


@subroutine
def _divide(X: Array, row: int, divisor: float) -> bool:
    """Divide a row, and tell whether it is worth keeping."""
    large = 0
    for c in range(uint64(X.shape[1])):
        X[row, c] /= divisor
        large += abs(X[row, c]) > NEGLIGIBLE
    return large > 0


@lean_kernel
def _forward(pattern: Pattern, L: Array, first: int, end: int, X: Array, live: Array) -> None:
    """X ← L⁻¹X on the sparse columns."""
    _, _, starts, sizes, rows = pattern
    for k in range(first, end):
        if live[k] and sizes[k] and _divide(X, k, L[starts[k]]):
            for m in range(starts[k] + 1, starts[k] + sizes[k]):
                _subtract(X, live, np.int64(rows[m]), L[m], k)


@lean_kernel
def _backward(pattern: Pattern, L: Array, first: int, end: int, X: Array, live: Array) -> None:
    """X ← L⁻ᵀX on the sparse columns."""
    _, _, starts, sizes, rows = pattern
    for k in range(end - 1, first - 1, -1):
        for m in range(starts[k] + 1, starts[k] + sizes[k]):
            if live[rows[m]]:
                _subtract(X, live, k, L[m], np.int64(rows[m]))
        if live[k] and sizes[k]:
            live[k] = _divide(X, k, L[starts[k]])
