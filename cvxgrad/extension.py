"""A user's own constraints and penalties, written in CVXPY."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.display import listing
from cvxgrad.errors import InputError
from cvxgrad.graphs import position
from cvxgrad.solvers import solve_program

if TYPE_CHECKING:
    import cvxpy as cp

    from cvxgrad.conic.form import ConicForm

# Multipliers come from a strongly convex program, which Clarabel solves this far.
MULTIPLIER_OPTIONS = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


class Parameters(Mapping[str, Any]):
    """What a constraint or a penalty receives: parameter names → CVXPY expressions."""

    def __init__(self, expressions: Mapping[str, Any], names: Sequence[Name]) -> None:
        self._expressions = dict(expressions)
        self.names = tuple(names)

    def index(self, name: Name) -> int:
        """The position of the column `name`."""
        return position(name, self.names)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise InputError(f"There is no parameter {name!r}. This model has {listing(self)}.")
        return self._expressions[name]

    def __contains__(self, name: object) -> bool:
        return name in self._expressions

    def __iter__(self) -> Iterator[str]:
        return iter(self._expressions)

    def __len__(self) -> int:
        return len(self._expressions)


Statement = Callable[[Parameters], Any]

View = Callable[["cp.Expression"], Parameters]
"""A family's named parameters, as affine expressions of its flat parameter vector θ."""


@dataclass(frozen=True)
class Extension:
    """The functions given to `subject_to` and `penalized`. It is falsy when there are none."""

    constraints: tuple[Statement, ...] = ()
    penalties: tuple[Statement, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.constraints or self.penalties)

    def with_constraints(self, constraints: Statement) -> "Extension":
        return replace(self, constraints=(*self.constraints, _function(constraints, "subject_to")))

    def with_penalty(self, penalty: Statement) -> "Extension":
        return replace(self, penalties=(*self.penalties, _function(penalty, "penalized")))

    def express(self, p: Parameters) -> tuple[list["cp.Constraint"], "cp.Expression"]:
        """The constraints and the summed penalty, for a primal program.

        A constraint without a label gets "constraint_0", "constraint_1", ... by its position.

        Raises:
            InputError: naming a constraint or penalty that is not convex.
        """
        import cvxpy as cp

        constraints: list[cp.Constraint] = []
        for statement in self.constraints:
            made = statement(p)
            for constraint in made if isinstance(made, Iterable) else [made]:
                constraints.append(_convex_constraint(constraint, len(constraints)))
        penalties = [_convex_penalty(statement(p)) for statement in self.penalties]
        return constraints, sum(penalties, start=cp.Constant(0.0))

    def compile(self, size: int, view: View) -> "ConicForm":
        """The same constraints and penalties as numpy conic data over θ, of length `size`."""
        import cvxpy as cp

        from cvxgrad.conic.program import compile_form

        theta = cp.Variable(size, name="theta")
        return compile_form(theta, *self.express(view(theta)))

    def multipliers(self, view: View, theta: Array, tilt: Array) -> dict[str, Any]:
        """Each constraint's multiplier by label, in CVXPY's convention.

        The optimum θ minimises penalty − tiltᵀθ over the constraints, with the same multipliers
        as the whole problem. A proximal term makes it the only point that does.
        """
        if not self.constraints:
            return {}
        import cvxpy as cp

        x = cp.Variable(len(theta))
        constraints, penalty = self.express(view(x))
        objective = cp.Minimize(penalty - tilt @ x + cp.sum_squares(x - theta))
        solve_program(cp.Problem(objective, constraints), "CLARABEL", MULTIPLIER_OPTIONS)
        return {c.label: _plain(c.dual_value) for c in constraints if c.dual_value is not None}


def _plain(dual: Any) -> Any:
    if isinstance(dual, list):  # A cone with several arguments has a multiplier for each.
        return np.concatenate([np.ravel(part) for part in dual])
    return float(dual) if np.ndim(dual) == 0 else np.array(dual)


def _function(statement: Any, method: str) -> Statement:
    if not callable(statement):
        raise InputError(
            f"{method} takes a function of the parameters, as in {method}(lambda p: ...); "
            f"got a {type(statement).__name__}."
        )
    return statement


def _convex_constraint(constraint: Any, index: int) -> "cp.Constraint":
    import cvxpy as cp

    if not isinstance(constraint, cp.Constraint):
        raise InputError(f"subject_to needs CVXPY constraints; got {constraint!r}.")
    if not constraint.is_dcp() or _has_integers(constraint):
        raise InputError(
            f"The constraint {constraint} is not convex by CVXPY's rules, so no certificate could "
            "cover it. Write it as convex <= concave, or affine == affine, in continuous variables."
        )
    constraint.label = constraint.label or f"constraint_{index}"
    return constraint


def _convex_penalty(penalty: Any) -> "cp.Expression":
    import cvxpy as cp

    if isinstance(penalty, int | float):
        penalty = cp.Constant(penalty)
    if not isinstance(penalty, cp.Expression):
        raise InputError(f"penalized needs a CVXPY expression; got {penalty!r}.")
    if not penalty.is_scalar():
        raise InputError(
            f"The penalty {penalty} has the shape {penalty.shape}. Make it one number with cp.sum."
        )
    if not penalty.is_convex() or _has_integers(penalty):
        raise InputError(
            f"The penalty {penalty} is not convex by CVXPY's rules, so no certificate could cover "
            "it. A penalty is subtracted from the log-likelihood, and must be convex."
        )
    return cp.sum(penalty)


def _has_integers(part: Any) -> bool:
    return any(v.attributes["boolean"] or v.attributes["integer"] for v in part.variables())
