"""Minimising ½ xᵀHx − cᵀx, freely or with some coordinates non-negative."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrs, dtrtrs

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import ridged_cholesky

# How often block pivoting may fail to reduce the number of wrong signs before it gives way.
PATIENCE = 3


class Expansion(Protocol):
    """A concave function near a point. The derivatives may be computed lazily.

    They are read only at accepted points. `curvature` is minus the Hessian.
    """

    @property
    def value(self) -> float:
        """−inf outside the function's domain."""

    @property
    def gradient(self) -> Array: ...

    @property
    def curvature(self) -> Array: ...


@dataclass(frozen=True)
class Quadratic:
    """An `Expansion` whose parts were computed together."""

    value: float
    gradient: Array
    curvature: Array


def best_step(local: Expansion, x: Array, nonnegative: Array) -> Array:
    """`bounded_step` for an expansion at x."""
    if nonnegative.any():
        return bounded_step(local.curvature, local.gradient, x, nonnegative)
    return psd_solver(local.curvature)(local.gradient)


def psd_solver(H: Array) -> Callable[[Array], Array]:
    """c ↦ the x with Hx = c, for positive semidefinite H (k, k) and c (k,) in its range."""
    if not len(H):
        return np.zeros_like
    L = ridged_cholesky(H)
    return lambda c: dpotrs(L, c, lower=True)[0]


def bounded_step(H: Array, g: Array, x: Array, nonnegative: Array) -> Array:
    """The Δ that minimises ½ ΔᵀHΔ − gᵀΔ with (x + Δ)[nonnegative] ≥ 0. Zeros of x + Δ are exact.

    Block principal pivoting guesses which coordinates end at zero, and flips every wrong guess
    at once. From a warm start that takes a solve or two, but it can cycle.
    """
    held = nonnegative & (x <= 0) & (g <= 0)
    fewest, patience = len(x) + 1, PATIENCE
    while patience:
        free = np.flatnonzero(~held)
        step = np.where(held, -x, 0.0)
        step[free] = psd_solver(H[free][:, free])((g - H @ step)[free])
        wrong = np.where(held, H @ step < g, nonnegative & (x + step < 0))
        count = int(np.count_nonzero(wrong))
        if not count:
            return step
        fewest, patience = (count, PATIENCE) if count < fewest else (fewest, patience - 1)
        held ^= wrong
    return least_squares_step(H, g, x, nonnegative)


def least_squares_step(H: Array, g: Array, x: Array, nonnegative: Array) -> Array:
    """`bounded_step` by Lawson and Hanson's method, which always ends."""
    from scipy.optimize import nnls

    R, start = ridged_cholesky(H).T, np.where(nonnegative, x, 0.0)
    lengths, target = np.linalg.norm(R, axis=0), dtrtrs(R, g, trans=1)[0] + R @ start
    # A free coordinate is the difference of two that are not negative.
    columns = np.hstack([R / lengths, -(R / lengths)[:, ~nonnegative]])
    end, less = np.split(nnls(columns, target, maxiter=30 * len(x))[0], [len(x)])
    end[~nonnegative] -= less
    return end / lengths - start
