"""Newton's method for Sei's model, on many triplets at once and with no regard to the domain.

The weights w are the upper triangle k of K, then θ. With B = Σ f″(eᵀx) eeᵀ and Δ the symmetric
trilinear form for which Δ(k, k, k) = det K,

    det(K + θB) = Δ(k, k, k) + 3θ Δ(k, k, B) + 3θ² Δ(k, B, B) + θ³ Δ(B, B, B).

So each row's determinant is linear in 14 features of the row, with coefficients cubic in w, and a
step costs two small matrix products.
"""

from itertools import permutations

import numpy as np

from cvxgrad.gradient.terms.profiles import PROFILES
from cvxgrad.gradient.terms.three_way import TETRAHEDRON
from cvxgrad.util.aliases import Array

# From the normal model's maximum, three or four steps do. The slow cases are on the boundary.
MAX_STEPS = 10
# A step of this decrement leaves a residual about as small, a hundredth of the check's tolerance.
LAST_DECREMENT = 1e-9

UPPER = np.triu_indices(3)
UNITS = np.zeros((6, 3, 3))  # K = Σ kₐ UNITS[a]
UNITS[range(6), UPPER[0], UPPER[1]] = UNITS[range(6), UPPER[1], UPPER[0]] = 1.0
OUTER = np.einsum("rj,rk->jkr", TETRAHEDRON, TETRAHEDRON)[UPPER]  # eeᵀ for each corner e


def _forms() -> tuple[Array, Array]:
    """Δ, (6, 6, 6); and C, (14, 7, 7, 7), for which feature f has the coefficient C[f](w, w, w)."""
    signs = np.cross(np.eye(3)[:, None], np.eye(3))
    delta = (
        np.einsum("ijk,lmn,ail,bjm,ckn->abc", signs, signs, UNITS, UNITS, UNITS, optimize=True) / 6
    )
    cubic = np.zeros((14, 7, 7, 7))
    cubic[0, :6, :6, :6] = delta
    cubic[1:7, :6, :6, 6] = 3 * delta
    cubic[7:13, :6, 6, 6] = 3 * np.eye(6)
    cubic[13, 6, 6, 6] = 1.0
    return delta, np.mean([cubic.transpose(0, *axes) for axes in permutations((1, 2, 3))], axis=0)


DELTA, CUBIC = _forms()
# Δ(·, B, B) from products of f″ at two different corners: eeᵀ has rank one, so squares drop out.
PAIRS = np.triu_indices(4, 1)
MIXED = 2 * np.einsum("abc,br,cr->ar", DELTA, OUTER[:, PAIRS[0]], OUTER[:, PAIRS[1]])


def solve(x: Array, correlations: Array) -> tuple[Array, Array]:
    """K (T, 3, 3) and θ (T,) for standardised triplets x (T, 3, n), none of them collinear.

    A triplet stops short if a step would make some row's determinant negative.
    """
    slopes, bends = PROFILES["arctan"].derivatives(TETRAHEDRON @ x)
    gram, features = _gram(x, TETRAHEDRON.T @ slopes, correlations), _features(bends)
    variances, axes = np.linalg.eigh(correlations)
    root = (axes / np.sqrt(variances)[:, None]) @ axes.mT
    weights = np.column_stack([root[:, *UPPER], np.zeros(len(x))])
    for _ in range(MAX_STEPS):
        step, decrements = _step(weights, gram, features)
        weights += step
        if decrements.max() < LAST_DECREMENT:
            break
    return np.tensordot(weights[:, :6], UNITS, 1), weights[:, 6]


def _gram(x: Array, v: Array, correlations: Array) -> Array:
    """The (T, 7, 7) matrix of mean ‖Kx + θv‖² as a quadratic form in the weights."""
    n = x.shape[2]
    gram = np.empty((len(x), 7, 7))
    gram[:, :6, :6] = np.tensordot(correlations, np.einsum("aij,bik->jkab", UNITS, UNITS), 2)
    gram[:, 6, :6] = gram[:, :6, 6] = np.einsum("tjk,ajk->ta", x @ v.mT, UNITS) / n
    gram[:, 6, 6] = np.vecdot(v, v).sum(axis=1) / n
    return gram


def _features(bends: Array) -> Array:
    """1, B, Δ(·, B, B) and Δ(B, B, B), as (T, 14, n)."""
    features = np.empty((len(bends), 14, bends.shape[2]))
    features[:, 0] = 1.0
    B = np.matmul(OUTER, bends, out=features[:, 1:7])
    minors = np.matmul(MIXED, bends[:, PAIRS[0]] * bends[:, PAIRS[1]], out=features[:, 7:13])
    np.einsum("tan,tan->tn", B, minors, out=features[:, 13])
    return features


def _step(weights: Array, gram: Array, features: Array) -> tuple[Array, Array]:
    """Newton's step (T, 7) and its decrement. Both are 0 where the objective is not concave."""
    n = features.shape[2]
    second = (weights @ CUBIC.reshape(-1, 7).T).reshape(-1, 14, 7, 7)
    first = np.einsum("tfab,tb->taf", second, weights)
    scores = first @ features  # A third of each determinant's gradient.
    determinants = weights[:, None] @ scores
    inside = determinants.min(axis=(1, 2)) > 0
    determinants[~inside] = 1.0
    inverses = np.reciprocal(determinants, out=determinants)
    scores *= inverses
    means = (features @ inverses.mT)[..., 0] / n
    gradient = 3 * np.einsum("taf,tf->ta", first, means) - np.einsum("tab,tb->ta", gram, weights)
    curvature = gram + 9 / n * (scores @ scores.mT) - 6 * np.einsum("tfab,tf->tab", second, means)
    curvature[~inside], gradient[~inside] = np.eye(7), 0.0
    step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
    return step, np.vecdot(step, gradient)
