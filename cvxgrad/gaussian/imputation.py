"""The E step: what a Gaussian expects of the missing cells of each row."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.gaussian.linalg import log_det

# Rows are taken in batches whose conditional covariances hold about this many numbers.
BATCH_ENTRIES = 2**20


@dataclass(frozen=True)
class Expected:
    """Means over rows of x − μ (p,), of (x − μ)(x − μ)ᵀ (p, p), and of the observed log-density."""

    first: Array
    second: Array
    loglik: float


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

    def expected(self, mean: Array, K: Array) -> Expected:
        """The moments about `mean`, given the observed cells, under N(mean, K⁻¹).

        The missing cells M of a centred row x have covariance K_MM⁻¹ and mean −K_MM⁻¹ K_MO x_O.
        The observed cells have the density of the completed row over the conditional density.
        """
        p = len(K)
        x = np.where(self.missing, 0.0, self.values - mean)
        pull = x @ K
        spread = np.zeros(p * p)
        constant = log_det(K) - np.log(2 * np.pi) * self.shares @ (~self.missing).sum(axis=1)
        for rows, M in self.groups:
            cells = M[:, :, None] * p + M[:, None, :]
            blocks = K.take(cells)
            covariances = np.linalg.inv(blocks)
            x[rows[:, None], M] = -np.einsum("rab,rb->ra", covariances, pull[rows[:, None], M])
            weighted = covariances * self.shares[rows, None, None]
            spread += np.bincount(cells.ravel(), weighted.ravel(), minlength=p * p)
            constant -= self.shares[rows] @ np.linalg.slogdet(blocks).logabsdet
        scatter = (x.T * self.shares) @ x
        second = scatter + spread.reshape(p, p)
        loglik = (constant - np.vdot(scatter, K)) / 2
        return Expected(self.shares @ x, (second + second.T) / 2, float(loglik))
