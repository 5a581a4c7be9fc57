"""Which of our atoms stands for a CVXPY atom or constraint of affine arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from cvxgrad.convex.affine import Reader, constant
from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import (
    Exponential,
    Nonnegative,
    Power,
    SecondOrder,
    Semidefinite,
    Zero,
)
from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.atoms.log_sum_exp import LogSumExp
from cvxgrad.convex.atoms.norms import (
    Absolute,
    Hinge,
    LambdaMax,
    Maximum,
    Norm2,
    NormInf,
    Nuclear,
    QuadOverLin,
    RelativeEntropy,
)
from cvxgrad.convex.atoms.smooth import Entropy, Exp, Huber, Log, Logistic, Square
from cvxgrad.convex.linear import Affine, Linear, positions, selection, side_by_side
from cvxgrad.convex.terms import Term
from cvxgrad.util.aliases import Array

ENTRYWISE = {"exp": Exp, "logistic": Logistic, "abs": Absolute, "log": Log, "entr": Entropy}
ROWWISE = {"log_sum_exp": LogSumExp, "norm_inf": NormInf, "max": Maximum}

# Atoms whose argument is a symmetric matrix, and those that take a single row as a vector.
SYMMETRIC, VECTOR_ROWS = (LogDet, LambdaMax, Semidefinite), (LogSumExp, Maximum, Norm2, NormInf)

# An eigenvalue below this share of the largest, at a unit diagonal, is a rounded zero.
NULL_EIGENVALUE = 1e-14


@dataclass(frozen=True)
class Recognised:
    """Some terms, and the affine summands Σ weight · z that go with them."""

    terms: list[Term]
    linear: tuple[tuple[Any, Affine], ...] = ()
    offset: float = 0.0


def recognise(node: Any, signed: Array, read: Reader) -> Recognised | None:
    """Σ signed · node as terms, or None if only CVXPY's cone form can say what it is."""
    if not all(argument.is_affine() for argument in node.args):
        return None
    kind, w = type(node).__name__.removesuffix("Approx"), np.abs(signed)
    z, first = read(node.args[0]), node.args[0]
    if kind in ENTRYWISE:
        return Recognised(_entries(ENTRYWISE[kind], z, w))
    if kind in ROWWISE:
        return Recognised(_rows(ROWWISE[kind], _along(node, z), w))
    match kind:
        case "log1p":
            return Recognised(_entries(Log, z.shifted(1.0), w))
        case "Power" if constant(node.p) == 2:
            return Recognised(_entries(Square, z, w))
        case "HuberAtom" if node.M.is_constant():
            return Recognised(_entries(lambda w: Huber(w, float(constant(node.M))), z, w))
        case "norm1":
            return Recognised(_entries(Absolute, z, _unreduced(node, w)))
        case "Pnorm" if node.p == 2:
            return Recognised(_rows(Norm2, _along(node, z), w))
        case "min":
            return Recognised(_rows(Maximum, _along(node, z).times(-1.0), w))
        case "maximum" | "minimum":
            return _largest(node, w, read)
        case "quad_over_lin" if node.args[1].is_constant() and constant(node.args[1]) > 0:
            return Recognised(_entries(Square, z, _unreduced(node, w) / constant(node.args[1])))
        case "quad_over_lin" if node.size == 1 and w.all():
            both = side_by_side([read(node.args[1]).reshaped(1, 1), z.reshaped(1, -1)])
            return Recognised(_rows(QuadOverLin, both, w))
        case "QuadForm" if node.args[1].is_constant():
            return Recognised(squares(signed.item() * constant(node.args[1]), z))
        case "rel_entr" | "kl_div" if w.all():
            return _divergence(node, w, read)
        case "normNuc":
            return Recognised([Term(Nuclear(w.item()), z)] if w else [])
        case "log_det" if first.ndim == 2 and w:
            return Recognised([Term(LogDet(w.item()), symmetrised(z))])
        case "lambda_max" if first.ndim == 2 and w and is_symmetric(z):
            return Recognised([Term(LambdaMax(w.item()), z)])
    return None


