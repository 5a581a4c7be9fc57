"""Sweeps in twice the precision, on a settled support.

An error δ in W is one of KδK in K. So where K is large, W can be right to its last digit while
the regressions disagree about K. Here W and the regressions B stay as they are, their mismatch WB
− W is computed once with extra digits, and sweeps solve for small corrections to both.
"""

import numpy as np

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.refinement import residual
from cvxgrad.gaussian.solver.columns import JOINED, Regressions
from cvxgrad.gaussian.solver.subsystems import PADDING, combine_rows, factorize, substitute
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel


class FineSweeps:
    """The corrections to W and to its regressions. W's edges are put exactly at their bounds."""

    def __init__(self, S: Array, bounds: Bounds, W: Array, regressions: Regressions) -> None:
        B, used = regressions.matrix().tocoo(), regressions.used()
        i, j = B.col, B.row
        W[i, j] = W[j, i] = S[i, j] + bounds.met(i, j, -B.data)
        betas, variances = np.where(used, regressions.betas, 0.0), np.empty(len(W))
        self.W, self.regressions = W, regressions._replace(betas=betas, variances=variances)
        self.mismatch = residual(W, B.toarray(), W)
        self.change, self.corrections = np.zeros(W.shape), np.zeros(used.shape)

    def sweep(self, first: int, last: int) -> float:
        """Correct these columns, and return the squared size of their steps."""
        parts = self.W, self.change, self.mismatch, self.regressions, self.corrections
        return _correct(*parts, first, last)

    def corrected(self) -> Regressions:
        """The regressions, with their corrections rounded in."""
        betas = self.regressions.betas
        return self.regressions._replace(
            betas=np.where(np.abs(betas) > JOINED, betas + self.corrections, betas)
        )


@kernel
def _correct(
    W: Array,
    change: Array,
    mismatch: Array,
    regressions: Regressions,
    corrections: Array,
    first: int,
    last: int,
) -> float:
    """Make (W + change)(β + correction) equal to column j of W + change, and set its variance."""
    p, (supports, betas, sizes, variances) = len(W), regressions
    width = betas.shape[1]
    F, work, moved = np.empty((width, width)), np.zeros((4, p + PADDING)), 0.0
    pull, push, target, pivots = work[0, :p], work[1, :p], work[2], work[3]
    for j in range(first, last):
        rows, size, correction = supports[j], sizes[j], corrections[j]
        for m in range(size):
            target[m] = betas[j, m] + correction[m]
        combine_rows(change, rows, target, size, pull)
        for m in range(size):
            target[m] = mismatch[j, rows[m]] - pull[rows[m]]
        factorize(W, rows, np.int64(0), size, F, pivots)
        substitute(F, pivots, size, target, correction)
        combine_rows(W, rows, correction, size, push)
        for i in range(p):
            push[i] += pull[i] - mismatch[j, i]
        variances[j], push[j] = -push[j], 0.0
        for m in range(size):
            push[rows[m]] = 0.0
        for i in range(p):
            moved += (push[i] - change[j, i]) ** 2
            change[j, i] = change[i, j] = push[i]
    return moved
