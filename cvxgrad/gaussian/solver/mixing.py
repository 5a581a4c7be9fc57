"""Anderson's mixing of the last few W's, for when over-relaxed sweeps are still slow.

They are slow along few directions. The combination of the last results whose steps cancel best
removes those, as GMRES would.
"""

from collections import deque

import numpy as np
from scipy.linalg import blas

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import cholesky

# So many changes of W are remembered. Each takes a quarter of a matrix, in single precision.
DEPTH = 4

# Slow directions are spread over all of W, so steps are compared on one entry in so many.
STRIDE = 17

# A move of W that is this small beside 1 / ‖K‖ cannot cost it its definiteness.
SAFE = 0.1


class Mixing:
    """The history of the map from W to its later value, as packed triangles."""

    def __init__(self, W: Array, K: Array) -> None:
        self.W, self.K, self.below = W, K, np.tri(len(W), k=-1, dtype=bool)
        self.sampled = np.flatnonzero(self.below)[::STRIDE].copy()
        self.start, self.end = W.ravel()[self.sampled], W[self.below]
        self.steps: deque[Array] = deque(maxlen=DEPTH + 1)
        self.changes: deque[Array] = deque(maxlen=DEPTH)

    def mix(self) -> None:
        """Move W in place, unless it would no longer be positive definite."""
        self._remember()
        if self.changes:
            move = self._move()
            self._put(self.end - move)
            if np.linalg.norm(move) * self.K.diagonal().max() >= SAFE:
                # W is factorised in place and then written again, since a copy would take room.
                diagonal = self.W.diagonal().copy()
                is_definite = cholesky(self.W, overwrite=True) is not None
                np.fill_diagonal(self.W, diagonal)
                self._put(self.end - move if is_definite else self.end)
        self.start = self.W.ravel()[self.sampled]

    def _remember(self) -> None:
        last, self.end = self.end, self.W[self.below]
        if self.steps:
            self.changes.append(np.subtract(self.end, last, out=last).astype(np.float32))
        self.steps.append(self.W.ravel()[self.sampled] - self.start)

    def _move(self) -> Array:
        """The combination of the changes that accounts best for the last step."""
        weights = np.linalg.lstsq(np.diff(self.steps, axis=0).T, self.steps[-1])[0]
        move = np.zeros(len(self.end), np.float32)
        for weight, change in zip(weights, self.changes, strict=True):
            move = blas.saxpy(change, move, a=weight)
        return move

    def _put(self, entries: Array) -> None:
        self.W[self.below] = self.W.T[self.below] = entries
