"""Checks of the counts and options that users pass to searches and simulations."""

import numbers
from collections.abc import Collection
from typing import Any

from cvxgrad.errors import InputError


def require_count(name: str, value: Any, least: int = 1) -> None:
    """Raise `InputError` unless `value` is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[str], remedy: str = "") -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise InputError(f"{name} must be one of {allowed}; got {value!r}. {remedy}".strip())
