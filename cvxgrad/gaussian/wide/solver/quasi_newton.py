"""Projected L-BFGS on the primal, over the diagonal and a list of pairs.

Each step takes one sparse factor, which gives the gradient W − S on those pairs. The curvature is
G ↦ WGW, and the updates start from its inverse G ↦ KGK, cut down to the pairs. Within the orthant
of K's signs the penalty is linear, and an entry that would leave that orthant stops at 0.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvxgrad.gaussian.linalg import LARGE
from cvxgrad.gaussian.wide.factor import Factor
from cvxgrad.gaussian.wide.pattern import Pattern
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

MEMORY = 8

# A step must deliver this share of the gain that its slope predicts, within so many halvings.
ARMIJO, MAX_HALVINGS = 1e-4, 30

# Objectives that differ by less than this share may do so by rounding. The slopes then decide.
INDISTINCT = 1e-12


@dataclass(frozen=True, eq=False)
class Problem:
    """The p diagonal entries and then the pairs (i, j), each with its Sᵢⱼ and its bounds."""

    pattern: Pattern
    i: Array
    j: Array
    S: Array
    lower: Array
    upper: Array


class Point(NamedTuple):
    """The entries of K, the objective, and W − S."""

    K: Array
    value: float
    excess: Array


class Solved(NamedTuple):
    K: Array
    iterations: int
    converged: bool


def maximize(problem: Problem, starts: list[Array], tol: float, max_steps: int) -> Solved:
    """From the first of `starts` that is positive definite, as the last must be."""
    objective, neighbours = _Objective(problem), _Neighbours.of(problem)
    point = next(filter(None, map(objective.at, starts)))
    i, j, twice, signed = problem.i, problem.j, objective.twice, problem.lower < problem.upper
    history: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    for step in range(max_steps):
        K, gradient = point.K, objective.gradient(point)
        sizes = K[i] * K[j]
        if np.abs(gradient).max() <= tol and (sizes * gradient**2).max() <= 0.01 * tol:
            return Solved(K, step, True)
        if K.max() > LARGE:
            break
        orthant = np.sign(np.where(K != 0, K, gradient)) * signed
        # An entry that is about to reach 0 moves by itself, lest the others count on its passing.
        alone = gradient * np.minimum(sizes, 1.0)
        free = ~signed | (orthant * (K + alone) > 0)
        direction = _direction(neighbours, K, gradient * free, free, twice, history)
        direction = np.where(free, direction, alone)
        if (reached := objective.search(point, gradient, direction, orthant)) is None:
            if not history:
                break
            history.clear()
            continue
        s = reached.K - K
        y = (point.excess - reached.excess) * (s != 0)
        if (curvature := (twice * s) @ y) > 0:
            history.append((s / curvature**0.5, y / curvature**0.5))
        point = reached
    return Solved(point.K, step + 1, False)


class _Objective:
    """log det K − tr(SK) − penalty. Sums count each pair `twice`."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.places = problem, problem.pattern.places(problem.i, problem.j)
        self.twice = np.where(problem.i == problem.j, 1.0, 2.0)

    def at(self, K: Array) -> Point | None:
        problem, factor = self.problem, Factor.of(self.problem.pattern, self.places, K)
        if factor is None:
            return None
        bound = np.where(K < 0, problem.lower, np.where(K > 0, problem.upper, 0.0))
        value = factor.log_det - float((self.twice * K) @ (problem.S + bound))
        return Point(K, value, factor.inverse[self.places] - problem.S) if value > -np.inf else None

    def gradient(self, point: Point) -> Array:
        """The shortest supergradient: W − S, less the nearest bound that K's sign allows."""
        lower, upper = self.problem.lower, self.problem.upper
        least, most = np.where(point.K > 0, upper, lower), np.where(point.K < 0, lower, upper)
        return point.excess - point.excess.clip(least, most)

    def search(
        self, point: Point, gradient: Array, direction: Array, orthant: Array
    ) -> Point | None:
        """A better point along the direction, cut off at the orthant's walls."""
        for halvings in range(MAX_HALVINGS):
            K = point.K + direction / 2**halvings
            K[orthant * K < 0] = 0.0
            move = self.twice * (K - point.K)
            if (slope := move @ gradient) > 0 and (reached := self.at(K)):
                gain = reached.value - point.value
                if abs(gain) < INDISTINCT * (len(K) + abs(point.value)):
                    gain = slope + move @ (reached.excess - point.excess) / 2
                if gain > ARMIJO * slope:
                    return reached
        return None


class _Neighbours(NamedTuple):
    """Row a of K has the `entries[starts[a]:starts[a + 1]]`, in those `columns`."""

    starts: Array
    columns: Array
    entries: Array

    @classmethod
    def of(cls, problem: Problem) -> "_Neighbours":
        p, every = len(problem.pattern.order), np.arange(len(problem.i))
        rows = np.concatenate([problem.i, problem.j[p:]])
        order = np.argsort(rows, kind="stable")
        columns = np.concatenate([problem.j, problem.i[p:]])[order]
        entries = np.concatenate([every, every[p:]])[order]
        return cls(np.searchsorted(rows[order], np.arange(p + 1)), columns, entries)


def _direction(
    neighbours: _Neighbours,
    K: Array,
    gradient: Array,
    free: Array,
    twice: Array,
    history: deque[tuple[Array, Array]],
) -> Array:
    """The two loops of L-BFGS, over earlier steps s and falls y of the gradient with sᵀy = 1."""
    shares = []
    for s, y in reversed(history):
        shares.append((twice * s) @ gradient)
        gradient = gradient - shares[-1] * y
    direction = _sandwich(neighbours, K, gradient * free) * free
    if history:  # The usual scaling, which gives the last step its true curvature.
        y = history[-1][1]
        direction /= (twice * y) @ _sandwich(neighbours, K, y)
    for (s, y), share in zip(history, reversed(shares), strict=True):
        direction += (share - (twice * y) @ direction) * s
    return direction


@kernel
def _sandwich(neighbours: _Neighbours, K: Array, G: Array) -> Array:
    """KGK on the listed entries."""
    starts, columns, entries = neighbours
    result, row = np.empty(len(K)), np.zeros(len(starts) - 1)
    for a in range(len(row)):
        for m in range(starts[a], starts[a + 1]):
            for n in range(starts[columns[m]], starts[columns[m] + 1] if K[entries[m]] else 0):
                row[columns[n]] += K[entries[m]] * G[entries[n]]
        for m in range(starts[a], starts[a + 1]):
            if columns[m] <= a:
                total = 0.0
                for n in range(starts[columns[m]], starts[columns[m] + 1]):
                    total += row[columns[n]] * K[entries[n]]
                result[entries[m]] = total
        for m in range(starts[a], starts[a + 1]):
            for n in range(starts[columns[m]], starts[columns[m] + 1] if K[entries[m]] else 0):
                row[columns[n]] = 0.0
    return result
