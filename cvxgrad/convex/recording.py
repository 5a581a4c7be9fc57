"""A statement's CVXPY expressions, kept apart from the function that made them."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import symmetric_wrap

from cvxgrad.convex.recognition import is_symmetric
from cvxgrad.convex.validation import nodes, require_shape, require_values, shown
from cvxgrad.errors import InputError


@dataclass(frozen=True, eq=False)
class Recording:
    """The constraints or the penalty that a statement `made` of variables named as parameters."""

    stand_ins: dict[str, cp.Variable]
    made: tuple[Any, ...]

    @classmethod
    def made_by(
        cls, make: Callable[[Any], Any], p: Mapping[str, Any], constrains: bool | None
    ) -> Self:
        """What `make` returns for variables like the expressions `p`, by the same names.

        Raises:
            InputError: naming a constraint or a penalty that is not convex.
        """
        stand_ins = {k: cp.Variable(p[k].shape, k, symmetric=is_symmetric(p[k])) for k in p}
        made = listed(make(stand_ins), constrains)
        if len(listed(make(stand_ins), constrains)) != len(made):
            raise InputError(
                "A statement made other constraints when it was called again, as if it had used up "
                "an iterator. Make that iterator a list."
            )
        for each in made:
            require_shape(each, "penalty")
        return cls(stand_ins, tuple(made))

    def of(self, p: Mapping[str, Any]) -> list[Any]:
        """The same constraints or penalty, of the expressions `p`."""
        known = {
            id(each): symmetric_wrap(p[name]) if each.attributes["symmetric"] else p[name]
            for name, each in self.stand_ins.items()
        }
        return [_substituted(each, known) for each in self.made]

    def at(self, values: dict[Any, Any]) -> "Recording":
        """With each `cp.Parameter` at its value in `values`, to which new ones are added."""
        parameters = [each for made in self.made for each in made.parameters()]
        require_values(each for each in parameters if _key(each) not in values)
        known = {
            id(each): cp.Constant(values.setdefault(_key(each), copy.deepcopy(each.value)))
            for each in parameters
        }
        return Recording(self.stand_ins, tuple(_substituted(each, known) for each in self.made))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """CVXPY tells variables apart by a counter, which starts anew in each process."""
        vars(self).update(state)
        for node in nodes([*self.made, *self.stand_ins.values()]):
            if isinstance(node, cp.Variable | cp.Parameter):
                node.id = _new_id()


def listed(made: Any, constrains: bool | None) -> list[Any]:
    """What a statement returned, as a list of its constraints or of its one penalty."""
    if constrains or (constrains is None and not isinstance(made, cp.Expression | int | float)):
        constraints = made if isinstance(made, list) else [made]
        if odd := [each for each in constraints if not isinstance(each, cp.Constraint)]:
            raise InputError(f"subject_to needs CVXPY constraints; got {odd[0]!r}.")
        return constraints
    penalty = cp.Constant(made) if isinstance(made, int | float) else made
    if not isinstance(penalty, cp.Expression):
        raise InputError(f"penalized needs a CVXPY expression; got {penalty!r}.")
    if not penalty.is_scalar():
        raise InputError(
            f"A penalty has the shape {penalty.shape}. Make it one number with cp.sum."
        )
    return [penalty]


def _key(parameter: cp.Parameter) -> tuple[int, str]:
    """In another process, another parameter may have its id."""
    return parameter.id, parameter.name()


def _new_id() -> int:
    return cp.Variable().id


def _substituted(node: Any, known: dict[int, Any]) -> Any:
    """A copy of an expression or a constraint, with the nodes in `known` replaced."""
    if id(node) in known or not node.args:
        return known.get(id(node), node)
    arguments = [_substituted(argument, known) for argument in node.args]
    data = node.get_data() or []
    try:
        if any(isinstance(each, cp.Parameter) for each in data):
            new = type(node)(*arguments, *(_setting(each, known) for each in data))
        else:
            new = node.copy(arguments)
    except (TypeError, ValueError, AttributeError, AssertionError) as error:
        raise InputError(f"A statement cannot hold {shown(node)}: {error}") from error
    if isinstance(new, cp.Constraint):
        new.id = _new_id()
    new.label = node.label
    known[id(node)] = new
    return new


def _setting(value: Any, known: dict[int, Any]) -> Any:
    """An atom's setting, such as an exponent, may be a parameter too."""
    if isinstance(value, cp.Parameter) and id(value) in known:
        return np.asarray(known[id(value)].value)[()]
    return value
