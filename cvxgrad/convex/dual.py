"""The Fenchel dual of a decomposed problem, as a CVXPY problem that a person can read.

Each term has a variable, and each of the user's variables an equation. A multiplier that only
takes up the slack of one equation is left out, and its own constraints then bound that equation:
so x ≥ 0 gives an inequality, and an l1 penalty a box.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import eq, ge, le
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.adjoints import Formula, Summand, matching, total
from cvxgrad.convex.affine import stored
from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.linear import selection
from cvxgrad.convex.recognition import SYMMETRIC, VECTOR_ROWS
from cvxgrad.convex.terms import Decomposition, Part, Slot, Term
from cvxgrad.util.aliases import Array

# Of the objective's constants, this many are tried in a formula for its linear part.
MOST_CONSTANTS = 8


def dual_of(problem: Decomposition) -> cp.Problem:
    """The dual, with the value of the user's problem: it maximises if they minimise."""
    dual = Dual(problem)
    goal = cp.Maximize if problem.sign > 0 else cp.Minimize
    return cp.Problem(goal(dual.objective(problem.sign)), dual.constraints)


@dataclass(frozen=True, eq=False)
class Multiplier:
    """A term's variable u in the dual. The term's y is `factor` times u, entry by entry."""

    name: str
    part: Part
    term: Term

    @cached_property
    def u(self) -> cp.Variable:
        atom, shape = self.term.atom, self.term.b.shape
        shape = shape[1:] if isinstance(atom, VECTOR_ROWS) and shape[0] == 1 else shape
        letter = "W" if isinstance(atom, LogDet) else "Y" if len(shape) > 1 else "y"
        return cp.Variable(
            shape,
            name=f"{letter}_{self.name}",
            bounds=atom.bounds and list(atom.bounds),
            symmetric=isinstance(atom, SYMMETRIC),
        )

    @property
    def factor(self) -> Any:
        return self.term.atom.sign * (self.term.atom.spread if self.term.atom.smooth else 1.0)

    @property
    def weighted(self) -> Summand:
        """y, as a number times an expression."""
        if np.ndim(self.factor):
            return self.term.atom.sign, cp.multiply(self.term.atom.spread, self.u)
        return float(self.factor), self.u

    @cached_property
    def probes(self) -> tuple[list[Any], list[Array]]:
        """Two random values of y, and their Aᵀy."""
        ys = 1 + np.random.default_rng(0).random((2, *self.u.shape))
        ys = ys + ys.swapaxes(1, 2) if self.u.attributes["symmetric"] else ys
        return [cp.Constant(y) for y in ys], [self.term.pull(y) for y in ys]

    @cached_property
    def touched(self) -> Array:
        """A mask of the entries of x that the term holds."""
        return self.probes[1][0] != 0

    def formula(self, slot: Slot, matrices: list[Any]) -> tuple[float, Formula] | None:
        """Aᵀy on a variable, as a multiple of a simple formula in y."""
        results = np.array([_gradient(slot, pull) for pull in self.probes[1]])
        return matching(self.probes[0], results, matrices, _is_symmetric(slot))

    def domain(self, u: Any = None) -> list[cp.Constraint]:
        constraints = self.term.atom.domain(self.u if u is None else u)
        for k, constraint in enumerate(constraints):
            constraint.label = self.name + (f"_{k + 1}" if k else "")
        return constraints

    def value(self) -> list[Summand]:
        """bᵀy − f*(y)."""
        atom, (factor, y) = self.term.atom, self.weighted
        b, summands = self.term.b.reshape(y.shape), []
        if b.any():
            summands.append(
                (factor * b.flat[0], _summed(y)) if np.ptp(b) == 0 else (factor, inner(b, y))
            )
        if atom.smooth:
            factor, value = weighted_sum(atom.weight, atom.star(self.u))
            summands.append((-factor, value))
        return summands


