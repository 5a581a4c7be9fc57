"""Sweeps of `columns`, and what speeds them up.

They are over-relaxed at first. If that is still slow, they are deflated, or combined by Anderson's
mixing.
"""

import numpy as np

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import LARGE
from cvxgrad.gaussian.solver.columns import FULL, Regressions, Scratch, sweep
from cvxgrad.gaussian.solver.curvature import FOREST_DEGREE, SPARSE_DEGREE
from cvxgrad.gaussian.solver.deflation import Deflation
from cvxgrad.gaussian.solver.mixing import Mixing
from cvxgrad.gaussian.solver.pace import (
    LARGEST_RELAXATION,
    STALLED,
    Relaxation,
    has_stalled,
    sweeps_left,
)
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# A step whose root mean square is below the first is rounding error. So is one below the second, if
# the steps have stopped shrinking.
LAST_DIGIT, NOISE = 3e-16, 1e-12

# Where a column has the variance v left, steps below this over v may be rounding errors too.
FINEST = 1e-18

# So that Ctrl-C is heard, one compiled call updates at most this many columns.
CALL_COLUMNS = 128

# Mixing starts after so many sweeps, if so many more seem to be needed.
UNMIXED, WORTH_MIXING = 16, 20

# Columns that are mixed are solved to this share of the last step.
MIXED_SLACK = 0.1

# Steps that grow this many times while they are mixed are no longer over-relaxed.
GROWTH = 3

# With edges to this share of the columns, few directions are slow, and over-relaxation would slow
# the others. Mixing then starts sooner, in its place.
CROWDED, UNMIXED_IF_CROWDED = 0.25, 4

# Deflation starts after so many sweeps, if so many more seem to be needed.
UNDEFLATED, WORTH_DEFLATING = 4, 30

# Deflation costs more than it saves unless a column's update reads this many entries of W.
LEAST_ENTRIES = 100_000

# If it fails, it is tried again once the steps are this many times smaller.
RETRY = 5

# Deflated sweeps are mixed too, once their steps are below this.
SETTLED = 1e-4


class Sweeps:
    """W with its regressions, and the size of each sweep's step."""

    def __init__(
        self, S: Array, bounds: Bounds, W: Array, start: Array | None, exact: bool
    ) -> None:
        self.S, self.bounds, self.W, self.exact = S, bounds, W, exact
        self.regressions = Regressions.empty(len(S)) if start is None else Regressions.of(start)
        self.scratch = Scratch.of(self.regressions)
        self.steps: list[float] = []
        self.relaxation, self.factor, self.slack = Relaxation(), 1.0, 0.0 if exact else 1e-2
        self.mixing = Mixing(W) if exact else None
        self.unmixed_step = np.inf
        self.deflation: Deflation | None = None
        self.deflate_below, self.restart = 0.0 if exact else np.inf, 0

    @property
    def degree(self) -> float:
        """The mean size of a support."""
        return self.regressions.sizes.sum() / len(self.S)

    @property
    def variance(self) -> float:
        """The least that a regression leaves."""
        return self.regressions.variances.min()

    def advance(self) -> float:
        """One pass over the columns. Returns the size of its steps, or NaN."""
        problem, moved = (self.S, self.bounds.lower, self.bounds.upper, self.W), 0.0
        for span in tiles(0, len(self.S), CALL_COLUMNS):
            call = span.start, span.stop, self.factor, self.slack
            while (more := sweep(*problem, self.regressions, self.scratch, *call)) == FULL:
                self.regressions = self.regressions.widened()
                self.scratch = Scratch.of(self.regressions)
            moved += more
        self.steps.append(moved**0.5 / len(self.S))
        return self.steps[-1]

    def is_at_rounding(self) -> bool:
        """Whether W has no more digits to gain."""
        step = self.steps[-1]
        return (
            step <= LAST_DIGIT
            or (step < NOISE and has_stalled(self.steps))
            or (has_stalled(self.steps, 4 * STALLED) and step * self.variance < FINEST)
        )

    def newton_cost(self) -> float:
        """The cost of Newton's method in sweeps, as a multiple of that on a sparse graph."""
        sparse = SPARSE_DEGREE if self.variance * LARGE > 1 else FOREST_DEGREE
        return max(1.0, self.degree / sparse) ** 2

    def accelerate(self, goal: float) -> None:
        """Move W ahead, and choose how the next sweep is to be taken."""
        if not self._deflate(goal):
            self._relax_and_mix(goal)
        if not self.exact:  # Over-relaxation and mixing magnify the errors of inexact steps.
            is_plain = self.mixing is None and self.deflation is None
            self.slack = ((2 - self.factor) ** 3 if is_plain else MIXED_SLACK) * self.steps[-1]

    def _relax_and_mix(self, goal: float) -> None:
        steps, since = self.steps, len(self.steps) - self.restart
        crowded = self.degree > CROWDED * len(self.S)
        wait = UNMIXED_IF_CROWDED if crowded else UNMIXED
        if self.mixing is not None and self.factor > 1 and steps[-1] > GROWTH * self.unmixed_step:
            self.mixing, self.factor = Mixing(self.W), 1.0
        elif self.mixing is not None:
            period = round(1 / (2 - self.factor))  # Over-relaxed steps oscillate for so long.
            if len(steps) % period == 0:
                within = (self.bounds, self.S) if self.factor == 1 else None
                self.mixing.mix(self.W, within, room=self.variance)
        elif since >= wait and sweeps_left(steps, goal) > WORTH_MIXING:
            self.mixing, self.unmixed_step = Mixing(self.W), steps[-1]
            self.factor = 1.0 if crowded else self.factor
        else:
            self.factor = self.relaxation.observe(steps[-1])

    def _deflate(self, goal: float) -> bool:
        """Correct W along its slow directions, where that pays and for as long as it works."""
        steps = self.steps
        if self.deflation is None:
            if not (
                len(steps) >= UNDEFLATED
                and steps[-1] < self.deflate_below
                and sweeps_left(steps, goal) > WORTH_DEFLATING
                and LEAST_ENTRIES / len(self.S) < self.degree <= CROWDED * len(self.S)
            ):
                return False
            self.deflation = Deflation(self.S, self.bounds, self.W)
        if not self.deflation.correct(self.regressions, steps[-1]):
            if len(self.deflation.steps) > 1:
                self.mixing, self.restart = None, len(steps)
                self.relaxation = Relaxation(LARGEST_RELAXATION)
            self.deflation, self.deflate_below = None, min(steps) / RETRY
            return False
        self.factor = 1.0
        if not self.deflation.is_steady or steps[-1] > SETTLED:
            self.mixing = None
        elif self.mixing is None:
            self.mixing = Mixing(self.W)
        else:  # Moves lie along large eigenvalues, or are spread over about p directions.
            self.mixing.mix(self.W, room=self.variance * len(self.S) ** 0.5)
        return True
