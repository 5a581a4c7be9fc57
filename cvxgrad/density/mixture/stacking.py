"""Mixing weights: the convex part of choosing a mixture.

Given each candidate's density pₖ at rows that it has not seen, maximise meanᵢ log Σₖ πₖ pₖ(xᵢ) over
the simplex. With rₖ = meanᵢ pₖ(xᵢ) / p(xᵢ), Jensen's inequality says that no other weights gain
more than log maxₖ rₖ.
"""

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL, Certificate
from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.density.layers import Proof
from cvxgrad.density.mixture.student import normalize
from cvxgrad.explanation import formula
from cvxgrad.util.aliases import Array

MIXING = formula("mixing weights", "π in the simplex, mean pₖ / p ≤ 1")
# Steps of EM, which choose the candidates. One with less than this share is not worth evaluating.
SHARING_STEPS, LEAST_SHARE = 50, 0.05
# Nats in all that several clusters may gain by chance over the first candidate, which has one.
SEVERAL_CLUSTERS = 4.0


def stacked(logs: Array, weights: Array) -> tuple[Array, Array, Proof]:
    """The candidates' shares, their average's log-densities (n,), and the proof for those kept.

    `logs` has each candidate's log-densities of held-out rows: (K, n).
    """
    densities, shares, rows = logs.copy(), np.ones(len(logs)), weights / weights.sum()
    normalize(densities)
    for _ in range(SHARING_STEPS):
        shares *= densities @ (rows / (shares @ densities))
    shares[shares < LEAST_SHARE] = 0
    shares /= shares.sum()
    if weights @ np.log(shares @ densities / densities[0]) < SEVERAL_CLUSTERS:
        shares = np.eye(len(logs))[0]
    kept = shares > 0
    densities = logs[kept]
    offsets = normalize(densities)
    shares[kept] = best = _best_shares(densities, rows, shares[kept])
    certificate = check(logs[kept], rows, best)
    proof = Proof("mixing weights", None, {"shares": best}, len(best) - 1, certificate)
    return shares, offsets + np.log(best @ densities), proof


def check(logs: Array, weights: Array, shares: Array) -> Certificate:
    """Whether `shares` are best for the log-densities (K, n), with weights that sum to 1."""
    densities = logs.copy()
    offsets = normalize(densities)
    mixed = shares @ densities
    value, ratio = weights @ (offsets + np.log(mixed)), (densities @ (weights / mixed)).max()
    residual = max(ratio - 1, -shares.min(), abs(shares.sum() - 1))
    return Certificate((MIXING.measured(residual),), float(value), float(value + np.log(ratio)))


def _best_shares(densities: Array, weights: Array, start: Array) -> Array:
    """The maximum over π ≥ 0 of mean log πᵀp − Σπ, at which Σπ = 1 by itself."""

    def expand(shares: Array) -> Quadratic:
        mixed = np.maximum(shares @ densities, np.finfo(float).tiny ** 0.25)
        ratios = densities / mixed
        value = weights @ np.log(mixed) - shares.sum()
        return Quadratic(value, ratios @ weights - 1, ratios * weights @ ratios.T)

    ascent = newton.maximize(expand, start, Settings(DEFAULT_TOL), nonnegative=start >= 0)
    return ascent.theta / ascent.theta.sum()
