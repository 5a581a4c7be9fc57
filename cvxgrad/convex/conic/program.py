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

    A user's terms have their own names. Any other form is a domain, with self-dual cones.
    """
    if form.stated:
        from cvxgrad.convex.dual import Dual

        dual = Dual(form.stated, kept=form.stated.slots[0])
        return dual.tilt, dual.objective(-1.0), dual.constraints
    y = cp.Variable(len(form.b), name="domain_multipliers")
    pull = form.A.T @ y
    constraints = [membership(cone, y[rows]) for cone, rows in form.blocks() if cone.kind != "zero"]
    if form.auxiliary_count:
        constraints.append(pull[form.size :] == 0)
    for k, constraint in enumerate(constraints):
        constraint.label = f"domain_dual_{k}"
    return pull[: form.size], form.b @ y, constraints
