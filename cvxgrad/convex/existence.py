"""Whether a problem attains its optimum, and if not, which variables run away.

It does if some dual feasible y is strictly inside the domain of each conjugate that is not
polyhedral. The check's own multipliers usually show that. Otherwise a cone program looks for a
direction of recession: one along which every constraint holds and the objective never rises.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.atoms.square import Square
from cvxgrad.convex.balance import Balance, balance
from cvxgrad.convex.conic.cones import Cone, pack
from cvxgrad.convex.conic.program import membership
from cvxgrad.convex.forms import conic
from cvxgrad.convex.linear import Affine, scale_rows, selection
from cvxgrad.convex.solver.choice import solve_program
from cvxgrad.convex.solver.scales import variable_units
from cvxgrad.convex.terms import Decomposition, Term
from cvxgrad.convex.units import positive
from cvxgrad.errors import NoMLEError, NotCertifiedError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# A step that changes no multiplier's margin by more than this share leaves them all inside.
SHORT = 0.25

# The multipliers must also absorb a residual of this share of each equation, far above rounding.
SMOOTH_PROBE, CURVED_PROBE = 1e-10, 1e-7

# A slope below the first is 0 to the solver's accuracy, and one above the second is not.
LEVEL, RISING = 1e-9, 1e-7

# With more entries than these in its matrices, or in all its terms, the cone program
# would take minutes.
MAX_MATRIX_ENTRIES, MANY_ROWS = 3600, 30_000

# The weights of the penalties that show whether a limit is approached or reached.
PENALTIES = (1e-4, 1e-6, 1e-8)


def require_optimum(
    problem: Decomposition,
    x: Array,
    balanced: Balance | None,
    solve: Callable[[Decomposition], Array],
) -> None:
    """Raise `NoMLEError` if the optimum of a feasible problem is not attained.

    `balanced` is given if x has a finite gap, and `solve` finds the x of a related problem.

    Raises:
        NotCertifiedError: if double precision cannot tell.
    """
    curved = sum(t.b.size for t in problem.terms if not (t.atom.smooth or t.atom.polyhedral))
    inside = balanced is not None and _smooth_terms_are_inside(problem, x, balanced)
    large = sum(term.b.size for term in problem.terms if term.atom.axes == 2) > MAX_MATRIX_ENTRIES
    if inside and (not curved or large or _others_hold_it(problem, x, balanced)):
        return
    if large or sum(term.b.size for term in problem.terms) > MANY_ROWS:
        _require_settling(problem, solve)
        return
    search = _Search(problem)
    if balanced is None and (d := search.steepest()) is not None:
        raise _runaway(problem, d, search.units)
    if not inside and (d := search.gaining(search.smooth_gains, decisive=True)) is not None:
        raise _runaway(problem, d, search.units)
    if search.gaining(search.cone_gains) is not None:
        _require_settling(problem, solve)


def _require_settling(problem: Decomposition, solve: Callable[[Decomposition], Array]) -> None:
    """As a ridge penalty fades, its optimum converges exactly if the problem has one."""
    units = variable_units(problem)
    first, second, third = (solve(penalised(problem, weight, units)) for weight in PENALTIES)
    moves = [np.abs(d / units)[: problem.free].max() for d in (second - first, third - second)]
    if moves[1] > max(moves[0] / 2, 1e-2):
        raise _runaway(problem, third - second, units)


def penalised(problem: Decomposition, weight: float, units: Array) -> Decomposition:
    """With a ridge penalty, which has an optimum. As its weight falls, that nears the problem's."""
    size = float(np.abs(problem.c) @ units) or 1.0
    own = selection(np.arange(problem.free), problem.size, 1 / units[: problem.free])
    ridge = Term(Square(weight * size), Affine(own, np.zeros(problem.free)))
    return replace(problem, terms=(*problem.terms, ridge))


def _probe(sizes: Array, share: float) -> Array:
    draws = np.random.default_rng(0).uniform(-1, 1, len(sizes))
    return share * sizes * (draws + np.sign(draws))


def _is_short(terms: list[Term], x: Array, step: Array) -> bool:
    with np.errstate(all="ignore"):
        return all(
            term.atom.stride(term.argument(x), (term.A @ step).reshape(term.b.shape)) < SHORT
            for term in terms
            if term.atom.smooth and not term.atom.polyhedral
        )


def _smooth_terms_are_inside(problem: Decomposition, x: Array, balanced: Balance) -> bool:
    terms = [term for term in problem.terms if term.atom.smooth and not term.atom.polyhedral]
    if not terms:
        return True
    blind = balanced.stiffness == 0  # The curvature underflows where x has run far away.
    if blind.any() and any(term.A.size(1.0 * blind).any() for term in terms):
        return False
    steps = balanced.step, balanced.solve(_probe(balanced.sizes, SMOOTH_PROBE))
    return all(_is_short(terms, x, step) for step in steps)


def _others_hold_it(problem: Decomposition, x: Array, balanced: Balance) -> bool:
    """Whether the smooth and polyhedral terms alone can absorb a small change of the cost."""
    auxiliary = np.arange(problem.size) >= problem.free
    pairs = [
        (term, y)
        for term, y in zip(problem.terms, balanced.multipliers, strict=True)
        if (term.atom.smooth or term.atom.polyhedral) and not term.A.size(1.0 * auxiliary).any()
    ]
    if not pairs or not balanced.sizes[~auxiliary].all():
        return False
    c = _probe(balanced.sizes * ~auxiliary, CURVED_PROBE) - sum(term.pull(y) for term, y in pairs)
    terms, ys = map(list, zip(*pairs, strict=True))
    moved = balance(terms, c, x, ys, float(balanced.sizes @ np.abs(x)) or 1.0)
    back = [2 * y - forth for y, forth in zip(ys, moved.multipliers, strict=True)]
    both_ways = all(
        np.allclose(term.atom.nearest(y), y, rtol=1e-12, atol=0)
        for term, y in zip(terms, back, strict=True)
    )
    return moved.holds and both_ways and _is_short(terms, x, moved.step)


