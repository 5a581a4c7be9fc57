"""Sei's model on each triplet, and the figures by which his paper describes one."""

import math

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.data.table import Table
from cvxgrad.errors import NoMLEError
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.scan.check import check
from cvxgrad.gradient.scan.native import solve
from cvxgrad.gradient.terms.quadratic import Quadratic
from cvxgrad.gradient.terms.three_way import ThreeWay
from cvxgrad.util.aliases import Array, Name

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


def fits(names: tuple[Name, ...], columns: Array, indices: Array) -> dict[str, Array]:
    """ΔAIC, θ and the duality gap for the (T, 3) triplets of standardised (p, n) columns.

    Each is from a certified fit, or is NaN for a triplet that has no maximum.
    """
    n = columns.shape[1]
    batches = np.array_split(indices, math.ceil(len(indices) / max(BATCH // n, 1)))
    normal, objective, theta, gap = np.hstack([_together(columns[batch]) for batch in batches])
    for row in np.flatnonzero(~(gap <= DEFAULT_TOL)):
        table = Table(columns[indices[row]].T, tuple(names[j] for j in indices[row]))
        objective[row], theta[row], gap[row] = _alone(table)
    return {"delta_aic": 2 - 2 * n * (objective - normal), "theta": theta, "gap": gap}


def _together(x: Array) -> Array:
    """The normal model's objective, then Sei's with θ and the gap, for x of shape (T, 3, n)."""
    correlations = x @ x.mT / x.shape[2]
    log_det = np.linalg.slogdet(correlations)[1]
    found = np.full((4, len(x)), np.inf)
    found[0] = -log_det / 2 - 1.5 * math.log(2 * math.pi * math.e)
    regular = log_det > math.log(NEARLY_SINGULAR)
    if regular.any() and FEWEST_ROWS <= x.shape[2] <= MAX_ROWS:
        x = x if regular.all() else x[regular]
        K, theta = solve(x, correlations[regular])
        objective, gap = check(x, K, theta, DEFAULT_TOL)
        found[1:, regular] = objective, theta, gap
    return found


def _alone(table: Table) -> tuple[float, float, float]:
    """The objective, θ and the gap from `GModel`, which copes with the boundary of the domain."""
    try:
        fit = SEI.fit(table)
    except NoMLEError:
        return math.nan, math.nan, math.nan
    return fit.objective, fit.params["three_way"], fit.certificate.gap


def descriptions(x: Array, y: Array, z: Array) -> dict[str, Array]:
    """κ₁₂₃, and the correlation of y and z on each side of x = 0, for each of the (T, n) z."""
    above, below = x > NEGLIGIBLE, x < -NEGLIGIBLE
    return {
        "cumulant": z @ (x * y) / len(x),
        "correlation_above": _correlations(y[above], z[:, above]),
        "correlation_below": _correlations(y[below], z[:, below]),
    }


def _correlations(y: Array, z: Array) -> Array:
    y, z = y - y.mean(), z - z.mean(axis=1, keepdims=True)
    spread = np.sqrt((y @ y) * np.vecdot(z, z))
    return np.divide(z @ y, spread, out=np.full(len(z), np.nan), where=spread > NEGLIGIBLE * len(y))
