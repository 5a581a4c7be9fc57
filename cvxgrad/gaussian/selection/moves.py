"""The best edge to add to a graph or drop from it, found without refitting every candidate.

Any positive definite W that equals R on a graph's edges and diagonal is dual feasible, so
−log det W − p bounds that graph's objective from above. Each candidate starts with a cheap bound.
The candidate with the highest bound gets a tighter one, and in the end a refit. Once a refitted
candidate is highest, it is the move that refitting them all would have chosen.
"""

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.gaussian.methods.curvature import MAX_UNCOMPILED
from cvxgrad.gaussian.selection.neighbours import LEAST_GAIN, Graph, Neighbours
from cvxgrad.gaussian.selection.newton_bounds import BATCH, NewtonBounds
from cvxgrad.gaussian.selection.row_bounds import SweptBounds, ball_bounds, two_row_bounds

# Rough costs, where Newton's factor for m edges costs m³: that of a local bound over p, and those
# of a whole sweep and a refit over p².
LOCAL_COST, SWEEP_COST, REFIT_COST = 40_000, 700, 10_000

# Newton's factor for this many edges and columns takes 0.5 GB.
MAX_FACTORED = 8_000

# Larger balls seldom lie apart.
MAX_RADIUS = 2


class Race:
    """The neighbours that may raise objective − price × edges, each with a bound on its `gain`.

    Work that serves them all, on larger balls or on Newton's factor, is done once the work on
    single ones has cost as much.
    """

    def __init__(self, near: Neighbours, price: float) -> None:
        self.near, self.swept, self.newton = near, SweptBounds(near), NewtonBounds(near)
        cost = np.where(near.adds, price, -price)
        gain = two_row_bounds(near) - cost
        self.moves = np.flatnonzero(gain > LEAST_GAIN)
        self.gain, self.cost = gain[self.moves], cost[self.moves]
        self.stepped, self.localised, self.solved, self.swept_over = np.zeros(
            (4, len(self.moves)), bool
        )
        self.to_beat, self.radius, self.tried, self.spent = LEAST_GAIN, 0, 0, 0.0
        if len(near.R) <= MAX_UNCOMPILED:
            self.localised[:] = self.swept_over[:] = True
            self.radius, self.spent = MAX_RADIUS, np.inf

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
        return m**3 < self.spent and m <= MAX_FACTORED

    def _tighten(self, k: int) -> bool:
        """Apply the next kind of bound to candidate `k`, if any is left."""
        p, move = len(self.near.R), self.moves[k]
        if self.radius < min(self.tried // (2 * p), MAX_RADIUS):
            self.radius += 1
            self._lower(slice(None), ball_bounds(self.near, self.moves, self.radius))
        elif self._factored and not self.stepped[k]:
            fresh = np.flatnonzero(~self.stepped & (self.gain > self.to_beat))
            batch = fresh[np.argpartition(-self.gain[fresh], min(BATCH, len(fresh) - 1))[:BATCH]]
            self._lower(batch, self.newton.decrement_bounds(self.moves[batch]))
            self.stepped[batch], self.tried = True, self.tried + len(batch)
        elif not self.localised[k]:
            self._lower(k, self.swept.local(move))
            self.localised[k], self.spent = True, self.spent + LOCAL_COST * p
        elif self._factored and not self.solved[k]:
            self._lower(k, self.newton.dual_point_bound(move))
            self.solved[k] = True
        elif not self.swept_over[k]:
            self._lower(k, self.swept.whole(move))
            self.swept_over[k], self.spent = True, self.spent + SWEEP_COST * p**2
        else:
            return False
        return True

    def _lower(self, at: Array | slice | int, bounds: Array | float) -> None:
        self.gain[at] = np.fmin(self.gain[at], bounds - self.cost[at])
