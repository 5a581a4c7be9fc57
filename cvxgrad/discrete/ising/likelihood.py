"""The mean log-likelihood of an Ising model, p(s) ∝ exp(Σᵢ hᵢsᵢ + Σᵢ<ⱼ Jᵢⱼsᵢsⱼ), by enumeration.

`Likelihood` and `Expansion` state what the solver and the check need of it. The
pseudo-likelihood, and the likelihood of incomplete rows, supply the same.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from cvxgrad.certificate import Certificate
from cvxgrad.discrete.ising import walsh
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.util.aliases import Array

# Each array over the patterns then takes 128 MB, and a fit holds about five.
MAX_EXACT_ITEMS = 24

# Added to the diagonal of a curvature, whose entries are at most 1 and err by about 1e-15.
RIDGE = 1e-13


@dataclass(frozen=True)
class DualPoint:
    """Probabilities for the dual program, made by one linearised step from the model's own.

    `value` is minus their entropy. `shortfall` is the sample's moments minus theirs. `shrinkage`
    is the largest share that the step took from any probability: under 1, all are still positive.
    """

    value: float
    shortfall: Array
    shrinkage: float


class Expansion(ABC):
    """A concave objective around one θ. `curvature` is minus its Hessian, plus the RIDGE.

    `predicts_all` tells whether θ itself is plainly a direction of recession.
    """

    value: float
    predicts_all = False

    @property
    @abstractmethod
    def gradient(self) -> Array: ...

    @property
    @abstractmethod
    def curvature(self) -> Array: ...

    def curvature_times(self, step: Array, damping: float) -> Array:
        return self.curvature @ step + damping * step

    def newton_step(self, slope: Array, free: Array, damping: float = 0.0) -> Array:
        """The Δ that is zero outside the mask `free`, with curvature · Δ = slope inside it.

        With `damping` added to the curvature's diagonal, Δ may be rough.
        """
        step, block = np.zeros(len(slope)), self.curvature[np.ix_(free, free)]
        block[np.diag_indices_from(block)] += damping
        step[free] = np.linalg.solve(block, slope[free])
        return step

    @abstractmethod
    def dual_point(self, step: Array) -> DualPoint:
        """The model's probabilities, moved to first order by `step`."""


@dataclass(frozen=True)
class Likelihood(ABC):
    """An objective on a sample whose spins have these `means`. `replace` gives it other couplings.

    A missing answer counts as 0 in `means`. `claim` is what a passed check proves.
    """

    couplings: Couplings
    means: Array

    claim = Certificate.claim

    @property
    def is_wide(self) -> bool:
        """Whether there are too many parameters to form the curvature."""
        return False

    @abstractmethod
    def at(self, theta: Array) -> Expansion: ...


def distribution(couplings: Couplings, theta: Array) -> tuple[Array, float]:
    """The probabilities of all 2ᵖ patterns, and the log of the normalising constant."""
    energies = couplings.energies(theta)
    highest = energies.max()
    energies -= highest
    probabilities = np.exp(energies, out=energies)
    total = probabilities.sum()
    probabilities /= total
    return probabilities, float(highest + np.log(total))


@dataclass(frozen=True)
class ExactLikelihood(Likelihood):
    """θ · moments − log Z(θ) + `constant`, given the sample's (p, p) `products` of sᵢsⱼ."""

    products: Array
    constant: float = 0.0

    @classmethod
    def of(cls, couplings: Couplings, shares: Array, constant: float = 0.0) -> "ExactLikelihood":
        """From each of the 2ᵖ patterns' share of the sample."""
        every, items = walsh.moments(shares), walsh.item_masks(couplings.p)
        return cls(couplings, every[items], every[items[:, None] ^ items], constant)

    def at(self, theta: Array) -> "ExactExpansion":
        return ExactExpansion(self, theta)


class ExactExpansion(Expansion):
    """The gradient is the sample's moments minus the model's; the curvature, their covariance."""

    def __init__(self, likelihood: ExactLikelihood, theta: Array) -> None:
        self._couplings, self._constant = likelihood.couplings, likelihood.constant
        self._observed = self._couplings.pack(likelihood.means, likelihood.products)
        self._probabilities, log_partition = distribution(self._couplings, theta)
        self.value = float(theta @ self._observed) - log_partition + self._constant

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The means of the statistics, and their covariance."""
        masks, orientation = self._couplings.masks, self._couplings.orientation
        every = walsh.moments(self._probabilities)
        means = every[masks] * orientation
        products = every[masks[:, None] ^ masks] * np.outer(orientation, orientation)
        return means, products - np.outer(means, means) + RIDGE * np.eye(len(means))

    @property
    def gradient(self) -> Array:
        return self._observed - self._moments[0]

    @property
    def curvature(self) -> Array:
        return self._moments[1]

    def dual_point(self, step: Array) -> DualPoint:
        couplings = self._couplings
        moved = couplings.energies(step)
        moved += 1 - step @ self._moments[0]
        shrinkage = 1 - moved.min()
        np.maximum(moved, 0, out=moved)
        moved *= self._probabilities
        moved /= moved.sum()
        shortfall = self._observed - walsh.moments(moved)[couplings.masks] * couplings.orientation
        return DualPoint(self._constant - entr(moved, out=moved).sum(), shortfall, shrinkage)
