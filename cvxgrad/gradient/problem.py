"""The one description of a fit that the programs, the native solver and the check all read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.data.rows import add
from cvxgrad.gradient.domain import Domain
from cvxgrad.gradient.evaluation.basis import Basis
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.sample import Sample
from cvxgrad.util.aliases import Array

FEW_ROWS = 100  # Beyond one for each weight.


@dataclass(frozen=True, eq=False)
class SmoothPenalty:
    """linearᵀθ + ½ Σ diagonal θ², which Newton's method takes as part of the objective."""

    linear: Array
    diagonal: Array

    def value(self, theta: Array) -> float:
        return float(theta @ (self.linear + self.diagonal * theta / 2))

    def gradient(self, theta: Array) -> Array:
        return self.linear + self.diagonal * theta


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the mean log-density, less `penalty` and the `user`'s form, over `domain`."""

    likelihood: Likelihood
    sample: Sample
    domain: Domain
    penalty: SmoothPenalty
    user: ConicForm | None

    @property
    def potential(self) -> Potential:
        return self.likelihood.potential

    @property
    def forms(self) -> list[ConicForm]:
        """The domain's conic form and then the user's, where they exist."""
        return [form for form in (self.domain.form, self.user) if form is not None]

    @property
    def abridged(self) -> "Problem":
        """The problem on a few of the rows, which give its curvature roughly and cheaply."""
        return replace(self, sample=self.sample.thinned(self.potential.size + FEW_ROWS))

    def tilt(self, witnesses: Sequence[Witness]) -> Array | float:
        """What the forms' multipliers take from the gradient."""
        return sum(form.tilt(w) for form, w in zip(self.forms, witnesses, strict=True))

    def mean(self, function: Callable[[Basis, Array], Any], merge: Any = add) -> Any:
        """The sum of `function(basis, shares)` over blocks of rows, whose shares add up to 1."""
        basis, size = self.potential.basis, self.potential.block_rows
        return self.sample.mean(lambda block, shares: function(basis(block), shares), size, merge)

    def means(self, theta: Array, order: int = 2) -> tuple[Any, ...]:
        """The mean log-density, its gradient, and at order 2 minus its Hessian, in one pass."""
        sums = partial(self.likelihood.sums, theta, order=order)
        return self.sample.mean(sums, self.potential.block_rows)

    def objective(self, theta: Array, order: int = 2) -> tuple[Any, ...]:
        """`means`, less the smooth penalty."""
        (value, gradient, *curvature), penalty = self.means(theta, order), self.penalty
        curvature = [H + np.diag(penalty.diagonal) for H in curvature]
        return value - penalty.value(theta), gradient - penalty.gradient(theta), *curvature


@dataclass(frozen=True, eq=False)
class Point:
    """A candidate answer: the weights, and a witness for each of the problem's forms."""

    theta: Array
    witnesses: tuple[Witness, ...] = ()
