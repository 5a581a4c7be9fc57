"""Cholesky's method for diag(p) + Aᵀ diag(d) A, where A holds the diamonds of a lattice.

With cells ordered by height, a diamond joins only cells at most two heights apart, so the matrix
and its factor lie in an envelope around the diagonal. The envelope is stored as dense panels of
columns, which lets BLAS do the work in calls short enough to interrupt.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from cvxgrad.discrete.table.diamonds import Diamonds, Gram
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles
from cvxgrad.util.threads import for_each

# Wide enough for matrix products to run at full speed, narrow enough to follow the envelope.
PANEL = 192

# An update of fewer rows is done before a second thread would help.
SHARED_ROWS = 1_200

# Entries stored at once. The first touch of so much memory is slow, and must let Ctrl-C in.
ENTRIES = 2**16


@dataclass(frozen=True)
class Panel:
    """Columns `kept` of the factor: `pivots` on those rows, and `below` on the rows `rest`."""

    kept: Array
    rest: slice
    pivots: Array
    below: Array


@dataclass(frozen=True)
class Factor:
    """The factor of a matrix scaled to a unit diagonal, without its dependent columns."""

    scale: Array
    panels: list[Panel]

    @property
    def rank(self) -> int:
        return sum(len(panel.kept) for panel in self.panels)

    def solve(self, right: Array) -> Array:
        """A solution that is zero on the dependent columns."""
        forward = right * self.scale
        for panel in self.panels:
            forward[panel.kept] = blas.dtrsv(panel.pivots, forward[panel.kept], lower=True)
            forward[panel.rest] -= panel.below @ forward[panel.kept]
        solution = np.zeros_like(right)
        for panel in reversed(self.panels):
            known = forward[panel.kept] - solution[panel.rest] @ panel.below
            solution[panel.kept] = blas.dtrsv(panel.pivots, known, lower=True, trans=True)
        return solution * self.scale


class Envelope:
    """Where each entry falls among the panels. `work` is about the products in a factorisation."""

    def __init__(self, diamonds: Diamonds) -> None:
        rows, columns, _ = diamonds.pattern
        self._starts = np.arange(0, diamonds.size, PANEL)
        self._widths = np.minimum(PANEL, diamonds.size - self._starts)
        panel = columns // PANEL
        ends = self._starts + self._widths
        np.maximum.at(ends, panel, rows + 1)
        heights = np.maximum.accumulate(ends) - self._starts
        self._offsets = np.append(0, np.cumsum(heights * self._widths))
        inside = (rows - panel * PANEL) * self._widths[panel] + columns % PANEL
        self._places = self._offsets[panel] + inside
        self.work = float(heights**2 @ self._widths) / 2

    def factor(self, gram: Gram, negligible: float) -> Factor:
        """A column counts as dependent when less than `negligible` of its diagonal is left."""
        storage = np.zeros(self._offsets[-1])
        for part in tiles(0, len(gram.entries), ENTRIES):
            storage[self._places[part]] = gram.entries[part]
        pieces = np.split(storage, self._offsets[1:-1])
        blocks = [piece.reshape(-1, w) for piece, w in zip(pieces, self._widths, strict=True)]
        for start, block in zip(self._starts, blocks, strict=True):
            np.fill_diagonal(block, gram.scale[start : start + PANEL] > 0)
        panels = (_eliminate(blocks[k:], k * PANEL, negligible) for k in range(len(blocks)))
        return Factor(gram.scale, [panel for panel in panels if panel is not None])


def _eliminate(blocks: list[Array], start: int, negligible: float) -> Panel | None:
    """Factor the first block, whose first column is `start`, and update the later ones."""
    block = blocks[0]
    width = block.shape[1]
    # LAPACK accepts the first pivot whatever the tolerance.
    if block.diagonal().max() <= negligible:
        return None
    lower, order, rank, _ = lapack.dpstrf(block[:width], tol=negligible, lower=True)
    kept = order[:rank] - 1
    pivots = np.asfortranarray(lower[:rank, :rank])
    below = block[width:, :rank]
    below[:] = blas.dtrsm(1.0, pivots, block[width:].take(kept, axis=1).T, lower=True).T

    def update(first: int) -> None:
        rest, later = below[first:], blocks[1 + first // PANEL]
        later[: len(rest), : len(rest)] -= rest @ rest[:PANEL].T

    for_each(update, range(0, len(below), PANEL), pays=len(below) >= SHARED_ROWS)
    return Panel(start + kept, slice(start + width, start + len(block)), pivots, below)
