"""Which of our atoms stands for a CVXPY atom or constraint of affine arguments."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.affine import Reader, constant, reduced_axes
from cvxgrad.convex.atoms import cones, norms, smooth
from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.atoms.log_sum_exp import LogSumExp
from cvxgrad.convex.linear import positions
from cvxgrad.util.aliases import Array

ENTRYWISE = {
    "exp": smooth.Exp,
    "logistic": smooth.Logistic,
    "log": smooth.Log,
    "entr": smooth.Entropy,
    "square": smooth.Square,
    "abs": norms.Absolute,
}
ROWWISE = {"log_sum_exp": LogSumExp, "norm_inf": norms.NormInf, "max": norms.Maximum}

# Atoms whose argument is a symmetric matrix, and those that take a single row as a vector.
SYMMETRIC = (LogDet, norms.LambdaMax, cones.Semidefinite)
VECTOR_ROWS = (*ROWWISE.values(), norms.Norm2)

# An eigenvalue below this share of the largest, at a unit diagonal, is a rounded zero.
NULL_EIGENVALUE = 1e-14

Written = tuple[Atom, cp.Expression]
"""An atom with its argument."""

Price = Callable[[Array], Array]
"""From the multiplier of a constraint's cone to the entries of its own."""


def atom_name(node: Any) -> str:
    """What the user called to make this atom."""
    kind = type(node).__name__.removesuffix("Approx").removesuffix("Atom")
    if kind == "quad_over_lin" and node.args[1].is_constant():
        return "sum_squares"
    if kind == "Power":
        return {2.0: "square", 0.5: "sqrt", -1.0: "inv_pos"}.get(float(constant(node.p)), "power")
    names = {"Pnorm": "norm", "QuadForm": "quad_form", "GeoMean": "geo_mean", "normNuc": "nuclear"}
    return names.get(kind, kind.lower())


def rewritten(node: Any) -> Any:
    """The same function, as a simpler atom and an affine rest; or None."""
    a, b = node.args[0], node.args[-1]
    match atom_name(node):
        case "log1p":
            return cp.log(a + 1)
        case "norm1":
            return cp.sum(cp.abs(a), node.axis, node.keepdims)
        case "sum_squares" if constant(b) > 0:
            return cp.sum(cp.square(a), node.axis, node.keepdims) / b
        case "min":
            return -cp.max(-a, node.axis, node.keepdims)
        case "minimum":
            return -cp.maximum(*(-each for each in node.args))
        case "maximum" if len(node.args) == 2 and not (a.is_constant() or b.is_constant()):
            return (a + b) / 2 + cp.abs((a - b) / 2)
        case "maximum" if len(node.args) == 2 and a.is_constant():
            return cp.maximum(b, a)
        case "maximum" if len(node.args) == 2 and constant(b).any():
            return b + cp.pos(a - b)
        case "kl_div":
            return cp.rel_entr(a, b) - a + b
        case "rel_entr" if a.is_constant() and (constant(a) >= 0).all():
            return -cp.multiply(a, cp.log(b)) - cp.entr(a)
        case "rel_entr" if b.is_constant() and (constant(b) > 0).all():
            return -cp.entr(a) - cp.multiply(cp.log(b), a)
    return None


