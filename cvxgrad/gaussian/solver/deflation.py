"""Where sweeps are heading along W's leading eigenvectors, found in one solve.

With each column in units of its residual deviation, strongly correlated data has W ≈ I + U Λ Uᵀ for
a few columns U. Sweeps are slow only along the changes U C Uᵀ. To first order, such a change moves
the best column j by U Mⱼ C Uᵀ βⱼ. Here Mⱼ = (I + Λ U_Aᵀ U_A)⁻¹ is what is left of it once the
regression has put W back at its bounds on the support A. So the C at which sweeps would rest solves

    C − sym Σⱼ Mⱼ C (Uᵀ βⱼ) uⱼᵀ = sym Σⱼ Mⱼ Uᵀ (W βⱼ − wⱼ) uⱼᵀ,

where uⱼ is row j of U, and sym averages a matrix with its transpose. This is the coarse correction
of a two-grid method, with eigenvectors for the coarse grid.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh

from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.solver.columns import Regressions
from cvxgrad.gaussian.solver.pace import has_stalled
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# One eigenvector is tracked for every hundred columns, within this range. The equation's cost grows
# as the fourth power of their number. They are first found by so many products with W.
TRACKED, POWER_STEPS = (32, 48), 4

# U holds those whose eigenvalue is above the first number. If all are above the second, too many
# directions are slow.
SLOW, COVERED = 2.5, 8.0

# The equation is set up again once W's entries have moved this far in one sweep, or a sixteenth as
# far in so many.
STALE, LIFE = 0.02, 4

# The equation is linear, and knows only the bounds that are met. So, as in Levenberg's method, it
# is damped by this many times the sweep's step. Damping rises and falls by that factor too.
DAMPING = 3.0

# It rises until no variance changes by more than the first share, and until W leaves its bounds by
# at most the second share of the sweep's step, in so many sampled rows.
LARGEST_CHANGE, OVERSHOOT, SAMPLED = 0.5, 0.5, 64

# Nor may it undo more than this share of a large last correction: they can bounce off a bound.
UNDONE = 0.5

# About the least eigenvalue of the equation: less damping than this hardly matters.
SLIGHT = 1e-3

# Corrections do not help if so many steps in a row fail to halve.
STALLED = 12


class Equation(NamedTuple):
    """The tracked vectors and U, both over the deviations; each Mⱼ; and the left side's matrix.

    Its unknowns are C's upper triangle.
    """

    tracked: Array
    basis: Array
    M: Array
    matrix: Array

    def solve(self, misfit: Array, damping: float) -> Array:
        """The damped C, if row j of `misfit` is Uᵀ (W βⱼ − wⱼ)."""
        right = np.einsum("jab,jb->aj", self.M, misfit) @ self.basis
        damped = self.matrix + damping * np.eye(len(self.matrix))
        C, (i, j) = np.empty(right.shape), np.triu_indices(len(right))
        C[i, j] = C[j, i] = np.linalg.solve(damped, (right[i, j] + right[j, i]) / 2)
        return C


class Deflation:
    """Corrections to W between sweeps. `is_steady` if the last two were by the same map."""

    def __init__(self, S: Array, bounds: Bounds, W: Array) -> None:
        self.S, self.bounds, self.W = S, bounds, W
        self.equation: Equation | None = None
        self.steps: list[float] = []
        self.last: Array | float = 0.0
        self.age, self.moved, self.damping, self.is_steady = 0, np.inf, 0.0, False

    def correct(self, regressions: Regressions, step: float) -> bool:
        """Move W after a sweep with this step, or return False if that would not help."""
        self.steps.append(step)
        self.age, self.moved = self.age + 1, self.moved + step
        if self.moved * min(self.age, LIFE) ** 2 > STALE:
            self.equation = _equation(self.W, regressions, self.equation)
            self.age, self.moved = 0, 0.0
        if self.equation is None or has_stalled(self.steps, STALLED):
            return False
        basis = self.equation.basis
        image = self.W @ basis
        misfit = regressions.matrix() @ image - image + regressions.variances[:, None] * basis
        gram = image.T @ basis
        U = np.linalg.solve(gram, image.T).T  # So W + U C Uᵀ is definite exactly if gram + C is.
        sample = slice(0, None, max(1, len(U) // SAMPLED))
        allowed = self._outside(sample, 0.0) + OVERSHOOT * step
        self.damping = max(DAMPING * step, self.damping / DAMPING)
        while self.damping < 1:
            C = self.equation.solve(misfit, self.damping)
            change, size = U[sample] @ C @ U.T, np.abs(eigvalsh(C, gram)).max()
            if (
                size < LARGEST_CHANGE
                and self._outside(sample, change) <= allowed
                and np.sum(self.last * (change + UNDONE * self.last)) >= 0
            ):
                for rows in tiles(0, len(U), 64):
                    self.W[rows] += U[rows] @ C @ U.T
                self.moved += _typical(change)
                self.last = change if _typical(change) > SLIGHT else 0.0
                self.is_steady = self.age > 0 and self.damping < SLIGHT
                return True
            self.damping = max(DAMPING * self.damping, SLIGHT)
        return False

    def _outside(self, rows: slice, change: Array | float) -> float:
        """How far these rows of W would typically be from their bounds."""
        excess = self.W[rows] - self.S[rows] + change
        return _typical(excess - excess.clip(*self.bounds.rows(rows)))


def _equation(W: Array, regressions: Regressions, earlier: Equation | None) -> Equation | None:
    """None if W has no large eigenvalue, or too many."""
    p, scale = len(W), np.sqrt(regressions.variances)[:, None]
    shape = p, int(np.clip(p // 100, *TRACKED))
    tracked = earlier.tracked if earlier else np.random.default_rng(0).normal(size=shape)
    for _ in range(1 if earlier else POWER_STEPS):
        tracked = np.linalg.qr(W @ tracked / scale)[0] / scale
    eigenvalues, turn = np.linalg.eigh(tracked.T @ (W @ tracked))
    if not (0 < eigenvalues[0] < COVERED and eigenvalues[-1] > SLOW):
        return None
    basis, eigenvalues = tracked @ turn[:, eigenvalues > SLOW], eigenvalues[eigenvalues > SLOW]
    rank = len(eigenvalues)
    U, loadings = basis * scale, eigenvalues[:, None] - 1
    pulls = regressions.matrix() @ (U * scale)
    M, total = np.empty((p, rank, rank), np.float32), np.zeros((rank**2, rank**2))
    for some in tiles(0, p):
        sizes = regressions.sizes[some]
        seen = U[regressions.supports[some, : sizes.max()]]
        seen[np.arange(sizes.max()) >= sizes[:, None]] = 0.0
        M[some] = left = np.linalg.inv(np.eye(rank) + loadings * (seen.swapaxes(1, 2) @ seen))
        right = pulls[some, :, None] * basis[some, None, :]
        total += left.reshape(len(left), -1).T @ right.reshape(len(left), -1)
    T, (i, j) = total.reshape(4 * [rank]).transpose(0, 3, 1, 2), np.triu_indices(rank)
    T = (T[i, j] + T[j, i]) / 2
    return Equation(tracked, basis, M, np.eye(len(i)) - T[:, i, j] - T[:, j, i] * (i != j))


def _typical(entries: Array) -> float:
    return float(np.linalg.norm(entries)) / entries.size**0.5
