"""The log-density log q(g(x)) + log det G(x) on a block of rows, and its derivatives in θ."""

from dataclasses import dataclass

import numpy as np

from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.information import information
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.references.base import Reference
from cvxgrad.util.aliases import Array


@dataclass(frozen=True)
class Likelihood:
    """A potential with a reference density. Blocks are (columns, n), on the standardised scale."""

    potential: Potential
    reference: Reference

    def scores(self, theta: Array, block: Array) -> Array:
        """The gradient in θ of each row's log-density, of shape (P, n)."""
        basis = self.potential.basis(block)
        A = stacked.inverse(basis.hessian(theta))
        return basis.pull_rows(self.reference.slope(basis.gradient(theta)), A)

    def sums(
        self, theta: Array, block: Array, weights: Array, order: int = 2
    ) -> tuple[float | Array, ...]:
        """The weighted sums of the log-density, its gradient, and at order 2 minus its Hessian.

        If some G(xᵢ) is not positive definite they are −∞, and zeros.
        """
        basis, size = self.potential.basis(block), self.potential.size
        g, L = basis.gradient(theta), stacked.cholesky(basis.hessian(theta))
        value = float(weights @ (stacked.log_det(L) - self.reference.energy(g)))
        if not np.isfinite(value):
            return (-np.inf, np.zeros(size), np.zeros((size, size)))[: order + 1]
        root = stacked.inverse_factor(L)
        A = stacked.gram(root)
        gradient = basis.pull(self.reference.slope(g), A, weights)
        if order == 1:
            return value, gradient
        return value, gradient, information(basis, self.reference.curvature(g), root, A, weights)