def recognise(node: Any, signed: Array) -> list[Written] | None:
    """Σ signed · node in our atoms, or None if only CVXPY's cone form can say what it is."""
    kind, z, w = atom_name(node), node.args[0], np.abs(signed)
    if kind in ENTRYWISE:
        return _entries(ENTRYWISE[kind], z, w)
    if kind in ROWWISE:
        return _rows(ROWWISE[kind], _along(node), w)
    match kind:
        case "huber" if node.M.is_constant():
            return _entries(partial(smooth.Huber, M=float(constant(node.M))), z, w)
        case "norm" if node.p == 2:
            return _rows(norms.Norm2, _along(node), w)
        case "maximum" if len(node.args) == 2:  # Once `rewritten`, the second is 0.
            return _entries(norms.Hinge, _shaped(z, node.shape), w)
        case "maximum":
            return _rows(norms.Maximum, _side_by_side(node.args, node.shape), w)
        case "rel_entr" if w.all():
            return _rows(norms.RelativeEntropy, _side_by_side(node.args, node.shape), w)
        case "quad_over_lin" if node.size == 1 and w.all():
            return _rows(norms.QuadOverLin, cp.hstack([_as_rows(node.args[1]), _as_rows(z)]), w)
        case "quad_form" if node.args[1].is_constant():
            R = root(signed.item() * constant(node.args[1]))
            return [(smooth.Square(), R @ cp.vec(z, order="C"))] if R.nnz else []
        case "nuclear":
            return [(norms.Nuclear(w.item()), z)] if w else []
        case "log_det" if z.ndim == 2 and w:
            return [(LogDet(w.item()), z)]
        case "lambda_max" if z.ndim == 2 and w and is_symmetric(z):
            return [(norms.LambdaMax(w.item()), z)]
    return None


def as_cone(constraint: Any) -> Written:
    """Any constraint as a cone and the expression that must lie in it."""
    first, last = constraint.args[0], constraint.args[-1]
    match type(constraint).__name__:
        case "Inequality":
            return cones.Nonnegative(), last - first
        case "Equality":
            return cones.Zero(), last - first
        case "NonNeg":
            return cones.Nonnegative(), first
        case "NonPos":
            return cones.Nonnegative(), -first
        case "Zero":
            return cones.Zero(), -first
        case "PSD":
            return cones.Semidefinite(), first
    z = _by_cone(constraint, constraint.args)
    match type(constraint).__name__:
        case "SOC":
            return cones.SecondOrder(), z
        case "ExpCone":
            return cones.Exponential(), z
        case "PowConeND":
            return cones.Power(exponents=constant(_by_cone(constraint, [constraint.alpha]))), z
    alpha = np.broadcast_to(constant(constraint.alpha).ravel(), first.size)
    return cones.Power(exponents=np.column_stack([alpha, 1 - alpha])), z


def recognise_constraint(constraint: Any) -> tuple[list[Written], Price] | None:
    """A constraint of affine arguments, or a bound on an atom whose epigraph is simple."""
    if not all(argument.is_affine() for argument in constraint.args):
        return _bound(constraint) if isinstance(constraint, cp.constraints.Inequality) else None
    atom, z = as_cone(constraint)
    if atom.axes == 1:  # The multipliers of a cone's arguments follow one another.
        starts = np.cumsum([0, *(each.size for each in constraint.args)])
        places = [
            positions(each.shape) + k for each, k in zip(constraint.args, starts, strict=False)
        ]
        order = constant(_by_cone(constraint, places)).argsort(axis=None)
        return [(atom, z)], lambda y: y[order]
    batch = np.ndindex(z.shape[:-2]) if atom.axes == 2 else [()]
    return [(atom, z[k] if k else z) for k in batch], lambda y: y.reshape(z.shape)


def _bound(constraint: Any) -> tuple[list[Written], Price] | None:
    """f(z) ≤ t as one cone."""
    node, t = constraint.args
    if type(t).__name__ == "NegExpression" and node.is_affine():  # As lambda_min is written.
        node, t = t.args[0], -node
    simple = t.is_affine() and len(node.args) == 1 and node.args[0].is_affine()
    if not simple or node.shape != constraint.shape:
        return None
    kind, z, shape = atom_name(node), node.args[0], node.shape
    column = _side_by_side([t], shape)
    if kind in ("abs", "norm_inf", "max"):
        rows = _as_rows(z, node.size) if kind == "abs" else _along(node)
        rows = rows if kind == "max" else cp.hstack([rows, -rows])
        slack = cp.vec(_shaped(column, rows.shape) - rows, order="C")
        return [(cones.Nonnegative(), slack)], lambda y: y.reshape(*shape, -1).sum(axis=-1)
    if t.is_constant() and np.isinf(constant(t)).any():
        return None
    if kind == "norm" and node.p == 2:
        rows = cp.hstack([column, _along(node)])
        return [(cones.SecondOrder(), rows)], lambda y: y.reshape(*shape, -1)[..., 0]
    if kind == "lambda_max" and not shape and is_symmetric(z):
        slack = t * np.eye(z.shape[0]) - z
        return [(cones.Semidefinite(), slack)], lambda y: y.reshape(z.shape).trace()
    return None