def recognise_constraint(constraint: Any, read: Reader) -> list[Term] | None:
    """A constraint on affine arguments as terms, or None."""
    if not all(argument.is_affine() for argument in constraint.args):
        return None
    match type(constraint).__name__:
        case "Inequality":
            return [Term(Nonnegative(), read(constraint.expr).times(-1.0))]
        case "NonPos":
            return [Term(Nonnegative(), read(constraint.args[0]).times(-1.0))]
        case "NonNeg":
            return [Term(Nonnegative(), read(constraint.args[0]))]
        case "Equality" | "Zero":
            return [Term(Zero(), read(constraint.expr).times(-1.0))]
        case "PSD":
            z = read(constraint.args[0])
            each = positions(z.b.shape).reshape(-1, *z.b.shape[-2:])
            return [Term(Semidefinite(), symmetrised(z.taken(index))) for index in each]
        case "SOC" | "ExpCone" | "PowCone3D" | "PowCone3DApprox" | "PowConeND":
            parts = [
                read(argument).taken(by_cone(constraint, k, positions(argument.shape)))
                for k, argument in enumerate(constraint.args)
            ]
            return [Term(cone_atom(constraint), side_by_side(parts))]
    return None


def recognise_bound(constraint: Any, read: Reader) -> tuple[Term, Linear] | None:
    """f(z) ≤ t as one cone, for atoms whose epigraphs are simple; and how t enters that cone."""
    if type(constraint).__name__ != "Inequality":
        return None
    node, bound = constraint.args
    if type(bound).__name__ == "NegExpression" and node.is_affine():  # As lambda_min is written.
        node, bound = bound.args[0], -node
    simple = bound.is_affine() and len(node.args) == 1 and node.args[0].is_affine()
    if not simple or node.shape != constraint.shape:
        return None
    kind, z = type(node).__name__.removesuffix("Approx"), read(node.args[0])
    atom: Atom = Nonnegative()
    index: Array
    if kind in ("abs", "norm_inf", "max"):
        z = z.reshaped(-1, 1) if kind == "abs" else _along(node, z)
        z = z.times(-1.0) if kind == "max" else side_by_side([z.times(-1.0), z])
        index = np.broadcast_to(np.arange(node.size)[:, None], z.b.shape).ravel()
        z = z.reshaped(-1)
    elif kind == "Pnorm" and node.p == 2:
        z = _along(node, z)
        z = z.taken(np.pad(positions(z.b.shape), [(0, 0), (1, 0)], constant_values=-1))
        atom, index = SecondOrder(), np.full(z.b.shape, -1)
        index[:, 0] = np.arange(node.size)
    elif kind == "lambda_max" and not node.shape and is_symmetric(z):
        atom, z, index = Semidefinite(), z.times(-1.0), np.eye(len(z.b), dtype=int) - 1
    else:
        return None
    placing = selection(index, node.size)
    t = read(bound).taken(np.broadcast_to(positions(bound.shape), node.shape))
    if np.isinf(t.b).any() and not isinstance(atom, Nonnegative):
        return None
    return Term(atom, z + t.taken(index)), placing


def by_cone(constraint: Any, k: int, values: Array) -> Array:
    """The values of a cone constraint's argument k, with a row for each cone."""
    if {"SOC": 1, "PowConeND": 0}.get(type(constraint).__name__) != k:
        return np.reshape(values, (-1, 1))
    if values.ndim < 2:
        return values.reshape(1, -1)
    return values.T if constraint.axis == 0 else values


def cone_atom(constraint: Any) -> Atom:
    match type(constraint).__name__:
        case "SOC":
            return SecondOrder()
        case "ExpCone":
            return Exponential()
        case "PowConeND":
            return Power(exponents=by_cone(constraint, 0, constant(constraint.alpha)))
    alpha = np.broadcast_to(constant(constraint.alpha).ravel(), constraint.args[0].size)
    return Power(exponents=np.column_stack([alpha, 1 - alpha]))


def squares(P: Any, z: Affine) -> list[Term]:
    """zᵀPz for a positive semidefinite P, as a sum of squares."""
    P, z = sparse.csr_array(P), z.reshaped(-1)
    used = np.flatnonzero(P.diagonal() > 0)
    if P.count_nonzero() == len(used):
        return _entries(Square, z, P.diagonal())
    roots = np.sqrt(P.diagonal()[used])
    unit = P[used][:, used].toarray() / np.outer(roots, roots)
    values, vectors = np.linalg.eigh((unit + unit.T) / 2)
    kept = values > NULL_EIGENVALUE * values[-1]
    root = (vectors[:, kept] * np.sqrt(values[kept])).T * roots
    return [Term(Square(), z.taken(used).mapped(Linear(sparse.csr_array(root)), (len(root),)))]


