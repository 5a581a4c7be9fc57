"""The weights from which a fit starts."""

import numpy as np

from cvxgrad.convex.solver.newton import newton_step
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.errors import InputError
from cvxgrad.gradient.problem import Problem
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# The terms' own starts suit standardised columns. Values or weights beyond this can make their
# maps huge.
FAR = 30.0


def default_start(problem: Problem, spread: Array) -> Array:
    """The terms' own starting weights, moved into the domain. Raises InputError if it is empty.

    A variable whose `spread` about 0 is none holds only rounding errors, which set no scale.
    """
    potential, domain = problem.potential, problem.domain
    x = potential.split(problem.sample.points)[0] * (spread > 0)[:, None]
    theta = np.zeros(potential.size)
    for slot in potential.slots:
        theta[slot.span] = slot.term.start(x[slot.columns])
    theta[domain.nonnegative] = np.maximum(theta[domain.nonnegative], 0.0)
    block = problem.sample.pilot.whole[0]  # Unlike the points, it holds the lightest rows too.
    if max(np.abs(potential.split(block)[0]).max(), np.abs(theta).max(initial=0.0)) > FAR:
        theta = _tamed(problem, theta, block)
    if domain.form is None or all(each.violation(theta) <= 0 for each in domain.binding):
        return theta
    nearest = Quadratic(0.0, np.zeros(len(theta)), np.eye(len(theta)))
    try:
        return theta + newton_step(theta, nearest, domain.nonnegative, [domain.form])[0]
    except InputError:
        covered = {j for slot in potential.curved_slots for j in slot.columns}
        bare = [name for j, name in enumerate(potential.variables) if j not in covered]
        raise InputError(
            "No weights make this potential convex everywhere, with a gradient that is onto"
            + (f": no curved term is on {listing(bare)}. " if bare else ". ")
            + "Add Quadratic() to its terms."
        ) from None


def _tamed(problem: Problem, theta: Array, block: Array) -> Array:
    """θ with each term shrunk, if need be, until its map has at most unit size on the rows."""
    basis, tamed = problem.potential.basis(block), theta.copy()
    for slot in problem.potential.slots:
        alone = np.zeros(len(theta))
        alone[slot.span] = theta[slot.span]
        tamed[slot.span] /= max(1.0, np.sqrt(np.mean(basis.gradient(alone, held=False) ** 2)))
    return tamed