def root(P: Any) -> Any:
    """A sparse R with RᵀR = P, for a positive semidefinite P."""
    P = sparse.csr_array(P)
    used = np.flatnonzero(P.diagonal() > 0)
    roots = np.sqrt(P.diagonal()[used])
    scaling = sparse.csr_array((roots, (np.arange(len(used)), used)), (len(used), P.shape[0]))
    if P.count_nonzero() == len(used):
        return scaling
    unit = P[used][:, used].toarray() / np.outer(roots, roots)
    values, vectors = np.linalg.eigh((unit + unit.T) / 2)
    kept = values > NULL_EIGENVALUE * values[-1]
    return sparse.csr_array((vectors[:, kept] * np.sqrt(values[kept])).T) @ scaling


def is_symmetric(Z: cp.Expression) -> bool:
    """Whether an affine expression is a matrix that always equals its transpose, exactly."""
    if Z.ndim != 2 or Z.shape[0] != Z.shape[1]:
        return False
    z = Reader(Z.variables())(Z)
    skew = z + z.taken(positions(Z.shape).T, -1.0)
    return not (skew.b.any() or skew.A.tocsr().count_nonzero())


def _entries(atom: Callable[[Any], Atom], z: Any, w: Array) -> list[Written]:
    """Entries of weight 0 are left out, but must stay in the domain, as they must in CVXPY."""
    if w.all():
        return [(atom(_one_if_equal(w)), z)]
    z, w = cp.vec(z, order="C"), w.ravel()
    found = _entries(atom, z[w > 0], w[w > 0]) if w.any() else []
    return [*found, (cones.Nonnegative(), z[w == 0])] if atom(1.0).positive else found


def _rows(atom: Callable[[Any], Atom], z: Any, w: Array) -> list[Written]:
    used = w.ravel() > 0
    if not used.any():
        return []
    return [(atom(_one_if_equal(w.ravel()[used])), z if used.all() else z[used])]


def _one_if_equal(w: Array) -> Any:
    return float(w.max()) if w.min() == w.max() else w


def _shaped(z: Any, shape: tuple[int, ...]) -> Any:
    return z if z.shape == shape else cp.broadcast_to(z, shape)


def _as_rows(z: Any, count: int = 1) -> Any:
    shape = count, z.size // count
    return z if z.shape == shape else cp.reshape(z, shape, order="C")


def _along(node: Any) -> Any:
    """The argument, with a row for each entry of an atom that reduces it along some axes."""
    z, axes = node.args[0], reduced_axes(node)
    order = sorted(range(z.ndim), key=axes.__contains__)
    return _as_rows(z if order == sorted(order) else cp.transpose(z, order), node.size)


def _side_by_side(arguments: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """A column for each argument of an entrywise atom."""
    columns = [_as_rows(_shaped(each, shape), int(np.prod(shape))) for each in arguments]
    return cp.hstack(columns) if len(columns) > 1 else columns[0]


def _by_cone(constraint: Any, arguments: Sequence[Any]) -> Any:
    """The arguments of a cone constraint side by side, with a row for each cone."""
    count, along_columns = constraint.num_cones(), getattr(constraint, "axis", 1) == 0
    return cp.hstack([_as_rows(each.T if along_columns else each, count) for each in arguments])
