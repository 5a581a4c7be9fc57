"""Bounds on what one edge changes in the objective, from dual points that move all of W.

They stay tight where correlations are near 1, as those of `row_bounds` do not. Let D be zero on
the graph. If W + D matches the data at a pair, adding that edge gains at most Σ f(−μ) over the
eigenvalues μ of KD, where f(x) = −x − log(1 − x). Newton's step Δ gives D = −WΔW. A multiple of
one pair's D also serves the others, and serves them well if columns are alike.
"""

import numpy as np
from scipy.linalg import eigh

from cvxgrad.gaussian.linalg import inverse, log_det
from cvxgrad.gaussian.linalg import EPS
from cvxgrad.gaussian.selection.neighbours import Graph, Neighbours
from cvxgrad.gaussian.selection.newton_steps import NewtonSteps
from cvxgrad.gaussian.selection.row_bounds import log_one_minus
from cvxgrad.util.aliases import Array

# Times ‖Δ‖², this exceeds the rounding of WΔW, which must not pass for a new direction.
RIDGE = 1e-13

# The calls that a pivot takes last as long as this many operations.
OVERHEAD = 4_000_000

# The multiples of a refit's D at which the bound is evaluated. It is convex between them.
MULTIPLES = np.linspace(-2, 2, 101)

# Times the length of a step, this stands for no bound, so that the longest step is tried first.
UNBOUNDED = 1e100


class NewtonBounds(NewtonSteps):
    """`shared` (directions, neighbours) holds orthonormal directions D, at each pair."""

    def __init__(self, near: Neighbours) -> None:
        super().__init__(near)
        self.shared = np.zeros((0, len(near.i)))

    def decrement_bounds(self, batch: Array) -> Array:
        """From the length of each one's own step."""
        bounds = self._by_length(batch, variances := self.variances(batch)[0])
        return np.fmin(bounds, UNBOUNDED * self.near.signal[batch] ** 2 / variances)

    def shared_bounds(self, pivots: Array, batch: Array) -> Array:
        """For additions, from the shortest blend of the steps toward all `pivots` so far.

        That is a partial Cholesky factor of the covariance of the scores, which bounds their
        variances from below.
        """
        near = self.near
        for k in pivots:
            unit = self.toward(k)[0]
            D = (near.W @ self.matrix(k, unit) @ near.W)[near.i, near.j]
            D -= self.shared[:, k] @ self.shared
            self.shared = np.vstack([self.shared, D / np.sqrt(abs(D[k]) + RIDGE * (unit @ unit))])
        variances = np.einsum("dk,dk->k", self.shared, self.shared)[batch]
        return self._by_length(batch, np.maximum(variances, EPS**2))

    def affordable(self, decrements: int) -> int:
        """How many more pivots cost as many operations, with those so far, as these decrements."""
        each = 4 * len(self.near.R) ** 3 + 30 * self.shared.size + OVERHEAD
        return decrements * len(self.support[0]) ** 2 // each - len(self.shared)

    def dual_point_bound(self, k: int) -> float:
        """From W − WΔW = W (K − Δ) W itself."""
        unit, variance = self.toward(k)
        step = self.matrix(k, self.near.signal[k] / variance * unit)
        return self.near.log_det - log_det(self.near.K - step, overwrite=True)

    def _by_length(self, batch: Array, variances: Array) -> Array:
        """Bounds from λ² = Σ μ².

        A removal loses at least f(−λ), as −log det is self-concordant. For an addition, the 2 x 2
        block of the pair shows that one μ is above some a, which leaves f(−a) + f(√(λ² − a²)).
        """
        near, signal = self.near, self.near.signal[batch]
        length = np.abs(signal) * np.sqrt(2 / variances)
        spread = np.maximum(1 - np.sign(signal) * near.W[near.i[batch], near.j[batch]], EPS)
        a = np.minimum(np.abs(signal) / spread, length)
        gained = _below_tangent(-a) + _below_tangent(np.sqrt(length**2 - a**2))
        return np.where(near.adds[batch], gained, -_below_tangent(-length))


def line_bounds(near: Neighbours, larger: Graph, batch: Array) -> Array:
    """For additions, from the line through W and the fit of a `larger` graph."""
    mu = eigh(near.K, larger.precision, eigvals_only=True, check_finite=False) - 1
    gains = _below_tangent(-np.outer(MULTIPLES, mu)).sum(axis=1)
    D = (near.W - inverse(larger.precision))[near.i[batch], near.j[batch]]
    multiples = np.divide(near.signal[batch], D, out=np.full(len(D), np.inf), where=D != 0)
    return np.interp(multiples, MULTIPLES, gains, left=np.inf, right=np.inf)


def _below_tangent(x: Array) -> Array:
    """f(x): how far log(1 − x) lies below its tangent at 0."""
    return -x - log_one_minus(x)
