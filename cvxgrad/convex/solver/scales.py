"""The natural sizes of a problem's variables and objective, in which solvers measure them."""

import math
from dataclasses import replace

import numpy as np

from cvxgrad.convex.atoms.cones import ConeAtom, Zero
from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.solver.cone_program import between
from cvxgrad.convex.terms import Decomposition, Term
from cvxgrad.util.aliases import Array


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
            if np.isnan(units).any() and (size := _argument_size(term)):
                ones = np.ones(term.b.size)
                first += term.A.adjoint_size(ones) / size
                second += term.A.adjoint_size(ones, 2) / size**2
        np.divide(first, second, out=units, where=np.isnan(units) & (second > 0))
    return np.where(np.isfinite(units), units, 1.0)


def objective_scale(problem: Decomposition, x: Array, units: Array) -> float:
    """The size of the objective's terms at x. A logarithm counts as at least its weight."""
    total = float(np.abs(problem.c) @ np.abs(x))
    for term in problem.terms:
        if not isinstance(term.atom, ConeAtom):
            value = abs(term.atom.value(term.argument(x)))
            total += value if math.isfinite(value) else 0.0
            if (inside := term.atom.inside(term.b.shape)) is not None:
                total += float(np.sum(term.atom.spread * inside))
    return total or float(np.abs(problem.c) @ units) or 1.0


def rescaled(form: ConicForm, units: Array, scale: float) -> ConicForm:
    """The form over x / units, with its cost divided by `scale`."""
    units = np.concatenate([units, np.ones(form.auxiliary_count)])
    c = None if form.c is None else form.c * units / scale
    P = None if form.P is None else between(units / scale, form.P, units)
    return replace(form, A=between(np.ones(len(form.b)), form.A, units), c=c, P=P, d=form.d / scale)


def _argument_size(term: Term) -> float:
    """The exponent of an exponential has size 1. Other arguments have that of their constants."""
    atom = term.atom
    if atom.smooth and not atom.polyhedral and atom.inside(term.b.shape) is None:
        return 1.0
    return float(np.abs(term.b).mean())