class Dual:
    """The dual's pieces. The equation of the slot `kept` is not imposed: its side is `tilt`."""

    def __init__(self, problem: Decomposition, kept: Slot | None = None) -> None:
        self.problem, self.kept = problem, kept
        self.multipliers = [
            Multiplier(
                part.name + (f"_{n + 1}" if len(part.terms) > 1 else ""), part, problem.terms[k]
            )
            for part in problem.parts
            for n, k in enumerate(part.terms)
        ]
        self.slots = [slot for slot in problem.slots if slot is not kept]
        if problem.size > problem.free:
            self.slots.append(Slot("auxiliaries", np.arange(problem.free, problem.size), None))
        self.slacks = {slot: self._slacks(slot) for slot in self.slots}
        gone = {each for slacks in self.slacks.values() for each in slacks}
        self.remaining = [each for each in self.multipliers if each not in gone]

    def objective(self, sign: float) -> Any:
        summands = [each for multiplier in self.remaining for each in multiplier.value()]
        summands += [(1.0, cp.Constant(self.problem.d))] * bool(self.problem.d)
        return total([_signed(sign * factor, value) for factor, value in summands])

    @property
    def tilt(self) -> Any:
        assert self.kept is not None
        return total(
            self.pulls(self.kept, self.remaining) + self.cost(self.kept), self.kept.columns.shape
        )

    @property
    def constraints(self) -> list[cp.Constraint]:
        equations = [each for slot in self.slots for each in self._equations(slot)]
        return equations + [each for multiplier in self.remaining for each in multiplier.domain()]

    def pulls(self, slot: Slot, multipliers: list[Multiplier]) -> list[Summand]:
        """Aᵀy on a variable, in its shape, for each term that holds it."""
        return [_pull(each, slot) for each in multipliers if slot.read(each.touched).any()]

    def cost(self, slot: Slot) -> list[Summand]:
        """c on a variable, in terms of the objective's own constants if that is simple."""
        c = _gradient(slot, self.problem.c)
        if not c.any():
            return []
        constants = _arrays(self.problem.source.objective)[:MOST_CONSTANTS]
        for given in constants:
            others = [each for each in constants if each is not given]
            found = matching([given], c[None], others, _is_symmetric(slot))
            if found and (np.count_nonzero(c) > 1 or abs(found[0]) == 1):
                return [(found[0], found[1](given))]
        sign = -1.0 if (c <= 0).all() else 1.0
        return [(sign, cp.Constant(sign * c))]

    def _slacks(self, slot: Slot) -> list[Multiplier]:
        """The multipliers that enter nothing but this variable's equation, an entry at a time."""
        own = np.unique(slot.columns[slot.columns >= 0])
        candidates = [
            each
            for each in self.multipliers
            if not (each.term.atom.smooth or each.term.b.any() or each.term.A.blocks)
            and each.touched.sum() == each.touched[own].sum() > 0
            and np.diff(each.term.A.plain.indptr).max() == 1
        ]
        boxes = [each for each in candidates if each.term.atom.interval()]
        return boxes or [each for each in candidates if _as_itself(each, slot)][:1]

    def _equations(self, slot: Slot) -> Iterator[cp.Constraint]:
        slacks, left, cost = self.slacks[slot], self.pulls(slot, self.remaining), self.cost(slot)
        if slacks and not slacks[0].term.atom.interval():
            factor, formula = _as_itself(slacks[0], slot)
            rest = [(-k / factor / slacks[0].factor, e) for k, e in left + cost]
            yield from slacks[0].domain(formula(total(rest, slot.columns.shape)))
            return
        low, high = _bounds(slot, slacks, self.problem.size)
        if left and left[0][0] < 0:
            left, cost = ([(-k, e) for k, e in side] for side in (left, cost))
            low, high = -high, -low
        first = np.zeros(slot.columns.shape, dtype=bool)
        first.flat[np.unique(slot.columns, return_index=True)[1]] = True
        held, box = first & (slot.columns >= 0), (low == -high) & (high > 0)
        cases = {
            "": (low == high, low),
            "_box": (box, high),
            "_lower": (~box & (low < high), low),
            "_upper": (~box & (low < high), high),
        }
        for suffix, (mask, bounds) in cases.items():
            if (mask := mask & held & np.isfinite(bounds)).any():
                made = _relation(suffix, left, cost, bounds, mask)
                yield made.set_label(f"stationarity_{slot.name}{suffix}")


