"""Projected gradient steps on the dual, for bounds so narrow that most pairs are edges.

A sweep then costs p⁴, and a Newton step p⁶. Here a step costs one inversion: W moves along K, the
gradient of log det W, and is clipped to its bounds. Only the few entries between their bounds
must settle, so few steps are needed. Their lengths are Barzilai and Borwein's, and the search is
that of Birgin, Martínez and Raydan, "Nonmonotone spectral projected gradient methods".
"""

import numpy as np

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import dense_inverse
from cvxgrad.gaussian.refinement import EPS
from cvxgrad.gaussian.solver.progress import Progress, accuracy_needed, longest_difference
from cvxgrad.util.aliases import Array

# With edges on a smaller share of the pairs, sweeps are the quicker.
CROWDED = 0.5

# On a complete graph, sweeps cost about this many steps, and one more for each column.
STEPS = 200

# Newton's method costs about a step for this much of the cube of the number of edges.
CUBE = 250_000

# After k steps, the entries at their bounds may yet grow by this share over k.
GROWTH = 0.7

# Fewer steps than this leave no better start than the other methods have.
FEW = 10

# A step must beat the worst of so many before it, up to the rounding of log det W.
MEMORY, ROUNDING = 10, 1e-10

# A step that fails is cut by this factor.
CUT = 3


def is_narrow(bounds: Bounds, compiled: bool) -> bool:
    """Whether enough pairs may be edges to beat the sweeps, if `compiled`, or Newton's method.

    Few partial correlations can exceed 1 / √p, so for the first most bounds must be that narrow.
    """
    narrow = bounds.upper - bounds.lower < (bounds.upper.shape[1] ** -0.5 if compiled else 1)
    return bool(np.count_nonzero(narrow) > CROWDED * narrow.size)


def _affordable(p: int, share: float, compiled: bool) -> float:
    """How many steps cost what the other method would, with edges on this share of the pairs."""
    if compiled:
        return share**3 * (STEPS + p) if share > CROWDED else 0
    return (share * p**2 / 2) ** 3 / CUBE


def project(
    S: Array, bounds: Bounds, W: Array, settings: Settings, compiled: bool
) -> Progress | None:
    """Climb from a feasible W for as long as that pays. None if it soon does not."""
    p, (lower, upper) = len(S), (S + side for side in bounds.full())
    K, value = dense_inverse(W := W.clip(lower, upper))
    if K is None:
        return None
    values, length, count = [value], 1.0, 0
    while count != settings.max_iter:
        scales = np.outer(variances := 1 / K.diagonal(), variances)
        V = np.minimum(np.maximum(W + length * scales * K, lower), upper)
        share = np.count_nonzero((lower == V) | (upper == V)) / p**2
        if count >= _affordable(p, min(1.0, share * (1 + GROWTH / (count + 1))), compiled):
            if count < FEW:
                return None
            break
        count += 1
        inverse, value = dense_inverse(V)
        if inverse is None or not value > min(values[-MEMORY:]) - ROUNDING:
            length /= CUT
            continue
        move = V - W
        length, W, K = _next_length(move, K - inverse, scales), V, inverse
        values.append(value)
        if (step := np.linalg.norm(move) / p) <= settings.tol:
            kept = _on_edges(K, W, lower, upper)
            if longest_difference(W, kept) <= accuracy_needed(K, settings.tol):
                return Progress(kept, count, True)
            if step < EPS:
                break
    return Progress(_on_edges(K, W, lower, upper), count, False)


def _on_edges(K: Array, W: Array, lower: Array, upper: Array) -> Array:
    """K with zeros, except where W is at the bound for the entry's sign."""
    return np.where(np.where(K < 0, lower, upper) == W, K, 0.0)


def _next_length(move: Array, change: Array, scales: Array) -> float:
    """The length that best maps the `change` in the gradient to the `move`, where W moved."""
    change *= move != 0
    bend, size = np.vdot(move, change), np.vdot(change, scales * change)
    return float(bend / size) if bend > 0 and size > 0 else 1.0