class _Search:
    """Directions of recession, as a CVXPY variable in `units` with its slope and constraints."""

    def __init__(self, problem: Decomposition) -> None:
        size = problem.size
        maps = [Affine(term.A, np.zeros(term.b.shape)) for term in problem.terms]
        self.units = units = variable_units(problem)
        pairs = list(zip(problem.terms, maps, strict=True))
        form = conic(
            [Term(t.atom, z) for t, z in pairs if not t.atom.smooth], problem.c, units
        ).form
        whole = cp.Variable(form.A.shape[1])
        self.d, every = whole[:size], np.concatenate([units, np.ones(form.auxiliary_count)])
        cost = form.cost_gradient(0 * every) * every
        slope, scale, s = cost @ whole, np.abs(cost).sum(), -(form.A * every).tocsr()
        self.constraints = [membership(cone, s[rows] @ whole) for cone, rows in form.blocks()]
        self.cone_gains = [
            (_middle(cone) @ s[rows]) @ whole
            for cone, rows in form.blocks()
            if cone.kind not in ("zero", "nonnegative")
        ]
        self.smooth_gains = []
        for term, z in pairs:
            if term.atom.smooth:
                sizes = positive(term.atom.size(z.size(units)))
                M = scale_rows(sparse.csr_array(z.A.tocsr() * units), 1 / sizes.ravel())
                far = term.atom.recession(cp.reshape(M @ self.d, z.b.shape, order="C"))
                self.constraints += far.constraints
                self.smooth_gains += [] if far.gain is None else [cp.sum(far.gain) / far.gain.size]
                if isinstance(far.slope, cp.Expression):
                    weights = term.atom.weight * (sizes[:, 0] if term.atom.axes else sizes)
                    slope, scale = (
                        slope + cp.sum(cp.multiply(weights, far.slope)),
                        scale + weights.sum(),
                    )
        self.whole, self.cost, self.slope = whole, cost / (scale or 1.0), slope / (scale or 1.0)

    def steepest(self) -> Array | None:
        """A direction in which the objective falls linearly."""
        return self.d.value * self.units if self._least(cp.abs(self.d) <= 1) < -RISING else None

    def gaining(self, gains: list[Any], decisive: bool = False) -> Array | None:
        """A level direction with a positive gain. If `decisive`, doubt raises an error."""
        if not gains:
            return None
        least = self._least(cp.sum(cp.hstack(gains)) == 1)
        level = least < RISING and self.d.value is not None and not self._costs()
        if level and decisive and least > LEVEL:
            raise NotCertifiedError(
                "Double precision cannot tell whether the optimum is attained: the objective is "
                "all but level along a direction. Add a small penalty, or bound the variables."
            )
        return self.d.value * self.units if level else None

    def _costs(self) -> bool:
        """Whether the variables that move have a net cost, however small beside the others'."""
        d = np.where(_moving(self.whole.value), self.whole.value, 0.0)
        net = self.slope.value + self.cost @ (d - self.whole.value)
        return bool(self.cost @ d > 0 and net > 1e-3 * np.abs(self.cost) @ np.abs(d))

    def _least(self, normalised: Any) -> float:
        program = cp.Problem(cp.Minimize(self.slope), [normalised, *self.constraints])
        accuracy = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), LEVEL / 100)
        try:
            least = float(solve_program(program, "CLARABEL", accuracy).value)
            if LEVEL < least < RISING and program.is_lp():  # A vertex has more digits.
                least = float(solve_program(program, "SCIPY").value)
        except NotCertifiedError as error:
            raise NotCertifiedError(
                "Double precision cannot tell whether the optimum is attained. Rescale the "
                "problem, or bound its variables."
            ) from error
        return least


def _middle(cone: Cone) -> Array:
    """A point inside the dual cone, whose product with any other point of the cone is positive."""
    if cone.kind == "psd":
        return pack(np.eye(cone.order))
    if cone.kind == "exponential":
        return np.array([-1.0, 1.0, 1.0])
    index = np.arange(cone.size)
    return 1.0 * (index == 0 if cone.kind == "second_order" else index < cone.size - 1)


def _moving(d: Array) -> Array:
    """The entries of a direction that are more than the solver's noise."""
    return np.abs(d) > 1e-4 * np.abs(d).max()


def _runaway(problem: Decomposition, d: Array, units: Array) -> NoMLEError:
    moving = np.flatnonzero(_moving((d / units)[: problem.free]))
    shown = [f"{problem.describe(k)} → {'+' if d[k] > 0 else '−'}∞" for k in moving[:6]]
    more = f", and {len(moving) - 6} more" if len(moving) > 6 else ""
    names = [slot.name for slot in problem.slots if np.isin(slot.columns, moving).any()]
    goal = "minimum" if problem.sign > 0 else "maximum"
    verb = "runs" if len(names) == 1 else "run"
    return NoMLEError(
        f"The objective has no {goal}: it keeps improving as {listing(names)} {verb} away "
        f"({', '.join(shown)}{more}). Add a penalty or a bound, or leave those entries out.",
        names,
    )
