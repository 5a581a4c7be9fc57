"""Errors that name the part of a CVXPY problem that no certificate could cover."""

from collections.abc import Iterable, Iterator
from typing import Any

import cvxpy as cp

from cvxgrad.errors import InputError

# An error quotes this many characters of an expression.
LONGEST = 160


def require_convex(problem: Any) -> None:
    """Raise `InputError` unless this is a DCP problem in real, continuous variables."""
    if not isinstance(problem, cp.Problem):
        raise InputError(f"Expected a cvxpy.Problem; got a {type(problem).__name__}.")
    for side in (problem.objective, *problem.constraints):
        require_no_problem(side)
    require_values(problem.parameters())
    for variable in problem.variables():
        if variable.attributes["boolean"] or variable.attributes["integer"]:
            raise InputError(
                f"The variable {variable.name()!r} is integer, so the problem is not convex and "
                "no dual could prove its optimum. Use continuous variables."
            )
    for leaf in (*problem.variables(), *problem.parameters(), *problem.constants()):
        if leaf.is_complex():
            raise InputError(f"{shown(leaf)} is complex. Write its real and imaginary parts apart.")
    if not problem.objective.is_dcp():
        shape = "convex" if isinstance(problem.objective, cp.Minimize) else "concave"
        raise InputError(
            f"The objective is not {shape} by CVXPY's rules, because of "
            f"{shown(_at_fault(problem.objective.expr, shape))}, so no certificate could cover it."
        )
    for constraint in problem.constraints:
        if isinstance(constraint, cp.FiniteSet) or not constraint.is_dcp():
            raise InputError(
                f"The constraint {shown(constraint)} is not convex by CVXPY's rules, so no "
                "certificate could cover it. It must read convex <= concave or affine == affine."
            )


def require_no_problem(side: Any) -> None:
    if any(isinstance(node, cp.Problem) for node in nodes([side])):
        raise InputError(
            f"{shown(side)} holds a problem of its own, from partial_optimize. Write that "
            "problem's objective and constraints into this one."
        )


def require_values(parameters: Iterable[cp.Parameter]) -> None:
    for parameter in parameters:
        if parameter.value is None:
            raise InputError(
                f"The parameter {parameter.name()!r} has no value. Set its `.value` first."
            )


def nodes(roots: Iterable[Any]) -> Iterator[Any]:
    """Every atom, variable and constant in some expressions or constraints."""
    for root in roots:
        yield root
        yield from nodes(root.args)


def shown(part: Any) -> str:
    """A constraint or an expression, on one short line."""
    text = " ".join(str(part).replace("Approx", "").split())
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]} ... {text[-LONGEST // 2 :]}"


def _at_fault(expression: Any, shape: str) -> Any:
    """The smallest piece that has no curvature, or else the summand with the wrong one."""
    for argument in expression.args:
        if not argument.is_dcp():
            return _at_fault(argument, shape)
    if type(expression).__name__ == "AddExpression":
        return next((a for a in expression.args if not getattr(a, f"is_{shape}")()), expression)
    return expression
