"""Projected L-BFGS on the primal, over the entries of a symmetric CSR mask.

Each step takes one sparse factor, which gives the gradient W − S on those pairs. The curvature is
G ↦ WGW, and the updates start from its inverse G ↦ KGK, cut down to the pairs. Within the orthant
of K's signs the penalty is linear, and an entry that would leave that orthant stops at 0.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from cvxgrad.gaussian.linalg import LARGE
from cvxgrad.gaussian.solver.progress import Progress
from cvxgrad.gaussian.wide.factor import Factor
from cvxgrad.gaussian.wide.pattern import analyse
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

MEMORY = 8

# A step must deliver this share of the gain that its slope predicts, within so many halvings.
ARMIJO, MAX_HALVINGS = 1e-4, 30

# Objectives that differ by less than this share may do so by rounding. The slopes then decide.
INDISTINCT = 1e-12


class Point(NamedTuple):
    """The entries of K, the objective, and W − S."""

    K: Array
    value: float
    excess: Array


def maximize(objective: "Objective", starts: list[Array], tol: float, max_steps: int) -> Progress:
    """The entries of K, from the first of `starts` that is positive definite, as the last is."""
    point, signed = next(filter(None, map(objective.at, starts))), objective.lower < objective.upper
    history: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    for step in range(max_steps):
        K, gradient = point.K, objective.gradient(point)
        diagonal = K[objective.i == objective.j]
        sizes = diagonal[objective.i] * diagonal[objective.j]
        if np.abs(gradient).max() <= tol and (sizes * gradient**2).max() <= 0.01 * tol:
            return Progress(K, step, True)
        if K.max() > LARGE:
            break
        orthant = np.sign(np.where(K != 0, K, gradient)) * signed
        # An entry that is about to reach 0 moves by itself, lest the others count on its passing.
        alone = gradient * np.minimum(sizes, 1.0)
        free = ~signed | (orthant * (K + alone) > 0)
        direction = _direction(objective, K, gradient * free, free, history)
        direction = np.where(free, direction, alone)
        if (reached := objective.search(point, gradient, direction, orthant)) is None:
            if not history:
                break
            history.clear()
            continue
        s = reached.K - K
        y = (point.excess - reached.excess) * (s != 0)
        if (curvature := s @ y) > 0:
            history.append((s / curvature**0.5, y / curvature**0.5))
        point = reached
    return Progress(point.K, step + 1, False)


class Objective:
    """log det K − tr(SK) − penalty. S and its bounds are listed as the entries of `graph` are."""

    def __init__(self, graph: Any, S: Array, lower: Array, upper: Array) -> None:
        self.S, self.lower, self.upper, (self.i, self.j) = S, lower, upper, graph.nonzero()
        self.starts, self.pattern = graph.indptr.astype(np.int64), analyse(graph)
        self.places = self.pattern.places(self.i, self.j)
        self.below = np.maximum(np.arange(len(S)), np.argsort(self.j, kind="stable"))

    def at(self, K: Array) -> Point | None:
        if (factor := Factor.of(self.pattern, self.places, K)) is None:
            return None
        bound = np.where(K < 0, self.lower, np.where(K > 0, self.upper, 0.0))
        value = factor.log_det - float(K @ (self.S + bound))
        return Point(K, value, factor.inverse[self.places] - self.S) if value > -np.inf else None

    def sandwich(self, K: Array, G: Array) -> Array:
        """KGK on the listed entries. Each is read from its place `below` the diagonal."""
        return _sandwich(self.starts, self.j, K, G)[self.below]

    def gradient(self, point: Point) -> Array:
        """The shortest supergradient: W − S, less the nearest bound that K's sign allows."""
        lower, upper = self.lower, self.upper
        least, most = np.where(point.K > 0, upper, lower), np.where(point.K < 0, lower, upper)
        return point.excess - point.excess.clip(least, most)

    def search(
        self, point: Point, gradient: Array, direction: Array, orthant: Array
    ) -> Point | None:
        """A better point along the direction, cut off at the orthant's walls."""
        for halvings in range(MAX_HALVINGS):
            K = point.K + direction / 2**halvings
            K[orthant * K < 0] = 0.0
            move = K - point.K
            if (slope := move @ gradient) > 0 and (reached := self.at(K)):
                gain = reached.value - point.value
                if abs(gain) < INDISTINCT * (len(K) + abs(point.value)):
                    gain = slope + move @ (reached.excess - point.excess) / 2
                if gain > ARMIJO * slope:
                    return reached
        return None


def _direction(
    objective: Objective,
    K: Array,
    gradient: Array,
    free: Array,
    history: deque[tuple[Array, Array]],
) -> Array:
    """The two loops of L-BFGS, over earlier steps s and falls y of the gradient with sᵀy = 1."""
    shares = []
    for s, y in reversed(history):
        shares.append(s @ gradient)
        gradient = gradient - shares[-1] * y
    direction = objective.sandwich(K, gradient * free) * free
    if history:  # The usual scaling, which gives the last step its true curvature.
        y = history[-1][1]
        direction /= y @ objective.sandwich(K, y)
    for (s, y), share in zip(history, reversed(shares), strict=True):
        direction += (share - y @ direction) * s
    return direction


@kernel
def _sandwich(starts: Array, columns: Array, K: Array, G: Array) -> Array:
    """KGK on and below the diagonal, for the entries of two CSR arrays with one pattern."""
    result, row = np.empty(len(K)), np.zeros(len(starts) - 1)
    for a in range(len(row)):
        for m in range(starts[a], starts[a + 1]):
            for n in range(starts[columns[m]], starts[columns[m] + 1] if K[m] else 0):
                row[columns[n]] += K[m] * G[n]
        for m in range(starts[a], starts[a + 1]):
            if columns[m] <= a:
                total = 0.0
                for n in range(starts[columns[m]], starts[columns[m] + 1]):
                    total += row[columns[n]] * K[n]
                result[m] = total
        for m in range(starts[a], starts[a + 1]):
            for n in range(starts[columns[m]], starts[columns[m] + 1] if K[m] else 0):
                row[columns[n]] = 0.0
    return result
