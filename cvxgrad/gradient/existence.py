"""Whether a g-model's likelihood has a maximum.

It has none exactly when the weights can move for ever along a direction Δ, at no cost, that leaves
each g(xᵢ) in place and enlarges some G(xᵢ). Such a Δg is monotone and equal at all the rows, so
its Hessian there annihilates their differences: without covariates, the rows lie in a hyperplane.
"""

from functools import partial
from itertools import compress

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.data.moments import Moments
from cvxgrad.display import opening
from cvxgrad.errors import NoMLEError
from cvxgrad.gradient.evaluation.information import information
from cvxgrad.gradient.evaluation.potential import Potential
from cvxgrad.gradient.problem import Problem
from cvxgrad.gradient.references.base import Curvature
from cvxgrad.gradient.terms.quadratic import Linear, Quadratic
from cvxgrad.solvers import solve_program

# Rounding leaves about 1e-15 of an eigenvalue that is really 0, relative to the largest.
SINGULAR = 1e-13

# Smaller shares of a null vector are rounding error, magnified by the other small eigenvalues.
INVOLVED = 1e-5

# A direction this near to the null space counts as in it. Clarabel resolves a hundredth of that.
NEARNESS = 1e-6

# A direction of at least unit length that moves the rows by less is singular in the same sense.
STILL = SINGULAR**0.5


def require_maximum(problem: Problem, moments: Moments) -> None:
    """Raise NoMLEError, naming the columns, if the objective is unbounded."""
    if _may_recede(problem.potential, moments):
        _refuse(problem, moments, _spanned_by_quadratic(problem, moments) or _receding(problem))


def require_no_runaway(problem: Problem, moments: Moments, theta: Array) -> None:
    """Raise NoMLEError if θ, where a solver gave up, is itself a direction of recession.

    Divided by its greatest curvature at a row, θ may leave all the rows still to seven digits. The
    domain's constants vanish at that scale. This finds what is too thin for `require_maximum`.
    """
    potential, penalty = problem.potential, problem.penalty
    if problem.user is not None or penalty.value(theta) or not _may_recede(potential, moments):
        return
    extremes = partial(_extremes, potential, theta)
    moved, bent = problem.sample.mean(extremes, potential.block_rows, _merged_extremes)
    spread = (moments.scale / problem.sample.scale)[potential.variable_rows]
    steep = STILL * bent * spread > np.sqrt(moved)
    _refuse(problem, moments, list(compress(potential.variables, steep)))


def _may_recede(potential: Potential, moments: Moments) -> bool:
    """Whether there are covariates, or the rows lie in a hyperplane."""
    if potential.covariates:
        return True
    return bool(_null_space(_standardized(potential, moments)[0]).size)


def _standardized(potential: Potential, moments: Moments) -> tuple[Array, Array]:
    """The variables' correlations, which are 0 for a constant; and their deviations."""
    rows = potential.variable_rows
    spread = np.where(moments.scale > 0, moments.scale, np.inf)[rows]
    correlation = moments.scatter[np.ix_(rows, rows)] / moments.n / spread / spread[:, None]
    return correlation, moments.scale[rows]


def _refuse(problem: Problem, moments: Moments, blamed: list[Name]) -> None:
    """Raise NoMLEError about the `blamed` columns, if there are any."""
    potential = problem.potential
    if not blamed:
        return
    constant = [name for name in blamed if moments.scale[potential.names.index(name)] == 0]
    if constant:
        blamed, fault = constant, f"{'is' if len(constant) == 1 else 'are'} constant"
    elif potential.covariates:
        fault = "can be predicted from the covariates, exactly or to seven digits"
    else:
        fault = "are collinear, exactly or to seven digits"
        fault += " (there are too few rows)" if moments.n <= potential.m else ""
    raise NoMLEError(
        f"{opening(blamed)} {fault}, so the likelihood has no maximum. Drop a column, or penalise "
        "the curvature, as in .penalized(RidgePenalty(0.01, 'quadratic')).",
        blamed,
    )


def _null_space(gram: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values <= SINGULAR * values.max(initial=0.0)]


def _spanned_by_quadratic(problem: Problem, moments: Moments) -> list[Name]:
    """The usual case, which needs no solver: an unrestricted K can grow along a null vector."""
    potential, penalty = problem.potential, problem.penalty
    if problem.user is not None:
        return []
    free = [
        slot
        for slot in potential.slots
        if slot.covariate is None
        and slot.term.weight_domain in ("free", "psd")
        and not penalty.diagonal[slot.span].any()
    ]
    correlation, spread = _standardized(potential, moments)
    # How far each mean is from the origin, in deviations, unless a free shift can move it there.
    offsets = (moments.mean - problem.sample.center)[potential.variable_rows]
    offsets /= np.where(spread > 0, spread, np.where(offsets, np.abs(offsets), 1.0))
    for slot in free:
        offsets[slot.columns] *= not isinstance(slot.term, Linear)
    blamed: set[int] = set()
    for slot in free:
        if isinstance(slot.term, Quadratic):
            own = correlation[np.ix_(slot.columns, slot.columns)]
            null = _through_origin(own, offsets[slot.columns])
            blamed.update(np.compress(np.linalg.norm(null, axis=1) > INVOLVED, slot.columns))
    return [potential.variables[j] for j in sorted(blamed)]


