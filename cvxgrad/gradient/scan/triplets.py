"""Sei's model on each triplet, and the figures by which his paper describes one."""

import math

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.data.table import Table
from cvxgrad.errors import NoMLEError
from cvxgrad.gradient.model import GModel
from cvxgrad.gradient.terms.quadratic import Quadratic
from cvxgrad.gradient.terms.three_way import ThreeWay
from cvxgrad.solvers import Settings

SEI = GModel((Quadratic(), ThreeWay()))

# Rounding leaves about 1e-16 of a standardised value, or of a variance, that is really 0.
NEGLIGIBLE = 1e-12


def fits(names: tuple[Name, ...], columns: Array, indices: Array) -> dict[str, Array]:
    """ΔAIC, θ and the duality gap for the (T, 3) triplets of standardised (p, n) columns.

    They are NaN for a triplet that has no maximum.
    """
    tables = (Table(columns[triplet].T, tuple(names[j] for j in triplet)) for triplet in indices)
    objective, theta, gap = np.transpose([_certified(table) for table in tables])
    x, n = columns[indices], columns.shape[1]
    normal = -np.linalg.slogdet(x @ x.mT / n)[1] / 2 - 1.5 * math.log(2 * math.pi * math.e)
    return {"delta_aic": 2 - 2 * n * (objective - normal), "theta": theta, "gap": gap}


def _certified(table: Table) -> tuple[float, float, float]:
    instance = SEI.bind(table)
    try:
        instance.require_maximum()
    except NoMLEError:
        return math.nan, math.nan, math.nan
    point, _ = instance.solve(None, Settings())
    certificate = instance.check(point, DEFAULT_TOL) or SEI.fit(table).certificate
    return certificate.primal, point.theta[-1], certificate.gap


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
