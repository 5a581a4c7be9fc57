"""A guess at the size of each variable's entries, from the terms that they are added to."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom

from cvxgrad.convex.affine import Reader
from cvxgrad.convex.evaluation import measure
from cvxgrad.convex.linear import Affine
from cvxgrad.util.aliases import Array

# The arguments of these atoms have size 1, whatever the units.
EXPONENTS = {"exp", "logistic", "log_sum_exp", "xexp"}

# This many rows of a dense design tell the size of its columns.
SAMPLED_ROWS = 200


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
        found = [_matched(each, read, units) for each in (*sums, *((b, False) for b in bounds))]
        tiers = [f for f in found if f[2]], found[: len(sums)], found
        for tier in chain(tiers, [(_matched((node, True), read, units) for node, _ in sums)]):
            tier = list(tier)
            logs, counts = (sum((each[k] for each in tier), np.zeros(read.size)) for k in (0, 1))
            if (new := unknown & (counts > 0)).any():
                units[new] = np.exp(logs[new] / counts[new])
                break
        else:
            break
    for slot in read.slots.values():
        own = slot.columns[slot.columns >= 0]
        if (unknown := np.isnan(units[own])).any():
            units[own[unknown]] = 1.0 if unknown.all() else np.median(units[own[~unknown]])
    return units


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


def _matched(each: tuple[Any, bool], read: Reader, units: Array) -> tuple[Array, Array, bool]:
    """For each entry of x, the sum and the count of log(known terms / its coefficient) in a sum.

    The last says whether variables are among the known terms.
    """
    (node, is_exponent), known = each, np.nan_to_num(units)
    summands = (
        node.args if type(node).__name__ == "AddExpression" and not node.is_affine() else [node]
    )
    affine = [summand for summand in summands if summand.is_affine()]
    z: Affine = read(
        affine[0]
        if len(summands) == 1 and affine
        else sum(affine, cp.Constant(np.zeros(node.shape)))
    )
    varying = z.A.size(known)
    for summand in summands:
        if not summand.is_affine():
            terms = measure(summand, lambda v: (read.slots[v.id].read(known),) * 2).terms
            ready = not any(
                np.isnan(read.slots[v.id].read(units)).any() for v in summand.variables()
            )
            varying = (
                varying
                + ready * np.broadcast_to(np.nan_to_num(terms, posinf=0.0), node.shape).ravel()
            )
    sizes = np.ones(node.size) if is_exponent else varying + np.abs(z.b).ravel()
    rows = np.flatnonzero((sizes > 0) & np.isfinite(sizes))
    rows = rows[:: max(1, len(rows) // SAMPLED_ROWS)] if z.A.blocks else rows
    A = z.taken(rows).A.tocsr().tocoo()
    A.eliminate_zeros()
    logs = np.log(sizes[rows][A.row] / np.abs(A.data))
    return (
        np.bincount(A.col, logs, read.size),
        np.bincount(A.col, minlength=read.size),
        varying.any(),
    )
