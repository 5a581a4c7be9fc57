"""Newton's method for the likelihood of incomplete rows, for where EM converges slowly.

Whiten the rows to y = Lᵀ(x − μ), where K = LLᵀ. A step D = [A, b], with A symmetric, adds
−yᵀAy / 2 − bᵀy to the log-density. Complete rows would have the information ‖A‖² / 2 + ‖b‖² about
it. A row with conditional mean y and covariance C lacks tr(DᵀCD ỹỹᵀ) + tr(ACAC) / 2 of that, where
ỹ = (y, 1): see Louis, "Finding the observed information matrix when using the EM algorithm".

Along a direction in which the share ρ is missing, EM takes 1 − ρ of Newton's step. The step here is
applied to the missing cells, and K follows by an M step. K then keeps to its bounds, and a ridge of
the likelihood that is curved in K is nearly straight.
"""

import numpy as np

from cvxgrad.gaussian.missing.imputation import IncompleteRows
from cvxgrad.util.aliases import Array

# The missing information has p⁴ entries, and each row adds to all of them.
MAX_NEWTON_COLUMNS = 40


class Information:
    """The quadratic model of the likelihood at N(mean, K⁻¹), along K's nonzero entries.

    `slopes` (p, p) is the gradient of the penalty. The mean stays where it is if it is `known`.
    """

    def __init__(
        self, rows: IncompleteRows, mean: Array, K: Array, slopes: Array, *, known: bool
    ) -> None:
        p = len(K)
        principal, roots, _ = np.linalg.svd(np.linalg.cholesky(K))
        self.rows, self.mean = rows, mean
        self.L, self.back = principal * roots, (principal / roots).T
        self.parts = roots[:, None] ** 2 / np.add.outer(roots**2, roots**2)
        completed = rows.expected(mean, K).completed @ self.L
        self.y = np.column_stack([completed, np.ones(len(completed))])

        basis = self._basis(K != 0, known)
        shares, axes = np.linalg.eigh(basis.T @ self._missing() @ basis)
        self.directions, self.curvatures = basis @ axes, np.abs(1 - shares)
        first, excess = self._moments(np.zeros((p, p + 1)))
        excess += self.L.T @ slopes @ self.L - np.eye(p)
        self.gradient = -np.column_stack([excess / 2, first]).ravel() @ self.directions

    def moments_after(self, reach: float) -> tuple[Array, Array]:
        """The mean and covariance after about `reach` steps of EM, which tend to Newton's step."""
        step = self.gradient / (self.curvatures + 1 / reach)
        first, second = self._moments((self.directions @ step).reshape(len(self.L), -1))
        covariance = self.back.T @ (second - np.outer(first, first)) @ self.back
        return self.mean + first @ self.back, (covariance + covariance.T) / 2

    def _basis(self, present: Array, known: bool) -> Array:
        """The steps allowed, as columns that are orthonormal in the complete information."""
        p, (i, j) = len(present), np.nonzero(np.triu(present))
        half = self.back[:, None, i] * self.back[None, :, j]
        symmetric = np.linalg.qr((half + half.transpose(1, 0, 2)).reshape(p * p, -1)).Q
        basis = np.zeros((p, p + 1, len(i) + p))
        basis[:, :p, : len(i)] = 2**0.5 * symmetric.reshape(p, p, -1)
        basis[:, p, len(i) :] = np.eye(p)
        return basis.reshape(p * (p + 1), -1)[:, : len(i) if known else None]

    def _missing(self) -> Array:
        """The missing information, as a quadratic form in the entries of D."""
        p = len(self.L)
        total = np.zeros((p * p, (p + 1) ** 2))
        for rows, C in self.rows.projectors(self.L):
            moments = self.y[rows, :, None] * self.y[rows, None, :]
            moments[:, :p, :p] += C / 2
            weighted = C.reshape(len(rows), -1).T * self.rows.shares[rows]
            total += weighted @ moments.reshape(len(rows), -1)
        return total.reshape(p, p, p + 1, p + 1).swapaxes(1, 2).reshape(p * (p + 1), -1)

    def _moments(self, D: Array) -> tuple[Array, Array]:
        """E y and E yyᵀ, with each row's conditional mean and the root of its covariance moved.

        Any T with T + Tᵀ = A moves a root alike to first order. The `parts` give most of each entry
        to the thinner of its two axes, so that a long step shears the cells, as a new slope does.
        """
        p, shares = len(D), self.rows.shares
        y, pull, spread = self.y[:, :p].copy(), self.y @ D.T, np.zeros((p, p))
        for rows, C in self.rows.projectors(self.L):
            y[rows] -= np.einsum("rab,rb->ra", C, pull[rows])
            root = C - C @ (self.parts * D[:, :p]) @ C
            spread += np.tensordot(shares[rows], root @ root.mT, 1)
        return shares @ y, (y.T * shares) @ y + spread
