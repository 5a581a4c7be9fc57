"""A guess at the size of each variable's entries, from the terms that they are added to."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom

from cvxgrad.convex.affine import Reader
from cvxgrad.convex.atoms.cones import Nonnegative, SecondOrder
from cvxgrad.convex.evaluation import measure
from cvxgrad.convex.linear import positions
from cvxgrad.convex.recognition import as_cone
from cvxgrad.util.aliases import Array

# The arguments of these atoms have size 1, whatever the units.
EXPONENTS = {"exp", "logistic", "log_sum_exp", "xexp"}

# This many rows of a dense design tell the size of its columns.
SAMPLED_ROWS = 200


def inferred_units(problem: cp.Problem, read: Reader, known: Array) -> Array:
    """`known`, with each NaN replaced by the size at which that entry matches the known terms.

    A plain bound such as x ≥ 1e-12 says less than any other sum. Failing both, the arguments of
    the atoms are taken to have size 1.
    """
    units, sums, bounds = known.copy(), [*_sums(problem.objective.expr, inner=True)], []
    for constraint in problem.constraints:
        cone, z = as_cone(constraint)
        is_bound = isinstance(cone, Nonnegative) and any(a.is_constant() for a in constraint.args)
        if is_bound and z.is_affine():
            bounds.append((z, False))
        else:
            sums += _sums(cp.sum(z, axis=1) if isinstance(cone, SecondOrder) else z)
    for evidence in (sums, sums + bounds, [(node, True) for node, _ in sums]):
        while np.isnan(units).any():
            matched = (_matched(*each, read, units) for each in evidence)
            logs, counts = sum(matched, np.zeros((2, read.size)))
            if not (new := np.isnan(units) & (counts > 0)).any():
                break
            units[new] = np.exp(logs[new] / counts[new])
    for slot in read.slots.values():
        own = slot.columns[slot.columns >= 0]
        if (unknown := np.isnan(units[own])).any():
            units[own[unknown]] = 1.0 if unknown.all() else np.median(units[own[~unknown]])
    return units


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


def _matched(node: Any, has_size_one: bool, read: Reader, units: Array) -> Array:
    """For each entry of x, the sum and the count of log(known terms / its coefficient) in a sum."""
    known, is_sum = np.nan_to_num(units), type(node).__name__ == "AddExpression"
    summands = node.args if is_sum and not node.is_affine() else [node]
    z, varying = read(cp.Constant(np.zeros(node.shape))), np.zeros(node.shape)
    for summand in summands:
        if summand.is_affine():
            z += read(summand).taken(np.broadcast_to(positions(summand.shape), node.shape))
        elif not any(np.isnan(read.slots[v.id].read(units)).any() for v in summand.variables()):
            terms = measure(summand, lambda v: (read.slots[v.id].read(known),) * 2).terms
            varying = varying + np.nan_to_num(terms, posinf=0.0)
    sizes = np.ones(node.size) if has_size_one else np.ravel(varying + z.size(known))
    rows = np.flatnonzero((sizes > 0) & np.isfinite(sizes))
    rows = rows[:: max(1, len(rows) // SAMPLED_ROWS)] if z.A.blocks else rows
    A = z.taken(rows).A.tocsr().tocoo()
    A.eliminate_zeros()
    logs = np.bincount(A.col, np.log(sizes[rows][A.row] / np.abs(A.data)), read.size)
    return np.array([logs, np.bincount(A.col, minlength=read.size)])
