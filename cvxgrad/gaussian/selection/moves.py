"""The best edge to add to a graph or drop from it, found without refitting every candidate.

Any positive definite W that equals R on a graph's edges and diagonal is dual feasible, so
−log det W − p bounds that graph's objective from above. Each candidate starts with a cheap bound.
The candidate with the highest bound gets a tighter one, and in the end a refit. Once a refitted
candidate is highest, it is the move that refitting them all would have chosen.
"""

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.gaussian.methods.curvature import MAX_UNCOMPILED
from cvxgrad.gaussian.selection.neighbours import MIN_GAIN, Graph, Neighbours
from cvxgrad.gaussian.selection.newton_bounds import BATCH, NewtonBounds
from cvxgrad.gaussian.selection.row_bounds import SweptBounds, ball_bounds, two_row_bounds

# Rough costs in microseconds, on p columns and m edges: of Newton's factor for each m³, of a bound
# from it for each m², of a local bound in all, and of whole sweeps and a refit for each p².
FACTOR_COST, DECREMENT_COST, LOCAL_COST, SWEEP_COST, REFIT_COST = 2e-5, 5e-5, 70, 0.01, 0.1

# Above this mean Kⱼⱼ sweeps are slow, so that Newton's factor repays itself in the first refit.
STIFF = 1e3

# Newton's factor for this many edges and columns takes 0.5 GB.
MAX_FACTORED = 8_000

# Larger balls seldom lie apart.
MAX_RADIUS = 2

# The bounds that a candidate gets, in this order. The first and third need Newton's factor, and
# the others compiled code.
DECREMENT, LOCAL, DUAL_POINT, SWEEP = STAGES = range(4)


class Race:
    """The neighbours that may raise objective − price × edges, each with a bound on its `gain`.

    Work that serves them all, on larger balls or on Newton's factor, is done once it would have
    saved its cost. So the costs decide only how soon the winner is found.
    """

    def __init__(self, near: Neighbours, price: float) -> None:
        self.near, self.swept, self.newton = near, SweptBounds(near), NewtonBounds(near)
        cost = np.where(near.adds, price, -price)
        gain = two_row_bounds(near) - cost
        self.moves = np.flatnonzero(gain > MIN_GAIN)
        self.gain, self.cost = gain[self.moves], cost[self.moves]
        self.passed = np.zeros((len(STAGES), len(self.moves)), dtype=bool)
        self.to_beat, self.radius, self.tried = MIN_GAIN, 0, 0
        self.spent = np.inf if near.K.diagonal().mean() > STIFF else 0.0
        if len(near.R) <= MAX_UNCOMPILED:
            self.passed[[LOCAL, SWEEP]], self.radius, self.spent = True, MAX_RADIUS, np.inf

    def winner(self) -> Graph | None:
        """The neighbour that gains most, or None if none gains."""
        leader = None
        while self.gain.max(initial=0.0) > self.to_beat:
            if self._tighten(k := int(self.gain.argmax())):
                continue
            move, self.gain[k] = self.moves[k], -np.inf
            found = self.near.refit(move, self.newton.direction(move) if self._factored else None)
            self.spent += REFIT_COST * self.near.R.size
            net = found.objective - self.near.graph.objective - self.cost[k] if found else 0.0
            if net > self.to_beat:
                leader, self.to_beat = found, net
        return leader

    @property
    def _factored(self) -> bool:
        m = len(self.newton.support[0])
        return FACTOR_COST * m**3 < self.spent and m <= MAX_FACTORED

    def _tighten(self, k: int) -> bool:
        """Apply the next kind of bound to candidate `k`, if any is left."""
        p, move, passed = len(self.near.R), self.moves[k], self.passed
        if self.radius < min(2 * self.tried // p, MAX_RADIUS):
            self.radius += 1
            bounds = ball_bounds(self.near, self.moves, self.radius)
            self.gain = np.fmin(self.gain, bounds - self.cost)
        elif self._factored and not passed[DECREMENT, k]:
            fresh = np.flatnonzero(~passed[DECREMENT] & (self.gain > self.to_beat))
            batch = fresh[np.argpartition(-self.gain[fresh], min(BATCH, len(fresh) - 1))[:BATCH]]
            self._lower(DECREMENT, batch, self.newton.decrement_bounds(self.moves[batch]))
        elif not passed[LOCAL, k]:
            self._lower(LOCAL, k, self.swept.local(move))
            self.spent += max(LOCAL_COST - DECREMENT_COST * len(self.newton.support[0]) ** 2, 0)
        elif self._factored and not passed[DUAL_POINT, k]:
            self._lower(DUAL_POINT, k, self.newton.dual_point_bound(move))
        elif not passed[SWEEP, k]:
            self._lower(SWEEP, k, self.swept.whole(move))
            self.spent += SWEEP_COST * p**2
        else:
            return False
        return True

    def _lower(self, stage: int, at: Array | int, bounds: Array | float) -> None:
        self.gain[at], self.passed[stage, at] = np.fmin(self.gain[at], bounds - self.cost[at]), True
        self.tried += np.size(at)
