"""A user's expression at a point, and the size of its own terms there.

Values come from each atom's own numpy formula, so no variable's `.value` is read or set.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from scipy import sparse

from cvxgrad.convex.affine import constant, stored
from cvxgrad.convex.recognition import as_cone
from cvxgrad.util.aliases import Array

# In these atoms a constant is a factor. In the other affine ones it is a term.
PRODUCTS = {"multiply", "MulExpression", "DivExpression", "kron", "conv", "convolve", "einsum"}

# The step of a finite difference, as a share of the variables' units.
STEP = 1e-7

# This stands in for an infinity that may be multiplied by 0.
HUGE = 1e300

# No constraint counts as smaller than this share of what a unit change in the variables does to
# it. At the default tolerance, that asks for eleven digits of them.
SMALLEST = 1e-4


class Measured(NamedTuple):
    """An expression's entries, with the sum of the sizes of their `terms`.

    `fixed` is the constants' share of that, and `reach` is about how much the entries change when
    each variable moves by its unit.
    """

    value: Array
    terms: Array
    fixed: Array
    reach: Array


Point = Callable[[cp.Variable], tuple[Array, Array]]
"""A variable's value and its units."""


@np.errstate(all="ignore")
def measure(expression: Any, point: Point) -> Measured:
    nothing = np.zeros(expression.shape)
    if isinstance(expression, cp.Variable):
        value, units = point(expression)
        return Measured(value, np.abs(value), nothing, units)
    if expression.is_constant():
        value = constant(expression)
        return Measured(value, np.abs(value), np.abs(value), nothing)
    if type(expression).__name__ == "NegExpression":
        inner = measure(expression.args[0], point)
        return inner._replace(value=-inner.value)
    if isinstance(expression, AffAtom):
        arguments = [_argument(expression, each, point) for each in expression.args]
        value, *sizes = (_numeric(expression, each) for each in zip(*arguments, strict=True))
        return Measured(value, *map(np.abs, sizes))
    arguments = [measure(each, point) for each in expression.args]
    values = _in_domain(expression, [each.value for each in arguments])
    value, reach = _numeric(expression, values), nothing
    for step in (STEP, -STEP):
        moved = [
            v + step * _outward(v, each.reach) for v, each in zip(values, arguments, strict=True)
        ]
        change = np.abs(_numeric(expression, _in_domain(expression, moved)) - value) / STEP
        reach = np.maximum(reach, np.where(np.isfinite(change), change, 0.0))
    return Measured(value, np.abs(value), nothing, reach)


def value_of(expression: Any, point: Point) -> Array:
    """The value alone."""
    if isinstance(expression, cp.Variable):
        return point(expression)[0]
    if expression.is_constant():
        return _held(expression)
    values = [value_of(each, point) for each in expression.args]
    if not isinstance(expression, AffAtom):
        return _numeric(expression, _in_domain(expression, [_dense(value) for value in values]))
    found = _numeric(expression, values)
    if np.isnan(found).any():  # 0 · log 0 is 0, as it is in the terms.
        finite = [v.clip(-HUGE, HUGE) if isinstance(v, np.ndarray) else v for v in values]
        found = _numeric(expression, finite)
        found[np.abs(found) > np.sqrt(HUGE)] *= np.inf
    return found


@np.errstate(all="ignore")
def violation(constraint: Any, point: Point) -> float:
    """How far the constraint is from holding, as a share of the size of its own terms.

    A comparison with 0 may have no terms left at the answer, so its size is its reach.
    """
    cone, expression = as_cone(constraint)
    value, terms, fixed, reach = measure(expression, point)
    size = np.maximum(terms, np.where(fixed > 0, SMALLEST, 1.0) * reach)
    if cone.axes < 2:  # The way to the cone is the nearest point of its polar.
        excess, size = np.abs(cone.nearest(value)), cone.size(size)
    elif not np.isfinite(value).all():
        return np.inf
    else:
        roots = np.sqrt(size.diagonal(axis1=-2, axis2=-1))
        roots = np.where(roots > 0, roots, np.sqrt(size.max()) or 1.0)
        scaled = value / (roots[..., :, None] * roots[..., None, :])
        excess, size = -np.linalg.eigvalsh((scaled + scaled.swapaxes(-1, -2)) / 2), np.ones(1)
    shares = np.where(excess <= 0, 0.0, excess / size)
    return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(initial=0.0))


def affine_size(atom: Any, sizes: list[Any]) -> Array:
    """The size of an affine atom's terms, from those of its arguments; None for a constant."""
    given = zip(atom.args, sizes, strict=True)
    return np.abs(_numeric(atom, [abs(_held(each)) if s is None else s for each, s in given]))


def domain(expression: Any) -> Iterator[cp.Constraint]:
    """The constraints that its atoms imply, such as x ≥ 0 in sqrt(x)."""
    if expression.args and not expression.is_affine():
        if not isinstance(expression, AffAtom):
            yield from (each for each in expression._domain() if each.variables())
        for argument in expression.args:
            yield from domain(argument)


def _argument(atom: Any, argument: Any, point: Point) -> Measured:
    if argument.is_constant() and type(atom).__name__ in PRODUCTS:
        factor = _held(argument)
        return Measured(factor, *[abs(factor)] * 3)
    return measure(argument, point)


def _held(expression: Any) -> Any:
    """A constant's value. A sparse matrix stays sparse."""
    return stored(expression) if isinstance(expression, cp.Constant) else constant(expression)


def _numeric(atom: Any, values: Any) -> Array:
    try:
        with np.errstate(all="ignore"):
            if not hasattr(atom, "numeric"):  # A support function has only a value.
                return _dense(atom.copy([cp.Constant(each) for each in values]).value)
            return _dense(atom.numeric(list(values))).reshape(atom.shape)
    except (ValueError, AssertionError):  # The values are outside the atom's domain.
        return np.full(atom.shape, np.nan)


def _dense(value: Any) -> Array:
    return np.asarray(value.toarray() if sparse.issparse(value) else value, dtype=float)


def _in_domain(atom: Any, values: list[Array]) -> list[Array]:
    """The arguments, raised to 0 where the atom needs that. `domain` judges by how much."""
    signed = [c.args[1] for c in atom._domain() if isinstance(c, cp.constraints.Inequality)]
    floor = -1.0 if type(atom).__name__ == "log1p" else 0.0
    return [
        np.maximum(value, floor) if any(argument is each for each in signed) else value
        for argument, value in zip(atom.args, values, strict=True)
    ]


def _outward(value: Array, reach: Array) -> Array:
    return np.where(value < 0, -reach, reach)
