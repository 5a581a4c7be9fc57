"""A user's statements by name, for a model that has seen no data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom

from cvxgrad.certificate import Rule
from cvxgrad.convex.printing import Printer
from cvxgrad.convex.recognition import atom_name
from cvxgrad.convex.recording import Recording, listed
from cvxgrad.convex.statements import Kept, Parameters, Statement, references, rewinding
from cvxgrad.explanation import in_words

# Without data, a statement is tried on this many columns, and on the lengths of its own arrays.
COLUMNS = 12

MOST_SHOWN = 12


def described(constraints: Sequence[Statement], penalties: Sequence[Statement]) -> tuple[Rule, ...]:
    """A fit's statements in full. Those of a model without data by their labels and atoms."""
    rules: list[Rule] = []
    for kind, statements in (("constraint", constraints), ("penalty", penalties)):
        for statement in statements:
            heading, made = f"your {kind}", _recording(statement).made
            if isinstance(statement, Kept) and statement.recordings:
                rules += _in_full(heading, made)
            else:
                names = dict.fromkeys(name for each in made for name in _names(each))
                own = getattr(statement, "__name__", type(statement).__name__)
                words = [own] * (own != "<lambda>") + list(names)[:MOST_SHOWN]
                rules.append(in_words(heading, ", ".join(words) or "as you wrote it"))
    return tuple(rules)


def variable_names(statements: Sequence[Statement]) -> set[str]:
    """The names of the variables that the statements make."""
    return {
        variable.name()
        for recording in map(_recording, statements)
        for each in recording.made
        for variable in each.variables()
        if variable.name() not in recording.stand_ins
    }


def _in_full(heading: str, made: Sequence[Any]) -> Iterator[Rule]:
    printer = Printer(made)
    for each in made[:MOST_SHOWN]:
        yield printer.rule(heading, printer(each), ", ".join(dict.fromkeys(_names(each))))
    if len(made) > MOST_SHOWN:
        yield in_words(heading, f"and {len(made) - MOST_SHOWN} more")


def _names(node: Any) -> Iterator[str]:
    """Its labels, or else its outermost atoms that are not affine."""
    if getattr(node, "label", None):
        yield node.label
    elif isinstance(node, AffAtom | cp.Constraint):
        yield from (name for argument in node.args for name in _names(argument))
    elif node.args and not node.is_constant():
        yield atom_name(node)


class _Trial(Parameters):
    """Has any parameter and any column. Parameters take the numbers of `axes` in turn."""

    def __init__(self, columns: int, axes: Sequence[int]) -> None:
        super().__init__({}, range(columns))
        self._axes = axes

    def index(self, *name: Any) -> int:
        return 0

    cell = index

    def __getitem__(self, name: str) -> Any:
        shape = (len(self.names),) * self._axes[len(self) % len(self._axes)]
        return self._expressions.setdefault(name, cp.Variable(shape, name=name))


def _recording(statement: Any) -> Recording:
    """What it made for a fit; or else of the first stand-ins that it takes; or else nothing."""
    if isinstance(statement, Kept) and statement.recordings:
        return next(iter(statement.recordings.values()))
    function = statement.function if isinstance(statement, Kept) else statement
    arrays = [value for value, _ in references(function) if isinstance(value, np.ndarray)]
    sizes = dict.fromkeys(
        [COLUMNS, *(n for array in arrays for n in array.shape), *range(2, COLUMNS)]
    )
    for columns, axes in product(sizes, product((2, 1, 0), repeat=2)):
        with suppress(Exception):  # A user's function may raise anything at a wrong shape.
            made = rewinding(function, p := _Trial(columns, axes))
            return Recording(dict(p), tuple(listed(made, None)))
    return Recording({}, ())
