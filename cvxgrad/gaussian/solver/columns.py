"""One compiled sweep of block ascent on the dual, a column at a time.

With the rest of W fixed, the best column j is w = Wβ, where β = −K[:, j] / Kⱼⱼ has βⱼ = 0 and
solves a regression with bounds: wᵢ = Sᵢⱼ + Lᵢⱼ where βᵢ > 0, wᵢ = Sᵢⱼ + Uᵢⱼ where βᵢ < 0, and wᵢ
lies between the two elsewhere. An active-set method solves it from its last support, and touches
only those rows of W. What is left of the variance, Sⱼⱼ − βᵀw, is 1 / Kⱼⱼ.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from cvxgrad.gaussian.linalg import edges_of
from cvxgrad.gaussian.solver.subsystems import (
    PADDING,
    combine_rows,
    conjugate_gradients,
    factorize,
    substitute,
)
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel, lean_kernel, subroutine

# The coefficient of a row that has just joined the support: it has a sign, and no size yet.
JOINED = 1e-200

# A bound that is missed by less than this is missed by rounding.
LEAST_EXCESS = 2e-15

# An inexact column must be right to this share of its variance, for W to stay positive definite.
SHARE = 0.1

# Until this round every coefficient of the wrong sign leaves at once, which is quick but can
# cycle. Later only the first to reach zero does, as in Lawson and Hanson's method.
GREEDY_ROUNDS = 25
MAX_ROUNDS = 1_000

# From this size of support, conjugate gradients are tried before a Cholesky factorisation.
ITERATIVE_SIZE = 100

# Writing one column of W touches a cache line in every row, so this many are written together.
# Until then, a row that is needed catches up by itself.
PANEL = 8

# Supports start with room for this many rows, and `sweep` returns FULL when one needs more.
FIRST_ROOM = 128
FULL = -1.0


class Regressions(NamedTuple):
    """Each column's β, packed: `betas[j, :sizes[j]]` on the rows `supports[j, :sizes[j]]`."""

    supports: Array
    betas: Array
    sizes: Array
    variances: Array

    @classmethod
    def empty(cls, p: int, room: int = FIRST_ROOM) -> "Regressions":
        shape = p, min(room, p) + PADDING
        return cls(np.zeros(shape, np.uint32), np.empty(shape), np.zeros(p, np.int64), np.ones(p))

    @classmethod
    def of(cls, K: Array) -> "Regressions":
        """The regressions that a precision matrix implies."""
        j, i = edges_of(K)
        sizes = np.bincount(j, minlength=len(K))
        supports, betas, *_ = cls.empty(len(K), sizes.max() + FIRST_ROOM)
        place = np.arange(len(j)) - np.searchsorted(j, j)
        supports[j, place], betas[j, place] = i, -K[j, i] / K[j, j]
        return cls(supports, betas, sizes, 1 / K.diagonal())

    def used(self) -> Array:
        """The mask of the places in `betas` that hold a coefficient."""
        return np.arange(self.betas.shape[1]) < self.sizes[:, None]

    def matrix(self) -> Any:
        """The sparse matrix whose row j is column j's β."""
        from scipy.sparse import csr_array

        used = self.used()
        packed = self.betas[used], self.supports[used], np.append(0, self.sizes.cumsum())
        return csr_array(packed, shape=(len(used), len(used)))

    def widened(self) -> "Regressions":
        """The same, with room for larger supports."""
        p, width = self.betas.shape
        supports, betas, *_ = self.empty(p, 3 * width)
        supports[:, :width], betas[:, :width] = self.supports, self.betas
        return self._replace(supports=supports, betas=betas)


class Scratch(NamedTuple):
    """Room for one support's Cholesky factor, and for eight vectors."""

    F: Array
    work: Array

    @classmethod
    def of(cls, regressions: Regressions) -> "Scratch":
        p, width = regressions.betas.shape
        return cls(np.empty((width, width)), np.zeros((8, p + PADDING)))


@subroutine
def drop_wrong_signs(
    rows: Array, beta: Array, size: int, trial: Array, lower: Array, upper: Array, greedy: bool
) -> tuple[int, int]:
    """Move β toward `trial`, and drop the rows whose coefficient would change sign.

    Returns the new size, and how many leading rows kept their places.
    """
    step = 1.0
    for m in range(0 if greedy else size):
        if (trial[m] > 0) != (beta[m] > 0) and lower[rows[m]] < upper[rows[m]]:
            step = min(step, beta[m] / (beta[m] - trial[m]))
    kept, untouched = 0, size
    for m in range(size):
        row, old, new = rows[m], beta[m], trial[m]
        if (new > 0) != (old > 0) and lower[row] < upper[row] and old / (old - new) <= step:
            untouched = min(untouched, m)
            continue
        rows[kept] = row
        beta[kept] = new if greedy else old + step * (new - old)
        kept += 1
    return kept, untouched


@subroutine
def count_above(values: Array, level: float) -> int:
    count = 0
    for i in range(uint64(len(values))):
        count += values[i] > level
    return count


