"""Minimising ½ xᵀHx − cᵀx, freely or with some coordinates non-negative."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrs, dtrtrs

from cvxgrad.errors import NotCertifiedError
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky

# Added in turn to a unit diagonal, until rounding or a flat direction no longer stops Cholesky.
RIDGES = (0.0, 1e-13, 1e-11, 1e-9, 1e-6, 1e-3)

# A squared pivot below this is rounding error, and dividing by it would send the step anywhere.
SMALLEST_PIVOT = 1e-14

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


@dataclass(frozen=True)
class Factored:
    """An `Expansion` whose curvature is too near to singular to be used but by its `root`.

    `factor()` gives that, and is called only if it is needed.
    """

    value: float
    gradient: Array
    factor: Callable[[], Array]

    @cached_property
    def root(self) -> Array:
        return self.factor()

    @cached_property
    def curvature(self) -> Array:
        return self.root.T @ self.root


def curvature_times(local: Expansion, v: Array) -> Array:
    """Hv."""
    return (local.root @ v) @ local.root if isinstance(local, Factored) else local.curvature @ v


def curvature_root(local: Expansion) -> Array:
    """An invertible R with RᵀR = H, to rounding."""
    if isinstance(local, Factored):
        return local.root
    if not len(local.gradient):
        return local.curvature
    L, scale = _factor(local.curvature)
    return L.T * scale


def best_step(local: Expansion, x: Array, nonnegative: Array) -> Array:
    """`bounded_step` for an expansion at x."""
    if isinstance(local, Factored):
        return root_step(local.root, local.gradient, x, nonnegative)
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


def _factor(H: Array) -> tuple[Array, Array]:
    """L and s with H ≈ diag(s) LLᵀ diag(s), for positive semidefinite H."""
    unit, scale = unit_diagonal(H)
    for ridge in RIDGES:
        L = cholesky(unit + ridge * np.eye(len(H)) if ridge else unit)
        if L is not None and L.diagonal().min() ** 2 > SMALLEST_PIVOT:
            return L, scale
    raise NotCertifiedError("The objective's curvature overflowed, so no step can be taken.")


def psd_solver(H: Array) -> Callable[[Array], Array]:
    """c ↦ the x with Hx = c, for positive semidefinite H (k, k) and c (k,) in its range."""
    if not len(H):
        return np.zeros_like
    L, scale = _factor(H)
    return lambda c: dpotrs(L, c / scale, lower=True)[0] / scale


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
    L, scale = _factor(H)
    return root_step(L.T * scale, g, x, nonnegative)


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
