"""Newton's method on the weights of a Laplacian's edges, from an MTP2 fit.

With weights w ≥ 0 the objective is log det K − Σ wₑ Γₑ. Its slope in wₑ is the fitted variogram
less the sample's. Its curvature in two edges is the squared covariance of their differences.
The Laplacian fit is the limit of MTP2 on the covariance 1 − Γ/(2c) for large c, so an MTP2 fit
tells which edges to try.
"""

from functools import cached_property, partial

import numpy as np

from cvxgrad.convex.solver import newton
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse_and_log_det
from cvxgrad.gaussian.solver import native
from cvxgrad.gaussian.structured.problem import Point
from cvxgrad.gaussian.structured.variogram import variogram_of
from cvxgrad.util.aliases import Array

# c over the largest entry of Γ. A larger one is nearer to the limit, and slows MTP2's solver.
COMMON_VARIANCE = 1000.0
START_TOL = 1e-7

# Edges join in rounds, which seldom number more than three.
MAX_ROUNDS = 30


def maximize(variogram: Array, start: Point | None, settings: Settings) -> Point:
    p, unit, steps = len(variogram), variogram.max(), 0
    G = variogram / unit
    local = None if start is None else _Expansion(G, np.triu(-start.X[0] * unit, 1).clip(0))
    if local is None or not np.isfinite(local.value):
        S = 1 - G / (2 * COMMON_VARIANCE)
        K = native.solve(S, Bounds.uniform(p, 0.0, np.inf), tol=START_TOL).precision
        local = _Expansion(G, np.triu(-K / COMMON_VARIANCE, 1).clip(0))
    for _ in range(MAX_ROUNDS):
        edges = np.nonzero((local.weights > 0) | np.triu(local.fitted > G, 1))
        # In units of 1/Γ, each weight lies between 0 and 1.
        expand, theta = partial(_on_edges, G, edges), (local.weights * G)[edges]
        end = newton.maximize(expand, theta, settings, nonnegative=theta >= 0)
        local, steps = expand(end.theta), steps + len(end.values)
        if not end.converged or (local.fitted <= G * (1 + settings.tol / p)).all():
            break
    return Point(local.laplacian[None] / unit, steps)


class _Expansion:
    """The objective near an upper triangle of weights, with derivatives in θ = wΓ on `edges`."""

    def __init__(self, G: Array, weights: Array, edges: tuple[Array, ...] = ()) -> None:
        self.G, self.weights, self.edges = G, weights, edges
        both = weights + weights.T
        self.laplacian = np.diag(both.sum(axis=1)) - both
        W, log_det = inverse_and_log_det(self.laplacian[1:, 1:])
        self.value = log_det - float(np.vdot(weights, G))
        self.W = G if W is None else np.pad(W, (1, 0))  # The covariance given x₀.
        self.fitted = variogram_of(self.W)

    @cached_property
    def gradient(self) -> Array:
        return self.fitted[self.edges] / self.G[self.edges] - 1

    @cached_property
    def curvature(self) -> Array:
        (i, j), root = self.edges, np.sqrt(self.G[self.edges])[:, None]
        differences = np.ascontiguousarray(((self.W[i] - self.W[j]) / root).T)
        return ((differences[i] - differences[j]) / root) ** 2


def _on_edges(G: Array, edges: tuple[Array, ...], theta: Array) -> _Expansion:
    weights = np.zeros(G.shape)
    weights[edges] = theta / G[edges]
    return _Expansion(G, weights, edges)
