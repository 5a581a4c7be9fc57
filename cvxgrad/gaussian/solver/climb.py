"""Which method solves a problem that is known to have a maximum, and when it hands over."""

from collections.abc import Iterator

import numpy as np

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import is_definite
from cvxgrad.gaussian.refinement import is_delicate
from cvxgrad.gaussian.solver import starts
from cvxgrad.gaussian.solver.curvature import MAX_UNCOMPILED, SPARSE_DEGREE, is_factorizable
from cvxgrad.gaussian.solver.edge_newton import (
    corrected_inverses,
    make_definite,
    newton,
    with_matched_variances,
)
from cvxgrad.gaussian.solver.opening import Opening, margin_bound, swept_opening
from cvxgrad.gaussian.solver.plain_steps import MAX_PLAIN, plain_steps
from cvxgrad.gaussian.solver.progress import Progress
from cvxgrad.gaussian.solver.projection import is_narrow, project
from cvxgrad.util.aliases import Array

# On a sparse graph, sweeps hand over to Newton's method once they seem to need more than this many
# more, which is about what its steps cost. If it then fails, they get the second number.
PATIENCE = 150
LAST_PATIENCE = 1_000

# With edges on this share of the pairs, Newton's method is slow unless the problem is small.
DENSE = 1 / 6

# Below the last ridge the Hessian, whose condition is the square of K's, is lost in rounding.
RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
ROUGH = Settings(tol=1e-2)

# With no maximum, the bound on the margin falls as the ridge does. If it falls by less than this
# factor, it is levelling off, and a smaller ridge may yet find a W.
FALLING = 5

# If a ridge takes more sweeps than this, Newton's method is the quicker from the last fit.
BRIEF = Settings(ROUGH.tol, max_iter=1_500)


def climb(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool
) -> Progress:
    """The best K that was reached from `start`, which may be any symmetric matrix.

    Projected steps are quickest where most pairs are edges, and sweeps on other large problems.
    Newton's method is not slowed by correlations near 1, and sweeps lose fewer digits on dense
    graphs, so each finishes what the other cannot.
    """
    if start is not None:
        start = starts.allowed_precision(start, S, bounds)
    may_project = len(S) > MAX_PLAIN and is_narrow(bounds, compiled)
    W = _simple_opening(S, bounds, start) if may_project else None
    if W is None or (first := project(S, bounds, W, settings, compiled)) is None:
        del W
        return _sweeps_and_newton(S, bounds, start, settings, compiled)
    if _is_over(first, settings):
        return first
    return _sweeps_and_newton(S, bounds, first.K, _left(settings, first), compiled).after(first)


def _sweeps_and_newton(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, compiled: bool
) -> Progress:
    swept = _sweeps(S, bounds, start, settings, PATIENCE) if compiled else None
    if swept is None:
        progress = _newton(S, bounds, start, settings)
    elif _is_over(swept, settings):
        return swept
    elif _is_beyond_newton(swept):
        make_definite(swept.K)
        return swept
    else:
        guess = with_matched_variances(S, bounds, swept.K)
        progress = newton(S, bounds, guess, settings).after(swept)
    if _is_over(progress, settings):
        return progress
    last = _sweeps(S, bounds, progress.K, settings, LAST_PATIENCE)
    return last.after(progress) if last and last.converged else progress


def _newton(S: Array, bounds: Bounds, start: Array | None, settings: Settings) -> Progress:
    """Newton's method, with plain steps for as long as they climb."""
    may_be_plain = len(S) <= MAX_PLAIN and (start is None or bounds.is_cone)
    if not (may_be_plain and (plain := plain_steps(S, bounds, start, settings))):
        guess = starts.first_precision(S, bounds) if start is None else start
        return newton(S, bounds, guess, settings)
    if _is_over(plain, settings):
        return plain
    end = newton(S, bounds, plain.K, _left(settings, plain)).after(plain)
    return end._replace(values=plain.values + end.values[1:])


