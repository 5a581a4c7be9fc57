"""A user's own constraints and penalties, written in CVXPY."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from cvxgrad.certificate import Rule
from cvxgrad.convex.statements import Parameters, Statement, keep, recorded
from cvxgrad.errors import InputError

if TYPE_CHECKING:
    import cvxpy as cp

    from cvxgrad.convex.conic.form import ConicForm
    from cvxgrad.convex.terms import Decomposition


__all__ = ["Extension", "Parameters", "Statement", "View"]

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

    def kept(self) -> "Extension":
        """For one fit: each statement will go on making what it makes the first time."""
        values: dict[Any, Any] = {}
        return Extension(*(tuple(keep(each, values) for each in group) for group in self._groups))

    @property
    def _groups(self) -> tuple[tuple[Statement, ...], ...]:
        return self.constraints, self.penalties

    def express(self, p: Parameters) -> tuple[list["cp.Constraint"], "cp.Expression"]:
        """The constraints and the summed penalty, for a primal program.

        A constraint without a label gets "constraint_0", "constraint_1", ... by its position.

        Raises:
            InputError: naming a constraint or penalty that is not convex.
        """
        import cvxpy as cp

        constraints = [c for each in self.constraints for c in recorded(each, p, True).of(p)]
        penalties = [term for each in self.penalties for term in recorded(each, p, False).of(p)]
        for index, constraint in enumerate(constraints):
            constraint.label = constraint.label or f"constraint_{index}"
        return constraints, sum(map(cp.sum, penalties), start=cp.Constant(0.0))

    def terms(self, theta: "cp.Variable", p: Parameters) -> "Decomposition":
        """The same as terms. x starts with θ, whose entries have about size 1, and which makes `p`.

        Raises:
            InputError: if a user's variable has the name of another, or of a parameter.
        """
        import cvxpy as cp

        from cvxgrad.convex.decomposition import decompose

        constraints, penalty = self.express(p)
        problem = decompose(cp.Problem(cp.Minimize(penalty), constraints), {theta.id: 1.0}, [theta])
        names = [*p, *(slot.variable.name() for slot in problem.slots[1:])]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(
                f"Two variables or parameters are called {repeated[0]!r}. Rename yours."
            )
        return problem

    def compile(self, size: int, view: View) -> "ConicForm":
        """The same as conic data over θ, of length `size`, for Newton's method."""
        import cvxpy as cp

        from cvxgrad.convex.forms import conic_form
        from cvxgrad.convex.own_terms import sizes

        problem = self.terms(theta := cp.Variable(size, name="theta"), view(theta))
        form = conic_form(problem.terms, problem.c, sizes(problem))
        return replace(form, size=size, d=form.d + problem.d, stated=problem)

    def without_variables(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """`params` less the variables that the statements make, which a check finds by itself."""
        if not self:
            return dict(params)
        from cvxgrad.convex.description import variable_names

        made = variable_names([*self.constraints, *self.penalties])
        return {name: value for name, value in params.items() if name not in made}

    def rules(self) -> tuple[Rule, ...]:
        """The statements by name, for a family's `explain`."""
        if not self:
            return ()
        from cvxgrad.convex.description import described

        return described(*self._groups)


def _function(statement: Any, method: str) -> Statement:
    if not callable(statement):
        raise InputError(
            f"{method} takes a function of the parameters, as in {method}(lambda p: ...); "
            f"got a {type(statement).__name__}."
        )
    return statement