def symmetrised(z: Affine) -> Affine:
    index = positions(z.b.shape)
    return z.taken(index, 0.5) + z.taken(index.T, 0.5)


def is_symmetric(z: Affine) -> bool:
    skew = z + z.taken(positions(z.b.shape).T, -1.0)
    return not (skew.b.any() or skew.A.tocsr().count_nonzero())


def _entries(atom: Callable[[Any], Atom], z: Affine, w: Array) -> list[Term]:
    """Entries of weight 0 are left out, but must stay in the domain, as they must in CVXPY."""
    if w.all():
        return [Term(atom(_one_if_equal(w)), z)]
    used, unused = np.flatnonzero(w), np.flatnonzero(w == 0)
    terms = _entries(atom, z.taken(used), w.ravel()[used]) if len(used) else []
    return [*terms, Term(Nonnegative(), z.taken(unused))] if atom in (Log, Entropy) else terms


def _rows(atom: Callable[[Any], Atom], z: Affine, w: Array) -> list[Term]:
    w = w.ravel()
    if not w.all():
        z, w = z.taken(positions(z.b.shape)[w > 0]), w[w > 0]
    return [Term(atom(_one_if_equal(w)), z)] if len(w) else []


def _one_if_equal(w: Array) -> Any:
    return float(w.max()) if w.min() == w.max() else w


def _axes(node: Any) -> tuple[int, ...]:
    every = np.arange(node.args[0].ndim)
    return tuple(every if node.axis is None else every[np.atleast_1d(node.axis)])


def _along(node: Any, z: Affine) -> Affine:
    """z with a row for each entry of an atom that reduces it along some axes."""
    axes = _axes(node)
    last = tuple(range(z.b.ndim - len(axes), z.b.ndim))
    if axes == last:
        return z.reshaped(node.size, -1)
    return z.taken(np.moveaxis(positions(z.b.shape), axes, last).reshape(node.size, -1))


def _unreduced(node: Any, w: Array) -> Array:
    """The weights of an atom that sums along some axes, for each entry of its argument."""
    shape, axes = node.args[0].shape, _axes(node)
    return np.broadcast_to(w.reshape([1 if k in axes else n for k, n in enumerate(shape)]), shape)


def _broadcast(node: Any, read: Reader, factor: float = 1.0) -> list[Affine]:
    return [
        read(each).taken(np.broadcast_to(positions(each.shape), node.shape), factor)
        for each in node.args
    ]


def _largest(node: Any, w: Array, read: Reader) -> Recognised:
    """max(a, b) is b + pos(a − b) or (a + b)/2 + |a − b|/2, and min(a, b) is −max(−a, −b)."""
    parts = _broadcast(node, read, 1.0 if type(node).__name__ == "maximum" else -1.0)
    if len(parts) > 2:
        return Recognised(_rows(Maximum, side_by_side([z.reshaped(-1, 1) for z in parts]), w))
    a, b = parts[::-1] if node.args[0].is_constant() else parts
    if not any(argument.is_constant() for argument in node.args):
        half = a.times(0.5) + b.times(-0.5)
        return Recognised(_entries(Absolute, half, w), ((w / 2, a + b),))
    return Recognised(_entries(Hinge, a + b.times(-1.0), w), ((w, b),))


def _divergence(node: Any, w: Array, read: Reader) -> Recognised | None:
    """a log(a/b), to which kl_div adds b − a. With a or b constant it is a smooth atom."""
    a, b = _broadcast(node, read)
    linear = ((-w, a), (w, b)) if type(node).__name__ == "kl_div" else ()
    if node.args[0].is_constant() and (a.b >= 0).all():
        return Recognised(_entries(Log, b, w * a.b), linear, -float(np.sum(w * special.entr(a.b))))
    if node.args[1].is_constant() and (b.b > 0).all():
        return Recognised(_entries(Entropy, a, w), (*linear, (-w * np.log(b.b), a)))
    both = side_by_side([a.reshaped(-1, 1), b.reshaped(-1, 1)])
    return Recognised(_rows(RelativeEntropy, both, w), linear)
