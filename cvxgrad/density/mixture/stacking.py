"""Mixing weights: the convex part of choosing a mixture.

Given each candidate's density pₖ at rows that it has not seen, maximise meanᵢ log Σₖ πₖ pₖ(xᵢ) over
the simplex. With rₖ = meanᵢ pₖ(xᵢ) / p(xᵢ), Jensen's inequality says that no other weights gain
more than log maxₖ rₖ.
"""

from dataclasses import dataclass

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL, Certificate, Rule
from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.density.layers import Proof
from cvxgrad.density.mixture.forms import exponentiate
from cvxgrad.util.aliases import Array

MIXING = Rule(
    "mixing weights",
    "π in the simplex, mean pₖ / p ≤ 1",
    r"\pi \in \Delta,\ \operatorname{mean}_i p_k(x_i) / p(x_i) \le 1",
)
# A candidate that gains fewer nats per row is not worth evaluating.
LEAST_GAIN = 1e-3
# Nats in all that a further size may gain by chance; another setting than the first, half of that.
BY_CHANCE = 2.0
# Steps of EM before Newton's, which is slow to bring back a weight that it has sent near zero.
WARMING_STEPS = 10


@dataclass(frozen=True)
class Stack:
    """The `sizes` in use, with a setting and a share for each, and the held-out `scores` (n,)."""

    sizes: Array
    settings: Array
    shares: Array
    scores: Array
    proof: Proof

    @classmethod
    def of(cls, sizes: Array, table: Array, weights: Array) -> "Stack":
        """From held-out log-densities of shape (sizes, settings, n), with the sizes rising."""
        totals = table @ weights
        totals[:, 0] += BY_CHANCE / 2
        settings = totals.argmax(axis=1)
        logs = table[range(len(sizes)), settings]
        least_gain, weights = max(LEAST_GAIN, BY_CHANCE / weights.sum()), weights / weights.sum()
        used = _useful(_normalised(logs)[0], weights, least_gain)
        densities, offsets = _normalised(logs[used])
        shares = _best_shares(densities, weights)
        certificate = check(logs[used], weights, shares)
        proof = Proof("mixing weights", None, {"shares": shares}, len(shares) - 1, certificate)
        kept = used[shares > 0]
        scores = offsets + np.log(shares @ densities)
        return cls(sizes[kept], settings[kept], shares[shares > 0], scores, proof)


def check(logs: Array, weights: Array, shares: Array) -> Certificate:
    """Whether `shares` are best for the log-densities (K, n), with weights that sum to 1."""
    densities, offsets = _normalised(logs)
    mixed = shares @ densities
    value, ratio = weights @ (offsets + np.log(mixed)), (densities @ (weights / mixed)).max()
    residual = max(ratio - 1, -shares.min(), abs(shares.sum() - 1))
    return Certificate((MIXING.measured(residual),), float(value), float(value + np.log(ratio)))


def _best_shares(densities: Array, weights: Array) -> Array:
    """The maximum over π ≥ 0 of mean log πᵀp − Σπ, at which Σπ = 1 by itself."""

    def expand(shares: Array) -> Quadratic:
        mixed = np.maximum(shares @ densities, np.finfo(float).tiny ** 0.25)
        ratios = densities / mixed
        value = weights @ np.log(mixed) - shares.sum()
        return Quadratic(value, ratios @ weights - 1, ratios * weights @ ratios.T)

    start = np.full(len(densities), 1 / len(densities))
    for _ in range(WARMING_STEPS):
        start *= densities @ (weights / (start @ densities))
    ascent = newton.maximize(expand, start, Settings(DEFAULT_TOL), nonnegative=start >= 0)
    return ascent.theta / ascent.theta.sum()


def _useful(densities: Array, weights: Array, least_gain: float) -> Array:
    """The candidates left when, from the largest down, each that gains too little is dropped.

    If the smallest comes near to all of them together, it is the only one.
    """
    shares = _best_shares(densities, weights)
    if weights @ np.log(shares @ densities / densities[0]) < 2 * least_gain:
        return np.array([0])
    for k in np.flatnonzero(shares)[::-1]:
        others = np.where(np.arange(len(shares)) == k, 0, shares)
        if shares[k] < shares.max():
            others /= others.sum()
            if weights @ np.log((shares @ densities) / (others @ densities)) < least_gain:
                shares = others
    return np.flatnonzero(shares)


def _normalised(logs: Array) -> tuple[Array, Array]:
    """exp(logs) scaled so that each column sums to 1, and the log of what it summed to."""
    densities = logs.copy()
    total, top = exponentiate(densities)
    return densities / total, top + np.log(total)
