"""The native solver of a bounded problem that has a maximum, on a dense correlation matrix."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import LARGE, among, edges_of, inverse, log_det, set_among
from cvxgrad.gaussian.solver import methods, starts
from cvxgrad.gaussian.solver.completion import complete
from cvxgrad.gaussian.solver.curvature import MAX_UNCOMPILED
from cvxgrad.gaussian.solver.progress import Progress
from cvxgrad.util.aliases import Array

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
    compiled: bool | None = None,
) -> Solution:
    """The maximum, with no certificate and no test that it exists.

    `start` is any earlier K. `compiled` forces or forbids starting with the compiled sweeps.
    """
    K, _, converged, _ = maximize(np.ascontiguousarray(S), bounds, start, Settings(tol), compiled)
    return Solution(K, log_det(K) - float(np.vdot(S, K)) - bounds.penalty(K), converged)


def maximize(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool | None = None
) -> Progress:
    """Split the problem into independent blocks, and solve each."""
    p, settings = len(S), Settings(MARGIN * settings.tol, settings.max_iter)
    compiled = p > MAX_UNCOMPILED if compiled is None else compiled
    parts = _split(bounds.exclude_zero(S)) if compiled else [np.arange(p)]
    if parts and len(parts[0]) == p:
        return _solve_block(S, bounds, start, settings, compiled)
    K, iterations, converged = np.eye(p), 1, True
    for part in parts:
        guess = None if start is None else among(start, part)
        end = _solve_block(among(S, part), bounds.among(part), guess, settings, compiled)
        set_among(K, part, end.K)
        iterations, converged = max(iterations, end.iterations), converged and end.converged
    return Progress(K, iterations, converged)


def _split(linked: Array) -> list[Array]:
    """The blocks of the graph with this mask, without the single columns."""
    from cvxgrad.gaussian.components import blocks, components

    if len(linked) > 1 and linked[0, 1:].all():  # This spares listing all p² pairs.
        return [np.arange(len(linked))]
    labels = components(len(linked), *edges_of(linked))
    return blocks(labels, np.bincount(labels)[labels] > 1)


def _solve_block(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool
) -> Progress:
    """Sweeps need a feasible W. Where S is singular and must be matched, that takes a search.

    On a stated tree they can be slow, and there is a closed form.
    """
    if compiled and not bounds.is_uniform and (K := _tree_fit(S, bounds)) is not None:
        return Progress(K, 1, True)
    may_be_tight = compiled and not bounds.is_penalty and starts.open_signs(bounds) is None
    if may_be_tight and starts.first_covariance(S, bounds, start) is None:
        start, _ = complete(S, bounds)
    return methods.maximize(S, bounds, start, settings, compiled)


def _tree_fit(S: Array, bounds: Bounds) -> Array | None:
    """The closed form, if this connected block is a tree and its other pairs keep their bounds."""
    linked = bounds.exclude_zero(S)
    np.fill_diagonal(linked, False)
    if np.count_nonzero(linked) != 2 * (len(S) - 1):
        return None
    r = bounds.clipped(np.zeros(S.shape), S) * linked
    if np.abs(r).max() > 1 - 1 / LARGE or (W := inverse(K := starts.forest_precision(r))) is None:
        return None
    W -= S
    lower, upper = bounds.at()
    outside = ((lower > W) | (upper < W)) & ~linked
    np.fill_diagonal(outside, False)
    return None if outside.any() else K
