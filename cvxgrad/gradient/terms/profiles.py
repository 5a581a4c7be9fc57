"""Functions of one variable with bounded curvature, for ridge terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array


@dataclass(frozen=True)
class Profile:
    """A function f of one variable, with lower ≤ f″ ≤ upper everywhere.

    `derivatives(t)` returns f′(t) and f″(t), elementwise. `value(t)` returns f(t), and is needed
    only to evaluate the potential itself.
    """

    derivatives: Callable[[Array], tuple[Array, Array]]
    lower: float
    upper: float
    value: Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        if not -math.inf < self.lower <= self.upper:
            raise InputError("A Profile needs bounds lower ≤ f″ ≤ upper, with lower finite.")


def _arctan(t: Array) -> tuple[Array, Array]:
    slope = 1 / (1 + t * t)
    return slope, -2 * t * slope * slope


# The next three keep the digits of f″ in the tails, where a fit may give the atom a huge weight.


def _tanh(t: Array) -> tuple[Array, Array]:
    value, slope = _logcosh(t)
    return slope, -2 * value * slope


@np.errstate(over="ignore", divide="ignore")
def _softplus(t: Array) -> tuple[Array, Array]:
    odds = np.exp(-t)
    slope = 1 / (1 + odds)
    return slope, slope / (1 + 1 / odds)


@np.errstate(over="ignore")
def _logcosh(t: Array) -> tuple[Array, Array]:
    return np.tanh(t), 1 / np.cosh(t) ** 2


def _hyperbola(t: Array) -> tuple[Array, Array]:
    inverse = 1 / np.sqrt(1 + t * t)
    return t * inverse, inverse * inverse * inverse


ARCTAN_BEND = 3**1.5 / 8  # The largest |f″|, at t = ±1/√3.
TANH_BEND = 4 / 3**1.5  # The largest |f″|, at tanh t = ±1/√3.

PROFILES = {
    "arctan": Profile(_arctan, -ARCTAN_BEND, ARCTAN_BEND, np.arctan),
    "tanh": Profile(_tanh, -TANH_BEND, TANH_BEND, np.tanh),
    "sin": Profile(lambda t: (np.cos(t), -np.sin(t)), -1.0, 1.0, np.sin),
    "cos": Profile(lambda t: (-np.sin(t), -np.cos(t)), -1.0, 1.0, np.cos),
    "softplus": Profile(_softplus, 0.0, 0.25, lambda t: np.logaddexp(0, t)),
    "logcosh": Profile(_logcosh, 0.0, 1.0, lambda t: np.logaddexp(t, -t) - math.log(2)),
    "hyperbola": Profile(_hyperbola, 0.0, 1.0, lambda t: np.hypot(1, t)),
    "square": Profile(lambda t: (t, np.ones_like(t)), 1.0, 1.0, lambda t: t * t / 2),
    "linear": Profile(lambda t: (np.ones_like(t), np.zeros_like(t)), 0.0, 0.0, lambda t: t),
}


def as_profile(function: str | Profile) -> Profile:
    """The profile of that name, or the user's own. Raises InputError for anything else."""
    if isinstance(function, Profile):
        return function
    if not isinstance(function, str) or function not in PROFILES:
        raise InputError(
            f"Unknown function {function!r}. Use one of {', '.join(PROFILES)}, or "
            "Profile(derivatives, lower, upper) for your own."
        )
    return PROFILES[function]
