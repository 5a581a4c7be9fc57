"""The native solver of the bounded problem."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.existence import require_maximum
from cvxgrad.gaussian.linalg import among, blocks, log_det
from cvxgrad.gaussian.methods.climb import PATIENCE, climb
from cvxgrad.gaussian.methods.progress import Progress
from cvxgrad.gaussian.methods.rounding import well_rounded
from cvxgrad.gaussian.methods.starts import feasible_covariance, forest_solution
from cvxgrad.gaussian.refinement import is_delicate
from cvxgrad.solvers import Settings

# The solvers aim this far inside the certificate's tolerance, which they only estimate.
MARGIN = 0.3

# Above this many columns, sweeps solve a forest in less time than verifying its closed form takes.
MOST_FOREST = 300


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
    diagonal, and each block is solved alone.
    """
    settings = Settings(MARGIN * settings.tol, settings.max_iter)
    parts = blocks(len(S), lambda: bounds.exclude_zero(S))
    if len(parts) == 1:
        return _block(S, bounds, start, settings, compiled)
    K, iterations, converged = np.zeros(S.shape), 0, True
    for part in parts:
        guess = None if start is None else among(start, part)
        end = _block(among(S, part), bounds.among(part), guess, settings, compiled=True)
        i, j = np.divmod(np.flatnonzero(end.K != 0), len(part))
        K[part[i], part[j]] = end.K[i, j]
        iterations, converged = max(iterations, end.iterations), converged and end.converged
    return Progress(K, iterations, converged)


def swept_covariance(S: Array, bounds: Bounds, K: Array, tol: float) -> Array | None:
    """The dual solution by exact sweeps, which keep digits that are lost in inverting K."""
    from cvxgrad.gaussian.methods.ascent import ascend

    if (W := feasible_covariance(S, bounds)) is not None:
        ascend(S, bounds, W, K, Settings(tol), patience=PATIENCE, exact=True)
    return W


def _block(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool | None
) -> Progress:
    if len(S) <= MOST_FOREST and (K := forest_solution(S, bounds, settings.tol)) is not None:
        return Progress(K, 1, True)
    end = climb(S, bounds, start, settings, compiled)
    if is_delicate(end.K) and end.iterations != settings.max_iter:
        return end._replace(K=well_rounded(S, bounds, end.K, settings.tol))
    return end
