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
    return solve_psd(local.curvature, local.gradient)


def unit_diagonal(H: Array) -> tuple[Array, Array]:
    """U and s with H = diag(s) U diag(s), where U's diagonal is 1 unless H's is 0."""
    diagonal = H.diagonal()
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    unit = H / scale
    unit /= scale[:, None]
    return unit, scale


def psd_solver(H: Array) -> Callable[[Array], Array]:
    """c ↦ the x with Hx = c, for positive semidefinite H (k, k) and c (k,) in its range."""
    if not len(H):
        return np.zeros_like
    L = ridged_cholesky(H)
    return lambda c: dpotrs(L, c, lower=True)[0]


def solve_psd(H: Array, c: Array) -> Array:
    """`psd_solver` for one right side."""
    return psd_solver(H)(c)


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
        step[free] = solve_psd(H[free][:, free], (g - H @ step)[free])
        wrong = np.where(held, H @ step < g, nonnegative & (x + step < 0))
        count = int(np.count_nonzero(wrong))
        if not count:
            return step
        fewest, patience = (count, PATIENCE) if count < fewest else (fewest, patience - 1)
        held ^= wrong
    return root_step(ridged_cholesky(H).T, g, x, nonnegative)


def root_step(root: Array, g: Array, x: Array, nonnegative: Array) -> Array:
    """`bounded_step` for H = rootᵀroot, by Lawson and Hanson's method, which always ends."""
    # With the free coordinates first, the factor's last block is a problem in the others alone.
    order, k = np.argsort(nonnegative, kind="stable"), np.count_nonzero(~nonnegative)
    R = np.asarray(np.linalg.qr(root[:, order], mode="r"))
    target, start, step = dtrtrs(R, g[order], trans=1)[0], x[order][k:], np.empty(len(x))
    if k < len(x):
        from scipy.optimize import nnls

        scale = np.linalg.norm(R[k:, k:], axis=0)
        end = nnls(R[k:, k:] / scale, target[k:] + R[k:, k:] @ start, maxiter=30 * len(x))[0]
        step[k:] = end / scale - start
    if k:
        step[:k] = dtrtrs(R[:k, :k], target[:k] - R[:k, k:] @ step[k:])[0]
    return step[np.argsort(order)]
