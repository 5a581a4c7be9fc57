"""Besag's pseudo-likelihood: the mean over rows of Σᵢ log p(sᵢ | the other spins).

With the local field ηᵢ = hᵢ + Σⱼ Jᵢⱼsⱼ each term is −log(1 + exp(−2sᵢηᵢ)), a logistic regression
of one item on the others. The regressions share J, and no normalising constant appears.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy.special import entr

from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import RIDGE, DualPoint, dense_step
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import TILE, tiles
from cvxgrad.util.threads import spread

# Up to this many parameters the curvature is formed; beyond, conjugate gradients are quicker.
MAX_DENSE = 500

# Conjugate gradients cut the residual by one of these factors, in at most so many products. Far
# from the optimum a rough step does as well as an exact one.
REDUCTION, ROUGH_REDUCTION = 1e-3, 0.1
MAX_PRODUCTS = 500

# A slope below this is rounding, and not worth a step.
FLAT = 1e-15

# A probability below this is below a half, whatever its rounding.
UNLIKELY = 0.499

# Answers in a block of rows, whose temporaries then stay in the cache.
BLOCK = 2**15

# With fewer items a block takes so little time that threads would wait on each other.
SHARED_ITEMS = 150

Terms: TypeAlias = Callable[[slice], Array]
"""A number for each answer, given a block of rows at a time."""


@dataclass(frozen=True)
class PseudoLikelihood:
    """`spins` holds the (k, p) distinct patterns, and `shares` their shares of the sample."""

    couplings: Couplings
    spins: Array
    shares: Array

    @property
    def means(self) -> Array:
        return self.shares @ self.spins

    @property
    def is_wide(self) -> bool:
        """Whether there are too many parameters to form the curvature."""
        return self.couplings.size > MAX_DENSE

    def at(self, theta: Array) -> "PseudoExpansion":
        return PseudoExpansion(self, theta)

    @cached_property
    def blocks(self) -> list[slice]:
        return tiles(0, len(self.spins), max(TILE, BLOCK // self.couplings.p))

    def by_block(self, function: Callable[[slice], Any]) -> Iterator[Any]:
        """`function` of each block of rows, on several cores if that pays."""
        return spread(function, self.blocks, pays=self.couplings.p >= SHARED_ITEMS)

    def local_fields(self, theta: Array) -> Terms:
        """η. It is linear in θ."""
        field, coupling = self.couplings.unpack(theta)
        return lambda rows: self.spins[rows] @ coupling + field

    def sums(self, terms: Terms) -> tuple[Array, Array]:
        """Over all rows: [i], the sum of item i's terms; and [i, j], that of them times sⱼ."""

        def of_block(rows: slice) -> tuple[Array, Array]:
            block = terms(rows)
            return block.sum(axis=0), block.T @ self.spins[rows]

        parts = self.by_block(of_block)
        totals, products = next(parts)
        for more_totals, more_products in parts:
            totals += more_totals
            products += more_products
        return totals, products

    def pull_back(self, terms: Terms) -> Array:
        """The gradient in θ of Σ terms * η."""
        totals, products = self.sums(terms)
        return self.couplings.pack(totals, products + products.T)


class PseudoExpansion:
    """Everything follows from the probability of each answer's opposite, given the others."""

    def __init__(self, likelihood: PseudoLikelihood, theta: Array) -> None:
        self._likelihood, self._opposite = likelihood, np.empty(likelihood.spins.shape)
        fields = likelihood.local_fields(2 * theta)

        def loss(rows: slice) -> float:
            margins = likelihood.spins[rows] * fields(rows)
            odds = np.exp(-np.abs(margins))
            np.divide(np.maximum(odds, margins < 0), 1 + odds, out=self._opposite[rows])
            return float(
                (likelihood.shares[rows] @ (np.log1p(odds) - np.minimum(margins, 0))).sum()
            )

        self.value = -sum(likelihood.by_block(loss))

    @property
    def predicts_all(self) -> bool:
        """Whether each answer is likelier than its opposite, so that scaling θ up always gains."""
        return bool(self._opposite.max() < UNLIKELY)

    def _shortfall(self, opposite: Array) -> Array:
        spins, shares = self._likelihood.spins, self._likelihood.shares
        return 2 * self._likelihood.pull_back(
            lambda rows: shares[rows, None] * spins[rows] * opposite[rows]
        )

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
        fields, variances = self._likelihood.local_fields(step), self._variances
        product = self._likelihood.pull_back(lambda rows: fields(rows) * variances[rows])
        return product + (RIDGE + damping) * step

    @cached_property
    def _centring(self) -> tuple[Array, Array]:
        """The regressors' weighted means, and the curvature's diagonal once those are removed."""
        totals, products = self._likelihood.sums(self._variances.__getitem__)
        totals += RIDGE
        means = products / totals[:, None]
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

    def newton_step(self, slope: Array, free: Array) -> Array:
        return self._solve(slope, free, 0.0, REDUCTION)

    def rough_step(self, free: Array, damping: float) -> Array:
        return self._solve(self.gradient, free, damping, ROUGH_REDUCTION)

    def _solve(self, slope: Array, free: Array, damping: float, reduction: float) -> Array:
        if not self._likelihood.is_wide:
            return dense_step(self.curvature, slope, free, damping)
        from scipy.sparse.linalg import LinearOperator, cg

        operator = partial(LinearOperator, (len(slope), len(slope)), dtype=float)
        matrix = operator(lambda v: free * self.curvature_times(v, damping))
        guess = operator(lambda v: self._precondition(v, free, damping))
        return cg(matrix, free * slope, rtol=reduction, atol=FLAT, maxiter=MAX_PRODUCTS, M=guess)[0]

    def dual_point(self, step: Array) -> DualPoint:
        likelihood, moved = self._likelihood, np.empty_like(self._opposite)
        fields = likelihood.local_fields(2 * step)

        def move(rows: slice) -> tuple[float, float]:
            taken = (1 - self._opposite[rows]) * likelihood.spins[rows] * fields(rows)
            moved[rows] = block = np.clip(self._opposite[rows] * (1 - taken), 0, 1)
            return (likelihood.shares[rows] @ (entr(block) + entr(1 - block))).sum(), taken.max()

        entropies, taken = np.transpose(list(likelihood.by_block(move)))
        return DualPoint(float(entropies.sum()), self._shortfall(moved), float(taken.max()))
