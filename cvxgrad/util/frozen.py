"""Read-only arrays and dictionaries, so that a fit cannot drift from its certificate."""

from dataclasses import fields
from typing import Any, NoReturn

import numpy as np


class FrozenDict(dict[Any, Any]):
    """A dictionary that refuses changes. Unlike a mapping proxy, it pickles and prints plainly."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A fit cannot be changed. Take a copy with dict(...).")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def freeze(value: Any) -> Any:
    """A read-only view of an array, dense or sparse, or of a dictionary of them; else `value`."""
    if hasattr(value, "indptr"):
        parts = map(freeze, (value.data, value.indices, value.indptr))
        return type(value)(tuple(parts), shape=value.shape)
    if isinstance(value, np.ndarray):
        view = value.view()
        view.setflags(write=False)
        return view
    if isinstance(value, dict):
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    return value


def field_values(instance: Any, kind: Any = None) -> dict[str, Any]:
    """A dataclass's fields by name, uncopied: all of them, or those of its base class `kind`."""
    return {field.name: getattr(instance, field.name) for field in fields(kind or instance)}


def freeze_fields(instance: Any) -> None:
    """`freeze` each field of a frozen dataclass that has just been made, in place."""
    values = vars(instance)
    values.update({name: freeze(value) for name, value in values.items()})
