"""The closed form on a chordal graph: a decomposable model, or a lasso with a heavy penalty.

The guess is that the edges are the pairs whose bounds exclude Wᵢⱼ = 0, with W at the nearer bound.
On a chordal graph, that fit regresses each column on its earlier neighbours. It is optimal if the
rest of W is within its bounds and K has the signs that were guessed. See Fattahi, Zhang and
Sojoudi, "Sparse inverse covariance estimation for chordal structures".
"""

import numpy as np
from numpy import uint64

from cvxgrad.aliases import Array
from cvxgrad.compiled import kernel, subroutine
from cvxgrad.gaussian.components import Components
from cvxgrad.gaussian.methods.subsystems import PADDING, combine_rows, factorize, substitute

# A dense graph is seldom the answer, and this is where trying it stops.
MAX_NEIGHBOURS = 24

# With less of its variance left, a column's digits need the care of the iterative methods.
LEAST_VARIANCE = 1e-3

# A smaller entry of K may be a zero that was rounded.
LEAST_ENTRY = 1e-10


@kernel
def solve_chordal(
    S: Array, L: Array, U: Array, linked: Array, graph: Components, K: Array
) -> Array:
    """Write into the zero K each component that has the closed form. Returns the others."""
    order, starts = graph
    width = 0
    for k in range(len(starts) - 1):
        width = max(width, starts[k + 1] - starts[k])
    W, unsolved, count = np.empty((width, width)), np.empty(len(starts), np.int64), 0
    for k in range(len(starts) - 1):
        members = order[starts[k] : starts[k + 1]]
        if len(members) == 1:
            K[members[0], members[0]] = 1.0
        elif not (
            _regress(S, L, U, linked, members, W, K)
            and _has_guessed_signs(S, L, U, linked, members, K)
        ):
            unsolved[count] = k
            count += 1
    return unsolved[:count]


@kernel
def _regress(
    S: Array, L: Array, U: Array, linked: Array, members: Array, W: Array, K: Array
) -> bool:
    """Fill in a component's K, unless it is not chordal or W leaves its bounds. W is scratch."""
    room = MAX_NEIGHBOURS + PADDING
    rows, F, work = np.zeros(room, np.uint32), np.empty((room, room)), np.empty((3, room))
    target, beta, pivots = work[0], work[1], work[2]
    for a in range(len(members)):
        j = uint64(members[a])
        s, lower, upper = S[j], L[j % uint64(len(L))], U[j % uint64(len(U))]
        size: int | np.int64 = np.int64(0)
        for b in range(uint64(a)):
            if linked[j, uint64(members[b])]:
                rows[size] = b
                size += 1
                if size == MAX_NEIGHBOURS:
                    return False
        for m in range(size):
            i = uint64(members[rows[m]])
            target[m] = s[i] + (lower[i] if s[i] > 0 else upper[i])
        W[a, a] = variance = 1.0
        factorize(W, rows, np.int64(0), size, F, pivots)
        substitute(F, pivots, size, target, beta)
        for m in range(size):
            variance -= beta[m] * target[m]
        if not variance > LEAST_VARIANCE:
            return False

        combine_rows(W, rows, beta, size, W[a, :a])
        for b in range(uint64(a)):
            i = uint64(members[b])
            W[b, a] = w = W[a, b]
            if not (lower[i] <= w - s[i] <= upper[i] or linked[j, i]):
                return False

        K[j, j] = 1 / variance
        for m in range(size):
            u = members[rows[m]]
            K[j, u] = K[u, j] = -beta[m] / variance
            for n in range(m + 1):
                v = members[rows[n]]
                if u != v and not linked[u, v]:
                    return False
                K[u, v] = K[v, u] = K[u, v] + beta[m] * beta[n] / variance
    return True


@subroutine
def _has_guessed_signs(
    S: Array, L: Array, U: Array, linked: Array, members: Array, K: Array
) -> bool:
    """Whether each edge of the component clearly has the sign of its bound, and K is moderate."""
    wrong = False
    for j in members:
        s, lower, upper = S[j], L[j % len(L)], U[j % len(U)]
        for i in range(uint64(len(S))):
            signed = linked[j, i] & (lower[i] < upper[i]) & (i != j)
            wrong |= signed & (K[j, i] * s[i] > -LEAST_ENTRY * abs(s[i]))
        wrong |= K[j, j] * LEAST_VARIANCE > 1
    return not wrong
