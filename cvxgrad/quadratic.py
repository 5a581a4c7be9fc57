"""Minimising ½ xᵀHx − cᵀx, freely or with some coordinates non-negative."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs

from cvxgrad.aliases import Array
from cvxgrad.errors import NotCertifiedError

# Added in turn to a unit diagonal, until rounding or a flat direction no longer stops Cholesky.
RIDGES = (0.0, 1e-13, 1e-11, 1e-9, 1e-6, 1e-3)

# A squared pivot below this is rounding error, and dividing by it would send the step anywhere.
SMALLEST_PIVOT = 1e-14

# How often block pivoting may fail to reduce the number of wrong signs before it gives way.
PATIENCE = 3


def _factor(H: Array) -> tuple[Array, Array]:
    """R and s with H ≈ diag(s) RᵀR diag(s), for positive semidefinite H."""
    diagonal = H.diagonal()
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    unit = H / scale / scale[:, None]
    for ridge in RIDGES:
        R, failed = dpotrf(unit + ridge * np.eye(len(H)) if ridge else unit)
        if not failed and R.diagonal().min() ** 2 > SMALLEST_PIVOT:
            return R, scale
    raise NotCertifiedError("The objective's curvature overflowed, so no step can be taken.")


def solve_psd(H: Array, c: Array) -> Array:
    """The x with Hx = c, for positive semidefinite H (k, k) and c (k,) in its range."""
    if not len(c):
        return np.zeros(0)
    R, scale = _factor(H)
    return dpotrs(R, c / scale)[0] / scale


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
    return _least_squares_step(H, g, x, nonnegative)


def _least_squares_step(H: Array, g: Array, x: Array, nonnegative: Array) -> Array:
    """`bounded_step` by Lawson and Hanson's method, which always ends."""
    from scipy.optimize import nnls

    # With the free coordinates first, the factor's last block is a problem in the others alone.
    order, k = np.argsort(nonnegative, kind="stable"), np.count_nonzero(~nonnegative)
    R, scale = _factor(H[order][:, order])
    start = x[order] * scale
    target = R @ start + dtrtrs(R, g[order] / scale, trans=1)[0]
    end = np.empty(len(x))
    end[k:] = nnls(R[k:, k:], target[k:], maxiter=30 * len(x))[0]
    if k:
        end[:k] = dtrtrs(R[:k, :k], target[:k] - R[:k, k:] @ end[k:])[0]
    return (end / scale)[np.argsort(order)] - x
