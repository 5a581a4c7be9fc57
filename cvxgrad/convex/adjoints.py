"""A linear map in the words that a person would use for it, such as X.T @ u or diag(u).

Each likely formula is tried on two random arrays. Two linear maps that agree there are equal.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.affine import constant
from cvxgrad.util.aliases import Array

# Two results agree if each entry is within this share of its size.
AGREE = 1e-11

Formula = Callable[[Any], Any]
Summand = tuple[float, Any]
"""A coefficient and a CVXPY expression."""


@np.errstate(all="ignore")
def matching(
    given: Sequence[Any], results: Array, matrices: Sequence[Any], symmetric: bool
) -> tuple[float, Formula] | None:
    """A coefficient and a formula that take each of the constants `given` to its result, or None.

    `matrices` are constants that it may use. If `symmetric`, its symmetric part may be taken.
    """
    for formula in _formulas(given[0].shape, results.shape[1:], matrices):
        values = np.array([constant(formula(each)) for each in given])
        if (factor := _ratio(results, values)) is not None:
            return factor, formula
        if symmetric and (factor := _ratio(results, values + values.swapaxes(1, 2))) is not None:
            return factor, lambda u, f=formula: f(u) + f(u).T
    return None


def total(summands: Sequence[Summand], shape: tuple[int, ...] = ()) -> Any:
    """Their sum, without factors of 1."""
    parts = [e if k == 1 else -e if k == -1 else k * e for k, e in summands]
    return sum(parts[1:], parts[0]) if parts else cp.Constant(np.zeros(shape))


def _ratio(result: Array, value: Array) -> float | None:
    largest = np.abs(value).argmax()
    if not 0 < abs(value.flat[largest]) < np.inf:
        return None
    factor = float(f"{result.flat[largest] / value.flat[largest]:.13g}")
    return factor if np.allclose(result, factor * value, rtol=AGREE, atol=0) else None


def _formulas(
    source: tuple[int, ...], target: tuple[int, ...], matrices: Sequence[Any]
) -> Iterator[Formula]:
    square = len(target) == 2 and target[0] == target[1]
    if source == target:
        yield lambda u: u
    if len(source) == 2 and source[::-1] == target:
        yield lambda u: u.T
    if source and not target:
        yield cp.sum
    if not source and target:
        yield lambda u: u * np.ones(target)
    if square and not source:
        yield lambda u: u * np.eye(target[0])
    if square and source == target[:1]:
        yield cp.diag
    for axis in range(2 * (len(source) == 2)):
        if target == (source[1 - axis],):
            yield lambda u, axis=axis: cp.sum(u, axis=axis)  # type: ignore[misc]
    for C in matrices:
        yield from _products(C, source, target)


def _products(C: Any, source: tuple[int, ...], target: tuple[int, ...]) -> Iterator[Formula]:
    if C.shape == target and source in ((), target):
        yield lambda u: cp.multiply(C, u)
    if C.shape == source and len(source) == 1 and not target:
        yield lambda u: C @ u
    for M in (C.T, C) if C.ndim == 2 and len(source) in (1, 2) else ():
        if M.shape[1] == source[0] and (M.shape[0], *source[1:]) == target:
            yield lambda u, M=M: M @ u  # type: ignore[misc]
        if len(source) == 2 and M.shape[0] == source[1] and (source[0], M.shape[1]) == target:
            yield lambda u, M=M: u @ M  # type: ignore[misc]