def _relation(
    kind: str, left: list[Summand], cost: list[Summand], bounds: Array, mask: Array
) -> Any:
    """How left + cost stands to its bounds, at the entries of the mask."""

    def at(summands: list[Summand]) -> Any:
        return _entries(total(summands, mask.shape), mask)

    bound: Any = bounds if mask.all() else bounds[mask]
    bound = float(bound.max()) if np.ptp(bound) == 0 else bound
    if kind == "_box":
        return cp.abs(at(left + cost)) <= bound
    right = at([(-k, e) for k, e in cost])
    compare = {"": eq, "_lower": ge, "_upper": le}[kind]
    return compare(at(left), right + bound if np.any(bound) else right)


def _entries(expression: Any, mask: Array) -> Any:
    """Its entries at the mask, in the plainest words."""
    if mask.all():
        return expression
    if np.array_equal(mask, np.eye(len(mask))):
        return cp.diag(expression)
    if np.array_equal(~mask, np.tri(len(mask))):
        return cp.vec(cp.upper_tri(expression), order="C")
    index = np.nonzero(mask)
    if mask.ndim == 1 and np.ptp(index[0]) + 1 == len(index[0]):
        return expression[int(index[0][0]) : int(index[0][-1]) + 1]
    return expression[index]


def inner(b: Array, y: Any) -> Any:
    return b @ y if b.ndim == 1 else _summed(cp.multiply(b, y))


def weighted_sum(weight: Any, values: Any) -> Summand:
    return (1.0, inner(weight, values)) if np.ndim(weight) else (float(weight), _summed(values))


def _summed(values: Any) -> Any:
    return cp.sum(values) if values.ndim else values


def _signed(factor: float, value: Any) -> Summand:
    return (-factor, value.args[0]) if type(value).__name__ == "NegExpression" else (factor, value)


def _is_symmetric(slot: Slot) -> bool:
    return slot.columns.ndim == 2 and np.array_equal(slot.columns, slot.columns.T)


def _copies(slot: Slot) -> Array:
    """For each entry, how many entries of the variable are the same entry of x."""
    _, inverse, counts = np.unique(slot.columns, return_inverse=True, return_counts=True)
    return counts[inverse].reshape(slot.columns.shape)


def _gradient(slot: Slot, pull: Array) -> Array:
    """A gradient in x as one in the variable, so that a symmetric one has no factors of 2."""
    return slot.read(pull) / _copies(slot)


def _arrays(source: Any) -> list[Any]:
    """The constant arrays in an expression or a constraint, with parameters at their values."""
    parameters = [cp.Constant(stored(each), each.name()) for each in source.parameters()]
    return [each for each in parameters + source.constants() if each.size > 1]


def _as_itself(multiplier: Multiplier, slot: Slot) -> Any:
    """How Aᵀy is a multiple of y or of its transpose, or None."""
    u, shape = multiplier.u, slot.columns.shape
    if u.shape not in (shape, shape[::-1]) or u.attributes["symmetric"] != _is_symmetric(slot):
        return None
    return multiplier.formula(slot, [])


def _pull(multiplier: Multiplier, slot: Slot) -> Summand:
    (factor, y), A = multiplier.weighted, multiplier.term.A
    if found := multiplier.formula(slot, _arrays(multiplier.part.source)[:MOST_CONSTANTS]):
        return factor * found[0], found[1](y)
    M = selection(slot.columns, A.shape[1], 1 / _copies(slot)).plain @ A.tocsr().T
    flat = sparse.csr_array(M) @ (y if y.ndim == 1 else cp.vec(y, order="C"))
    shape = slot.columns.shape
    return factor, flat if len(shape) == 1 else cp.reshape(flat, shape, order="C")


def _bounds(slot: Slot, slacks: list[Multiplier], size: int) -> tuple[Array, Array]:
    """The range in which the slacks let the rest of a variable's equation lie."""
    low, high = np.zeros((2, size))
    for slack in slacks:
        A = slack.term.A.plain.tocoo()
        ends = [
            -A.data * np.broadcast_to(end, slack.term.b.shape).ravel()[A.row]
            for end in slack.term.atom.interval() or ()
        ]
        low += np.bincount(A.col, np.minimum(*ends), size)
        high += np.bincount(A.col, np.maximum(*ends), size)
    return _gradient(slot, low), _gradient(slot, high)
