"""Terms as one conic form, for the solvers that take cones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.affine import Reader
from cvxgrad.convex.atoms.cones import (
    ConeAtom,
    Exponential,
    Nonnegative,
    SecondOrder,
    Semidefinite,
    Zero,
)
from cvxgrad.convex.atoms.norms import Absolute, Hinge
from cvxgrad.convex.atoms.smooth import Square
from cvxgrad.convex.conic.cones import Cone, packing
from cvxgrad.convex.conic.form import ConicForm, Witness, between
from cvxgrad.convex.conic.program import compile_cones
from cvxgrad.convex.linear import (
    Affine,
    exact_product,
    scale_rows,
    stacked,
    with_auxiliaries,
)
from cvxgrad.convex.terms import Term
from cvxgrad.convex.units import Rescaler, positive
from cvxgrad.util.aliases import Array


def conic_form(terms: Sequence[Term], c: Array, units: Array) -> ConicForm:
    """cᵀx + Σ terms, over x / units. Rows and auxiliaries have size 1 where x has size `units`."""
    size = len(c)
    own = [_own_form(term, positive(term.argument.size(units))) for term in terms]
    starts = np.cumsum([size, *(form.auxiliary_count for form in own)])
    every = np.concatenate([units, np.ones(starts[-1] - size)])
    maps = [
        with_auxiliaries(term.argument.reshaped(-1), form.auxiliary_count, start).widened(
            starts[-1]
        )
        for term, form, start in zip(terms, own, starts, strict=False)
    ]
    nothing = sparse.csr_array((0, len(every)))
    placed = [ConicForm(size, nothing, np.zeros(0), (), np.pad(c, (0, len(every) - size)))]
    placed += map(_substituted, own, maps)

    def read(witness: Witness) -> tuple[Array, ...]:
        pulls = np.split(witness.multipliers, np.cumsum([len(form.b) for form in own]))
        return tuple(
            form.tilt(Witness(np.zeros(0), y, z(every * witness.anchor))).reshape(term.b.shape)
            for term, form, z, y in zip(terms, own, maps, pulls, strict=False)
        )

    A, b = sparse.vstack([f.A for f in placed], format="csr"), np.concatenate([f.b for f in placed])
    A.data *= every[A.indices]
    cones, d = tuple(cone for form in own for cone in form.cones), sum(form.d for form in placed)
    cost = every * sum(form.c for form in placed if form.c is not None)
    curved = [form.P for form in placed if form.P is not None]
    P = between(every, sum(curved[1:], curved[0]), every) if curved else None
    return ConicForm(size, A, b, cones, cost if cost.any() else None, P, d, read=read)


def _substituted(form: ConicForm, z: Affine) -> ConicForm:
    """The form with (θ, t) = z(x), as one over x."""
    M = z.A.tocsr()
    if len(form.cones) > 1 and form.cones[0].kind == "zero":
        A, b = exact_product(form.A, M), exact_product(-form.A, z.b, form.b)
    else:
        A, b = form.A @ M, form.b - form.A @ z.b
    P = None if form.P is None else M.T @ (form.P @ M)
    c = z.A.adjoint(form.cost_gradient(z.b)) if form.has_cost else None
    return ConicForm(M.shape[1], A, b, form.cones, c, P, form.cost(z.b))


def _own_form(term: Term, sizes: Array) -> ConicForm:
    """A term's atom as a form over its flattened argument, whose entries have these sizes."""
    atom, count = term.atom, term.b.size
    if isinstance(atom, ConeAtom):
        M, cones = _cone_rows(atom, sizes)
        return ConicForm(count, -M, np.zeros(M.shape[0]), cones)
    if isinstance(atom, Square):
        P = sparse.diags_array(atom.hessian(term.b), format="csr")
        return ConicForm(count, sparse.csr_array((0, count)), np.zeros(0), (), P=P)
    if isinstance(atom, Absolute | Hinge):  # t ≥ z, and t ≥ −z or t ≥ 0.
        z, t = sparse.diags_array(1 / sizes.ravel()), sparse.eye_array(count)
        A = sparse.block_array(
            [[z, -t], [-z if isinstance(atom, Absolute) else None, -t]], format="csr"
        )
        c = np.concatenate([np.zeros(count), np.ravel(atom.weight * sizes)])
        return ConicForm(count, A, np.zeros(2 * count), (Cone("nonnegative", 2 * count),), c)
    return _compiled(term, sizes)


def _cone_rows(atom: Any, sizes: Array) -> tuple[Any, tuple[Cone, ...]]:
    """A scaling of z that keeps the cone, and the cones in Clarabel's layout."""
    if isinstance(atom, Semidefinite):
        roots = np.sqrt(sizes.diagonal())
        M = packing(len(sizes)) @ sparse.diags_array(1 / np.outer(roots, roots).ravel())
        return sparse.csr_array(M), (Cone("psd", M.shape[0]),)
    M = scale_rows(sparse.eye_array(sizes.size, format="csr"), 1 / atom.size(sizes).ravel())
    if isinstance(atom, Zero | Nonnegative):
        return M, (Cone("zero" if isinstance(atom, Zero) else "nonnegative", sizes.size),)
    count, width = sizes.shape
    if isinstance(atom, SecondOrder):
        return M, (Cone("second_order", width),) * count
    if isinstance(atom, Exponential):
        return M, (Cone("exponential", width),) * count
    return M, tuple(Cone("power", width, tuple(each)) for each in atom.exponents)


def _compiled(term: Term, sizes: Array) -> ConicForm:
    """CVXPY's cone form of the atom, in units of the argument's sizes."""
    count, z = term.b.size, cp.Variable(term.b.shape)
    rescale = Rescaler(Reader([z]), sizes.ravel())
    new, _ = rescale(term.atom.expression(z))
    form = compile_cones(rescale.variables, [], cp.sum(cp.multiply(term.atom.weight, new)))
    whole = with_auxiliaries(stacked(rescale.arguments), form.auxiliary_count, count)
    return replace(_substituted(form, whole), size=count)
