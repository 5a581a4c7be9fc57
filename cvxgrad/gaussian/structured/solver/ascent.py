"""Projected gradient ascent on the duals of the latent and the joint lasso.

Each dual maximises Σ w log det(S + R/w) over the R in one or two convex sets, and its gradient is
the precision K. So an iteration inverts each matrix, where the splitting method decomposes it, at
five times the cost. With a step length t, Davis and Yin's iteration from a point s is

    R = s − t T,             where t T is the proximal map of the sparsity penalty at s
    t L = the negative part of 2R − s + t K + βI,     or 0 if there are no factors
    s moves by t (K − T + L).

Anderson's method accelerates it. The steps are short if K is ill-conditioned, and it then gives up.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from cvxgrad.convex.solver.anderson import Anderson
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.linalg import inverse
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


class Penalties(NamedTuple):
    """`kind` is "latent", "group" or "fused"."""

    kind: str
    alpha: float
    beta: float
    positive: bool


def ascend(
    S: Array,
    w: Array,
    penalties: Penalties,
    settings: Settings,
    residual: Callable[[Array, Array, int], float],
) -> bool:
    """Iterate on S (G, p, p) until `residual(T, L, iterations)` is within the tolerance, if it can.

    Points are held divided by `root`, the square root of each entry's step length.
    """
    weights, diagonal = w[:, None, None], np.eye(S.shape[1], dtype=bool)
    R = np.where(diagonal, 0.0, -weights * S)
    R *= min(penalties.alpha / (np.abs(R).max() or 1.0), 1.0)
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
                alpha, beta = (np.where(diagonal, 0.0, each / root) for each in penalties[1:3])
                anderson.forget()
            step = root * K - T
            if penalties.kind == "latent":
                L = _negative_part(R[0] + step[0] + np.diag(penalties.beta / root.diagonal()))
                step += L
            safe, error = s, np.abs(step).max() / sizes
            if error <= goal:
                if (found := residual(T / root, L / root, iteration + 1)) <= settings.tol:
                    return True
                goal = error * max(settings.tol / found / 2, 1e-3)
            if error < best / 2:
                best, progress = error, iteration
            s = anderson.next(s.ravel(), step.ravel()).reshape(S.shape)
        T = _shrunk(s, alpha, beta, penalties, diagonal)
        R = s - T
    return False


def _root_of_step(K: Array) -> Array:
    """√t (p, p): the step is 2 over the curvature, in units where K has at most a unit diagonal."""
    d = K.diagonal(axis1=1, axis2=2).max(axis=0) ** -0.5
    scaled, v = K * np.outer(d, d), np.cos(np.arange(len(d)))[None, :, None]
    for _ in range(POWER_STEPS):
        v = scaled @ (v / np.linalg.norm(v, axis=1, keepdims=True))
    return np.outer(d, d) * np.sqrt(2) / np.linalg.norm(v, axis=1).max()


def _shrunk(s: Array, alpha: Array, beta: Array, penalties: Penalties, diagonal: Array) -> Array:
    """The proximal map of the penalties on the entries, which spare the diagonal."""
    if penalties.kind == "fused":
        from cvxgrad.gaussian.structured.solver.fusion import fuse

        s = fuse(s.reshape(len(s), -1), beta.ravel()).reshape(s.shape)
    T = s - np.maximum(s if penalties.positive else np.minimum(s, alpha), -alpha)
    T[:, diagonal] = s[:, diagonal]
    if penalties.kind == "group":
        lengths = np.sqrt(np.einsum("gij,gij->ij", T, T))
        T *= 1 - beta / np.maximum(lengths, beta + np.finfo(float).tiny)
    return T


def _negative_part(A: Array) -> Array:
    values, vectors = eigh(A, subset_by_value=(-np.inf, 0.0), driver="evr", check_finite=False)
    factors = vectors * np.sqrt(-values)
    return factors @ factors.T
