"""One compiled sweep of block ascent on the dual, a column at a time.

With the rest of W fixed, the best column j is w = Wβ, where β = −K[:, j] / Kⱼⱼ has βⱼ = 0 and
solves a regression with bounds: wᵢ = Sᵢⱼ + Lᵢⱼ where βᵢ > 0, wᵢ = Sᵢⱼ + Uᵢⱼ where βᵢ < 0, and wᵢ
lies between the two elsewhere. An active-set method solves it from its last support, and touches
only those rows of W. What is left of the variance, Sⱼⱼ − βᵀw, is 1 / Kⱼⱼ.
"""

import numpy as np
from numpy import uint64

from cvxgrad.gaussian.solver.subsystems import PADDING, combine_rows, factorize, substitute
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel, subroutine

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

# Writing one column of W touches a cache line in every row, so this many are written together.
# Until then, a row that is needed catches up by itself.
PANEL = 8


@subroutine
def take_regression(k: Array, j: int, rows: Array, beta: Array) -> int:
    """Move column j's support and β out of row j of K, and return their size."""
    size, diagonal, k[j] = 0, k[j], 0.0
    for i in range(uint64(len(k))):  # A branch here would slow a sweep by a fifth.
        rows[uint64(size)] = i
        size += k[i] != 0
    for m in range(size):
        beta[m], k[rows[m]] = -k[rows[m]] / diagonal, 0.0
    return size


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
def admit_worst(rows: Array, beta: Array, size: int, excess: Array, w: Array, s: Array) -> int:
    """Add the rows that are furthest outside their bounds, and return the new size."""
    room, level, ceiling = 4 + size // 2, LEAST_EXCESS, 2.0
    count = count_above(excess, level)
    while count > room and ceiling - level > LEAST_EXCESS:
        middle = (level + ceiling) / 2
        above = count_above(excess, middle)
        if 2 * above < room:
            ceiling = middle
        else:
            level, count = middle, above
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
def mirror(W: Array, j: int) -> None:
    """Copy row j to column j within its panel, and all the panel's rows once it is complete."""
    first = j - j % PANEL
    for m in range(first, min(first + PANEL, len(W))):
        W[m, j] = W[j, m]
    if j + 1 == first + PANEL:  # With a constant width, the compiler unrolls this.
        for i in range(uint64(len(W))):
            for m in range(PANEL):
                W[i, uint64(first + m)] = W[uint64(first + m), i]
    elif j + 1 == len(W):
        for i in range(uint64(len(W))):
            for m in range(first, len(W)):
                W[i, uint64(m)] = W[uint64(m), i]


@kernel
def sweep(
    S: Array, L: Array, U: Array, W: Array, K: Array, relaxation: float, slack: float
) -> float:
    """Move each column of W by `relaxation` times its step, and put its regression in a row of K.

    A row that is less than `slack` outside its bounds waits for the next sweep. Returns the root
    mean square of the steps, or NaN if W is no longer positive definite.
    """
    p, moved = len(S), 0.0
    rows, F, work = np.zeros(p + PADDING, np.uint32), np.empty((0, 0)), np.empty((4, p + PADDING))
    w, excess = np.empty(p), np.empty(p)
    beta, target, trial, pivots = work[0], work[1], work[2], work[3]
    for j in range(p):
        s, lower, upper = S[j], L[min(j, len(L) - 1)], U[min(j, len(U) - 1)]
        size, variance = take_regression(K[j], j, rows, beta), s[j]
        known: int | np.int64 = np.int64(0)  # A literal 0 would compile `factorize` twice.
        for attempt in range(MAX_ROUNDS):
            # Solve the regression on the support.
            if size + PADDING > len(F):
                width = min(2 * size, p) + PADDING
                F, known = np.empty((width, width)), np.int64(0)
            for m in range(uint64(size)):
                row = rows[m]
                target[m] = s[row] + (lower[row] if beta[m] > 0 else upper[row])
                for i in range(uint64(j - j % PANEL), uint64(j)):
                    W[row, i] = W[i, row]
            factorize(W, rows, known, size, F, pivots)
            substitute(F, pivots, size, target, trial)

            # Drop the coefficients of the wrong sign.
            greedy = attempt < GREEDY_ROUNDS
            kept, known = drop_wrong_signs(rows, beta, size, trial, lower, upper, greedy)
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
            size = admit_worst(rows, beta, size, excess, w, s)
            if size == kept or not count_above(excess, min(slack, SHARE * variance)):
                break

        K[j, j] = 1 / variance
        for m in range(size):
            K[j, rows[m]] = -beta[m] * K[j, j]
        for i in range(uint64(p)):
            step = w[i] - W[j, i]
            moved += step * step
            W[j, i] += relaxation * step
        mirror(W, j)
    return moved**0.5 / p


@kernel
def symmetrize(K: Array) -> None:
    """Make each entry the mean of what its two columns say, without the rows that only joined."""
    for j in range(len(K)):
        for i in range(j):
            mean = (K[j, i] + K[i, j]) / 2
            K[j, i] = K[i, j] = mean if abs(mean) > JOINED**0.5 else 0.0
