"""Newton's method for a user's statements, on the entries of K that may be nonzero.

A step costs the cube of their number. They are at first the edges of a given K and the entries that
the statements involve. Any other entry joins them when its Wᵢⱼ is outside its bounds.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cvxgrad.convex.linear import Affine, selection
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.methods import by_newton
from cvxgrad.convex.terms import Answer, Decomposition, Term
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import inverse
from cvxgrad.gaussian.terms import placed, with_likelihood
from cvxgrad.util.aliases import Array

# The curvature is formed from one p x p matrix for each entry. This many numbers take 400 MB.
MAX_ENTRIES, MAX_NUMBERS = 1500, 50_000_000

MAX_ROUNDS = 8

# The check asks for small residuals, and Newton's method stops at a small gain, which is their
# square. So it is asked for this much more.
MARGIN = 1e-3


def answers(
    own: Decomposition, S: Array, bounds: Bounds, K: Array, settings: Settings
) -> Iterator[Answer]:
    """The answer after each round, for as long as the working set is small enough."""
    columns, (L, U) = own.slots[0].columns, bounds.full()
    involved = sum((t.A.adjoint_size(np.ones(t.b.size)) for t in own.terms), np.abs(own.c)) > 0
    x, kept = placed(own, K), (K != 0) | involved[columns] | (L == U)
    for _ in range(MAX_ROUNDS):
        free = np.ones(own.size, dtype=bool)
        free[columns[~kept]] = False
        if free.sum() > min(MAX_ENTRIES, MAX_NUMBERS / S.size):
            return
        unbounded = Bounds(np.where(kept, L, 0.0), np.where(kept, U, 0.0))
        problem = _restricted(with_likelihood(own, S, unbounded), free)
        found = by_newton(problem, replace(settings, tol=MARGIN * settings.tol), x[free]).answer
        x[free] = found.x
        yield replace(found, x=x.copy())
        if (W := inverse(x[columns])) is None:
            return
        kept |= (W < S + L) | (W > S + U)


def _restricted(problem: Decomposition, free: Array) -> Decomposition:
    """The problem in x[free], with the other entries at 0."""
    spread = selection(np.where(free, np.cumsum(free) - 1, -1), int(free.sum()))
    terms = tuple(Term(term.atom, Affine(term.A.after(spread), term.b)) for term in problem.terms)
    return replace(problem, c=problem.c[free], terms=terms, free=int(free[: problem.free].sum()))
