"""Which method solves the linear systems of the interior-point steps."""

from collections.abc import Callable

from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.discrete.table.envelope import Envelope
from cvxgrad.util.aliases import Array

# Most tight diamonds depend on the others, and their weights λ/s would swamp the small cells in
# rounding. A proximal term on λ caps a diamond's weight at this multiple of its mass. Conjugate
# gradients slow down as its square root, so for them it starts lower, and rises when it has to.
MAX_WEIGHT, FIRST_ITERATED_WEIGHT = 1e4, 300.0

# A factorisation of fewer products takes less time than loading the compiled conjugate gradients.
MIN_ITERATED_WORK = 5e8

# A product of conjugate gradients costs, for each entry, so many products of a factorisation.
ENTRY_WORK = 25

# Inexact steps that have not finished by now give way to exact ones.
MAX_ITERATED_STEPS = 150

# A pivot below this share of its diagonal entry is rounding.
NEGLIGIBLE = 1e-15


class Systems:
    """Solves the steps' systems by conjugate gradients, until factoring them would be quicker."""

    def __init__(self, diamonds: Diamonds) -> None:
        self._diamonds, self._envelope = diamonds, Envelope(diamonds)
        self._iterated_steps = MAX_ITERATED_STEPS * (self._envelope.work > MIN_ITERATED_WORK)
        self._weight = FIRST_ITERATED_WEIGHT

    @property
    def max_weight(self) -> float:
        return self._weight if self._iterated_steps > 0 else MAX_WEIGHT

    def stiffen(self) -> None:
        """Allow larger weights, which remove violations faster."""
        self._weight = min(2 * self._weight, MAX_WEIGHT)

    def solver(self, diagonal: Array, weights: Array) -> Callable[[Array], Array]:
        """The inverse of diag(diagonal) + Aᵀ diag(weights) A, as a function."""
        gram = self._diamonds.gram(diagonal, weights)
        if self._iterated_steps <= 0:
            return self._envelope.factor(gram, NEGLIGIBLE).solve
        from cvxgrad.discrete.table.conjugate import ConjugateGradients

        self._iterated_steps -= 1
        budget = int(self._envelope.work / (ENTRY_WORK * len(gram.entries)))
        iteration = ConjugateGradients(self._diamonds.pattern, gram, budget)

        def solve(right: Array) -> Array:
            solution = iteration.solve(right)
            self._iterated_steps *= iteration.converged
            return solution

        return solve
