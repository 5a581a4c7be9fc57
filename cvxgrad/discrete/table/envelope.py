"""Cholesky's method for diag(p) + Aᵀ diag(d) A, where A holds the diamonds of a lattice.

With cells ordered by height, a diamond joins only cells at most two heights apart, so the matrix
and its factor lie in an envelope around the diagonal. The envelope is stored as dense panels of
columns, which lets BLAS do the work in calls short enough to interrupt.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from cvxgrad.aliases import Array
from cvxgrad.discrete.table.lattice import Diamonds

# Wide enough for matrix products to run at full speed, narrow enough to follow the envelope.
PANEL = 192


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
    """Where each product of two corners of a diamond falls among the panels."""

    def __init__(self, diamonds: Diamonds) -> None:
        self._diamonds = diamonds
        first, second = np.triu_indices(4, k=1)
        corners = diamonds.corners
        self._signs = diamonds.SIGNS[first] * diamonds.SIGNS[second]
        self._rows = np.maximum(corners[first], corners[second]).ravel()
        self._columns = np.minimum(corners[first], corners[second]).ravel()

        self._starts = np.arange(0, diamonds.size, PANEL)
        self._widths = np.minimum(PANEL, diamonds.size - self._starts)
        panel = self._columns // PANEL
        ends = self._starts + self._widths
        np.maximum.at(ends, panel, self._rows + 1)
        heights = np.maximum.accumulate(ends) - self._starts
        self._offsets = np.append(0, np.cumsum(heights * self._widths))
        inside = (self._rows - panel * PANEL) * self._widths[panel] + self._columns % PANEL
        self._places = self._offsets[panel] + inside

    def factor(self, diagonal: Array, weights: Array, negligible: float) -> Factor:
        """Factor diag(diagonal) + Aᵀ diag(weights) A.

        A column counts as dependent when less than `negligible` of its diagonal entry is left.
        """
        corners = self._diamonds.corners.ravel()
        full = diagonal + np.bincount(corners, np.tile(weights, 4), minlength=len(diagonal))
        scale = 1 / np.sqrt(np.where(full > 0, full, np.inf))
        entries = np.outer(self._signs, weights).ravel() * scale[self._rows] * scale[self._columns]
        storage = np.bincount(self._places, entries, self._offsets[-1]).astype(float, copy=False)
        pieces = np.split(storage, self._offsets[1:-1])
        blocks = [piece.reshape(-1, w) for piece, w in zip(pieces, self._widths, strict=True)]
        for start, block in zip(self._starts, blocks, strict=True):
            np.fill_diagonal(block, full[start : start + PANEL] > 0)
        panels = (_eliminate(blocks[k:], k * PANEL, negligible) for k in range(len(blocks)))
        return Factor(scale, [panel for panel in panels if panel is not None])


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
    for offset, later in zip(range(0, len(below), PANEL), blocks[1:], strict=False):
        update = below[offset:] @ below[offset : offset + PANEL].T
        later[: update.shape[0], : update.shape[1]] -= update
    return Panel(start + kept, slice(start + width, start + len(block)), pivots, below)
