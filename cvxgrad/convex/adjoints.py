"""A linear map in the words that a person would use for it, such as X.T @ u or diag(u).

Each likely formula is tried on two random arrays. Two linear maps that agree there are equal.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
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
    for formula in _formulas(results.shape[1:], matrices):
        try:
            if formula(given[0]).shape != results.shape[1:]:
                continue
        except ValueError:  # The shapes do not suit this formula.
            continue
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


def _formulas(shape: tuple[int, ...], matrices: Sequence[Any]) -> Iterator[Formula]:
    """The likely formulas for a result in this shape, the simplest first."""
    yield from (lambda u: u, cp.transpose, cp.sum, cp.diag)
    yield from (partial(cp.sum, axis=axis) for axis in (0, 1))
    yield lambda u: cp.multiply(u, np.ones(shape))
    if len(shape) == 2:
        yield lambda u: cp.multiply(u, np.eye(*shape))
    for C in matrices:
        yield from (partial(cp.multiply, C), C.T.__matmul__, C.__matmul__)
        yield from (C.T.__rmatmul__, C.__rmatmul__)
