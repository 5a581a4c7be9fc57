"""Whether a problem attains its optimum, and if not, which variables run away.

It does if some dual feasible y is strictly inside the domain of each conjugate that is not
polyhedral. The check's own multipliers usually show that. Otherwise a cone program looks for a
direction of recession: one along which every constraint holds and the objective never rises.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.atoms.cones import ConeAtom
from cvxgrad.convex.atoms.smooth import Square
from cvxgrad.convex.balance import Balance, balance
from cvxgrad.convex.check import feasibility, part_values
from cvxgrad.convex.conic.cones import Cone, pack
from cvxgrad.convex.forms import conic_form
from cvxgrad.convex.linear import Affine, selection, stacked
from cvxgrad.convex.solver.cone_program import ConeProgram
from cvxgrad.convex.solver.cone_program import solve as solve_cones
from cvxgrad.convex.solver.scales import variable_units
from cvxgrad.convex.terms import Decomposition, Term
from cvxgrad.errors import NoMLEError, NotCertifiedError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# A step that changes no multiplier's margin by more than this share leaves them all inside.
SHORT = 0.25

# The multipliers must also absorb a residual of this share of each equation, far above rounding.
SMOOTH_PROBE, CURVED_PROBE = 1e-10, 1e-7

# A slope below the first is 0 to the solver's accuracy, and one above the second is not.
LEVEL, RISING = 1e-9, 1e-7

# A row that a direction moves by less than this share of its terms may be meant to rest.
RESTING = 1e-6

# A sum below this share of its terms is their rounding.
ROUNDED = 1e-14

# With more entries than these in its matrices, or in its smooth terms, the cone program
# would take minutes.
MAX_MATRIX_ENTRIES, MANY_ROWS = 3600, 30_000

# The weights of the penalties that show whether a limit is approached or reached.
PENALTIES = (1e-4, 1e-6, 1e-8)

# A direction in doubt is followed for this many times its length.
FAR = 100

UNDECIDED = (
    "Double precision cannot tell whether the optimum is attained: the objective is all but level "
    "along a direction. Add a small penalty, or bound the variables."
)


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
    if inside and not curved:
        return
    # A semidefinite program comes close to a limit that it never reaches only where x is huge.
    if inside and large and np.abs(x / variable_units(problem))[: problem.free].max() < FAR:
        return
    if balanced and inside and _others_hold_it(problem, x, balanced):
        return
    if large or sum(term.b.size for term in problem.terms if term.atom.smooth) > MANY_ROWS:
        if (large or not inside) and (found := _unsettled(problem, solve)):
            if not _never_rises(problem, *found):
                raise NotCertifiedError(UNDECIDED)
            raise _runaway(problem, found[1], variable_units(problem))
        return
    search = _Search(problem)
    d = search.steepest() if balanced is None else None
    if d is None and not inside:
        d = search.gaining(search.smooth_gain)
    if d is not None:
        if not search.confirms(x, d):
            raise NotCertifiedError(UNDECIDED)
        raise _runaway(problem, search.in_x(d), search.units)
    with suppress(NotCertifiedError):  # In doubt, the penalties decide.
        if (d := search.gaining(search.cone_gain)) is None or search.has_net_cost(d):
            return
    if found := _unsettled(problem, solve):
        raise _runaway(problem, found[1], search.units)


def _never_rises(problem: Decomposition, x: Array, d: Array) -> bool:
    """Whether the objective is no higher very far along d, and the constraints still hold."""
    near, far = (problem.c @ at + part_values(problem, at).sum() for at in (x, x + FAR * d))
    return bool(far <= near + RISING * max(1.0, abs(near))) and _is_feasible(problem, x + FAR * d)


def _is_feasible(problem: Decomposition, x: Array) -> bool:
    return feasibility(problem, x, np.abs(x) + variable_units(problem)).residual < 1e-5


def _unsettled(
    problem: Decomposition, solve: Callable[[Decomposition], Array]
) -> tuple[Array, Array] | None:
    """As a ridge penalty fades, its optimum converges if there is one. If not, its last move."""
    units = variable_units(problem)
    first, second, third = (solve(penalised(problem, weight, units)) for weight in PENALTIES)
    moves = [np.abs(d / units)[: problem.free].max() for d in (second - first, third - second)]
    return (third, third - second) if moves[1] > max(moves[0] / 2, 1e-2) else None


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
    """Directions of recession d, in `units`: those with Ad in some cones, at the rate costᵀd.

    A term that is not polyhedral gains from a direction that gives its cones some slack.
    """

    def __init__(self, problem: Decomposition) -> None:
        self.problem, self.units = problem, (units := variable_units(problem))
        groups: list[list[Term]] = [[], [], []]
        for term in problem.terms:
            atom, sign = term.atom.recession() if term.atom.smooth else (term.atom, 1.0)
            far = Term(atom, Affine(term.A, np.zeros(term.b.shape)).times(sign))
            groups[2 if term.atom.polyhedral else int(not term.atom.smooth)].append(far)
        self.terms = [term for group in groups for term in group]
        form = conic_form(self.terms, problem.c, units)
        self.A, self.cones = form.A, form.cones
        self.cost = form.cost_gradient(np.zeros(form.A.shape[1]))
        self.cost /= np.abs(self.cost).sum() or 1.0
        middle = np.concatenate([np.zeros(0), *map(_middle, form.cones)])
        smooth = np.arange(len(middle)) < len(conic_form(groups[0], problem.c, units).b)
        flat = [np.full(cone.size, cone.kind == "nonnegative") for cone in form.cones]
        curved = ~smooth & ~np.concatenate([np.zeros(0, dtype=bool), *flat])
        self.smooth_gain, self.cone_gain = (
            -(middle * rows) @ self.A / max(rows.sum(), 1) for rows in (smooth, curved)
        )

    def steepest(self) -> Array | None:
        """A direction in which the objective falls linearly."""
        eye = sparse.eye_array(len(self.units), len(self.cost))
        d = self._least(sparse.vstack([eye, -eye]), "nonnegative")
        return d if d is not None and self.cost @ d < -RISING else None

    def gaining(self, gain: Array) -> Array | None:
        """A direction with a positive gain whose slope is level, or nearly."""
        d = self._least(sparse.csr_array(gain[None]), "zero") if gain.any() else None
        return d if d is not None and self.cost @ d <= RISING else None

    def has_net_cost(self, d: Array) -> bool:
        """However small beside the others', a net cost of the variables that move is a rise."""
        costs = self.cost * d * _moving(d)
        return bool(costs.sum() > 1e-3 * np.abs(costs).sum())

    def confirms(self, x: Array, d: Array) -> bool:
        """The cone program is accurate only beside its largest row, which may be a wild outlier."""
        if any(term.atom.axes for term in self.terms):
            is_level = float(self.cost @ d) <= LEVEL or _never_rises(self.problem, x, self.in_x(d))
            # Cones that are badly scaled admit false directions, which show only well beyond x.
            far = x + FAR * max(1.0, np.abs(x / self.units).max()) * self.in_x(d)
            return is_level and _is_feasible(self.problem, far) and not self.has_net_cost(d)
        return self._recedes(self.in_x(d)) or self._recedes(self.in_x(self._polished(d)))

    def _polished(self, d: Array) -> Array:
        """The nearest direction in which the rows that d hardly moves do not move at all."""
        d = d[: len(self.units)] / np.abs(d[: len(self.units)]).max()
        used = np.abs(d) > RISING
        A = stacked([term.argument for term in self.terms]).A.plain[:, used] * self.units[used]
        sizes = abs(A).sum(axis=1)
        resting = np.abs(A @ d[used]) < RESTING * sizes
        R = A.tocsr()[resting].toarray() / sizes[resting, None]
        d[used] -= np.linalg.lstsq(R, R @ d[used], rcond=ROUNDED)[0]
        return d * (used & (np.abs(d) > LEVEL))

    def _recedes(self, d: Array) -> bool:
        """Whether to rounding the objective never rises along d, and yet something moves."""
        slope, size, moves = self.problem.c @ d, np.abs(self.problem.c) @ np.abs(d), False
        for term in self.terms:
            dz, terms = term.argument(d), term.argument.size(np.abs(d))
            is_cone = isinstance(term.atom, ConeAtom)
            if is_cone and (np.abs(term.atom.nearest(dz)) > ROUNDED * terms).any():
                return False
            slope, size = slope + term.atom.value(dz), size + term.atom.value(terms)
            moves |= bool((np.abs(dz) > LEVEL * terms).any())
        return bool(slope <= (ROUNDED if moves else -LEVEL) * size and d.any())

    def in_x(self, d: Array) -> Array:
        return d[: len(self.units)] * self.units

    def _least(self, rows: Any, kind: Any) -> Array | None:
        """The d of least cost with 1 − rows · d in a cone of this kind, if there is one."""
        A, count = sparse.vstack([self.A, rows], format="csr"), rows.shape[0]
        b = np.concatenate([np.zeros(self.A.shape[0]), np.ones(count)])
        nothing = sparse.csr_array((len(self.cost),) * 2)
        found = solve_cones(ConeProgram(nothing, self.cost, A, b, (*self.cones, Cone(kind, count))))
        if "Infeasible" in found.status:
            return None
        if not found.error < 1e-6:
            raise NotCertifiedError(UNDECIDED)
        return found.x


def _middle(cone: Cone) -> Array:
    """A point inside the dual cone, whose product with any other point of the cone is positive."""
    if cone.kind in ("zero", "nonnegative"):
        return np.full(cone.size, 1.0 * (cone.kind == "nonnegative"))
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
