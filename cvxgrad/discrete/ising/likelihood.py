"""The mean log-likelihood of an Ising model, p(s) ∝ exp(Σᵢ hᵢsᵢ + Σᵢ<ⱼ Jᵢⱼsᵢsⱼ), by enumeration.

`Likelihood` and `Expansion` state what the solver and the check need of it. The
pseudo-likelihood supplies the same.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.special import entr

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

    `entropy` is theirs. `shortfall` is the sample's moments minus theirs. `shrinkage` is the
    largest share that the step took from any probability: under 1, all are still positive.
    """

    entropy: float
    shortfall: Array
    shrinkage: float


class Expansion(Protocol):
    """A concave objective around one θ."""

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Array: ...

    @property
    def curvature(self) -> Array:
        """Minus the Hessian, with RIDGE on its diagonal."""

    @property
    def predicts_all(self) -> bool:
        """Whether θ itself is plainly a direction of recession."""

    def newton_step(self, slope: Array, free: Array, damping: float = 0.0) -> Array:
        """The Δ that is zero outside the mask `free`, with curvature · Δ = slope inside it.

        With `damping` added to the curvature's diagonal, Δ may be rough.
        """

    def dual_point(self, step: Array) -> DualPoint:
        """The model's probabilities, moved to first order by `step`."""


class Likelihood(Protocol):
    """A frozen dataclass, so that `replace` puts other couplings on the same sample."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def couplings(self) -> Couplings: ...

    @property
    def means(self) -> Array:
        """The sample mean of each spin."""

    @property
    def is_wide(self) -> bool:
        """Whether there are too many parameters to form the curvature."""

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


def dense_step(curvature: Array, slope: Array, free: Array, damping: float) -> Array:
    """`Expansion.newton_step`, given the matrix."""
    step, block = np.zeros(len(slope)), curvature[np.ix_(free, free)]
    block[np.diag_indices_from(block)] += damping
    step[free] = np.linalg.solve(block, slope[free])
    return step


@dataclass(frozen=True)
class ExactLikelihood:
    """θ · moments − log Z(θ), given the sample's `means` of sᵢ and (p, p) `products` of sᵢsⱼ."""

    couplings: Couplings
    means: Array
    products: Array

    is_wide = False

    @classmethod
    def of(cls, couplings: Couplings, shares: Array) -> "ExactLikelihood":
        """From each of the 2ᵖ patterns' share of the sample."""
        every, items = walsh.moments(shares), walsh.item_masks(couplings.p)
        return cls(couplings, every[items], every[items[:, None] ^ items])

    @cached_property
    def moments(self) -> Array:
        return self.couplings.pack(self.means, self.products)

    def at(self, theta: Array) -> "ExactExpansion":
        return ExactExpansion(self, theta)


class ExactExpansion:
    """The gradient is the sample's moments minus the model's; the curvature, their covariance."""

    predicts_all = False

    def __init__(self, likelihood: ExactLikelihood, theta: Array) -> None:
        self._couplings, self._observed = likelihood.couplings, likelihood.moments
        self._probabilities, log_partition = distribution(likelihood.couplings, theta)
        self.value = float(theta @ likelihood.moments) - log_partition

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

    def newton_step(self, slope: Array, free: Array, damping: float = 0.0) -> Array:
        return dense_step(self.curvature, slope, free, damping)

    def dual_point(self, step: Array) -> DualPoint:
        couplings = self._couplings
        moved = couplings.energies(step)
        moved += 1 - step @ self._moments[0]
        shrinkage = 1 - moved.min()
        np.maximum(moved, 0, out=moved)
        moved *= self._probabilities
        moved /= moved.sum()
        shortfall = self._observed - walsh.moments(moved)[couplings.masks] * couplings.orientation
        return DualPoint(float(entr(moved, out=moved).sum()), shortfall, float(shrinkage))
