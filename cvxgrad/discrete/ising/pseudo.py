"""Besag's pseudo-likelihood: the mean over rows of Σᵢ log p(sᵢ | the other spins).

With the local field ηᵢ = hᵢ + Σⱼ Jᵢⱼsⱼ each term is −log(1 + exp(−2sᵢηᵢ)), a logistic regression
of one item on the others. The regressions share J, and no normalising constant appears.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from cvxgrad.aliases import Array
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import RIDGE, DualPoint, dense_step

# Up to this many parameters the curvature is formed; beyond, conjugate gradients are quicker.
MAX_DENSE = 500

# Conjugate gradients cut the residual by this factor, in at most so many products.
REDUCTION = 1e-3
MAX_PRODUCTS = 500

# A slope below this is rounding, and not worth a step.
FLAT = 1e-15


@dataclass(frozen=True)
class PseudoLikelihood:
    """`spins` holds the (k, p) distinct patterns, and `shares` their shares of the sample."""

    couplings: Couplings
    spins: Array
    shares: Array

    @property
    def means(self) -> Array:
        return self.shares @ self.spins

    def at(self, theta: Array) -> "PseudoExpansion":
        return PseudoExpansion(self, theta)

    def local_fields(self, theta: Array) -> Array:
        """η, of shape (k, p). It is linear in θ."""
        field, coupling = self.couplings.unpack(theta)
        fields = self.spins @ coupling
        fields += field
        return fields

    def pull_back(self, terms: Array) -> Array:
        """The gradient in θ of Σ terms * η."""
        products = self.spins.T @ terms
        return self.couplings.pack(terms.sum(axis=0), products + products.T)


class PseudoExpansion:
    """Everything follows from the probability of each answer's opposite, given the others."""

    def __init__(self, likelihood: PseudoLikelihood, theta: Array) -> None:
        self._likelihood = likelihood
        margins = 2 * likelihood.spins * likelihood.local_fields(theta)
        odds = np.exp(-np.abs(margins))
        losses = np.log1p(odds) - np.minimum(margins, 0)
        self.value = -float(likelihood.shares @ losses.sum(axis=1))
        self._opposite = np.where(margins > 0, odds, 1) / (1 + odds)

    def _shortfall(self, opposite: Array) -> Array:
        likelihood = self._likelihood
        return likelihood.pull_back(2 * likelihood.shares[:, None] * likelihood.spins * opposite)

    @cached_property
    def gradient(self) -> Array:
        return self._shortfall(self._opposite)

    @cached_property
    def _variances(self) -> Array:
        """The conditional variance of each answer, times its row's share."""
        return 4 * self._likelihood.shares[:, None] * self._opposite * (1 - self._opposite)

    @cached_property
    def curvature(self) -> Array:
        couplings, spins = self._likelihood.couplings, self._likelihood.spins
        curvature = RIDGE * np.eye(couplings.size)
        for i in range(couplings.p):
            pairs = np.flatnonzero((couplings.first == i) | (couplings.second == i))
            neighbours = couplings.first[pairs] + couplings.second[pairs] - i
            design = np.column_stack([np.ones(len(spins)), spins[:, neighbours]])
            own = np.append(i, couplings.p + pairs)
            curvature[np.ix_(own, own)] += (design.T * self._variances[:, i]) @ design
        return curvature * np.outer(couplings.orientation, couplings.orientation)

    def curvature_times(self, step: Array) -> Array:
        terms = self._likelihood.local_fields(step)
        terms *= self._variances
        return self._likelihood.pull_back(terms) + RIDGE * step

    @cached_property
    def _centring(self) -> tuple[Array, Array]:
        """The regressors' weighted means, and the curvature's diagonal once those are removed."""
        totals = self._variances.sum(axis=0) + RIDGE
        means = self._variances.T @ self._likelihood.spins / totals[:, None]
        spreads = totals[:, None] * (1 - means**2)
        return means, np.abs(self._likelihood.couplings.pack(totals, spreads + spreads.T)) + RIDGE

    def _precondition(self, slope: Array, free: Array) -> Array:
        couplings = self._likelihood.couplings
        means, diagonal = self._centring
        shift = means * slope[: couplings.p, None]
        step = free * (slope - couplings.pack(np.zeros(couplings.p), shift + shift.T)) / diagonal
        step[: couplings.p] -= (means * couplings.unpack(step)[1]).sum(axis=1)
        return step

    def newton_step(self, slope: Array, free: Array, reduction: float = REDUCTION) -> Array:
        if len(slope) <= MAX_DENSE:
            return dense_step(self.curvature, slope, free)
        from scipy.sparse.linalg import LinearOperator, cg

        shape = (len(slope), len(slope))
        matrix = LinearOperator(shape, lambda v: free * self.curvature_times(v), dtype=float)
        guess = LinearOperator(shape, lambda v: self._precondition(v, free), dtype=float)
        return cg(matrix, free * slope, rtol=reduction, atol=FLAT, maxiter=MAX_PRODUCTS, M=guess)[0]

    def dual_point(self, step: Array) -> DualPoint:
        likelihood = self._likelihood
        taken = 2 * (1 - self._opposite) * likelihood.spins * likelihood.local_fields(step)
        opposite = np.clip(self._opposite * (1 - taken), 0, 1)
        entropy = likelihood.shares @ (entr(opposite) + entr(1 - opposite)).sum(axis=1)
        return DualPoint(float(entropy), self._shortfall(opposite), float(taken.max()))