def dual_guesses(S: Array, bounds: Bounds, K: Array, W: Array, tol: float) -> Iterator[Array]:
    """Better dual points than W = K⁻¹ moved into its bounds, the cheapest first.

    Exact sweeps keep digits that are lost in inverting a large K.
    """
    corrected = iter(()) if _is_dense(K) else corrected_inverses(S, bounds, K, W)
    if _is_sparse(K):
        yield from corrected
    from cvxgrad.gaussian.solver.ascent import ascend

    K = starts.allowed_precision(K, S, bounds)
    if (swept := _opening(S, bounds, K).W) is not None:
        ascend(S, bounds, swept, K, Settings(tol), patience=PATIENCE, exact=True)
        yield swept
    yield from corrected


def _is_over(progress: Progress, settings: Settings) -> bool:
    return progress.converged or progress.iterations >= (settings.max_iter or np.inf)


def _left(settings: Settings, progress: Progress) -> Settings:
    return Settings(settings.tol, settings.max_iter and settings.max_iter - progress.iterations)


def _is_sparse(K: Array) -> bool:
    return int(np.count_nonzero(K)) <= max(MAX_UNCOMPILED**2, SPARSE_DEGREE * len(K))


def _is_dense(K: Array) -> bool:
    return int(np.count_nonzero(K)) > max(MAX_UNCOMPILED**2, DENSE * K.size)


def _is_factorizable(K: Array) -> bool:
    return is_factorizable(len(K), (int(np.count_nonzero(K)) + len(K)) // 2)


def _is_beyond_newton(swept: Progress) -> bool:
    """Whether K is too large, on too many edges, for Newton's method to finish these sweeps."""
    K = swept.K
    if not is_delicate(K):
        return False
    if not swept.iterations:  # No W has a margin.
        return not _is_sparse(K)
    return _is_dense(K) and not _is_factorizable(K)


def _sweeps(
    S: Array, bounds: Bounds, start: Array | None, settings: Settings, patience: int
) -> Progress | None:
    """Block ascent from a feasible W, and again with exact steps if only they can finish."""
    from cvxgrad.gaussian.solver.ascent import ascend

    for exact in (False, True):
        W, nearest = _opening(S, bounds, start)
        if W is None:
            return None if nearest is None else Progress(nearest, 0, False)
        end = ascend(S, bounds, W, start, settings, patience=patience, exact=exact)
        if end and (exact or _is_over(end, settings) or not _is_dense(end.K)):
            return end
        del W, end
    return None


def _simple_opening(S: Array, bounds: Bounds, start: Array | None) -> Array | None:
    """A feasible W that takes no search: near the inverse of `start` if possible."""
    W = None if start is None else starts.covariance_near(start, S, bounds)
    return starts.feasible_covariance(S, bounds) if W is None else W


def _opening(S: Array, bounds: Bounds, start: Array | None) -> Opening:
    """Where sweeps start."""
    W = _simple_opening(S, bounds, start)
    return completion(S, bounds, RIDGES[-1], compiled=True) if W is None else Opening(W)


def completion(S: Array, bounds: Bounds, margin: float, *, compiled: bool) -> Opening:
    """For a singular S, a definite W within the bounds, or else a definite K that is very large.

    The problem for S + ridge I is always feasible. The ridge shrinks until the fit is definite
    without it. If it never is, K grows along a direction in which the likelihood is unbounded,
    and the search ends once K rules out the `margin`. If `compiled`, sweeps are used for as
    long as they are quick.
    """
    if compiled and (found := swept_opening(S, bounds, margin)):
        return found
    K, bound = None, np.inf
    for ridge in RIDGES:
        problem, swept = _with_ridge(S, bounds, ridge), None
        if compiled and K is not None and _is_factorizable(K):
            swept = _sweeps(*problem, K, BRIEF, LAST_PATIENCE)
            compiled = swept is not None and swept.converged
        K = (swept if swept and compiled else climb(*problem, K, ROUGH, compiled)).K
        W = starts.covariance_near(K / (1 + ridge), S, bounds)
        if W is not None and is_definite(W):
            return Opening(W)
        make_definite(K)
        earlier, bound = bound, margin_bound(S, bounds, K)
        if bound < min(margin, earlier / FALLING):
            break
    return Opening(None, K)


def _with_ridge(S: Array, bounds: Bounds, ridge: float) -> tuple[Array, Bounds]:
    """The problem for S + ridge I, rescaled to a correlation matrix."""
    shrunk = S / (1 + ridge)
    np.fill_diagonal(shrunk, 1.0)
    return shrunk, Bounds(bounds.lower / (1 + ridge), bounds.upper / (1 + ridge))
