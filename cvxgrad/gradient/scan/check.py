"""The certificate of Sei's model for many triplets at once, where the domain does not bind.

The objective is a concave mean of log-determinants, less mean ‖g‖²/2, which is a quadratic form in
the weights with some matrix Γ. So if r is its gradient at a point, no weights gain more than
rᵀΓ⁻¹r/2 on that point. This is the duality gap for Zᵢ = G(xᵢ)⁻¹, with uᵢ moved from g(xᵢ) just far
enough for Stein's identity to hold. It is computed from the rows and the answer alone.
"""

import math

import numpy as np

from cvxgrad.gradient.domain import MARGIN
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.terms.profiles import ARCTAN_BEND, PROFILES
from cvxgrad.gradient.terms.three_way import TETRAHEDRON
from cvxgrad.util.aliases import Array

OUTER = np.einsum("rj,rk->jkr", TETRAHEDRON, TETRAHEDRON).reshape(9, 4)
# The entries of K and θ as weights: an entry off the diagonal appears twice in K.
WEIGHT_OF = np.eye(7)[[0, 1, 2, 1, 3, 4, 2, 4, 5, 6]]
# The columns are standardised, so rounding moves the eigenvalues of Γ by about 1e-15.
LEAST_CURVATURE = 1e-10


def check(x: Array, K: Array, theta: Array, tol: float) -> tuple[Array, Array]:
    """The objective and the duality gap of K (T, 3, 3) and θ (T,) on the triplets x (T, 3, n).

    The gap is infinite unless the potential is convex everywhere, the gradient is within `tol` of
    0, and Γ is far enough from singular to be inverted.
    """
    count, _, n = x.shape
    convex = np.linalg.eigvalsh(K)[:, 0] - 4 * ARCTAN_BEND * np.abs(theta) >= MARGIN
    K, theta = np.where(convex[:, None, None], K, np.eye(3)), np.where(convex, theta, 0.0)
    slopes, bends = PROFILES["arctan"].derivatives(TETRAHEDRON @ x)
    log_det, rise = _log_det_part(K, theta, bends)

    # g = [K θI] y for y = (x, Σ f′(eᵀx) e), so mean ‖g‖² needs only the second moments of y.
    y = np.concatenate([x, TETRAHEDRON.T @ slopes], axis=1)
    moments = y @ y.mT / n
    gram = np.zeros((count, 10, 10))
    gram[:, :9, :9] = np.einsum("ij,tkl->tikjl", np.eye(3), moments[:, :3, :3]).reshape(-1, 9, 9)
    gram[:, 9, :9] = gram[:, :9, 9] = moments[:, 3:, :3].reshape(-1, 9)
    gram[:, 9, 9] = np.einsum("tjj->t", moments[:, 3:, 3:])
    entries = np.column_stack([K.reshape(-1, 9), theta])
    pull = np.einsum("tab,tb->ta", gram, entries)

    objective = log_det - np.vecdot(entries, pull) / 2 - 1.5 * math.log(2 * math.pi)
    r = (rise - pull) @ WEIGHT_OF
    values, vectors = np.linalg.eigh(WEIGHT_OF.T @ gram @ WEIGHT_OF)
    gap = (np.einsum("ta,tab->tb", r, vectors) ** 2 / values.clip(LEAST_CURVATURE)).sum(axis=1) / 2
    proven = convex & (values[:, 0] > LEAST_CURVATURE) & (np.abs(r).max(axis=1) <= tol)
    return objective, np.where(proven, gap, np.inf)


def _log_det_part(K: Array, theta: Array, bends: Array) -> tuple[Array, Array]:
    """mean log det G, and its (T, 10) gradient in the entries of K and in θ."""
    count, _, n = bends.shape
    B = np.tensordot(OUTER, bends, (1, 1))
    G = B * theta[:, None]
    G += K.reshape(-1, 9).T[..., None]
    L = stacked.cholesky(G.reshape(3, 3, -1))
    A = stacked.gram(stacked.inverse_factor(L)).reshape(9, count, n)
    rise = np.column_stack([A.mean(axis=2).T, np.vecdot(A, B).sum(axis=0) / n])
    return stacked.log_det(L).reshape(count, n).mean(axis=1), rise