def _through_origin(correlation: Array, offsets: Array) -> Array:
    """The null vectors whose hyperplanes pass through the origin."""
    null = _null_space(correlation)
    misses = offsets @ null
    if np.linalg.norm(misses) <= STILL:
        return null
    return null @ np.linalg.svd(misses[None])[2][1:].T


def _receding(problem: Problem) -> list[Name]:
    """The columns whose curvature grows along a direction of recession, if there is one."""
    potential = problem.potential
    gram, growth = problem.sample.mean(partial(_gram_sums, potential), potential.block_rows)
    units = np.sqrt(np.where(gram.diagonal() > SINGULAR**2, gram.diagonal(), 1.0))
    direction = _idle_weights(problem, (gram.diagonal() == 0) & (growth > 0))
    gram, growth = gram / units / units[:, None], growth / units
    null = _null_space(gram)
    # A steep atom outside the null space would drown the others. It can only add to the growth.
    outside = problem.domain.nonnegative & (np.linalg.norm(null, axis=1) <= INVOLVED)
    growth[outside & (growth > 0)] = 0.0
    if direction is None and np.linalg.norm(growth @ null) > INVOLVED * np.linalg.norm(growth):
        direction = _direction(problem, gram, growth / np.linalg.norm(growth), units)
    if direction is None:
        return []
    grown = problem.sample.mean(partial(_diagonal_sums, potential, direction), potential.block_rows)
    return [
        name
        for name, x in zip(potential.variables, grown, strict=True)
        if x > INVOLVED * grown.max()
    ]


def _idle_weights(problem: Problem, idle: Array) -> Array | None:
    """The direction that raises weights which bend at the rows and move none, if it is free.

    A spline on a constant column is such a case. It is exact, so it needs no solver.
    """
    domain, penalty = problem.domain, problem.penalty
    direction = 1.0 * (idle & (penalty.linear + penalty.diagonal == 0))
    if problem.user is not None or any(a @ direction for a, _ in domain.sums.values()):
        return None
    added = (each.at(direction) - each.at(0 * direction) for each in domain.inequalities)
    convex = all(np.linalg.eigvalsh(matrix)[0] >= -SINGULAR for matrix in added)
    return direction if direction.any() and convex else None


def _direction(problem: Problem, gram: Array, growth: Array, units: Array) -> Array | None:
    """A free direction with unit growth that is in the null space, or leaves the rows still.

    Clarabel resolves the first better. The second is for a null space that rounding has tilted
    towards other small eigenvalues.
    """
    import cvxpy as cp

    from cvxgrad.conic.program import membership

    scaled, penalty = cp.Variable(len(units)), problem.penalty
    direction = scaled / units
    constraints = [
        growth @ scaled == 1,
        cp.multiply(problem.domain.nonnegative, scaled) >= 0,
        cp.multiply(penalty.linear + penalty.diagonal > 0, scaled) == 0,
    ]
    for form in problem.forms:
        z = cp.Variable(form.A.shape[1])
        constraints += [z[: form.size] == direction]
        constraints += [membership(cone, -form.A[rows] @ z) for cone, rows in form.blocks()]
        constraints += [] if form.P is None else [form.P @ z == 0]
        constraints += [] if form.c is None else [form.c / np.abs(form.c).max() @ z <= 0]
    null, (values, vectors) = _null_space(gram), np.linalg.eigh(gram)
    moving = values > SINGULAR * values[-1]
    root = vectors * np.sqrt(moving * values / max(values[-1], 1.0))
    for miss, most in ((scaled - null @ (null.T @ scaled), NEARNESS), (root.T @ scaled, STILL)):
        size = cp.norm(miss)
        solve_program(cp.Problem(cp.Minimize(size), constraints), "CLARABEL")
        if scaled.value is None:
            break
        if size.value <= most:
            return direction.value
    return None


def _gram_sums(potential: Potential, block: Array, weights: Array) -> tuple[Array, Array]:
    """Σ w gₐᵀgᵦ, and Σ w tr Gₐ."""
    basis = potential.basis(block)
    zero, flat = np.zeros((basis.m, basis.m, basis.n)), Curvature(np.ones((1, basis.n)))
    identity = zero + np.eye(basis.m)[:, :, None]
    return information(basis, flat, zero, zero, weights), basis.pull(zero[0], identity, weights)


def _extremes(
    potential: Potential, theta: Array, block: Array, weights: Array
) -> tuple[float, Array]:
    """Σ w ‖g‖², and the largest of each diagonal entry of G, without the held terms."""
    basis = potential.basis(block)
    bends = basis.hessian(theta, held=False).diagonal()[weights > 0]
    return weights @ (basis.gradient(theta, held=False) ** 2).sum(axis=0), bends.max(0, initial=0.0)


def _merged_extremes(a: tuple[float, Array], b: tuple[float, Array]) -> tuple[float, Array]:
    return a[0] + b[0], np.maximum(a[1], b[1])


def _diagonal_sums(potential: Potential, theta: Array, block: Array, weights: Array) -> Array:
    return weights @ potential.basis(block).hessian(theta, held=False).diagonal()
