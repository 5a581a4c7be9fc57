"""The best edge to add to a graph or drop from it, found without refitting every candidate.

Any positive definite W that equals R on a graph's edges and diagonal is dual feasible, so
−log det W − p bounds that graph's objective from above. Each candidate starts with a cheap bound.
The candidate with the highest bound gets a tighter one, and in the end a refit. Once a refitted
candidate is highest, it is the move that refitting them all would have chosen.
"""

import numpy as np

from cvxgrad.gaussian.selection.neighbours import MIN_GAIN, Graph, Neighbours
from cvxgrad.gaussian.selection.newton_bounds import NewtonBounds, line_bounds
from cvxgrad.gaussian.selection.newton_steps import BATCH
from cvxgrad.gaussian.selection.row_bounds import SweptBounds, ball_bounds, two_row_bounds
from cvxgrad.gaussian.solver.curvature import MAX_UNCOMPILED
from cvxgrad.util.aliases import Array

# Rough costs in microseconds, on p columns and m edges: of Newton's factor for each m³, of a bound
# from it for each m², of a local bound in all, and of whole sweeps and a refit for each p². Sweeps
# take about √Kⱼⱼ times as long to refit as they would on independent columns.
FACTOR_COST, DECREMENT_COST, LOCAL_COST, SWEEP_COST, REFIT_COST = 2e-5, 5e-5, 70, 0.01, 0.1

# If most Kⱼⱼ are above this, moving a few rows of W bounds little.
STIFF = 10.0

# Newton's factor for this many edges and columns takes 0.5 GB.
MAX_FACTORED = 8_000

# Larger balls seldom lie apart.
MAX_RADIUS = 2

# Fewer rivals than this are bounded sooner one by one than from a refit's line.
FEW = 8

# The bounds that a candidate gets, in this order. The first needs Newton's factor.
DECREMENT, LOCAL, WHOLE = STAGES = range(3)


class Race:
    """The neighbours that may raise objective − price × edges, each with a bound on its `gain`.

    Work that serves them all, such as Newton's factor, is done once it would have saved its cost.
    So the costs decide only how soon the winner is found. Few columns get no compiled bounds.
    """

    def __init__(self, near: Neighbours, price: float) -> None:
        cost = np.where(near.adds, price, -price)
        gain = two_row_bounds(near) - cost
        near.keep(hopeful := gain > MIN_GAIN)
        self.gain, self.cost = gain[hopeful], cost[hopeful]
        self.near, self.swept, self.newton = near, SweptBounds(near), NewtonBounds(near)
        self.passed = np.zeros((len(STAGES), len(self.gain)), dtype=bool)
        self.to_beat, self.radius, self.tried = MIN_GAIN, 0, 0
        self.edges = len(self.newton.support[0])
        sizes = near.K.diagonal() if len(near.R) > MAX_UNCOMPILED else np.array([np.inf])
        self.stiff = np.mean(sizes > STIFF) > 0.5
        self.spent = self.refit_cost = REFIT_COST * near.R.size * (sizes.mean() ** 0.5 - 1)

    def winner(self) -> Graph | None:
        """The neighbour that gains most, or None if none gains."""
        leader = None
        while self.gain.max(initial=0.0) > self.to_beat:
            if self._tighten(k := int(self.gain.argmax())):
                continue
            found, self.gain[k] = (self.newton if self._factored else self.near).refit(k), -np.inf
            self.spent += self.refit_cost
            net = found.objective - self.near.graph.objective - self.cost[k] if found else 0.0
            if net > self.to_beat:
                leader, self.to_beat = found, net
            if found and self.near.adds[k] and len(rivals := self._additions()) >= FEW:
                self._lower(rivals, line_bounds(self.near, found, rivals))
        return leader

    @property
    def _factored(self) -> bool:
        return FACTOR_COST * self.edges**3 < self.spent and self.edges <= MAX_FACTORED

    def _tighten(self, k: int) -> bool:
        """Apply the next kind of bound to candidate `k`, if any is left."""
        p, passed, by_rows = len(self.near.R), self.passed, not (self.stiff and self._factored)
        if by_rows and self.radius < min(2 * self.tried // p, MAX_RADIUS):
            self.radius += 1
            self._lower(slice(None), ball_bounds(self.near, self.radius))
        elif self._factored and not passed[DECREMENT, k]:
            self._bound_leaders()
        elif by_rows and not passed[LOCAL, k]:
            self._pass(LOCAL, k, self.swept.local(k))
            self.spent += max(LOCAL_COST - DECREMENT_COST * self.edges**2, 0)
        elif not passed[WHOLE, k]:
            whole = self.newton.dual_point_bound if self._factored else self.swept.whole
            self._pass(WHOLE, k, whole(k))
            self.spent += SWEEP_COST * p**2
        else:
            return False
        return True

    def _bound_leaders(self) -> None:
        """Bound a batch by their decrements, and spend as long again on sharing their steps."""
        fresh = np.flatnonzero(~self.passed[DECREMENT] & (self.gain > self.to_beat))
        batch = fresh[np.argpartition(-self.gain[fresh], min(BATCH, len(fresh) - 1))[:BATCH]]
        self._pass(DECREMENT, batch, self.newton.decrement_bounds(batch))
        due = self.newton.affordable(self.tried)
        if due > 1 and len(fresh) > 4 * BATCH and (adds := self.near.adds[batch]).any():
            pivots, rivals = np.sort(batch[adds])[:: adds.sum() // due + 1], self._additions()
            self._lower(rivals, self.newton.shared_bounds(pivots, rivals))

    def _additions(self) -> Array:
        return np.flatnonzero(self.near.adds & (self.gain > self.to_beat))

    def _pass(self, stage: int, at: Array | int, bounds: Array | float) -> None:
        self._lower(at, bounds)
        self.passed[stage, at] = True
        self.tried += np.size(at)

    def _lower(self, at: Array | int | slice, bounds: Array | float) -> None:
        self.gain[at] = np.fmin(self.gain[at], bounds - self.cost[at])
