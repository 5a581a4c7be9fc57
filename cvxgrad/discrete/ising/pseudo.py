"""Besag's pseudo-likelihood: the mean over rows of Σᵢ log p(sᵢ | the other spins).

With the local field ηᵢ = hᵢ + Σⱼ Jᵢⱼsⱼ each term is −log(1 + exp(−2sᵢηᵢ)), a logistic regression
of one item on the others. The regressions share J, and no normalising constant appears.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import entr

from cvxgrad.discrete.ising.likelihood import RIDGE, DualPoint, Expansion, Likelihood
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import product

# Up to this many parameters the curvature is formed; beyond, conjugate gradients are quicker.
MAX_DENSE = 500

# Conjugate gradients cut the residual by one of these factors, in at most so many products. Far
# from the optimum a damped, rough step does as well as an exact one.
REDUCTION, ROUGH_REDUCTION = 1e-3, 0.1
MAX_PRODUCTS = 500

# Damping above this outweighs the error that single precision makes in the curvature.
SINGLE_ERROR = 1e-6

# A slope below this is rounding, and not worth a step.
FLAT = 1e-15

# A probability below this is below a half, whatever its rounding.
UNLIKELY = 0.499


@dataclass(frozen=True)
class PseudoLikelihood(Likelihood):
    """`spins` holds the (k, p) distinct patterns, and `shares` their shares of the sample."""

    spins: Array
    shares: Array

    claim = "this is the maximum of the pseudo-likelihood, not of the likelihood"

    @property
    def is_wide(self) -> bool:
        return self.couplings.size > MAX_DENSE

    @cached_property
    def in_singles(self) -> "PseudoLikelihood":
        """The same in single precision, whose matrix products take half the time."""
        return replace(self, spins=self.spins.astype(np.float32))

    def at(self, theta: Array) -> "PseudoExpansion":
        return PseudoExpansion(self, theta)

    def local_fields(self, theta: Array) -> Array:
        """η, (k, p). It is linear in θ."""
        field, coupling = self.couplings.unpack(theta)
        fields = product(self.spins, coupling.astype(self.spins.dtype, copy=False))
        fields += field.astype(fields.dtype)
        return fields

    def pull_back(self, terms: Array) -> Array:
        """The gradient in θ of Σ terms * η, for (k, p) terms."""
        products = product(terms.T, self.spins)
        return self.couplings.pack(np.ones(len(terms), terms.dtype) @ terms, products + products.T)


class PseudoExpansion(Expansion):
    """Everything follows from the probability of each answer's opposite, given the others."""

    def __init__(self, likelihood: PseudoLikelihood, theta: Array) -> None:
        self._likelihood = likelihood
        margins = likelihood.local_fields(2 * theta)
        margins *= likelihood.spins
        odds = np.abs(margins)
        np.exp(-odds, out=odds)
        self._opposite = np.maximum(odds, margins < 0)
        self._opposite /= 1 + odds
        logs = np.minimum(margins, 0, out=margins)
        logs -= np.log1p(odds, out=odds)
        self.value = float((likelihood.shares @ logs).sum())
        # If each answer is likelier than its opposite, then scaling θ up always gains.
        self.predicts_all = bool(self._opposite.max() < UNLIKELY)

    @property
    def squared_errors(self) -> Array:
        """(p,): the mean of (sᵢ − tanh ηᵢ)² over the rows."""
        return 4 * self._likelihood.shares @ self._opposite**2

    def _shortfall(self, opposite: Array) -> Array:
        terms = self._likelihood.spins * opposite
        terms *= 2 * self._likelihood.shares[:, None]
        return self._likelihood.pull_back(terms)

    @cached_property
    def gradient(self) -> Array:
        return self._shortfall(self._opposite)

    @cached_property
    def _variances(self) -> Array:
        """The conditional variance of each answer, times its row's share."""
        variances = 1 - self._opposite
        variances *= self._opposite
        variances *= 4 * self._likelihood.shares[:, None]
        return variances

    @cached_property
    def curvature(self) -> Array:
        couplings, spins = self._likelihood.couplings, self._likelihood.spins
        regressors = np.ones((couplings.p + 1, len(spins)))
        regressors[:-1] = spins.T
        curvature = RIDGE * np.eye(couplings.size)
        for i in range(couplings.p):
            pairs = np.flatnonzero((couplings.first == i) | (couplings.second == i))
            neighbours = couplings.first[pairs] + couplings.second[pairs] - i
            design = regressors.take(np.append(couplings.p, neighbours), 0)
            design *= np.sqrt(self._variances[:, i])
            own = np.append(i, couplings.p + pairs)
            curvature[np.ix_(own, own)] += design @ design.T
        return curvature * np.outer(couplings.orientation, couplings.orientation)

    def curvature_times(self, step: Array, damping: float) -> Array:
        likelihood = self._likelihood.in_singles if damping > SINGLE_ERROR else self._likelihood
        terms = likelihood.local_fields(step)
        terms *= self._variances
        return likelihood.pull_back(terms) + (RIDGE + damping) * step

    @cached_property
    def _centring(self) -> tuple[Array, Array]:
        """The regressors' weighted means, and the curvature's diagonal once those are removed."""
        totals = self._variances.sum(axis=0) + RIDGE
        means = product(self._variances.T, self._likelihood.spins) / totals[:, None]
        spreads = totals[:, None] * (1 - means**2)
        return means, np.abs(self._likelihood.couplings.pack(totals, spreads + spreads.T)) + RIDGE

    def _precondition(self, slope: Array, free: Array, damping: float) -> Array:
        couplings = self._likelihood.couplings
        means, diagonal = self._centring
        shift = means * slope[: couplings.p, None]
        step = slope - couplings.pack(np.zeros(couplings.p), shift + shift.T)
        step *= free / (diagonal + damping)
        step[: couplings.p] -= (means * couplings.unpack(step)[1]).sum(axis=1)
        return step

    def newton_step(self, slope: Array, free: Array, damping: float = 0.0) -> Array:
        if not self._likelihood.is_wide:
            return super().newton_step(slope, free, damping)
        operator = partial(LinearOperator, (len(slope), len(slope)), dtype=float)
        matrix = operator(lambda v: free * self.curvature_times(v, damping))
        guess = operator(lambda v: self._precondition(v, free, damping))
        reduction = ROUGH_REDUCTION if damping else REDUCTION
        return cg(matrix, free * slope, rtol=reduction, atol=FLAT, maxiter=MAX_PRODUCTS, M=guess)[0]

    def dual_point(self, step: Array) -> DualPoint:
        likelihood = self._likelihood
        taken = likelihood.local_fields(2 * step)
        taken *= likelihood.spins
        taken *= 1 - self._opposite
        moved = np.clip(self._opposite * (1 - taken), 0, 1)
        entropy = (likelihood.shares @ entr(moved) + likelihood.shares @ entr(1 - moved)).sum()
        return DualPoint(-entropy, self._shortfall(moved), taken.max())
