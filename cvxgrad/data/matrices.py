"""Covariance matrices as people print them: in one triangle, rounded, or not quite definite."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name

# On the correlation scale. Single precision, or inverting a matrix, leaves this much asymmetry.
ASYMMETRY = 1e-6
# Rounding moves a correlation matrix's eigenvalues by about p eps; this is a wide margin on that.
NEGATIVE_EIGENVALUE_PER_COLUMN = 1e-13
MAX_PRINTED_DIGITS = 8
# A printed matrix may differ from its transpose in the last digit, but not by more than this
# correlation: whole numbers that differ by 1 are different numbers.
MAX_ROUNDING = 0.011


def looks_like_covariance(values: Array) -> bool:
    """Whether `values` is square and symmetric, or one triangle, with correlations in [−1, 1]."""
    p = len(values)
    if p < 2 or values.shape != (p, p) or not (values.diagonal() > 0).all():
        return False
    scale = np.sqrt(values.diagonal())
    with np.errstate(invalid="ignore", over="ignore"):
        R = values / scale / scale[:, None]
        if p > 2 and np.isnan(R).any():
            R, _ = mirrored(R)
        # Rows near a large constant are nearly symmetric too, but no more so than they vary.
        rounding = MAX_ROUNDING * min(1.0, 2 * np.ptp(R))
        return bool(np.abs(R - R.T).max() < rounding and np.abs(R).max() <= 1 + ASYMMETRY)


def padded(matrix: Any) -> Any:
    """A triangle typed as rows of growing or shrinking length, filled with NaN to a square."""
    if not isinstance(matrix, list | tuple) or not all(hasattr(row, "__len__") for row in matrix):
        return matrix
    p, lengths = len(matrix), [len(row) for row in matrix]
    if lengths == list(range(1, p + 1)):
        return [[*row, *[np.nan] * (p - len(row))] for row in matrix]
    if lengths == list(range(p, 0, -1)):
        return [[*[np.nan] * (p - len(row)), *row] for row in matrix]
    return matrix


def checked(S: Array, names: Sequence[Name], *, repair: bool) -> tuple[Array, tuple[str, ...]]:
    """A symmetric, semidefinite copy of the square `S`, and notices of what that took."""
    notices: tuple[str, ...] = ()
    if not (symmetric := np.array_equal(S, S.T)):
        S, notices = mirrored(S)
    if not np.isfinite(S).all():
        i, j = np.argwhere(~np.isfinite(S))[0]
        raise InputError(f"The matrix has {S[i, j]} at ({names[i]!r}, {names[j]!r}).")
    if (S.diagonal() < 0).any():
        j = int(S.diagonal().argmin())
        raise InputError(f"The variance of {names[j]!r} is negative: {S[j, j]:g}.")
    if not symmetric:
        notices += _rounding_notices(S, names)
    S, repairs = semidefinite(S.copy() if symmetric else S / 2 + S.T / 2, names, repair=repair)
    return S, notices + repairs


def _rounding_notices(S: Array, names: Sequence[Name]) -> tuple[str, ...]:
    """Raises InputError if the two triangles differ by more than rounding."""
    scale = np.outer(np.sqrt(S.diagonal()), np.sqrt(S.diagonal()))
    difference = np.abs(S - S.T)
    if (difference <= ASYMMETRY * scale).all():
        return ()
    allowed = np.clip(1.001 * _last_digit(S), ASYMMETRY * scale, MAX_ROUNDING * scale)
    for i, j in np.argwhere(difference > allowed)[:1]:
        raise InputError(
            f"The matrix is not symmetric: ({names[i]!r}, {names[j]!r}) is {S[i, j]:g} but "
            f"({names[j]!r}, {names[i]!r}) is {S[j, i]:g}. Correct it, or give one triangle."
        )
    return ("The two triangles differ in their last digit, and were averaged.",)


def mirrored(S: Array) -> tuple[Array, tuple[str, ...]]:
    """`S` with a triangle of NaN or zeros filled in from the other, and a notice of that."""
    blank = np.isnan(S) | (S == 0)
    below = np.tri(len(S), k=-1, dtype=bool)
    for side, other, name in ((below.T, below, "lower"), (below, below.T, "upper")):
        empty = blank[side].all() and not blank[other].all()
        if empty or (side.any() and np.isnan(S[side]).all()):
            notice = f"Only the {name} triangle was given, and it was mirrored."
            return np.where(side, S.T, S), (notice,)
    return S, ()


def _last_digit(S: Array) -> float:
    """The unit to which every entry is rounded, or 0."""
    for digits in range(MAX_PRINTED_DIGITS + 1):
        if np.allclose(S, S.round(digits), rtol=1e-12, atol=0):
            return 10.0**-digits
    return 0.0


def correlation(S: Array) -> Array:
    """A new, exactly symmetric array. The row and column of a constant are zero."""
    scale = np.sqrt(S.diagonal())
    varies = scale > 0
    inverse = varies / (scale + ~varies)
    R = np.outer(inverse, inverse)
    R *= S
    R.flat[:: len(R) + 1] = varies
    return R


def semidefinite(
    S: Array, names: Sequence[Name], *, repair: bool, floor: float = 0.0
) -> tuple[Array, tuple[str, ...]]:
    """`S` if it is positive semidefinite. Otherwise its repair, with a notice, or an InputError.

    The repair raises the eigenvalues of the correlation matrix to `floor`, and then rescales to
    the given variances.
    """
    from cvxgrad.util import dense

    constant = S.diagonal() == 0
    for j in np.flatnonzero(constant)[S[constant].any(axis=1)]:
        raise InputError(f"The variance of {names[j]!r} is 0, but its covariances are not.")
    # Cholesky's method ignores the columns' units, so raising each variance by a share shifts the
    # eigenvalues of the correlations.
    shifted, share = S.copy(), NEGATIVE_EIGENVALUE_PER_COLUMN * len(S)
    np.fill_diagonal(shifted, S.diagonal() * (1 + share) + constant)
    if dense.cholesky(shifted, overwrite=True) is not None:
        return S, ()
    eigenvalues, vectors = dense.eigh(correlation(S))
    if not repair:
        raise InputError(
            f"The matrix is not positive semidefinite: its correlations have the eigenvalue "
            f"{eigenvalues[0]:.3g}, so no data has them. Check the entries, or set the negative "
            "eigenvalues to 0 with Covariance(matrix, repair=True)."
        )
    repaired = correlation(dense.gram((vectors * np.sqrt(eigenvalues.clip(floor))).T))
    scale = np.sqrt(S.diagonal())
    moved = np.abs(repaired - correlation(S))[np.ix_(scale > 0, scale > 0)].max()
    notice = (
        f"The correlations were indefinite (eigenvalue {eigenvalues[0]:.3g}). To repair them, the "
        f"lowest eigenvalues were set to {floor:g} and the diagonal was rescaled, which moved no "
        f"correlation by more than {moved:.2g}."
    )
    return repaired * np.outer(scale, scale), (notice,)
