"""Ising models with the penalty α Σ |Jᵢⱼ|, by an active-set method.

Once each coupling's sign is chosen, the penalty is linear, and Newton's method applies. Each round
fits the couplings that are not zero, and those whose gradient is near α, within their signs. The
objective rises until no other coupling, and no other sign, has a gradient above α.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import Ascent
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import Expansion, Likelihood
from cvxgrad.discrete.ising.solver import newton
from cvxgrad.util.aliases import Array

# A coupling whose gradient passes this share of α is fitted too, which often saves a round.
CANDIDATE = 0.9

# A fit takes one to five rounds.
MAX_ROUNDS = 100


def solve(
    likelihood: Likelihood,
    start: Array | None,
    settings: Settings,
    forms: Sequence[ConicForm] = (),
) -> Ascent:
    """Maximise from `start`. With `forms`, the penalty must be among them."""
    couplings = likelihood.couplings
    theta = newton.first_point(likelihood, start)
    if not couplings.alpha:
        return newton.ascend(likelihood, theta, settings, forms)
    p, values = couplings.p, list[float]()
    for _ in range(MAX_ROUNDS):
        gradient = likelihood.at(theta).gradient
        pull = couplings.allowed_part(gradient)
        if values and pull[p:][theta[p:] == 0].max(initial=0) <= couplings.alpha + settings.tol:
            return Ascent(theta, (), tuple(values), True)
        active = ((theta != 0) | (pull > CANDIDATE * couplings.alpha))[p:]
        signs = np.sign(np.where(theta != 0, theta, gradient)) * couplings.orientation
        orthant = Couplings(p, couplings.first[active], couplings.second[active], signs[p:][active])
        linear = _Linear(replace(likelihood, couplings=orthant), couplings.alpha)
        end = newton.ascend(linear, orthant.pack(*couplings.unpack(theta)), settings)
        theta = couplings.pack(*orthant.unpack(end.theta))
        values += end.values
        if not end.converged:
            break
    return Ascent(theta, (), tuple(values), False)


@dataclass(frozen=True)
class _Linear:
    """A likelihood whose couplings all have signs, less α times their sizes."""

    likelihood: Likelihood
    alpha: float

    def __getattr__(self, name: str) -> Any:
        return getattr(self.likelihood, name)

    def at(self, theta: Array) -> Any:
        return _Tilted(self.likelihood.at(theta), theta, self.alpha * self.couplings.nonnegative)


class _Tilted:
    """An expansion less the linear function `tilt` · θ, which has the same curvature."""

    predicts_all = False

    def __init__(self, local: Expansion, theta: Array, tilt: Array) -> None:
        self._local, self._tilt = local, tilt
        self.value = local.value - float(tilt @ theta)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local, name)

    @property
    def gradient(self) -> Array:
        return self._local.gradient - self._tilt
