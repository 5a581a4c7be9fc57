"""The linear system that turns an answer's multipliers into a feasible point of the dual.

Stein's identity is linear in u, Z and the multipliers y. A step Δ in the weights moves u and Z as
Newton's method would, and a multiplier that lies a distance ρ inside its cone moves by ρ²AΔ. The
identity then holds exactly if

    (H + P + Aᵀρ²A) Δ = its residual,

for the curvature H of the log-likelihood, and the conic data A and P of `convex.conic.form`. The
unknowns are the weights, and then each form's auxiliary variables.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.gradient.problem import Point, Problem
from cvxgrad.util.aliases import Array

# An interior-point solver leaves about a hundredth of this on a constraint that does not bind.
BINDING = 1e-7

# With a unit diagonal, rounding leaves about 1e-15 of a pivot that is really 0.
SMALLEST_PIVOT = 1e-13

# A weight stays at 0 only if its gradient, in units of its curvature, is clearly not rounding.
CLEARLY_NEGATIVE = 1e-11


class Factor:
    """A pivoted Cholesky factor of a semidefinite matrix, on the coordinates `among`.

    `kept` are as many of them as are independent in double precision, and `dependent` the others.
    """

    def __init__(self, matrix: Array, among: Array) -> None:
        diagonal = matrix.diagonal()
        self.units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        unit = matrix[among][:, among] / self.units[among] / self.units[among, None]
        root, order, rank, _ = lapack.dpstrf(unit, tol=SMALLEST_PIVOT)
        self.kept, self.dependent = among[order[:rank] - 1], among[order[rank:] - 1]
        self._root = root[:rank, :rank]

    def solve(self, b: Array) -> Array:
        """The x that meets the kept equations, and is 0 elsewhere. b may be several rows."""
        x, units = np.zeros_like(b), self.units[self.kept]
        if len(units):
            scaled = (b[..., self.kept] / units).T
            x[..., self.kept] = lapack.dpotrs(self._root, scaled)[0].T / units
        return x


class Correction:
    """The solution of that system, where `excess` is the gradient less the multipliers' part.

    Attributes:
        step: Δ, in the weights.
        moved: the point with its corrected multipliers.
        held: the non-negative weights that end at 0, where the identity is an inequality.
        inside: whether the corrected multipliers are still in their cones.
    """

    def __init__(self, curvature: Array, excess: Array, problem: Problem, point: Point):
        self._forms = forms = problem.forms
        given = list(zip(forms, point.witnesses, strict=True))
        theta, size = point.theta, len(excess)
        ends = np.cumsum([size, *(form.auxiliary_count for form in forms)])
        places = [np.array([*range(size), *range(*span)], dtype=int) for span in pairwise(ends)]
        rooms = [_room(form, witness) for form, witness in given]
        self.matrix = np.zeros((ends[-1], ends[-1]))
        self.matrix[:size, :size] = curvature
        residual = np.concatenate([excess, *(-_imbalance(*pair) for pair in given)])
        for form, place, room in zip(forms, places, rooms, strict=True):
            if room.any():
                rows = form.A[room > 0] * room[room > 0, None]
                self.matrix[np.ix_(place, place)] += rows.T @ rows
            if form.P is not None:
                self.matrix[np.ix_(place, place)] += form.P

        whole = self._solve(residual, theta, problem.domain.nonnegative)
        moves = [room * (f.A @ whole[at]) for f, at, room in zip(forms, places, rooms, strict=True)]
        witnesses = [
            replace(w, multipliers=w.multipliers + room * move, anchor=w.anchor + whole[at])
            for w, at, room, move in zip(point.witnesses, places, rooms, moves, strict=True)
        ]
        self.step, self.moved = whole[:size], Point(theta, tuple(witnesses))
        self.inside = all(move @ move < 1 for move in moves)

    def _solve(self, residual: Array, theta: Array, nonnegative: Array) -> Array:
        """Hold the weights that the gradient takes to 0, and free those that the step lifts."""
        size, diagonal = len(theta), self.matrix.diagonal()[: len(theta)]
        limit = -CLEARLY_NEGATIVE * np.sqrt(diagonal)
        self.held = nonnegative & (residual[:size] + diagonal * theta < limit)
        while True:
            step, held = np.zeros(len(residual)), np.flatnonzero(self.held)
            step[held] = -theta[held]
            self.factor = Factor(self.matrix, np.delete(np.arange(len(step)), held))
            step += self.factor.solve(residual - self.matrix @ step)
            lifted = self.held & ((residual - self.matrix @ step)[:size] >= limit)
            if not lifted.any():
                return step
            self.held &= ~lifted

    def decrement(self, left: Array) -> float:
        """Newton's decrement of what is `left` of the identity. No change of units alters it."""
        imbalances = map(_imbalance, self._forms, self.moved.witnesses)
        residual = np.concatenate([left, *(-each for each in imbalances)])
        return float(np.sqrt(abs(residual @ self.factor.solve(residual))))


def _room(form: ConicForm, witness: Witness) -> Array:
    """ρ for each multiplier. It is 0 for those that are not to move."""
    room = np.zeros(len(form.b))
    for cone, rows in form.blocks():
        y = witness.multipliers[rows]
        if cone.kind == "zero":
            room[rows] = 1.0
        elif cone.kind == "nonnegative":
            room[rows] = y
        elif cone.kind == "second_order":
            room[rows] = (y[0] - np.linalg.norm(y[1:])) / 2
    return np.where(room > BINDING, room, 0.0)


def _imbalance(form: ConicForm, witness: Witness) -> Array:
    return (form.cost_gradient(witness.anchor) + form.A.T @ witness.multipliers)[form.size :]
