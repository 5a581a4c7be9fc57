"""The digits of K⁻¹, log det K and tr(SK) that plain arithmetic loses when K is large."""

import numpy as np

from cvxgrad.gaussian.linalg import scaled
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky, factor_inverse, factor_log_det

# From this diagonal entry of K, on the correlation scale, the loss can reach the default tolerance.
LARGE = 1e5

# Refining takes the time of several inversions, and the memory of five matrices.
MAX_REFINED = 2_000

EPS = float(np.finfo(float).eps)


def is_delicate(K: Array) -> bool:
    """Whether K is so large that its last digits matter, and few enough columns to mind them."""
    return len(K) <= MAX_REFINED and K.diagonal().max() > LARGE


def rounding_error(K: Array) -> float:
    """About how far K⁻¹ and log det K move when K is rounded to doubles, or factorised."""
    return EPS * float(K.trace(axis1=-2, axis2=-1).max())


def refined_inverse(K: Array, W: Array, units: Array | None = None) -> Array:
    """W ≈ K⁻¹ after steps W + W (I − KW), each of which squares its error. K may be a stack.

    With `units`, K counts with the rounding errors that `scaled(K, units)` has.
    """
    if units is not None:
        units = np.frexp(units)[0]  # Powers of 2 change no digit.
        return scaled(refined_inverse(scaled(K, units), scaled(W, 1 / units)), units)
    error = min(rounding_error(K), 0.5)
    while error > LARGE * EPS:
        change = W @ residual(np.eye(K.shape[-1]), K, W)
        diverges = np.abs(change).max() > np.abs(W).max()
        W, error = W + (change + change.mT) / 2, 0.0 if diverges else error**2
    return W


def refined_log_det(A: Array) -> float:
    """log det LLᵀ + tr(A⁻¹ (A − LLᵀ)) for A's rounded Cholesky factor L; −∞ if it has none."""
    if (L := cholesky(A)) is None:
        return -np.inf
    value, error = factor_log_det(L), residual(A, L, L)
    return value + float(np.vdot(factor_inverse(L), error))


def refined_trace(S: Array, K: Array) -> float:
    """tr(SK), whose terms cancel."""
    rows = S[:, None], K[:, None]
    return -float(residual(np.zeros(1), *rows).sum())


def residual(C: Array, A: Array, B: Array) -> Array:
    """C − A Bᵀ, with a millionth of the usual rounding error.

    The leading bits of A and B multiply exactly, in any order of summation (Ozaki, Ogita, Oishi
    and Rump, "Error-free transformations of matrix multiplication").
    """
    head_A, head_B = _head(A), _head(B)
    return (C - head_A @ head_B.mT) - (head_A @ (B - head_B).mT + (A - head_A) @ B.mT)


def _head(A: Array) -> Array:
    """A, with each row rounded to so few bits that the product of two rows fits in a double."""
    bits = (53 - A.shape[-1].bit_length()) // 2
    exponent = np.frexp(np.abs(A).max(axis=-1, keepdims=True))[1] - bits
    return np.ldexp(np.rint(np.ldexp(A, -exponent)), exponent)
