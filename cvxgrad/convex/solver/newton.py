"""Damped Newton ascent of a smooth concave function, less convex constraints and penalties."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.convex.conic.cones import Cone
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.quadratic import Expansion, best_step
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.util.aliases import Array

MAX_STEPS = 200

# A full step leaves residuals of about its decrement ΔᵀHΔ, so stop at this share of `tol`.
MARGIN = 1e-3

# The share of the predicted gain that a step must deliver.
ARMIJO = 0.01

# Values are sums of many terms: changes below this share of them are rounding.
ROUNDING = 1e-13

SHORTEST_STEP = 1e-12

# Below this decrement each step should square it. After so many that set no new record, the
# steps are too inexact to do better.
NEAR, MAX_STALLS = 1e-4, 15

# An interior-point answer leaves about this much where the optimum has an exact zero.
ZERO = 1e-9


@dataclass(frozen=True)
class Ascent:
    """Where Newton's method ended, with a witness for each form.

    `values` is the objective before each step. `converged` is no proof: run the check.
    """

    theta: Array
    witnesses: tuple[Witness, ...]
    values: tuple[float, ...]
    converged: bool


def maximize(
    expand: Callable[[Array], Expansion],
    start: Array,
    settings: Settings,
    *,
    nonnegative: Array | None = None,
    forms: Sequence[ConicForm] = (),
    longest: float | Callable[[Any, Array], float] = math.inf,
    direction: Callable[[Array, Any], Array] | None = None,
) -> Ascent:
    """Maximise f(θ) − Σ r(θ) over θ[nonnegative] ≥ 0, where each form is an r.

    `start` must be in the domain of f, but may break the constraints: a step of length α
    removes that share of the violation. The last step is too small to need testing, so `expand`
    is not called at the answer. No coordinate moves further than `longest` in one step: that
    keeps a function such as log-sum-exp from being flung to where it has no curvature left.
    `longest` may also be a function (local, step) → the longest multiple of the step to try.

    Where the curvature is too large to form, `direction(theta, local)` gives each step instead: a
    feasible one that ascends, as from conjugate gradients. There can then be no forms.
    """
    theta, local = start, expand(start)
    if not math.isfinite(local.value):
        raise NotCertifiedError("The objective is not finite at the solver's starting point.")
    values: list[float] = []
    witnesses: tuple[Witness, ...] = ()
    previous, cost, least, stalls = math.inf, None, NEAR, 0
    for _ in range(settings.max_iter or MAX_STEPS):
        try:
            if direction is None:
                step, witnesses = newton_step(theta, local, nonnegative, forms)
            else:
                step = direction(theta, local)
        except (InputError, NotCertifiedError):
            if not values:
                raise
            break  # The first step met the same constraints, so this is rounding.
        target_cost = sum(f.cost(w.anchor) for f, w in zip(forms, witnesses, strict=True))
        cost = target_cost if cost is None else cost
        values.append(local.value - cost)
        if direction is None:
            decrement = _decrement(local, step, forms, witnesses)
        else:
            decrement = float(local.gradient @ step)
        at_noise = settings.tol >= decrement > previous / 4
        full = min(1.0, _longest_length(longest, local, step))
        if full == 1 and (decrement <= MARGIN * settings.tol or at_noise):
            return Ascent(_with_zeros(theta + step, local, witnesses), witnesses, (*values,), True)
        if decrement < 0.9 * least:
            least, stalls = decrement, 0
        elif least < NEAR:
            stalls += 1
        if stalls == MAX_STALLS:
            break
        length, local = _line_search(expand, theta, local, step, decrement, full)
        if not length:
            break
        theta, cost = theta + length * step, cost + length * (target_cost - cost)
        previous = decrement
    return Ascent(theta, witnesses, tuple(values), False)


def newton_step(
    theta: Array, local: Expansion, nonnegative: Array | None, forms: Sequence[ConicForm]
) -> tuple[Array, tuple[Witness, ...]]:
    """The best step for the quadratic model `local`, and the forms' witnesses at its end."""
    if nonnegative is None:
        nonnegative = np.zeros(len(theta), dtype=bool)
    is_dense = isinstance(local.curvature, np.ndarray)
    if is_dense and not any(form.has_cost for form in forms):
        step = best_step(local, theta, nonnegative)
        idle = [w for form in forms if (w := form.idle_witness(theta + step)) is not None]
        if len(idle) == len(forms):
            return step, tuple(idle)

    from cvxgrad.convex.solver.step import conic_step

    if not nonnegative.any():
        return conic_step(theta, local, forms)
    step, (*witnesses, signs) = conic_step(theta, local, [*forms, _orthant(nonnegative)])
    # Of a coordinate and its multiplier, the smaller is the one that is really zero.
    index = np.flatnonzero(nonnegative)
    size = (theta + step)[index] * np.maximum(local.curvature.diagonal()[index], 1)
    held = index[size < np.minimum(signs.multipliers, ZERO)]
    step[held] = -theta[held]
    return step, tuple(witnesses)


