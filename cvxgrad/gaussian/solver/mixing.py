"""Anderson's mixing of the last few W's, for when sweeps are slow.

Sweeps are slow along few directions, which pair large eigenvectors of W. The combination of the
last results whose steps cancel best removes those, as GMRES would. See Walker and Ni, "Anderson
acceleration for fixed-point iterations".
"""

import numpy as np
from numpy import uint64

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import log_det
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel

# Each step that is remembered takes half a matrix. The fewest keep a large fit within 8 of them.
FEWEST_STEPS, MAX_STEPS, HISTORY_ENTRIES = 4, 20, 5_000_000

# Differences are kept in single precision, so smaller angles between them are rounding.
RIDGE = 1e-6

# A move of W that is this small beside 1 / ‖K‖ cannot cost it its definiteness.
SAFE = 0.1

# Steps vanish at a singular W too. Moves that cost log det W more than this are heading for one.
MAX_LOSS = 0.1

PANEL = 64

Within = tuple[Bounds, Array] | None


class Mixing:
    """The history of a map W → sweeps(W), as packed triangles. `W` is where it starts."""

    def __init__(self, W: Array) -> None:
        size = len(W) * (len(W) - 1) // 2
        self.start, self.last_move = np.zeros(size), np.zeros(size, np.float32)
        _repack(W, self.start, self.last_move)
        self.last_move[:] = 0.0
        depth = min(max(HISTORY_ENTRIES // W.size, FEWEST_STEPS), MAX_STEPS)
        self.step_changes, self.end_changes = np.empty((2, depth, size), np.float32)
        self.gram, self.count = np.zeros((depth, depth)), 0
        self.last_step: Array | None = None
        self.best = -np.inf

    def mix(self, W: Array, within: Within = None, *, room: float) -> None:
        """Move the map's latest result W in place, unless log det W would fall behind its best.

        A move well below `room` is not tested. `within` keeps W in those bounds around S.
        """
        end, move, step = self.start, self.last_move, np.empty(len(self.start), np.float32)
        _repack(W, end, step)
        self._remember(step)
        if not (kept := min(self.count, len(self.gram))):
            return
        gram = self.gram[:kept, :kept] + RIDGE * np.eye(kept)
        weights = np.linalg.solve(gram, self.step_changes[:kept] @ step).astype(np.float32)
        np.matmul(weights, self.end_changes[:kept], out=move)
        if not np.linalg.norm(move) < SAFE * room:
            if (value := _moved_log_det(end, move, W, within)) > self.best - MAX_LOSS:
                self.best = max(self.best, value)
            else:
                move[:], within, self.count = 0.0, None, 0
                self.best = _moved_log_det(end, move, W, within)
        _put(end, move, W, within)
        if within is None:
            self.start -= move
        else:
            _repack(W, self.start, move)
            move *= -1

    def _remember(self, step: Array) -> None:
        """Put the changes since the last call in place of the oldest, scaled to length 1."""
        last, self.last_step = self.last_step, step
        if last is None:
            return
        k = self.count % len(self.gram)
        change = np.subtract(step, last, out=self.step_changes[k])
        size = max(np.linalg.norm(change), np.finfo(np.float32).tiny)
        change /= size
        np.subtract(step, self.last_move, out=self.end_changes[k])
        self.end_changes[k] /= size
        self.count += 1
        products = self.step_changes[: self.count] @ change
        self.gram[k, : len(products)] = self.gram[: len(products), k] = products


def _moved_log_det(end: Array, move: Array, W: Array, within: Within) -> float:
    """log det of the moved W, or −∞. Only W's diagonal survives, since a copy would take room."""
    diagonal = W.diagonal().copy()
    _put(end, move, W, within)
    value = log_det(W, overwrite=True)
    np.fill_diagonal(W, diagonal)
    return value


def _put(end: Array, move: Array, W: Array, within: Within) -> None:
    _unpack(end, move, W)
    if within is not None:
        within[0].clipped(W, within[1])


@kernel
def _repack(W: Array, entries: Array, changes: Array) -> None:
    """Overwrite `entries` by W's triangle, and note their `changes`."""
    for i in range(len(W)):
        place = uint64(i * (i - 1) // 2)
        for j in range(uint64(i)):
            changes[place + j] = W[i, j] - entries[place + j]
            entries[place + j] = W[i, j]


@kernel
def _unpack(entries: Array, less: Array, W: Array) -> None:
    """Write both triangles of W, a panel of rows at a time for the sake of the cache."""
    for first in range(0, len(W), PANEL):
        last = min(first + PANEL, len(W))
        for i in range(first, last):
            place = uint64(i * (i - 1) // 2)
            for j in range(uint64(i)):
                W[i, j] = entries[place + j] - less[place + j]
        for j in range(uint64(last)):
            for i in range(uint64(max(first, int(j) + 1)), uint64(last)):
                W[j, i] = W[i, j]
