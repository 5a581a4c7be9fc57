"""A few linear constraints or l1 terms on the bounded problem, at the price of a few plain fits.

For multipliers y of the user's rows z = Aθ + b, the Lagrangian is the plain problem with S + T in
place of S, where tr(TK) = (c + Aᵀy)ᵀθ. Its maximum is convex in y, with gradient −z. A quasi-Newton
method minimises that over the box in which y lies.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear

from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.terms import Answer, Decomposition
from cvxgrad.errors import NotCertifiedError
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse, is_definite, scaled
from cvxgrad.gaussian.solver import native
from cvxgrad.gaussian.terms import as_matrix, entry_count
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import ridged_cholesky

# With more rows or more fits than these, operator splitting is the quicker.
MAX_ROWS, MAX_FITS = 20, 40

# The plain fits, and the rows at the end, are this much more accurate than the certificate asks.
FIT_MARGIN, ROW_MARGIN = 0.01, 0.1

MAX_HALVINGS = 20


def suits(own: Decomposition) -> bool:
    """Whether the terms are few, piecewise linear, and have no variables of their own."""
    terms = own.terms
    are_few = 0 < sum(term.b.size for term in terms) <= MAX_ROWS
    return are_few and own.size == entry_count(own) and all(t.atom.interval() for t in terms)


def solve(
    own: Decomposition, S: Array, bounds: Bounds, K: Array | None, settings: Settings
) -> Answer:
    """The last point, for the check to judge. The plain problem must have a maximum."""
    terms, columns = own.terms, own.slots[0].columns
    A = sparse.vstack([term.A.tocsr() for term in terms], format="csr")
    b, theta = np.concatenate([term.b.ravel() for term in terms]), np.empty(own.size)
    box = [np.broadcast_arrays(*term.atom.interval() or (), term.b)[:2] for term in terms]
    low, high = np.concatenate([np.reshape(sides, (2, -1)) for sides in box], axis=1)
    tilted = S + as_matrix(own.c, columns)
    if own.c.any() and not is_definite(tilted):
        raise NotCertifiedError("The penalty's linear part may leave no maximum.")

    y, H, last, fits = np.zeros(len(b)), np.eye(len(b)), None, 0
    while fits < (settings.max_iter or MAX_FITS):
        fits += 1
        theta[columns] = K = _plain_fit(tilted, bounds, K, FIT_MARGIN * settings.tol)
        z = A @ theta + b
        wrong = np.where(((y == low) & (z < 0)) | ((y == high) & (z > 0)), 0.0, np.abs(z))
        if (wrong <= ROW_MARGIN * settings.tol * (abs(A) @ np.ones(len(theta)) + abs(b))).all():
            break
        if last is None:
            H = _first_curvature(A, K, columns)
        else:
            H = _updated(H, y - last[0], last[1] - z)
        last, target = (y, z), _model_minimum(H, y, z, low, high)
        share, T = _safe_share(K, as_matrix(A.T @ (target - y), columns))
        y, tilted = target if share == 1 else y + share * (target - y), tilted + T
    ys = np.split(y, np.cumsum([term.b.size for term in terms])[:-1])
    shaped = tuple(each.reshape(term.b.shape) for each, term in zip(ys, terms, strict=True))
    return Answer(theta, shaped, "native", fits)


def _plain_fit(S: Array, bounds: Bounds, K: Array | None, tol: float) -> Array:
    """The plain solver needs a unit diagonal."""
    scale = np.sqrt(S.diagonal())
    unit = scaled(S, 1 / scale)
    np.fill_diagonal(unit, 1.0)
    start = None if K is None else scaled(K, scale)
    own = bounds if (scale == 1).all() else bounds.standardized(scale)
    return scaled(native.maximize(unit, own, start, Settings(tol)).K, 1 / scale)


def _first_curvature(A: sparse.csr_array, K: Array, columns: Array) -> Array:
    """tr(K Tᵢ K Tⱼ), which is the curvature if no bound binds, and otherwise above it."""
    products = [sparse.csr_array(as_matrix(row, columns)) @ K for row in A.toarray()]
    return np.array([[np.vdot(first, second.T) for first in products] for second in products])


def _updated(H: Array, dy: Array, change: Array) -> Array:
    """BFGS, with Powell's damping, since a row that is on absent edges has no curvature."""
    expected = H @ dy
    assumed, seen = dy @ expected, dy @ change
    if not assumed > 0:
        raise NotCertifiedError("The multipliers have stopped moving.")
    if seen < assumed / 5:
        change = expected + 0.8 * assumed / (assumed - seen) * (change - expected)
    return H + np.outer(change, change) / (dy @ change) - np.outer(expected, expected) / assumed


def _model_minimum(H: Array, y: Array, z: Array, low: Array, high: Array) -> Array:
    """The v in the box that minimises ½ (v − y)ᵀH(v − y) − zᵀv."""
    scale = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1.0))
    L = ridged_cholesky(scaled(H, 1 / scale))
    target = solve_triangular(L, z / scale, lower=True)
    size = float(np.abs(target).max()) or 1.0
    room = (low - y) * scale / size, (high - y) * scale / size
    found = lsq_linear(L.T, target / size, room, method="bvls")
    return np.choose(found.active_mask.astype(int) + 1, [low, y + size * found.x / scale, high])


def _safe_share(K: Array, T: Array) -> tuple[float, Array]:
    """A share of the tilt T that keeps K⁻¹ + T definite, so that the next fit has a maximum."""
    W = inverse(K)
    for share in 0.5 ** np.arange(MAX_HALVINGS):
        if W is not None and is_definite(W + 1.25 * share * T):
            return share, share * T
    raise NotCertifiedError("No step of the multipliers leaves a maximum.")
