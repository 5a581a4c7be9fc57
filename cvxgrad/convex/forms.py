"""Terms as one conic form, for the solvers that take cones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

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
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.conic.program import compile_cones
from cvxgrad.convex.linear import (
    Affine,
    exact_product,
    scale_rows,
    selection,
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
    maps = [Affine(selection(np.arange(size), starts[-1]), np.zeros(size))]
    for term, form, start in zip(terms, own, starts, strict=False):
        z = with_auxiliaries(term.argument.reshaped(-1), form.auxiliary_count, start)
        maps.append(z.widened(starts[-1]))
    atoms = _side_by_side([ConicForm(size, sparse.csr_array((0, size)), np.zeros(0), (), c), *own])
    z, every = stacked(maps), np.concatenate([units, np.ones(starts[-1] - size)])
    z = Affine(z.A.after(selection(np.arange(len(every)), len(every), every)), z.b)

    def read(witness: Witness) -> tuple[Array, ...]:
        slopes = atoms.tilt(replace(witness, anchor=z(witness.anchor)))
        ys = np.split(slopes, np.cumsum([len(each.b) for each in maps]))[1:]
        return tuple(y[: t.b.size].reshape(t.b.shape) for t, y in zip(terms, ys, strict=False))

    return replace(_substituted(atoms, z), size=size, read=read)


class Conic(NamedTuple):
    form: ConicForm


def conic(terms: Sequence[Term], c: Array, units: Array | None = None) -> Conic:
    units = np.ones(len(c)) if units is None else units
    form = conic_form(terms, c, units)
    factors = np.concatenate([1 / units, np.ones(form.auxiliary_count)])
    back = Affine(selection(np.arange(len(factors)), len(factors), factors), 0 * factors)
    return Conic(replace(_substituted(form, back), size=len(c)))


def _side_by_side(forms: Sequence[ConicForm]) -> ConicForm:
    """The sum of forms that share no variable. Its θ holds all their variables in turn."""
    widths = [form.A.shape[1] for form in forms]
    pairs = list(zip(forms, widths, strict=True))
    curved = [sparse.csr_array((k, k)) if form.P is None else form.P for form, k in pairs]
    return ConicForm(
        size=sum(widths),
        A=sparse.block_diag([form.A for form in forms], "csr"),
        b=np.concatenate([form.b for form in forms]),
        cones=tuple(cone for form in forms for cone in form.cones),
        c=np.concatenate([form.cost_gradient(np.zeros(k)) for form, k in pairs]),
        P=sparse.block_diag(curved, "csr") if any(P.nnz for P in curved) else None,
        d=sum(form.d for form in forms),
    )


def _substituted(form: ConicForm, z: Affine) -> ConicForm:
    """The form with (θ, t) = z(x), as one over x."""
    M, c = z.A.plain, z.A.adjoint(form.cost_gradient(z.b))
    A, b = exact_product(form.A, M), exact_product(-form.A, z.b, form.b)
    P = None if form.P is None else sparse.csr_array(M.T @ (form.P @ M))
    return ConicForm(M.shape[1], A, b, form.cones, c if c.any() else None, P, form.cost(z.b))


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
