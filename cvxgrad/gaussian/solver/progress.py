"""What the native methods return, and when they may stop."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cvxgrad.util.aliases import Array

# Enough to underestimate a length threefold in only one case of 2,000.
PROBES = 8


class Progress(NamedTuple):
    """The last K. `values` is the objective at each Newton step; other steps never evaluate it."""

    K: Any
    iterations: int
    converged: bool
    values: tuple[float, ...] = ()

    def after(self, earlier: "Progress") -> "Progress":
        """This progress, with the work that led up to it."""
        iterations = earlier.iterations + self.iterations
        return Progress(self.K, iterations, self.converged, self.values)


def accuracy_needed(K: Array, tol: float) -> float:
    """How near its bounds K⁻¹ must be. The duality gap is about the square of ‖K‖ times that."""
    return min(tol, 0.3 * tol**0.5 / float(K.diagonal().max()))


def longest_difference(W: Array, K: Array) -> float:
    """The longest row of K⁻¹ − W ≈ W − W K W, estimated from a few random combinations of them."""
    probes = W @ _probes(len(W))
    errors = probes - W @ (K @ probes)
    return math.sqrt(np.vecdot(errors, errors).max() / PROBES)


@lru_cache(maxsize=16)
def _probes(p: int) -> Array:
    return np.random.default_rng(0).standard_normal((p, PROBES))
