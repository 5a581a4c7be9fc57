"""The g-model of one column: g(x) = (ε + θ₀) x + Σ θⱼ wⱼ f′(wⱼx − cⱼ) + b, with every θ ≥ 0.

A search tries dozens of these and keeps few. So Newton's method runs here on atoms that are
evaluated once, and only the maps of a chain that leads the search go to the g-model's check.
"""

from typing import Any

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.terms import quadratic
from cvxgrad.gradient.terms.ridge import Ridge
from cvxgrad.util.aliases import Array

# ε, in standard deviations: it bounds how far out a draw can land.
LEAST_SLOPE = 0.02
# This leaves the check some room.
SETTINGS = Settings(DEFAULT_TOL / 10)


def best_map(
    atoms: Ridge, x: Array, weights: Array, needed: float
) -> tuple[GModel, dict[str, Any], int] | None:
    """The model, its best weights and their number; None unless, after a nat for each of those,
    it beats the normal law by the nats `needed`."""
    n, w = weights.sum(), atoms.vectors
    shares, (slopes, bends) = weights / n, atoms.profile(w * x)
    values = np.vstack([np.ones(len(x)), x, w * slopes])
    rates = np.vstack([np.zeros(len(x)), np.ones(len(x)), w * w * bends]) * np.sqrt(shares)
    gram, least = values * shares @ values.T, LEAST_SLOPE * np.eye(len(values))[1]

    def expand(theta: Array) -> Quadratic:
        whole = theta + least
        slope, pull = whole @ rates / roots, gram @ whole
        ratios = rates / slope
        value = shares @ np.log(slope) - whole @ pull / 2
        return Quadratic(value, ratios @ roots - pull, ratios @ ratios.T + gram)

    roots, mean = np.sqrt(shares), shares @ x
    slope = max((shares @ (x - mean) ** 2) ** -0.5, LEAST_SLOPE)
    start = np.append([-mean * slope, slope - LEAST_SLOPE], np.zeros(len(w)))
    ascent = newton.maximize(expand, start, SETTINGS, nonnegative=np.arange(len(start)) > 0)
    theta, df = ascent.theta, 1 + np.count_nonzero(ascent.theta[1:])
    if not ascent.converged or n * (ascent.values[-1] - ascent.values[0]) - (df - 2) <= needed:
        return None
    one = np.ones((1, 1))
    base = (
        quadratic.Quadratic().at(LEAST_SLOPE * one),
        quadratic.Linear(),
        Ridge(one, "square", name="slope"),
    )
    model = GModel((*base, atoms), standardize=False)
    return model, {"linear": theta[:1], "slope": theta[1:2], str(atoms.name): theta[2:]}, int(df)
