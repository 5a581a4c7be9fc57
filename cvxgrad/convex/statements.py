"""A user's functions of the parameters, and how a fit keeps what they made."""

import copy
import pickle
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cvxgrad.data.names import position
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name

if TYPE_CHECKING:
    from cvxgrad.convex.recording import Recording

# An iterator may never end. A statement sees this many of its items.
MOST_ITEMS = 10**6

_REWINDING = threading.RLock()


class Parameters(Mapping[str, Any]):
    """What a constraint or a penalty receives: parameter names → CVXPY expressions."""

    def __init__(self, expressions: Mapping[str, Any], names: Sequence[Name]) -> None:
        self._expressions = dict(expressions)
        self.names = tuple(names)

    def index(self, name: Name) -> int:
        """The position of the column `name`."""
        return position(name, self.names)

    def holding(self, expressions: Mapping[str, Any]) -> Self:
        """The same parameters, as other expressions."""
        other = copy.copy(self)
        other._expressions = dict(expressions)
        return other

    @property
    def signature(self) -> Hashable:
        """All that a statement can learn from these parameters."""
        arrays = [each.tobytes() for each in vars(self).values() if isinstance(each, np.ndarray)]
        return self.names, *((name, self[name].shape) for name in self), *arrays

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


class Kept:
    """A statement that goes on making what it first made, whatever its function does later.

    For other columns it calls the function again, with the `cp.Parameter`s at their first values.
    A pickle holds what it made, and the function too if that has a name to be imported by.
    """

    def __init__(self, function: Statement, values: dict[Any, Any]) -> None:
        self.name = getattr(function, "__name__", type(function).__name__)
        self.recordings: dict[Hashable, Recording] = {}
        self._function: Statement | bytes = function
        self._values = values

    def __call__(self, p: Parameters) -> Any:
        made = self.recording(p, None).of(p)
        return made[0] if len(made) == 1 and hasattr(made[0], "is_convex") else made

    def recording(self, p: Parameters, constrains: bool | None) -> "Recording":
        if p.signature not in self.recordings:
            self.recordings[p.signature] = recorded(self.function, p, constrains).at(self._values)
        return self.recordings[p.signature]

    @property
    def function(self) -> Statement:
        if not isinstance(self._function, bytes):
            return self._function
        with suppress(AttributeError, ImportError, EOFError):
            return pickle.loads(self._function)
        raise InputError(
            f"The statement {self.name} was pickled with what it made for the fit's own columns, "
            "and these differ. State the model again."
        )

    def __getstate__(self) -> dict[str, Any]:
        if not self.recordings or isinstance(self._function, bytes):
            return vars(self)
        try:
            function = pickle.dumps(self._function) if type(self._function) is FunctionType else b""
        except (pickle.PicklingError, AttributeError):
            function = b""
        return vars(self) | {"_function": function}

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def keep(statement: Statement, values: dict[Any, Any]) -> Statement:
    """The package's own statements are immutable already, and the families know them by type."""
    ours = type(statement).__module__.startswith("cvxgrad.")
    return statement if ours else Kept(statement, values)


def recorded(statement: Statement, p: Parameters, constrains: bool | None) -> "Recording":
    """What a statement makes of parameters like `p`: constraints, a penalty, or for None either."""
    from cvxgrad.convex.recording import Recording

    if isinstance(statement, Kept):
        return statement.recording(p, constrains)
    return Recording.made_by(lambda named: rewinding(statement, p.holding(named)), p, constrains)


def rewinding(function: Statement, p: Parameters) -> Any:
    """What `function` makes. Afterwards the iterators that it refers to, such as a zip, restart."""
    with _REWINDING:
        iterators = {
            id(value): (value, put)
            for value, put in references(function)
            if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")
        }
        found = [(put, list(islice(value, MOST_ITEMS))) for value, put in iterators.values()]
        try:
            for put, items in found:
                put(iter(items))
            made = function(p)
            has_items = isinstance(made, Iterable) and getattr(made, "ndim", 1) > 0
            return list(made) if has_items else made
        finally:
            for put, items in found:
                put(iter(items))


def references(
    function: Any, seen: tuple[Any, ...] = ()
) -> Iterator[tuple[Any, Callable[..., Any]]]:
    """The values that a function and its helpers refer to, each with a way to replace it."""
    if not isinstance(function, FunctionType) or function in seen:
        return
    scope, found = function.__globals__, list[tuple[Any, Callable[..., Any]]]()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is empty.
            found.append((cell.cell_contents, partial(setattr, cell, "cell_contents")))
    found += [
        (scope[k], partial(scope.__setitem__, k)) for k in _names(function.__code__) & {*scope}
    ]
    found += [
        (v, partial(_set_default, function, k)) for k, v in enumerate(function.__defaults__ or ())
    ]
    yield from found
    for value, _ in found:
        if getattr(value, "__globals__", None) is scope:
            yield from references(value, (*seen, function))


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _set_default(function: Any, k: int, value: Any) -> None:
    function.__defaults__ = (*function.__defaults__[:k], value, *function.__defaults__[k + 1 :])
