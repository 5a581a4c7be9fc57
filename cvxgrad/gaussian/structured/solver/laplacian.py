"""Newton's method on the weights of a Laplacian's edges, from an MTP2 fit.

With weights w ≥ 0 the objective is log det K − Σ wₑ Γₑ. Its slope in wₑ is the fitted variogram
less the sample's. Its curvature in two edges is the squared covariance of their differences.
The Laplacian fit is the limit of MTP2 on the covariance 1 − Γ/(2c) for large c, so an MTP2 fit
tells which edges to try.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse_and_log_det
from cvxgrad.gaussian.solver import native
from cvxgrad.gaussian.structured.variogram import variogram_of
from cvxgrad.util.aliases import Array

# c over the largest entry of Γ. A larger one is nearer to the limit, and slows MTP2's solver.
COMMON_VARIANCE = 1000.0
START_TOL = 1e-7

# Edges join in rounds, which seldom number more than three.
MAX_ROUNDS = 30


def maximize(variogram: Array, start: Array | None, settings: Settings) -> tuple[Array, int]:
    """The Laplacian, and the number of Newton steps. `start` is any earlier one."""
    p, unit, steps = len(variogram), variogram.max(), 0
    G = variogram / unit
    weights = np.triu(-start * unit, 1).clip(0) if start is not None else np.zeros((p, p))
    if not np.isfinite(_at(G, weights).value):
        S = 1 - G / (2 * COMMON_VARIANCE)
        K = native.solve(S, Bounds.uniform(p, 0.0, np.inf), tol=START_TOL).precision
        weights = np.triu(-K / COMMON_VARIANCE, 1).clip(0)
    local = _at(G, weights)
    for _ in range(MAX_ROUNDS):
        i, j = np.nonzero((weights > 0) | np.triu(local.fitted > G, 1))
        # In units of 1/Γ, each weight lies between 0 and 1.
        expand = partial(_expansion, G, i, j)
        end = newton.maximize(expand, weights[i, j] * G[i, j], settings, nonnegative=i >= 0)
        weights[i, j], steps = end.theta / G[i, j], steps + len(end.values)
        local = expand(end.theta)
        if not end.converged or (local.fitted <= G * (1 + settings.tol / p)).all():
            break
    return laplacian_of(weights) / unit, steps


def laplacian_of(weights: Array) -> Array:
    """From the upper triangle of weights."""
    both = weights + weights.T
    return np.diag(both.sum(axis=1)) - both


@dataclass(frozen=True)
class _Expansion:
    """The objective near the weights θ/Γ on the edges (i, j). W is the covariance given x₀."""

    G: Array
    i: Array
    j: Array
    W: Array
    value: float

    @cached_property
    def fitted(self) -> Array:
        return variogram_of(self.W)

    @cached_property
    def gradient(self) -> Array:
        return (self.fitted / (self.G + np.eye(len(self.G))))[self.i, self.j] - 1

    @cached_property
    def curvature(self) -> Array:
        root = np.sqrt(self.G[self.i, self.j])[:, None]
        differences = np.ascontiguousarray(((self.W[self.i] - self.W[self.j]) / root).T)
        return ((differences[self.i] - differences[self.j]) / root) ** 2


def _at(G: Array, weights: Array) -> _Expansion:
    i, j = np.nonzero(weights)
    return _expansion(G, i, j, weights[i, j] * G[i, j])


def _expansion(G: Array, i: Array, j: Array, theta: Array) -> _Expansion:
    weights = np.zeros(G.shape)
    weights[i, j] = theta / G[i, j]
    W, log_det = inverse_and_log_det(laplacian_of(weights)[1:, 1:])
    return _Expansion(G, i, j, G if W is None else np.pad(W, (1, 0)), log_det - theta.sum())
