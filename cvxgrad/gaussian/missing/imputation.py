"""The E step: what a Gaussian expects of the missing cells of each row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cvxgrad.gaussian.linalg import log_det
from cvxgrad.util.aliases import Array

# Rows are taken in batches whose conditional covariances hold about this many numbers.
BATCH_ENTRIES = 2**20


@dataclass(frozen=True)
class Expected:
    """Means over rows of x − μ (p,), of (x − μ)(x − μ)ᵀ (p, p), and of the observed log-density.

    `completed` (n, p) holds x − μ, with each missing cell at its conditional mean.
    """

    first: Array
    second: Array
    loglik: float
    completed: Array


class IncompleteRows:
    """Rows (n, p) with NaN for missing cells, grouped by how many cells each lacks."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.values = values
        self.shares = weights / weights.sum()
        self.missing = np.isnan(values)
        self.groups: list[tuple[Array, Array]] = []
        counts = self.missing.sum(axis=1)
        for k in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == k)
            for rows in np.array_split(
                alike, min(len(alike), 1 + len(alike) * k**2 // BATCH_ENTRIES)
            ):
                self.groups.append((rows, np.nonzero(self.missing[rows])[1].reshape(-1, k)))

    def expected(self, mean: Array, K: Array, units: Array | float = 1.0) -> Expected:
        """The moments of x = (row − mean) · units, given the observed cells, under N(0, K⁻¹).

        The missing cells M have covariance K_MM⁻¹ and mean −K_MM⁻¹ K_MO x_O. The observed cells
        have the density of the completed row over the conditional density. It is the rows that
        change units, since rescaling a large K would cost its inverse digits.
        """
        p = len(K)
        x = np.where(self.missing, 0.0, (self.values - mean) * units)
        spread = np.zeros(p * p)
        constant = log_det(K) - np.log(2 * np.pi) * self.shares @ (~self.missing).sum(axis=1)
        for rows, M in self.groups:
            cells = M[:, :, None] * p + M[:, None, :]
            blocks = K.take(cells)
            covariances = np.linalg.inv(blocks)
            pull = np.take_along_axis(-x[rows] @ K, M, 1)
            x[rows[:, None], M] = np.einsum("rab,rb->ra", covariances, pull)
            weighted = covariances * self.shares[rows, None, None]
            spread += np.bincount(cells.ravel(), weighted.ravel(), minlength=p * p)
            constant -= self.shares[rows] @ np.linalg.slogdet(blocks).logabsdet
        scatter = (x.T * self.shares) @ x
        second = scatter + spread.reshape(p, p)
        loglik = (constant - np.vdot(scatter, K)) / 2
        return Expected(self.shares @ x, (second + second.T) / 2, float(loglik), x)

    def projectors(self, L: Array) -> Iterator[tuple[Array, Array]]:
        """Batches of incomplete rows, with the covariance of Lᵀx in each given its observed cells.

        For K = LLᵀ, that is the projector onto the rows of L that belong to the missing cells.
        """
        size = BATCH_ENTRIES // L.size + 1
        for rows, M in self.groups:
            for first in range(0, len(rows), size):
                axes = np.linalg.qr(L[M[first : first + size]].transpose(0, 2, 1)).Q
                yield rows[first : first + size], axes @ axes.transpose(0, 2, 1)
