"""A primal-dual interior-point method for cone programs whose curvature is dense.

Each iteration is Mehrotra's predictor and corrector under the scaling of Nesterov and Todd. It
factors a matrix over the variables alone, where Clarabel's also has a row for each constraint, and
it can work from the curvature's root. It takes no exponential or power cones, and it cannot prove
a program infeasible or unbounded.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cvxgrad.convex.conic.cones import blocks
from cvxgrad.convex.solver.problem import ConeProgram, Solution
from cvxgrad.convex.solver.quadratic import Expansion, Factored, curvature_times
from cvxgrad.convex.solver.scaling import Layout, Scaling
from cvxgrad.convex.solver.systems import Eliminated, Solver, SquareRoot
from cvxgrad.errors import NotCertifiedError
from cvxgrad.util.aliases import Array

MAX_ITERATIONS = 150

# The error at which to stop. Once the gap is NEARLY closed, so many iterations that fail to halve
# the error mean that rounding has won.
ACCURACY, NEARLY, PATIENCE = 1e-12, 1e-9, 2

# The share of the way to the boundary that a step may go, and the length that counts as stuck.
STRIDE, STUCK = 0.99, 1e-8

# A path gets stuck far from the optimum if its first slacks and multipliers were too small for the
# program. While the error is above FAR, it starts again with these multiples of them.
FAR, BOOSTS = 1e-5, (1e5, 1e10, 1e15)

# The last steps leave this share of the gap. They can then be taken in full, which cancels the
# residuals: a duality gap multiplies those by the parameters, however large.
LAST_SHARE = 2 * (1 - STRIDE)

# Equalities are met by the method of multipliers, with this penalty on a row of unit length.
PENALTY = 1e9

# Rows and auxiliary variables are scaled in turn, which settles in about this many rounds.
ROUNDS = 3

# A variable with next to no curvature has a vast unit. A row's is at most this times its slack.
FARTHEST = 1e6

# Corrections of the corrector by its residual. The predictor needs none.
REFINEMENTS = 2

# Up to this many multiplications, a QR factorisation costs less than sparse bookkeeping.
MAX_SQUARE_ROOT = 1e7

# The rounding error of a sum, as a share of its terms.
NOISE = 2e-15

# Changes of the function below this share of it are left untested.
ROUNDING = 1e-7


def takes(program: ConeProgram) -> bool:
    """Whether the method takes all the program's cones."""
    return all(cone.kind not in ("exponential", "power") for cone in program.cones)


@np.errstate(all="ignore")
def solve(program: ConeProgram, expand: Callable[[Array], Expansion] | None = None) -> Solution:
    """The best iterate.

    With `expand`, the concave function that it gives at each Δ takes the place of gᵀΔ − ½ ΔᵀHΔ.
    """
    best, stalls, boosts = program.unsolved, 0, list(BOOSTS)
    with suppress(np.linalg.LinAlgError, NotCertifiedError):  # Rounding has left the cones.
        path = _Path(program, expand)
        for _ in range(MAX_ITERATIONS):
            error = path.measure()
            stalls = stalls + 1 if path.gap < NEARLY and error > best.error / 2 else 0
            if error < best.error:
                best = Solution("Solved", path.x, path.multipliers, error)
            if not ACCURACY < error < math.inf or stalls == PATIENCE:
                break
            if not path.advance():
                if best.error < FAR or not boosts:
                    break
                path = _Path(program, expand, boosts.pop(0))
    return best


class _Move(NamedTuple):
    """A direction. It leaves the cones at the length 1/`reach`."""

    x: Array
    s: Array
    y: Array
    scaled_s: Array
    scaled_y: Array
    reach: float


