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
    require_values(problem.parameters())
    shape = "convex" if isinstance(problem.objective, cp.Minimize) else "concave"
    require_shape(problem.objective.expr, "objective", shape)
    for constraint in problem.constraints:
        require_shape(constraint, "constraint")


def require_shape(part: Any, role: str, shape: str = "convex") -> None:
    """The same for one constraint, or for an expression that must have this shape."""
    for node in nodes([part]):
        if isinstance(node, cp.Problem):
            raise InputError(
                f"{shown(part)} holds a problem of its own, from partial_optimize. Write that "
                "problem's objective and constraints into this one."
            )
        if not node.args and node.is_complex():
            raise InputError(f"{shown(node)} is complex. Write its real and imaginary parts apart.")
        if isinstance(node, cp.Variable) and any(map(node.attributes.get, ("boolean", "integer"))):
            raise InputError(
                f"The variable {node.name()!r} is integer, so the problem is not convex and "
                "no dual could prove its optimum. Use continuous variables."
            )
    if not isinstance(part, cp.Constraint) and not getattr(part, f"is_{shape}")():
        raise InputError(
            f"The {role} {shown(part)} is not {shape} by CVXPY's rules, because of "
            f"{shown(_at_fault(part, shape))}, so no certificate could cover it."
        )
    if isinstance(part, cp.FiniteSet) or not part.is_dcp():
        raise InputError(
            f"The constraint {shown(part)} is not convex by CVXPY's rules, so no certificate "
            "could cover it. It must read convex <= concave or affine == affine."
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
