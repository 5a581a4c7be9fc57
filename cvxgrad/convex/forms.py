"""Terms as one conic form, for the solvers that take cones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.affine import Reader
from cvxgrad.convex.atoms.absolute import Absolute
from cvxgrad.convex.atoms.cones import ConeAtom, Nonnegative, SecondOrder, Semidefinite, Zero
from cvxgrad.convex.atoms.exponential_cone import Exponential
from cvxgrad.convex.atoms.hinge import Hinge
from cvxgrad.convex.atoms.square import Square
from cvxgrad.convex.conic.cones import Cone, packing
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.conic.program import compile_cones
from cvxgrad.convex.linear import Affine, exact_product, scale_rows, stacked, with_auxiliaries
from cvxgrad.convex.terms import Term
from cvxgrad.convex.units import Rescaler, positive
from cvxgrad.util.aliases import Array


class Conic(NamedTuple):
    """A form over x, and the function from its witness to each term's y."""

    form: ConicForm
    multipliers: Callable[[Witness], tuple[Array, ...]]


def conic(terms: Sequence[Term], c: Array, units: Array | None = None) -> Conic:
    """cᵀx + Σ terms. Its rows and auxiliaries have size 1 where x's entries have size `units`."""
    size = len(c)
    units = np.ones(size) if units is None else units
    own = [_own_form(term, positive(term.argument.size(units))) for term in terms]
    starts = np.cumsum([size, *(form.auxiliary_count for form in own)])
    total = int(starts[-1])
    cost: Any = np.concatenate([c, np.zeros(total - size)])
    maps, placed = [], [ConicForm(size, sparse.csr_array((0, total)), np.zeros(0), (), cost)]
    for term, form, start in zip(terms, own, starts, strict=False):
        z = with_auxiliaries(term.argument.reshaped(-1), form.auxiliary_count, start).widened(total)
        maps.append(z)
        placed.append(_of(form, z))

    def multipliers(witness: Witness) -> tuple[Array, ...]:
        pulls = np.split(witness.multipliers, np.cumsum([len(form.b) for form in own]))
        return tuple(
            form.tilt(Witness(np.zeros(0), y, z(witness.anchor))).reshape(term.b.shape)
            for term, form, z, y in zip(terms, own, maps, pulls, strict=False)
        )

    A, b = sparse.vstack([f.A for f in placed], format="csr"), np.concatenate([f.b for f in placed])
    cones, d = tuple(cone for form in own for cone in form.cones), sum(form.d for form in placed)
    cost, curved = (
        sum(f.c for f in placed if f.c is not None),
        [f.P for f in placed if f.P is not None],
    )
    P = sum(curved[1:], curved[0]) if curved else None
    return Conic(
        ConicForm(size, A, b, cones, cost if np.any(cost) or d else None, P, d), multipliers
    )


def _of(form: ConicForm, z: Affine) -> ConicForm:
    """The form with (θ, t) = z(x), as one over x."""
    M = z.A.tocsr()
    if len(form.cones) > 1 and form.cones[0].kind == "zero":
        A, b = exact_product(form.A, M), exact_product(-form.A, z.b, form.b)
    else:
        A, b = form.A @ M, form.b - form.A @ z.b
    if not form.has_cost:
        return ConicForm(M.shape[1], A, b, form.cones)
    P = None if form.P is None else sparse.csr_array(M.T @ (form.P @ M))
    d = form.cost(z.b, Witness(np.zeros(0), b, z.b))
    return ConicForm(M.shape[1], A, b, form.cones, z.A.adjoint(form.cost_gradient(z.b)), P, d)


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
    return replace(_of(form, whole), size=count)
