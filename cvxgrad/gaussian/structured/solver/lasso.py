"""The latent and the joint lasso, by projected gradient ascent on their duals.

Each dual maximises Σ w log det(S + R/w) over the R in one or two convex sets, and its gradient is
the precision K. So an iteration inverts each matrix, where the splitting method decomposes it, at
five times the cost. With a step length t, Davis and Yin's iteration from a point s is

    R = s − t T,             where t T is the proximal map of the sparsity penalty at s
    t L = the negative part of 2R − s + t K + βI,     or 0 if there are no factors
    s moves by t (K − T + L).

Anderson's method accelerates it. The steps are short if K is ill-conditioned, and it then gives way
to the general splitting method, which conditioning slows less.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import eigh

from cvxgrad.convex.solver.anderson import Anderson
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.linalg import inverse, scaled
from cvxgrad.gaussian.structured import check
from cvxgrad.gaussian.structured.problem import Lasso, Point
from cvxgrad.util.aliases import Array

MAX_ITERATIONS = 1000
# It gives up when so many iterations have not halved the step.
PATIENCE = 50

# The step length is revised after this many iterations, and then at intervals that grow so.
FIRST_REVISION, REVISION_GROWTH = 3, 1.7
# The longest stable step is 2 over the largest curvature, which this many power steps estimate.
POWER_STEPS = 12

# The first check is made when K − T + L is this share of the tolerance.
FIRST_GOAL = 0.1

# An entry or an eigenvalue below this share of the tolerance is within the solver's error.
FAINT = 0.1


def ascend(problem: Lasso, settings: Settings) -> Point | None:
    """A certified answer, or None if K is too ill-conditioned.

    Points are held divided by `root`, the square root of each entry's step length.
    """
    S, weights = problem.S, problem.w[:, None, None]
    diagonal, is_latent = np.eye(S.shape[1], dtype=bool), problem.kind == "latent"
    R = np.where(diagonal, 0.0, -weights * S)
    R *= min(problem.alpha / (np.abs(R).max() or 1.0), 1.0)
    root, T, L = np.ones(S.shape[1:]), np.zeros(S.shape), np.zeros(S.shape[1:])
    s, anderson = R, Anderson(S.size)
    safe, revision, goal, best, progress = None, 0, FIRST_GOAL * settings.tol, np.inf, 0
    for iteration in range(settings.max_iter or MAX_ITERATIONS):
        if iteration - progress > PATIENCE:
            break
        inverses = [inverse(W) for W in S + R * (root / weights)]
        if any(each is None for each in inverses):
            if safe is None:
                break
            anderson.forget()
            s = (s + safe) / 2
        else:
            K = np.array(inverses)
            if iteration >= revision:
                revision = int(REVISION_GROWTH * revision) + FIRST_REVISION
                change = _root_of_step(K / np.sqrt(weights)) / root
                root, R, T = root * change, R / change, T * change
                s, sizes = R + T, (root * K).diagonal(axis1=1, axis2=2).min()
                alpha, beta = (
                    np.where(diagonal, 0.0, each / root) for each in (problem.alpha, problem.beta)
                )
                anderson.forget()
            step = root * K - T
            if is_latent:
                L = _negative_part(R[0] + step[0] + np.diag(problem.beta / root.diagonal()))
                step += L
            safe, error = s, np.abs(step).max() / sizes
            if error <= goal:
                X = (np.array([T[0], L]) if is_latent else T) / root
                if certificate := check.lasso(problem, X, settings.tol):
                    return Point(X, iteration + 1, certificate)
                worst = max(row.residual for row in certificate.rows)
                goal = error * max(settings.tol / worst / 2, 1e-3)
            if error < best / 2:
                best, progress = error, iteration
            s = anderson.next(s.ravel(), step.ravel()).reshape(S.shape)
        T = _shrunk(s, alpha, beta, problem, diagonal)
        R = s - T
    return None


def _root_of_step(K: Array) -> Array:
    """√t (p, p): the step is 2 over the curvature, in units where K has at most a unit diagonal."""
    d = K.diagonal(axis1=1, axis2=2).max(axis=0) ** -0.5
    unit, v = K * np.outer(d, d), np.cos(np.arange(len(d)))[None, :, None]
    for _ in range(POWER_STEPS):
        v = unit @ (v / np.linalg.norm(v, axis=1, keepdims=True))
    return np.outer(d, d) * np.sqrt(2) / np.linalg.norm(v, axis=1).max()


def _shrunk(s: Array, alpha: Array, beta: Array, problem: Lasso, diagonal: Array) -> Array:
    """The proximal map of the penalties on the entries, which spare the diagonal."""
    if problem.kind == "fused":
        from cvxgrad.gaussian.structured.solver.fusion import fuse

        s = fuse(s.reshape(len(s), -1), beta.ravel()).reshape(s.shape)
    T = s - np.maximum(s if problem.positive else np.minimum(s, alpha), -alpha)
    T[:, diagonal] = s[:, diagonal]
    if problem.kind == "group":
        lengths = np.sqrt(np.einsum("gij,gij->ij", T, T))
        T *= 1 - beta / np.maximum(lengths, beta + np.finfo(float).tiny)
    return T


def _negative_part(A: Array) -> Array:
    values, vectors = eigh(A, subset_by_value=(-np.inf, 0.0), driver="evr", check_finite=False)
    B = vectors * np.sqrt(-values)
    return B @ B.T


@np.errstate(all="ignore")
def split(
    problem: Lasso, primal: Any, variables: Sequence[str], start: Point | None, settings: Settings
) -> Point:
    """By the splitting method on the CVXPY problem `primal`, whose `variables` make a `Point`."""
    from cvxgrad.convex.decomposition import decompose
    from cvxgrad.convex.solver import splitting

    terms = decompose(primal)
    x = None if start is None else terms.pack(dict(zip(variables, start.X, strict=True)))
    for answer, _ in splitting.attempts(terms, settings, x):
        values = terms.unpack(answer.x)
        X = _rounded(problem, [values[name] for name in variables], FAINT * settings.tol)
        if certificate := check.lasso(problem, X, settings.tol):
            break
    return Point(X, answer.iterations, certificate)


def _rounded(problem: Lasso, X: list[Array], faint: float) -> Array:
    """With exact zeros, ties and rank."""
    if problem.kind == "latent":
        B = factors(X[0], X[1], faint)
        return np.array([_without_faint(X[0], faint, problem.positive), B @ B.T])
    K = np.array([_without_faint(each, faint, problem.positive) for each in X])
    if problem.kind == "fused":
        # A zero spreads to the entries that tie with it, on either side.
        for g, h in [*pairwise(range(len(K))), *pairwise(reversed(range(len(K))))]:
            tied = np.abs(scaled(K[h] - K[g], np.abs(K[h].diagonal()) ** -0.5)) < faint
            K[h] = np.where(tied & (K[h] != 0), K[g], K[h])
    return K


def _without_faint(K: Array, faint: float, positive: bool) -> Array:
    """Without the partial correlations below `faint`, or of the wrong sign."""
    partial = -scaled(K, np.abs(K.diagonal()) ** -0.5)
    kept = (partial if positive else np.abs(partial)) >= faint
    return np.where(kept | np.eye(len(K), dtype=bool), K, 0.0)


def factors(T: Array, L: Array, faint: float) -> Array:
    """B (p, rank) with L = BBᵀ, leaving out eigenvalues below `faint` of T's diagonal."""
    root = np.sqrt(np.abs(T.diagonal()))
    values, vectors = np.linalg.eigh(scaled(L, 1 / root))
    return root[:, None] * vectors[:, values > faint] * np.sqrt(values[values > faint])
