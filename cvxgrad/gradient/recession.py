"""The search for a direction of recession.

It is a change of the weights that the constraints allow and no penalty charges for, that leaves
each g(xᵢ) as it is, and that raises the trace of G.
"""

from itertools import compress

import numpy as np

from cvxgrad.convex.solver.choice import solve_program
from cvxgrad.errors import NotCertifiedError
from cvxgrad.gradient.evaluation.basis import Basis
from cvxgrad.gradient.evaluation.likelihood import information
from cvxgrad.gradient.problem import Problem
from cvxgrad.gradient.references.base import Curvature
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.dense import eigh

# Rounding leaves about 1e-15 of an eigenvalue that is really 0, relative to the largest.
SINGULAR = 1e-13

# Smaller shares of a null vector are rounding error, magnified by the other small eigenvalues.
INVOLVED = 1e-5

# A direction this near to the null space counts as in it. Clarabel resolves a hundredth of that.
NEARNESS = 1e-6

# If an atom's Hessian is smaller, the square of its gradient may underflow and seem to be 0.
UNDERFLOW = 1e-100


def null_space(gram: Array) -> Array:
    """An orthonormal basis, as columns."""
    values, vectors = eigh(gram)
    return vectors[:, values <= SINGULAR * values.max(initial=0.0)]


def receding(problem: Problem) -> list[Name]:
    """The columns whose curvature grows along a direction of recession, if there is one."""
    potential = problem.potential
    gram, growth = problem.mean(_gram_sums)
    sizes = np.abs(potential.split(problem.sample.points)[0]).max(axis=1)
    growth[np.abs(growth) < UNDERFLOW] = 0.0
    # An atom's gradient is small, and yet not rounding, if its columns or its Hessian are small.
    smallest = sizes.min(initial=1.0, where=sizes > 0)
    noise = SINGULAR * smallest * np.where(growth, np.abs(growth), 1.0).clip(max=1.0)
    units = np.sqrt(np.where(gram.diagonal() > noise**2, gram.diagonal(), 1.0))
    null, growth = null_space(gram / units / units[:, None]), growth / units
    # A non-negative atom outside the null space only adds growth, and could hide the others'.
    outside = problem.domain.nonnegative & (np.linalg.norm(null, axis=1) <= INVOLVED)
    growth[outside & (growth > 0)] = 0.0
    if np.linalg.norm(growth @ null) <= INVOLVED * np.linalg.norm(growth):
        return []
    direction = _direction(problem, null, growth / np.linalg.norm(growth), units)
    if direction is None:
        return []
    grown = problem.mean(lambda basis, w: w @ basis.hessian(direction, held=False).diagonal())
    return list(compress(potential.variables, grown > INVOLVED * grown.max()))


def _direction(problem: Problem, null: Array, growth: Array, units: Array) -> Array | None:
    """A free direction with unit growth that is in the null space."""
    import cvxpy as cp

    from cvxgrad.convex.conic.program import membership

    scaled, penalty = cp.Variable(len(units)), problem.penalty
    direction = scaled / units
    constraints = [
        growth @ scaled == 1,
        cp.multiply(problem.domain.nonnegative, scaled) >= 0,
        cp.multiply(penalty.linear + penalty.diagonal > 0, scaled) == 0,
    ]
    for form in problem.forms:
        z = cp.Variable(form.A.shape[1])
        constraints += [cp.multiply(np.minimum(units, 1), z[: form.size] - direction) == 0]
        constraints += [membership(cone, -form.A[rows] @ z) for cone, rows in form.blocks()]
        constraints += [] if form.P is None else [form.P @ z == 0]
        constraints += [] if form.c is None else [form.c / np.abs(form.c).max() @ z <= 0]
    miss = cp.norm(scaled - null @ (null.T @ scaled))
    try:
        solve_program(cp.Problem(cp.Minimize(miss), constraints), "CLARABEL")
    except NotCertifiedError:  # The fit goes ahead, and no check passes an unbounded objective.
        return None
    return direction.value if scaled.value is not None and miss.value <= NEARNESS else None


def _gram_sums(basis: Basis, weights: Array) -> tuple[Array, Array]:
    """Σ w gₐᵀgᵦ, and Σ w tr Gₐ."""
    zero, flat = np.zeros((basis.m, basis.m, basis.n)), Curvature(np.ones((1, basis.n)))
    identity = zero + np.eye(basis.m)[:, :, None]
    return information(basis, flat, zero, zero, weights), basis.pull(zero[0], identity, weights)
