"""Checks of the counts, numbers and options that users pass. Each raises `InputError`."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Seed


def require_count(name: str, value: Any, least: int = 1) -> None:
    """`value` must be a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def require_positive(name: str, value: Any, remedy: str = "") -> None:
    """`value` must be a finite number above 0."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number; got {value!r}. {remedy}".strip())


def require_fraction(name: str, value: Any, usual: str) -> None:
    """`value` must lie strictly between 0 and 1, as `usual` does."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as {usual}; got {value!r}.")


def require_level(level: Any) -> None:
    """`level` must be a probability."""
    require_fraction("level", level, "0.95")


def require_choice(name: str, value: Any, choices: Collection[str], remedy: str = "") -> None:
    """`value` must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise InputError(f"{name} must be one of {allowed}; got {value!r}. {remedy}".strip())


def require_rows(task: str, n: float | None, least: int = 2) -> float:
    """The size `n` of a sample, which must be known and at least `least`."""
    if n is None or n < least:
        task = task[0].upper() + task[1:]
        raise InputError(
            f"{task} needs the number of rows, at least {least}. Give a matrix as "
            "Covariance(matrix, n=...), and weights as frequencies that sum to the sample's size."
        )
    return n


def require_no_em(missing: Any) -> None:
    """`missing` must be a rule that leaves only complete rows."""
    remedy = "Only the fit of a Gaussian or an Ising model takes 'em'." * (missing == "em")
    require_choice("missing", missing, ("raise", "drop"), remedy)


def as_flag(name: str, value: Any, remedy: str = "") -> bool:
    """True or False. Anything else is more likely a misplaced argument than a truth value."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False; got {value!r}. {remedy}".strip())
    return bool(value)


def as_generator(rng: Seed) -> np.random.Generator:
    """numpy's generator for a user's `rng`."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be None, a whole number of at least 0, or a numpy Generator; got {rng!r}."
        ) from None
