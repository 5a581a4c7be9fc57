"""Compiled linear algebra on a few rows A of W at a time.

Loops count with unsigned integers, since numba does not vectorise an index that may be negative.
`rows` holds A in its first `size` places, and any valid rows in the `PADDING` places after them.
"""

import numpy as np
from numpy import uint64

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import subroutine

PADDING = 4


@subroutine
def combine_rows(M: Array, rows: Array, weights: Array, size: int, out: Array) -> None:
    """out = Σₘ weights[m] M[rows[m]], over m < size."""
    for i in range(uint64(len(out))):
        out[i] = 0.0
    for m in range(0, size, 4):
        a, b, c, d = rows[m], rows[m + 1], rows[m + 2], rows[m + 3]
        wa = weights[m]
        wb = weights[m + 1] if m + 1 < size else 0.0
        wc = weights[m + 2] if m + 2 < size else 0.0
        wd = weights[m + 3] if m + 3 < size else 0.0
        for i in range(uint64(len(out))):
            out[i] += wa * M[a, i] + wb * M[b, i] + wc * M[c, i] + wd * M[d, i]


@subroutine
def factorize(W: Array, rows: Array, known: int, size: int, F: Array, pivots: Array) -> None:
    """Extend the Cholesky factor F of W[A, A] from `known` rows to `size`; pivots = 1 / diag F.

    It goes in tiles of 4 x 2, whose eight sums stay in registers. At these sizes that is twice as
    fast as LAPACK. A matrix that is not positive definite leaves NaN.
    """
    for first in range(known - known % 4, size, 4):
        a, b, c, d = uint64(first), uint64(first + 1), uint64(first + 2), uint64(first + 3)
        ra, rb, rc, rd = rows[a], rows[b], rows[c], rows[d]
        for left in range(0, min(first + 4, size), 2):
            s, t = uint64(left), uint64(left + 1)
            rs, rt = rows[s], rows[t]
            sa, sb, sc, sd = W[ra, rs], W[rb, rs], W[rc, rs], W[rd, rs]
            ta, tb, tc, td = W[ra, rt], W[rb, rt], W[rc, rt], W[rd, rt]
            for m in range(s):
                x, y = F[s, m], F[t, m]
                fa, fb, fc, fd = F[a, m], F[b, m], F[c, m], F[d, m]
                sa, sb, sc, sd = sa - fa * x, sb - fb * x, sc - fc * x, sd - fd * x
                ta, tb, tc, td = ta - fa * y, tb - fb * y, tc - fc * y, td - fd * y
            if s >= a:
                pivots[s] = 1 / np.sqrt(sa if s == a else sc)
            x = pivots[s]
            F[a, s], F[b, s], F[c, s], F[d, s] = sa * x, sb * x, sc * x, sd * x
            y = F[t, s] * x
            ta, tb, tc, td = ta - sa * y, tb - sb * y, tc - sc * y, td - sd * y
            if s >= a:
                pivots[t] = 1 / np.sqrt(tb if s == a else td)
            x = pivots[t]
            F[a, t], F[b, t], F[c, t], F[d, t] = ta * x, tb * x, tc * x, td * x


@subroutine
def substitute(F: Array, pivots: Array, size: int, target: Array, x: Array) -> None:
    """Solve F Fᵀ x = target."""
    for i in range(uint64(size)):
        total = target[i]
        for m in range(i):
            total -= F[i, m] * x[m]
        x[i] = total * pivots[i]
    for last in range(size - 1, -1, -1):
        x[last] = value = x[last] * pivots[last]
        for m in range(uint64(last)):
            x[m] -= F[last, m] * value
