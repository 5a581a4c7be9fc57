"""Sei's model on each triplet, and the figures by which his paper describes one."""

import math

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.data.table import Table
from cvxgrad.errors import NoMLEError
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.scan.check import UNITS, Objective, check
from cvxgrad.gradient.terms.quadratic import Quadratic
from cvxgrad.gradient.terms.three_way import ThreeWay
from cvxgrad.util.aliases import Array

SEI = GModel((Quadratic(), ThreeWay()))

# Rounding leaves about 1e-16 of a standardised value, or of a variance, that is really 0.
NEGLIGIBLE = 1e-12
# Rows times triplets fitted at once: enough to hide numpy's overhead, and few enough for the cache.
BATCH = 8_192
# Below this determinant of the correlations, or this many rows, Newton's system may be singular.
NEARLY_SINGULAR = 1e-6
FEWEST_ROWS = 8
# A batch holds about 60 numbers for each row. Above this many, `GModel` works in blocks of them.
MAX_ROWS = 2**20
# From the normal model's maximum, three or four steps do. The slow cases are on the boundary.
MAX_STEPS = 10
# A step of this decrement leaves a residual about as small, a hundredth of the check's tolerance.
LAST_DECREMENT = 1e-9


def fits(table: Table, columns: Array, indices: Array) -> dict[str, Array]:
    """ΔAIC, θ and the duality gap for the (T, 3) triplets of a table's standardised (p, n) columns.

    Each is from a certified fit, or is NaN for a triplet that has no maximum.
    """
    batches = np.array_split(indices, math.ceil(len(indices) / max(BATCH // len(table), 1)))
    found = [_together(columns[batch], table.weights) for batch in batches]
    normal, objective, theta, gap = np.hstack(found)
    for row in np.flatnonzero(~(gap <= DEFAULT_TOL)):
        triplet = table.select(table.names[j] for j in indices[row])
        objective[row], theta[row], gap[row] = _alone(triplet)
    return {"delta_aic": 2 - 2 * table.n * (objective - normal), "theta": theta, "gap": gap}


def _together(x: Array, weights: Array | None) -> Array:
    """The normal model's objective, then Sei's with θ and the gap, for x of shape (T, 3, n).

    The gap is infinite for the triplets that are left to `GModel`, as all are under survey weights.
    """
    correlations = x @ x.mT / x.shape[2] if weights is None else x * weights @ x.mT / weights.sum()
    log_det = np.linalg.slogdet(correlations)[1]
    found = np.full((4, len(x)), np.inf)
    found[0] = -log_det / 2 - 1.5 * math.log(2 * math.pi * math.e)
    regular = log_det > math.log(NEARLY_SINGULAR)
    if weights is None and regular.any() and FEWEST_ROWS <= x.shape[2] <= MAX_ROWS:
        objective = Objective(x[regular])
        solved = solve(objective, correlations[regular])
        value, gap = check(objective, solved, DEFAULT_TOL)
        found[1:, regular] = value, solved[:, 6], gap
    return found


def solve(objective: Objective, correlations: Array) -> Array:
    """The weights (T, 7) by Newton's method, with no regard to the domain.

    They are NaN for a triplet whose step leaves some G not positive definite.
    """
    variances, axes = np.linalg.eigh(correlations)
    root = (axes / np.sqrt(variances)[:, None]) @ axes.mT
    weights = np.column_stack([root[:, *np.triu_indices(3)], np.zeros(len(root))])
    for _ in range(MAX_STEPS):
        _, gradient, A = objective.at(weights)
        entries = A.reshape(objective.B.shape).swapaxes(0, 1)
        kronecker = (entries @ entries.mT).reshape(-1, 3, 3, 3, 3).swapaxes(2, 3).reshape(-1, 9, 9)
        H = np.empty_like(objective.gram)
        H[:, :6, :6] = UNITS @ kronecker @ UNITS.T / objective.n
        H[:, 6] = H[:, :, 6] = objective.traces(stacked.sandwich(A, objective.B.reshape(A.shape)))
        step = np.linalg.solve(H + objective.gram, gradient[..., None])[..., 0]
        weights += step
        if not (np.vecdot(step, gradient) > LAST_DECREMENT).any():
            break
    return weights


def _alone(table: Table) -> tuple[float, float, float]:
    """The objective, θ and the gap from `GModel`, which copes with the boundary of the domain."""
    try:
        fit = SEI.fit(table)
    except NoMLEError:
        return math.nan, math.nan, math.nan
    return fit.objective, fit.params["three_way"], fit.certificate.gap


def descriptions(x: Array, y: Array, z: Array, weights: Array) -> dict[str, Array]:
    """κ₁₂₃, and the correlation of y and z on each side of x = 0, for each of the (T, n) z."""
    above, below = x > NEGLIGIBLE, x < -NEGLIGIBLE
    return {
        "cumulant": z @ (x * y * weights) / weights.sum(),
        "correlation_above": _correlations(y[above], z[:, above], weights[above]),
        "correlation_below": _correlations(y[below], z[:, below], weights[below]),
    }


def _correlations(y: Array, z: Array, weights: Array) -> Array:
    shares = weights / weights.sum()
    y, z = y - y @ shares, z - (z @ shares)[:, None]
    spread = np.sqrt((y**2 @ shares) * (z**2 @ shares))
    return np.divide(
        z @ (y * shares), spread, out=np.full(len(z), np.nan), where=spread > NEGLIGIBLE
    )
