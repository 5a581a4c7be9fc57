"""The native solver of the bounded problem."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.existence import require_maximum
from cvxgrad.gaussian.linalg import among, log_det, set_among
from cvxgrad.gaussian.refinement import is_delicate
from cvxgrad.gaussian.solver.climb import climb
from cvxgrad.gaussian.solver.curvature import MAX_UNCOMPILED
from cvxgrad.gaussian.solver.progress import Progress
from cvxgrad.gaussian.solver.rounding import well_rounded
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.strips import by_strips

# The solvers aim this far inside the certificate's tolerance, which they only estimate.
MARGIN = 0.3


@dataclass(frozen=True, eq=False)
class Solution:
    """K with exact zeros, its objective, and whether the solver thinks it optimal."""

    precision: Array
    objective: float
    converged: bool


def solve(
    S: Array,
    bounds: Bounds,
    start: Array | None = None,
    tol: float = DEFAULT_TOL,
    names: Sequence[Name] | None = None,
    compiled: bool | None = None,
) -> Solution:
    """Solve the bounded problem on a correlation matrix, with no certificate.

    `start` is any earlier K. `compiled` forces or forbids starting with the compiled sweeps.
    Raises NoMLEError.
    """
    require_maximum(S, bounds, range(len(S)) if names is None else names)
    K, _, converged, _ = maximize(np.ascontiguousarray(S), bounds, start, Settings(tol), compiled)
    return Solution(K, log_det(K) - float(np.vdot(S, K)) - bounds.penalty(K), converged)


def maximize(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool | None = None
) -> Progress:
    """Solve a problem that has a maximum.

    Where Wᵢⱼ = 0 is within the bounds for all pairs across two sets of columns, K is block
    diagonal, and each block is solved alone: in closed form if it has one.
    """
    p, settings = len(S), Settings(MARGIN * settings.tol, settings.max_iter)
    if not (p > MAX_UNCOMPILED if compiled is None else compiled):
        return _block(S, bounds, start, settings, compiled=False)
    from cvxgrad.gaussian.components import components
    from cvxgrad.gaussian.solver.chordal import MAX_NEIGHBOURS, solve_chordal

    K, linked = by_strips(p, lambda rows: np.zeros(S[rows].shape)), bounds.exclude_zero(S)
    graph = components(linked)
    unsolved: Sequence[int] = range(len(graph.starts) - 1)
    if np.count_nonzero(linked) <= MAX_NEIGHBOURS * p:  # Dense problems need not compile this.
        unsolved = solve_chordal(S, bounds.lower, bounds.upper, linked, graph, K).tolist()
    parts = graph.blocks(unsolved) if unsolved else []
    if parts and len(parts[0]) == p:
        del K, linked
        return _block(S, bounds, start, settings, compiled=True)
    iterations, converged = 1, True
    for part in parts:
        guess = None if start is None else among(start, part)
        end = _block(among(S, part), bounds.among(part), guess, settings, compiled=True)
        set_among(K, part, end.K)
        iterations, converged = max(iterations, end.iterations), converged and end.converged
    return Progress(K, iterations, converged)


def _block(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool
) -> Progress:
    end = climb(S, bounds, start, settings, compiled)
    if is_delicate(end.K) and end.iterations != settings.max_iter:
        return end._replace(K=well_rounded(S, bounds, end.K, settings.tol))
    return end
