"""From CVXPY expressions to a conic form, and from a conic form to terms of a CVXPY program."""

import warnings
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.cones import Cone, unpack
from cvxgrad.convex.conic.form import ConicForm

# CVXPY does not say where it puts a variable. Equating θ to this number marks a row for each of
# its entries, and those rows show the columns.
MARK = 1.2345678901234567e17


def compile_cones(
    variables: Sequence[cp.Variable], constraints: Sequence[cp.Constraint], cost: cp.Expression
) -> ConicForm:
    """The conic data of `cost` on `constraints`, where θ is the flattened `variables` in turn."""
    marks = [cp.vec(variable, order="C") == MARK for variable in variables]
    problem = cp.Problem(cp.Minimize(cost), [*marks, *constraints])
    with warnings.catch_warnings():  # Neither affects the check.
        warnings.filterwarnings("ignore", ".* is being approximated")
        warnings.filterwarnings("ignore", ".*Defaulting to the SCIPY backend")
        data, _, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={}, ignore_dpp=True)
    A = sparse.csr_array(data["A"])
    A.eliminate_zeros()
    marked = np.abs(data["b"]) == MARK
    own = A[marked].indices
    order = np.concatenate([own, np.setdiff1d(np.arange(A.shape[1]), own)])
    P = sparse.csr_array(data["P"])[order][:, order] if "P" in data else None
    return ConicForm(
        size=len(own),
        A=A[~marked][:, order],
        b=data["b"][~marked],
        cones=_cones(data["dims"], len(own)),
        c=data["c"][order] if data["c"].any() else None,
        P=P if P is not None and P.count_nonzero() else None,
        d=float(inverse[-1][cp.settings.OFFSET]),
    )


def _cones(dims: Any, marker_rows: int) -> tuple[Cone, ...]:
    exponents = [(alpha, 1 - alpha) for alpha in dims.p3d] + [tuple(each) for each in dims.pnd]
    cones = [
        Cone("zero", dims.zero - marker_rows),
        Cone("nonnegative", dims.nonneg),
        *(Cone("second_order", size) for size in dims.soc),
        *(Cone("psd", order * (order + 1) // 2) for order in dims.psd),
        *[Cone("exponential", 3)] * dims.exp,
        *(Cone("power", len(each) + 1, each) for each in exponents),
    ]
    return tuple(cone for cone in cones if cone.size)


def membership(cone: Cone, s: cp.Expression) -> cp.Constraint:
    """The CVXPY constraint that `s` is in `cone`."""
    match cone.kind:
        case "zero":
            return s == 0
        case "nonnegative":
            return s >= 0
        case "second_order":
            return cp.SOC(s[0], s[1:])
        case "psd":
            scale = unpack(np.ones(cone.size))
            entry = np.rint(unpack(np.arange(cone.size)) / scale).astype(int)
            return cp.multiply(scale, s[entry.ravel()].reshape(scale.shape, order="C")) >> 0
        case "exponential":
            return cp.ExpCone(s[0], s[1], s[2])
    if cone.size == 3:
        return cp.PowCone3D(s[0], s[1], s[2], cone.exponents[0])
    return cp.PowConeND(s[:-1], s[-1], np.array(cone.exponents))


def dual_terms(form: ConicForm) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """The form's part in a dual program: its tilt, its offset, and their constraints.

    A user's terms have their own names. Other new variables are called
    `<name>_multipliers` (y) and `<name>_anchor` (a).
    """
    if form.stated:
        return form.stated.dual()
    pull = cp.Constant(np.zeros(form.A.shape[1]) if form.c is None else form.c)
    offset, constraints = cp.Constant(-form.d), []
    if len(form.b):
        y = cp.Variable(len(form.b), name=f"{form.name}_multipliers")
        pull, offset = pull + form.A.T @ y, offset + form.b @ y
        for cone, rows in form.blocks():
            if cone.kind != "zero":
                constraints.append(membership(cone, cone.from_dual(y[rows])))
    if form.P is not None:
        a = cp.Variable(form.A.shape[1], name=f"{form.name}_anchor")
        pull, offset = pull + form.P @ a, offset + cp.quad_form(a, form.P, assume_PSD=True) / 2
    if form.auxiliary_count:
        constraints.append(pull[form.size :] == 0)
    for k, constraint in enumerate(constraints):
        constraint.label = f"{form.name}_dual_{k}"
    return pull[: form.size], offset, constraints
