"""Choosing the last digits of a large K, so that their errors cancel in K⁻¹.

Doubles near 1e10 are 2e-6 apart, and rounding one entry by δ moves W by δ times a product of two
of its columns. Those columns are nearly dependent whenever K is large, so other entries can make
up for it. The entries take a Newton step one at a time, from the largest, and each allows for how
those before it were rounded. This is Babai's nearest-plane rule for the lattice of doubles.
"""

import numpy as np
from scipy.linalg import blas

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import edges_of, inverse
from cvxgrad.gaussian.refinement import EPS, refined_inverse
from cvxgrad.gaussian.solver.edge_newton import make_definite
from cvxgrad.gaussian.solver.edge_step import bounded_step, coordinates
from cvxgrad.gaussian.solver.progress import accuracy_needed
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky

# Of more edges than this, even samples take turns.
MAX_EDGES = 1_500

# Added to the Hessian, whose entries are at most 2, to keep the steps as small as the errors.
RIDGE = 1e-9

MAX_ROUNDS = 8


def well_rounded(
    S: Array, bounds: Bounds, K: Array, tol: float, units: Array | None = None
) -> Array:
    """K, or a matrix with its signs whose exact inverse is nearer the optimality conditions.

    With `units`, the digits that count are those of `scaled(K, units)`.
    """
    units = np.ones(len(K)) if units is None else units
    make_definite(K)  # Rounding alone can cost a very large K its definiteness.
    if EPS * np.linalg.norm(K) < tol / 3:  # Errors that add up at random would not matter.
        return K
    best, least = K, np.inf
    for turn in range(MAX_ROUNDS):
        if (W := inverse(K)) is None:
            break
        W = refined_inverse(K, W, units)
        gradient = _gradient(S, bounds, K, W)
        error = np.abs(gradient).max()
        stalled = error > least / 2
        if error < least:
            best, least = K, error
        if least <= (tol if stalled else accuracy_needed(K, tol)):
            break
        lacks_edge = turn > 0 and K.flat[np.abs(gradient).argmax()] == 0
        if lacks_edge and np.count_nonzero(K) <= MAX_EDGES:
            K = _with_new_edges(S, bounds, K, W)
        else:
            K = _rounded_step(K, W, gradient, units, turn)
    return best


def _gradient(S: Array, bounds: Bounds, K: Array, W: Array) -> Array:
    """W, less the nearest matrix that is optimal for the signs of K."""
    lower, upper = bounds.full()
    G = W - S
    return G - np.clip(G, np.where(K > 0, upper, lower), np.where(K < 0, lower, upper))


def _with_new_edges(S: Array, bounds: Bounds, K: Array, W: Array) -> Array:
    """K after a step that may add the edges which Newton's method could not see for rounding."""
    at, K = coordinates(S, bounds, K, W).allowed(), K.copy()
    K[at.i, at.j] = K[at.j, at.i] = K[at.i, at.j] + at.entries(bounded_step(W, at), len(K))
    return K


def _rounded_step(K: Array, W: Array, gradient: Array, units: Array, turn: int) -> Array:
    """K after a Newton step on its nonzero entries. None of them changes sign."""
    i, j = edges_of(np.triu(K))
    stride, diagonal = len(i) // MAX_EDGES + 1, np.arange(len(K))
    i, j = (np.append(diagonal, ends[turn % stride :: stride]) for ends in (i, j))
    order = np.abs(K[i, j]).argsort()
    i, j = i[order], j[order]
    H = W[np.ix_(i, i)] * W[np.ix_(j, j)] + W[np.ix_(i, j)] * W[np.ix_(j, i)]
    if (factor := cholesky(H + RIDGE * np.eye(len(H)))) is None:
        return K
    factor *= np.where(i == j, 0.5, 1.0)[:, None]  # A diagonal entry occurs once, an edge twice.
    target = blas.dtrsv(factor, gradient[i, j] * np.where(i == j, 0.5, 1.0), lower=True)
    old, unit = K[i, j], units[i] * units[j]
    new, change = old.copy(), np.zeros(len(old))
    for e in reversed(range(len(old))):
        moved = old[e] + (target[e] - factor[e:, e] @ change[e:]) / factor[e, e]
        new[e] = moved if moved * old[e] > 0 else old[e]
        change[e] = (new[e] * unit[e] - old[e] * unit[e]) / unit[e]
    K = K.copy()
    K[i, j] = K[j, i] = new
    return K
