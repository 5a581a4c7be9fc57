"""Where the solvers start: a feasible W for the dual, and an allowed K for the primal.

S is a correlation matrix throughout.
"""

import numpy as np

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import SINGULAR, edges_of, inverse, is_definite, off_diagonal
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky

# A W is a poor start if it may leave a column less than this share of its variance.
LEAST_VARIANCE = 0.03


def shrinkage(S: Array, bounds: Bounds) -> float:
    """The largest t ≤ 1 for which (1 − t) S + t I is within the bounds."""
    entries = off_diagonal(S)
    if bounds.is_uniform:
        size = np.array([entries.max(), -entries.min()])
        room = np.array([-bounds.lower[0, 0], bounds.upper[0, 0]])
    else:
        size = np.abs(entries)
        room = np.where(entries > 0, -off_diagonal(bounds.lower), off_diagonal(bounds.upper))
    tight = room < size
    return float((room[tight] / size[tight]).min(initial=1.0))


def open_signs(bounds: Bounds) -> Array | None:
    """Signs d for which no dᵢ dⱼ Wᵢⱼ is bounded above, as in a signed MTP2 model, or None."""
    if bounds.is_uniform:
        return np.ones(bounds.upper.size) if bounds.upper[0, 0] == np.inf else None
    signs = np.where(bounds.upper[0] == np.inf, 1.0, -1.0)
    signs[0] = 1.0
    return signs if (off_diagonal(bounds.flipped(signs).upper) == np.inf).all() else None


def first_covariance(S: Array, bounds: Bounds, start: Array | None) -> Array | None:
    """A positive definite W within the bounds: near the inverse of `start`, or of a simple kind."""
    if start is not None and (W := covariance_near(start, S, bounds)) is not None:
        return W
    signs = open_signs(bounds)
    if signs is not None and (W := _toward_equal_correlations(S, bounds, signs)) is not None:
        return W
    W = bounds.clipped(np.zeros(S.shape), S)
    if np.abs(W).sum(axis=1).max() < 2 - LEAST_VARIANCE:
        return W  # Its diagonal dominates.
    t = shrinkage(S, bounds)
    if t < SINGULAR**0.5 and not is_definite(S):
        return None
    W = (1 - t) * S
    np.fill_diagonal(W, 1.0)
    return W


def _toward_equal_correlations(S: Array, bounds: Bounds, signs: Array) -> Array | None:
    """S, moved toward the matrix whose correlations all equal the largest lower bound."""
    if bounds.is_uniform:
        level = off_diagonal(S).max() + bounds.lower[0, 0]
    else:
        level = off_diagonal(S * np.outer(signs, signs) + bounds.flipped(signs).lower).max()
    for t in (0.1, 1.0):  # The whole way is needed only if S is indefinite.
        W = np.outer(t * max(level, 0.0) * signs, signs)
        W += (1 - t) * S
        np.fill_diagonal(W, 1.0)
        if cholesky(W) is not None:
            return W
    return None


def covariance_near(K: Array, S: Array, bounds: Bounds) -> Array | None:
    """K⁻¹ moved into the bounds, if it is still positive definite there."""
    W = inverse(K)
    if W is None:
        return None
    W = bounds.clipped(W, S)
    return None if cholesky(W) is None else W


def allowed_precision(K: Array, S: Array, bounds: Bounds) -> Array:
    """K without its entries of a forbidden sign. It may no longer be positive definite."""
    i, j = edges_of(K)
    forbidden = np.isinf(np.where(K[i, j] < 0, *bounds.at(i, j)))
    return without(K, i[forbidden], j[forbidden], S)


def without(K: Array, i: Array, j: Array, S: Array) -> Array:
    """K without these entries. Its diagonal makes up for them, so that KS keeps its diagonal."""
    kept = K.copy()
    kept[i, j] = 0.0
    kept.ravel()[:: len(K) + 1] += np.bincount(i, K[i, j] * S[i, j], len(K))
    return kept


def first_precision(S: Array, bounds: Bounds) -> Array:
    """The fit of the forest that joins each column to its nearest, as far as the bounds demand.

    It has the right size however near 1 the correlations are.
    """
    p = len(S)
    nearest = bounds.clipped(np.zeros((p, p)), S)
    np.fill_diagonal(nearest, 0.0)
    closest = np.zeros((p, p), dtype=bool)
    closest[np.arange(p), np.abs(nearest).argmax(axis=1)] = True
    return forest_precision(nearest.clip(SINGULAR - 1, 1 - SINGULAR) * (closest | closest.T))


def forest_precision(r: Array) -> Array:
    """The K whose inverse has a unit diagonal, and is r (p, p) on the edges of r's forest."""
    K = -r / (1 - r * r)
    np.fill_diagonal(K, 1 - (K * r).sum(axis=1))
    return K