def witnesses_at(
    theta: Array, local: Expansion, forms: Sequence[ConicForm], nonnegative: Array | None = None
) -> tuple[Witness, ...]:
    """Witnesses for an answer that came without any, for the check to judge."""
    if not forms:
        return ()
    from cvxgrad.convex.solver.step import with_own_variables

    _, witnesses = newton_step(theta, local, nonnegative, forms)
    return tuple(with_own_variables(f, theta, w) for f, w in zip(forms, witnesses, strict=True))


def _longest_length(longest: Any, local: Expansion, step: Array) -> float:
    if callable(longest):
        return longest(local, step)
    return longest / max(float(np.abs(step).max(initial=0.0)), SHORTEST_STEP)


def _with_zeros(theta: Array, local: Expansion, witnesses: Sequence[Witness]) -> Array:
    """θ with exact zeros where an interior-point method left traces."""
    if not any(witness.multipliers.any() for witness in witnesses):
        return theta
    return np.where(np.abs(theta) * np.maximum(local.curvature.diagonal(), 1) < ZERO, 0.0, theta)


def _decrement(
    local: Expansion, step: Array, forms: Sequence[ConicForm], witnesses: Sequence[Witness]
) -> float:
    """ΔᵀHΔ, or the gain gᵀΔ if that is more and no form is at work.

    Along a direction in which H is singular to rounding, ΔᵀHΔ is noise of either sign. A small
    or negative value there must not pass for convergence.
    """
    curved = float(step @ (local.curvature @ step))
    if any(form.has_cost for form in forms) or any(w.multipliers.any() for w in witnesses):
        return curved
    return max(curved, float(local.gradient @ step))


def _line_search(
    expand: Callable[[Array], Expansion],
    theta: Array,
    local: Expansion,
    step: Array,
    decrement: float,
    length: float,
) -> tuple[float, Expansion]:
    """A step length of at most `length`, 0 if none will do, and the expansion there.

    To first order the step gains at least its decrement, penalties included. So Armijo's rule
    holds if f falls below its tangent by less than that, and the penalties need no evaluating.
    """
    slope = float(local.gradient @ step) - (1 - ARMIJO) * decrement
    floor = local.value - ROUNDING * (1 + abs(local.value))
    shortest = length * SHORTEST_STEP
    while length > shortest:
        trial = expand(theta + length * step)
        if trial.value >= floor + length * slope:
            return length, trial
        length /= 2
    return 0.0, local


def _orthant(mask: Array) -> ConicForm:
    from scipy import sparse

    rows = -sparse.eye_array(len(mask), format="csr")[np.flatnonzero(mask)]
    count = rows.shape[0]
    return ConicForm(len(mask), rows, np.zeros(count), (Cone("nonnegative", count),))
