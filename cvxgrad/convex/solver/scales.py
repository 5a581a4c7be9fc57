"""The natural sizes of a problem's variables and objective, in which solvers measure them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.convex.atoms.cones import ConeAtom, Zero
from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.atoms.smooth import Log
from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.terms import Decomposition, Term
from cvxgrad.util.aliases import Array

# The objective counts as at least this share of its size at 0.
PERFECT_FIT = 1e-9


def variable_units(problem: Decomposition) -> Array:
    """For each variable, about the move that changes the terms' arguments by their own size.

    Inequalities count only for variables that nothing else measures, since a bound such as
    x ≥ 1e-12 says little about the size of x.
    """
    units = np.full(problem.size, np.nan)
    bounds = [t for t in problem.terms if isinstance(t.atom, ConeAtom) and type(t.atom) is not Zero]
    for terms in ([term for term in problem.terms if term not in bounds], bounds):
        first, second = np.zeros(problem.size), np.zeros(problem.size)
        for term in terms:
            if np.isnan(units).any() and np.all(size := _argument_size(term, problem.c)):
                inverse = np.ones(term.b.size) / size
                first += term.A.adjoint_size(inverse)
                second += term.A.adjoint_size(inverse**2, 2)
        np.divide(first, second, out=units, where=np.isnan(units) & (second > 0))
    return np.where(np.isfinite(units), units, 1.0)


def objective_scale(problem: Decomposition, x: Array, units: Array) -> float:
    """The size of the objective's terms at x. A logarithm counts as at least its weight."""
    total = float(np.abs(problem.c) @ (np.abs(x) if x.any() else units))
    if x.any() and any(isinstance(term.atom, LogDet) for term in problem.terms):
        total = abs(float(problem.c @ x))  # Where K is large, the entries of tr(SK) cancel.
    for term in problem.terms:
        if not isinstance(term.atom, ConeAtom):
            value = abs(term.atom.value(term.argument(x)))
            total += value if math.isfinite(value) else 0.0
            if term.atom.polyhedral:  # A perfect fit leaves nothing but rounding.
                total += PERFECT_FIT * term.atom.value(term.b)
            if (inside := term.atom.inside(term.b.shape)) is not None:
                total += float(np.sum(term.atom.spread * inside))
    return total or float(np.abs(problem.c) @ units) or 1.0


def divided(form: ConicForm, scale: float) -> ConicForm:
    """The form with its cost divided by `scale`."""
    c, P = (None if each is None else each / scale for each in (form.c, form.P))
    return replace(form, c=c, P=P, d=form.d / scale)


def typical(term: Term, c: Array) -> Array | None:
    """A likely value of an argument that must be positive, or None for any other.

    Alone with its linear cost, as in log det K − tr(SK), each diagonal entry has a closed form.
    """
    inside = term.atom.inside(term.b.shape)
    if inside is None or not isinstance(term.atom, Log | LogDet) or term.A.blocks or term.b.any():
        return inside
    A = term.A.plain
    squares = A.power(2).sum(axis=0)
    cost = (A @ (c / np.where(squares > 0, squares, 1.0))).reshape(inside.shape)
    if np.diff(A.indptr).max() > 1 or not (cost[inside > 0] > 0).all():
        return inside
    return term.atom.spread * inside / np.where(inside > 0, cost, 1.0)


def entry_sizes(term: Term, z: Array) -> Array:
    """The size of each entry of an argument whose `typical` value is z."""
    return np.sqrt(np.outer(z.diagonal(), z.diagonal())) if term.atom.axes == 2 else z


def _argument_size(term: Term, c: Array) -> Any:
    """That of its constants; but an exponent has size 1. It is 0 if nothing tells."""
    atom, z = term.atom, typical(term, c)
    if z is None and atom.smooth and not atom.polyhedral:
        return 1.0
    if z is not None and (z != atom.inside(term.b.shape)).any():
        return entry_sizes(term, z).ravel()
    return np.abs(term.b).mean()