class _Path:
    """The iterate x, and the `scaling` at slacks s and multipliers y that stay inside the cones.

    `local` is the function's expansion at Δ = `origin`.
    """

    def __init__(
        self, program: ConeProgram, expand: Callable[[Array], Expansion] | None, boost: float = 1.0
    ) -> None:
        self.program, self.expand, self.layout = program, expand, Layout(program.cones)
        self.local, self.origin = program.local, np.zeros(program.size)
        lengths = _row_lengths(program, self.layout.first)
        self.penalties = self.layout.equal * PENALTY / lengths**2
        rows, columns = program.A.shape
        self.system: SquareRoot | Eliminated
        if isinstance(self.local, Factored) or (rows + columns) * columns**2 <= MAX_SQUARE_ROOT:
            self.system = SquareRoot(program, self.penalties)
        else:
            self.system = Eliminated(program, self.penalties, self.layout)
        self.A, self.transpose = self.system.A, self.system.A.T

        shift, b = lengths.copy(), program.b
        for cone, k in blocks(program.cones):
            own = cone.kind == "nonnegative"
            shift[k] += 2 * (np.maximum(-b[k], 0.0) if own else cone.violation(b[k]))
        s = ~self.layout.equal * b + boost * shift * self.layout.middle
        y = boost * self.layout.middle / np.maximum(shift, np.abs(b))
        self.x, self.scaling = np.zeros(columns), Scaling(self.layout, s, y)

    @property
    def gap(self) -> float:
        """sᵀy."""
        return float(self.scaling.point @ self.scaling.point)

    @property
    def multipliers(self) -> Array:
        """y, moved inward by its own rounding, which can leave a singular matrix indefinite."""
        return self.scaling.y * (1 + NOISE * self.layout.middle)

    def measure(self) -> float:
        """Update the residuals `slope` and `excess`, and return the error.

        That is the largest of the gap and the residuals, less what rounding makes of a large x.
        """
        program, moved = self.program, self.x[: self.program.size] - self.origin
        gradient = self.local.gradient - curvature_times(self.local, moved)
        self.slope = program.P @ self.x + program.q - program.padded(gradient)
        self.slope += self.transpose @ self.scaling.y
        self.excess = self.A @ self.x + self.scaling.s - program.b
        sizes, first = np.abs(self.x), self.layout.first
        terms = np.bincount(first, abs(self.A) @ sizes + np.abs(program.b))[first]  # Cone by cone.
        noise = NOISE * (sizes * np.sqrt(program.stiffness(self.local))).max()
        steepest = program.steepest(self.slope, self.local) - noise
        outside = np.abs(self.excess) - NOISE * terms
        return float(np.max(outside, initial=np.maximum(self.gap, steepest)))

    def advance(self) -> bool:
        """Take a step towards the optimum, unless the path is stuck."""
        scaling, middle = self.scaling, self.layout.middle
        solver, point = self.system.solver(self.local, scaling), scaling.point

        guess = self._move(solver, -point, 0)
        share = max((1 - 1 / max(guess.reach, 1.0)) ** 3, LAST_SHARE * (self.gap < NEARLY))
        aim = share * self.gap / max(middle.sum(), 1) * middle
        target = scaling.divide(aim - scaling.product(guess.scaled_s, guess.scaled_y)) - point
        move = self._move(solver, target, REFINEMENTS)

        length = self._damped(move.x[: len(self.origin)], STRIDE / max(move.reach, STRIDE))
        s, y = scaling.s + length * move.s, scaling.y + length * move.y
        scaled = point + length * move.scaled_s, point + length * move.scaled_y
        self.x, self.scaling = self.x + length * move.x, scaling.moved(s, y, *scaled)
        return length > STUCK

    def _move(self, solver: Solver, target: Array, refinements: int) -> _Move:
        """The move that cancels the residuals, and has W⁻ᵀΔs + WΔy = `target`.

        Corrections are summed after scaling. W would magnify the rounding of their plain sum.
        """
        program, scaling = self.program, self.scaling
        dx, ds, scaled = np.zeros(len(self.x)), -self.excess, -scaling.scale(self.excess)
        dy = scaling.unscale(target - scaled) - self.penalties * ds
        for _ in range(1 + refinements):
            rise = program.padded(curvature_times(self.local, dx[: program.size])) + program.P @ dx
            more = -solver(self.slope + rise + self.transpose @ dy)
            taken = self.A @ more
            dx, ds, scaled = dx + more, ds - taken, scaled - scaling.scale(taken)
            dy = scaling.unscale(target - scaled) - self.penalties * ds
        reach = max(scaling.reach(scaled), scaling.reach(target - scaled))
        return _Move(dx, ~self.layout.equal * ds, dy, scaled, target - scaled, reach)

    def _damped(self, step: Array, length: float) -> float:
        """A length over which the function bends at most twice as much as `local`, which moves."""
        if self.expand is None:
            return length
        slope, bend = self.local.gradient @ step, step @ curvature_times(self.local, step)
        floor = self.local.value - ROUNDING * (1 + abs(self.local.value))
        while length > STUCK:
            trial = self.expand(end := self.origin + length * step)
            if trial.value >= floor + length * slope - length**2 * bend:
                self.local, self.origin = trial, end
                return length
            length *= 0.7
        return 0.0


def _row_lengths(program: ConeProgram, first: Array) -> Array:
    """How far each row moves when the variables move by their own units. A cone's rows agree."""
    stiffness, squares = program.stiffness(program.local), program.A.power(2)
    units, counts = 1 / np.where(stiffness > 0, stiffness, 1.0), np.bincount(first)[first]
    longest = FARTHEST**2 * np.maximum(np.bincount(first, program.b**2)[first], 1.0)
    for _ in range(ROUNDS):
        lengths = np.bincount(first, squares @ units)[first] / counts
        lengths = np.where(lengths > 0, np.minimum(lengths, longest), 1.0)
        sizes = squares.T @ (1 / lengths) + program.q**2
        units = np.where((stiffness > 0) | (sizes == 0), units, 1 / sizes)
    return np.sqrt(lengths)
