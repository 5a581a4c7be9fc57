"""Where sweeps are heading along W's leading eigenvectors, found in one solve.

With each column in units of its residual deviation, strongly correlated data has W ≈ I + U Λ Uᵀ for
a few columns U. Sweeps are slow only along the changes U C Uᵀ. To first order, such a change moves
the best column j by U Mⱼ C Uᵀ βⱼ. Here Mⱼ = (I + Λ U_Aᵀ U_A)⁻¹ is what is left of it once the
regression has put W back at its bounds on the support A. So the C at which sweeps would rest solves

    C − sym Σⱼ Mⱼ C (Uᵀ βⱼ) uⱼᵀ = sym Σⱼ Mⱼ Uᵀ (W βⱼ − wⱼ) uⱼᵀ,

where uⱼ is row j of U, and sym averages a matrix with its transpose. This is the coarse correction
of a two-grid method, with eigenvectors for the coarse grid.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import edges_of
from cvxgrad.util.aliases import Array

# So many eigenvectors are tracked. The equation's cost grows as the fourth power of their number.
# They are first found by so many products with W, and then kept up by one for each correction.
TRACKED, POWER_STEPS = 32, 4

# U holds those whose eigenvalue is above this.
SLOW = 2.5

# The equation is linear, and knows only the bounds that are met. So, as in Levenberg's method, it
# is damped: by this many times the sweep's step, and then by this factor more, until it is safe.
DAMPING = 3.0

# About the least eigenvalue of the equation: less damping than this hardly matters.
SLIGHT = 1e-3

# It is safe if no variance changes by more than the first share, and W leaves its bounds by at
# most the second share of the sweep's step, in so many sampled rows.
LARGEST_CHANGE, OVERSHOOT, SAMPLED = 0.5, 0.5, 64


class Deflation:
    """Corrections to W between the sweeps that update W and the rows of K."""

    def __init__(self, S: Array, bounds: Bounds, W: Array, K: Array) -> None:
        self.S, self.bounds, self.W, self.K = S, bounds, W, K
        self.tracked = np.random.default_rng(0).normal(size=(len(S), TRACKED))
        for _ in range(POWER_STEPS):
            self._track()

    def correct(self, step: float) -> None:
        """Move W after a sweep with this step, if that is safe."""
        eigenvalues, basis = self._track()
        if not (rank := len(eigenvalues)):
            return
        image = self.W @ basis
        matrix, right = _equation(self.K, eigenvalues, basis, image)
        U, C = image / eigenvalues, np.empty((rank, rank))
        sample, (i, j) = slice(0, None, max(1, len(U) // SAMPLED)), np.triu_indices(rank)
        allowed, damping = self._outside(sample, 0.0) + OVERSHOOT * step, DAMPING * step
        while damping < 1:
            C[i, j] = C[j, i] = np.linalg.solve(matrix + damping * np.eye(len(i)), right)
            # W + U C Uᵀ is definite exactly if Λ + C is.
            is_small = np.abs(eigvalsh(C, np.diag(eigenvalues))).max() < LARGEST_CHANGE
            if is_small and self._outside(sample, U[sample] @ C @ U.T) <= allowed:
                self.W += U @ C @ U.T
                return
            damping = max(DAMPING * damping, SLIGHT)

    def _track(self) -> tuple[Array, Array]:
        """The large eigenvalues, and their eigenvectors over the deviations, by a power step."""
        deviations = self.K.diagonal()[:, None] ** -0.5
        self.tracked = np.linalg.qr(self.W @ self.tracked / deviations)[0] / deviations
        eigenvalues, turn = np.linalg.eigh(self.tracked.T @ (self.W @ self.tracked))
        return eigenvalues[eigenvalues > SLOW], self.tracked @ turn[:, eigenvalues > SLOW]

    def _outside(self, rows: slice, change: Array | float) -> float:
        """How far these rows of W would typically be from their bounds."""
        excess = self.W[rows] - self.S[rows] + change
        return float(np.mean((excess - excess.clip(*self.bounds.at(rows))) ** 2)) ** 0.5


def _equation(K: Array, eigenvalues: Array, basis: Array, image: Array) -> tuple[Array, Array]:
    """The matrix and the right side, for C's upper triangle. `image` is W times `basis`."""
    (p, rank), variances = basis.shape, 1 / K.diagonal()[:, None]
    U, (j, i) = basis * variances**0.5, edges_of(K)
    betas = sparse.csr_array((-K[j, i] / K[j, j], (j, i)), shape=K.shape)
    seen = (betas != 0) @ (U[:, :, None] * U[:, None, :]).reshape(p, -1)
    M = np.linalg.inv(np.eye(rank) + (eigenvalues[:, None] - 1) * seen.reshape(p, rank, rank))
    pulls = (betas @ (basis * variances))[:, :, None] * basis[:, None, :]
    T = (M.reshape(p, -1).T @ pulls.reshape(p, -1)).reshape(4 * [rank]).transpose(0, 3, 1, 2)
    right = np.einsum("jab,jb->aj", M, betas @ image - image + variances * basis) @ basis
    i, j = np.triu_indices(rank)
    T = (T[i, j] + T[j, i]) / 2
    return np.eye(len(i)) - T[:, i, j] - T[:, j, i] * (i != j), (right[i, j] + right[j, i]) / 2
