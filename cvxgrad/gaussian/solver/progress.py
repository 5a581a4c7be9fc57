"""What the native methods return, and when they may stop."""

from typing import Any, NamedTuple

from cvxgrad.util.aliases import Array


class Progress(NamedTuple):
    """The last K. `values` is the objective at each Newton step; other steps never evaluate it."""

    K: Any
    iterations: int
    converged: bool
    values: tuple[float, ...] = ()


def accuracy_needed(K: Array, tol: float) -> float:
    """How near its bounds K⁻¹ must be. The duality gap is about the square of ‖K‖ times that."""
    return min(tol, 0.3 * tol**0.5 / float(K.diagonal().max()))
