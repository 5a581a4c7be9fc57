"""A guess at the size of each variable's entries, from the terms that they are added to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom

from cvxgrad.convex.affine import Reader
from cvxgrad.convex.evaluation import measure
from cvxgrad.convex.linear import positions
from cvxgrad.util.aliases import Array

# The arguments of these atoms have size 1, whatever the units.
EXPONENTS = {"exp", "logistic", "log_sum_exp", "xexp"}

# This many rows of a dense design tell the size of its columns.
SAMPLED_ROWS = 200


class _Match(NamedTuple):
    """For each entry of x, the sum and the count of log(known terms / its coefficient) in a sum."""

    logs: Array
    counts: Array
    has_variables: bool


def inferred_units(problem: cp.Problem, read: Reader, known: Array) -> Array:
    """`known`, with each NaN replaced by the size at which that entry matches the known terms.

    Sums with other variables say most, and a plain bound such as x ≥ 1e-12 says less. Failing
    those, the arguments of the atoms are taken to have size 1.
    """
    units = known.copy()
    compared = [c for c in problem.constraints if isinstance(c, cp.constraints.Inequality)]
    bounds = [c.expr for c in compared if c.expr.is_affine()]
    roots = [c.expr for c in compared if not c.expr.is_affine()]
    others = [c for c in problem.constraints if not isinstance(c, cp.constraints.Inequality)]
    roots += [side for constraint in others for side in _sides(constraint)]
    sums = [each for root in roots for each in _sums(root)]
    sums += _sums(problem.objective.expr, inner=True)
    while (unknown := np.isnan(units)).any():
        for matches in _by_strength(sums, bounds, read, units):
            counts = sum((each.counts for each in matches), np.zeros(read.size))
            if (new := unknown & (counts > 0)).any():
                units[new] = np.exp(sum(each.logs[new] for each in matches) / counts[new])
                break
        else:
            break
    for slot in read.slots.values():
        own = slot.columns[slot.columns >= 0]
        if (unknown := np.isnan(units[own])).any():
            units[own[unknown]] = 1.0 if unknown.all() else np.median(units[own[~unknown]])
    return units


def _by_strength(
    sums: list[tuple[Any, bool]], bounds: list[Any], read: Reader, units: Array
) -> Iterator[list[_Match]]:
    matches = [_matched(node, is_exponent, read, units) for node, is_exponent in sums]
    limits = [_matched(node, False, read, units) for node in bounds]
    yield [each for each in matches + limits if each.has_variables]
    yield matches
    yield limits
    yield [_matched(node, True, read, units) for node, _ in sums]


def _sides(constraint: Any) -> list[Any]:
    if isinstance(constraint, cp.constraints.Equality):
        return [constraint.expr]
    if isinstance(constraint, cp.SOC):
        return [cp.sum(constraint.args[0]) + cp.sum(constraint.args[1])]
    return list(constraint.args)


def _sums(node: Any, inner: bool = False) -> Iterator[tuple[Any, bool]]:
    """The largest sums, each with whether it is an exponent. With `inner`, only those in atoms."""
    if not inner and (node.is_affine() or type(node).__name__ == "AddExpression"):
        yield node, False
    if not node.is_affine():
        for argument in node.args:
            if type(node).__name__ in EXPONENTS:
                yield argument, True
            else:
                yield from _sums(argument, inner and isinstance(node, AffAtom))


def _matched(node: Any, has_size_one: bool, read: Reader, units: Array) -> _Match:
    known, is_sum = np.nan_to_num(units), type(node).__name__ == "AddExpression"
    summands = node.args if is_sum and not node.is_affine() else [node]
    z, varying = read(cp.Constant(np.zeros(node.shape))), np.zeros(node.shape)
    for summand in summands:
        if summand.is_affine():
            z += read(summand).taken(np.broadcast_to(positions(summand.shape), node.shape))
        elif not any(np.isnan(read.slots[v.id].read(units)).any() for v in summand.variables()):
            terms = measure(summand, lambda v: (read.slots[v.id].read(known),) * 2).terms
            varying = varying + np.nan_to_num(terms, posinf=0.0)
    varying = np.ravel(varying) + z.A.size(known)
    sizes = np.ones(node.size) if has_size_one else varying + np.abs(z.b).ravel()
    rows = np.flatnonzero((sizes > 0) & np.isfinite(sizes))
    rows = rows[:: max(1, len(rows) // SAMPLED_ROWS)] if z.A.blocks else rows
    A = z.taken(rows).A.tocsr().tocoo()
    A.eliminate_zeros()
    logs = np.bincount(A.col, np.log(sizes[rows][A.row] / np.abs(A.data)), read.size)
    return _Match(logs, np.bincount(A.col, minlength=read.size), bool(varying.any()))