@subroutine
def intake(size: int) -> int:
    """How many rows may join a support at once."""
    return 4 + size // 2


@subroutine
def admit_worst(rows: Array, beta: Array, size: int, excess: Array, w: Array, s: Array) -> int:
    """Add the rows that are furthest outside their bounds, and return the new size."""
    room = intake(size)
    level = LEAST_EXCESS
    count = count_above(excess, level)
    if count > room:
        ceiling = 2.0
        for _ in range(40):
            middle = (level + ceiling) / 2
            above = count_above(excess, middle)
            if 2 * above < room:
                ceiling = middle
                continue
            level, count = middle, above
            if count <= room:
                break
    full = size + min(count, room)
    for i in range(uint64(len(excess))):
        if size == full:
            break
        if excess[i] > level:
            rows[size] = i
            beta[size] = JOINED if w[i] < s[i] else -JOINED
            size += 1
    return size


@subroutine
def mirror(W: Array, j: int, first: int, last: int) -> None:
    """Copy row j to column j within its panel, and all the panel's rows once it is complete."""
    for m in range(first, last):
        W[m, j] = W[j, m]
    if j + 1 == first + PANEL:  # With a constant width, the compiler unrolls this.
        for i in range(uint64(len(W))):
            for m in range(PANEL):
                W[i, uint64(first + m)] = W[uint64(first + m), i]
    elif j + 1 == last:
        for i in range(uint64(len(W))):
            for m in range(first, last):
                W[i, uint64(m)] = W[uint64(m), i]


@lean_kernel
def sweep(
    S: Array,
    L: Array,
    U: Array,
    W: Array,
    regressions: Regressions,
    scratch: Scratch,
    first: int,
    last: int,
    relaxation: float,
    slack: float,
) -> float:
    """Move the columns from `first` to before `last` by `relaxation` times their steps.

    A row that is less than `slack` outside its bounds waits for the next sweep. Returns the
    squared size of the steps, FULL, or NaN if W is no longer positive definite.
    """
    p, (supports, betas, sizes, variances), (F, work) = len(S), regressions, scratch
    w, excess, target, trial, pivots = work[3, :p], work[4, :p], work[5], work[6], work[7]
    moved = 0.0
    for j in range(first, last):
        s, lower, upper = S[j], L[min(j, len(L) - 1)], U[min(j, len(U) - 1)]
        rows, beta, size, variance = supports[j], betas[j], sizes[j], variances[j]
        known: int | np.int64 = np.int64(0)  # A literal 0 would compile `factorize` twice.
        panel = j - (j - first) % PANEL
        for attempt in range(MAX_ROUNDS):
            # Solve the regression on the support.
            for m in range(uint64(size)):
                row, trial[m] = rows[m], beta[m]
                target[m] = s[row] + (lower[row] if beta[m] > 0 else upper[row])
                for i in range(uint64(panel), uint64(j)):
                    W[row, i] = W[i, row]
            iterated = False
            if size >= ITERATIVE_SIZE and known == 0 and slack > 0:
                goal = min(slack, SHARE * variance)
                iterated = conjugate_gradients(W, rows, size, target, trial, goal, F, work)
            if not iterated:
                factorize(W, rows, known, size, F, pivots)
                substitute(F, pivots, size, target, trial)

            # Drop the coefficients of the wrong sign.
            greedy = attempt < GREEDY_ROUNDS
            kept, untouched = drop_wrong_signs(rows, beta, size, trial, lower, upper, greedy)
            known = 0 if iterated else untouched
            if kept < size:
                size = kept
                continue

            # Admit the rows that are outside their bounds.
            combine_rows(W, rows, beta, size, w)
            for i in range(uint64(p)):
                below, above = s[i] + lower[i] - w[i], w[i] - s[i] - upper[i]
                excess[i] = below if below > above else above
            excess[j], w[j], variance = 0.0, s[j], s[j]
            for m in range(uint64(size)):
                excess[rows[m]] = 0.0
                variance -= beta[m] * w[rows[m]]
            if not variance > 0:
                return np.nan
            if min(size + intake(size), p) + PADDING > len(F):
                mirror(W, j - 1, panel, j)
                sizes[j] = size
                return FULL
            size = admit_worst(rows, beta, size, excess, w, s)
            if size == kept or not count_above(excess, min(slack, SHARE * variance)):
                break
        sizes[j], variances[j] = size, variance

        for i in range(uint64(p)):
            step = w[i] - W[j, i]
            moved += step * step
            W[j, i] += relaxation * step
        mirror(W, j, panel, min(panel + PANEL, last))
    return moved


@kernel
def precision(regressions: Regressions) -> Array:
    """K from the regressions. Each entry is the mean of what its two columns say."""
    p = len(regressions.sizes)
    K = np.zeros((p, p))
    for j in range(p):
        K[j, j] = 1 / regressions.variances[j]
        for m in range(regressions.sizes[j]):
            i, beta = regressions.supports[j, m], regressions.betas[j, m]
            if abs(beta) > JOINED:
                K[j, i] = K[i, j] = K[j, i] - 0.5 * beta * K[j, j]
    return K
