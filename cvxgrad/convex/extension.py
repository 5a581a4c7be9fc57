"""A user's own constraints and penalties, written in CVXPY."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from cvxgrad.data.names import position
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name

if TYPE_CHECKING:
    import cvxpy as cp

    from cvxgrad.convex.conic.form import ConicForm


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

        constraints, penalties = self._made(p)
        if not all(map(_is_convex, [*constraints, *penalties])):
            raise self._not_convex(p)
        for index, constraint in enumerate(constraints):
            constraint.label = constraint.label or f"constraint_{index}"
        return constraints, sum(map(cp.sum, penalties), start=cp.Constant(0.0))

    def _made(self, p: Parameters) -> tuple[list["cp.Constraint"], list["cp.Expression"]]:
        constraints = [c for statement in self.constraints for c in _constraints(statement(p))]
        return constraints, [_penalty(statement(p)) for statement in self.penalties]

    def _not_convex(self, p: Parameters) -> InputError:
        """The error, written in variables that print as the names that the user typed."""
        import cvxpy as cp

        named = Parameters({name: cp.Variable(p[name].shape, name=name) for name in p}, p.names)
        constraints, penalties = self._made(named)
        guilty = [f"constraint {c}" for c in constraints if not _is_convex(c)]
        guilty += [f"penalty {penalty}" for penalty in penalties if not _is_convex(penalty)]
        return InputError(
            f"The {next(iter(guilty), 'constraint or penalty')} is not convex by CVXPY's rules, so "
            "no certificate could cover it. A penalty must be convex, and a constraint must read "
            "convex <= concave or affine == affine, all in continuous variables."
        )

    def compile(self, size: int, view: View) -> "ConicForm":
        """The same constraints and penalties as numpy conic data over θ, of length `size`."""
        import cvxpy as cp

        from cvxgrad.convex.conic.program import compile_form

        theta = cp.Variable(size, name="theta")
        return compile_form(theta, *self.express(view(theta)))


def _function(statement: Any, method: str) -> Statement:
    if not callable(statement):
        raise InputError(
            f"{method} takes a function of the parameters, as in {method}(lambda p: ...); "
            f"got a {type(statement).__name__}."
        )
    return statement


def _constraints(made: Any) -> list["cp.Constraint"]:
    import cvxpy as cp

    constraints = list(made) if isinstance(made, Iterable) else [made]
    for constraint in constraints:
        if not isinstance(constraint, cp.Constraint):
            raise InputError(f"subject_to needs CVXPY constraints; got {constraint!r}.")
    return constraints


def _penalty(made: Any) -> "cp.Expression":
    import cvxpy as cp

    penalty = cp.Constant(made) if isinstance(made, int | float) else made
    if not isinstance(penalty, cp.Expression):
        raise InputError(f"penalized needs a CVXPY expression; got {penalty!r}.")
    if not penalty.is_scalar():
        raise InputError(
            f"A penalty has the shape {penalty.shape}. Make it one number with cp.sum."
        )
    return penalty


def _is_convex(part: Any) -> bool:
    """Whether a constraint or a penalty follows CVXPY's rules, with no integer variable."""
    import cvxpy as cp

    if any(v.attributes["boolean"] or v.attributes["integer"] for v in part.variables()):
        return False
    return part.is_dcp() if isinstance(part, cp.Constraint) else part.is_convex()
