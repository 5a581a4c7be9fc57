"""The closed form on a chordal graph: a decomposable model, or a lasso with a heavy penalty.

The guess is that the edges are the pairs whose bounds exclude Wᵢⱼ = 0, with W at the nearer bound.
On a chordal graph, that fit regresses each column on its earlier neighbours. It is optimal if the
rest of W is within its bounds and K has the signs that were guessed. See Fattahi, Zhang and
Sojoudi, "Sparse inverse covariance estimation for chordal structures".
"""

import numpy as np
from numpy import uint64

from cvxgrad.gaussian.components import Components
from cvxgrad.gaussian.solver.subsystems import PADDING, combine_rows, factorize, substitute
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel, subroutine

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
    order, starts, earlier = graph
    width, room = 0, MAX_NEIGHBOURS + PADDING
    for k in range(len(starts) - 1):
        width = max(width, starts[k + 1] - starts[k])
    near, W = np.zeros((width, room), np.uint32), np.empty((width, width))
    work, unsolved, count = np.empty((room + 3, room)), np.empty(len(starts), np.int64), 0
    for k in range(len(starts) - 1):
        members = order[starts[k] : starts[k + 1]]
        if len(members) == 1:
            K[members[0], members[0]] = 1.0
        elif not (
            _find_cliques(linked, members, earlier, near)
            and _regress(S, L, U, linked, members, earlier, near, W, work, K)
            and _has_guessed_signs(S, L, U, members, earlier, near, K)
        ):
            unsolved[count] = k
            count += 1
    return unsolved[:count]


@subroutine
def _find_cliques(linked: Array, members: Array, earlier: Array, near: Array) -> bool:
    """List in `near` the places of each member's earlier neighbours, if they are small cliques."""
    for a in range(len(members)):
        j, b = uint64(members[a]), a - 1
        if earlier[j] >= MAX_NEIGHBOURS:
            return False
        for m in range(earlier[j]):
            while not linked[j, uint64(members[b])]:
                b -= 1
            near[a, m] = b
            for n in range(m):
                if not linked[members[b], members[near[a, n]]]:
                    return False
            b -= 1
    return True


@subroutine
def _regress(
    S: Array,
    L: Array,
    U: Array,
    linked: Array,
    members: Array,
    earlier: Array,
    near: Array,
    W: Array,
    work: Array,
    K: Array,
) -> bool:
    """Fill in a component's K, unless its W leaves the bounds. `W` and `work` are scratch."""
    target, beta, pivots, F = work[0], work[1], work[2], work[3:]
    for a in range(len(members)):
        j = members[a]
        s, lower, upper = S[j], L[min(j, len(L) - 1)], U[min(j, len(U) - 1)]
        rows, size = near[a], earlier[j]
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
        inside = True
        for b in range(uint64(a)):
            i = uint64(members[b])
            W[b, a] = w = W[a, b]
            inside &= (lower[i] <= w - s[i]) & (w - s[i] <= upper[i]) | linked[j, i]
        if not inside:
            return False

        K[j, j] = 1 / variance
        for m in range(size):
            u = members[rows[m]]
            K[j, u] = K[u, j] = -beta[m] / variance
            for n in range(m + 1):
                v = members[rows[n]]
                K[u, v] = K[v, u] = K[u, v] + beta[m] * beta[n] / variance
    return True


@subroutine
def _has_guessed_signs(
    S: Array, L: Array, U: Array, members: Array, earlier: Array, near: Array, K: Array
) -> bool:
    """Whether each edge of the component clearly has the sign of its bound, and K is moderate."""
    for a in range(len(members)):
        j = members[a]
        s, lower, upper = S[j], L[min(j, len(L) - 1)], U[min(j, len(U) - 1)]
        for m in range(earlier[j]):
            i = members[near[a, m]]
            if lower[i] < upper[i] and K[j, i] * s[i] > -LEAST_ENTRY * abs(s[i]):
                return False
        if K[j, j] * LEAST_VARIANCE > 1:
            return False
    return True
