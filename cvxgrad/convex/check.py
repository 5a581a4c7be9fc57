"""The certificate of any decomposed problem, in numpy.

Multipliers y that satisfy c + Σ Aᵀy = 0 bound the optimum, and the gap is then a sum over the
terms of f(z) + f*(y) − yᵀz. Each of these is at least 0, by the inequality of Fenchel and Young.
"""

import math
from collections.abc import Sequence

import numpy as np

from cvxgrad.certificate import Certificate, Condition, Rule
from cvxgrad.convex.balance import Balance, balance
from cvxgrad.convex.terms import Answer, Decomposition, Part
from cvxgrad.util.aliases import Array

FEASIBILITY = Rule(
    "feasibility", "each constraint holds, as written", r"\text{each constraint holds, as written}"
)
STATIONARITY = Rule(
    "stationarity", "∇ Lagrangian = 0 at the multipliers", r"\nabla \mathcal{L} = 0"
)
TERM_GAP = "f(z) + f*(y) − yᵀz = 0"
SLACKNESS = "multiplier · slack = 0"

# A certificate lists this many of the terms' gaps, the largest first.
MOST_TERMS = 20


def check(problem: Decomposition, answer: Answer, tol: float) -> Certificate:
    """Judge a solver's answer."""
    return judge(problem, answer.x, corrected(problem, answer), tol)


def corrected(problem: Decomposition, answer: Answer) -> Balance:
    """The answer's multipliers, moved onto the dual's equality."""
    size = _size(problem, answer.x, part_values(problem, answer.x))
    return balance(problem.terms, problem.c, answer.x, answer.multipliers, size or 1.0)


@np.errstate(all="ignore")
def judge(problem: Decomposition, x: Array, balanced: Balance, tol: float) -> Certificate:
    """Judge any x against the bound that some balanced multipliers prove."""
    ys, values = balanced.multipliers, part_values(problem, x)
    primal = float(problem.c @ x + problem.d + values.sum())
    dual, gaps = split_gap(problem, x, ys, values)
    charges = np.abs(balanced.residual * x)
    dual -= charges.sum()
    if not balanced.holds or math.isnan(dual):
        dual = -math.inf

    scale = _scale(problem, x, values, primal, dual)
    rows = [_gap(part, abs(gap) / scale) for part, gap in zip(problem.parts, gaps, strict=True)]
    rows.sort(key=lambda row: -row.residual)
    unbalanced = np.where(balanced.shares <= balanced.allowed, charges / scale, np.inf)
    conditions = (
        feasibility(problem, x, _units(problem, x, scale / balanced.sizes)),
        STATIONARITY.at_worst(unbalanced, problem.describe),
        *rows[:MOST_TERMS],
    )
    claim = f"this is the {'minimum' if problem.sign > 0 else 'maximum'}"
    return Certificate(conditions, problem.sign * primal, problem.sign * float(dual), tol, claim)


@np.errstate(all="ignore")
def split_gap(
    problem: Decomposition, x: Array, ys: Sequence[Array], values: Array
) -> tuple[float, Array]:
    """The dual objective at the multipliers, and each part's share of the gap from x."""
    pairs = list(zip(problem.terms, ys, strict=True))
    conjugates = np.array([term.atom.conjugate(y) for term, y in pairs])
    dual = problem.d + sum(np.vdot(term.b, y) for term, y in pairs) - conjugates.sum()
    shares = conjugates - [np.vdot(y, term.argument(x)) for term, y in pairs]
    return float(dual), values + [shares[part.terms].sum() for part in problem.parts]


def feasibility(problem: Decomposition, x: Array, units: Array) -> Condition:
    """The worst of the user's constraints, each relative to the size of its own terms."""
    parts = problem.parts
    violations = np.array([part.violation(x, units) if part.violation else 0.0 for part in parts])
    return FEASIBILITY.at_worst(violations, lambda k: parts[k].name)


def _gap(part: Part, residual: float) -> Condition:
    rule = Rule(f"gap of {part.name}", SLACKNESS if part.is_constraint else TERM_GAP, "")
    return rule.measured(residual, part.name)


@np.errstate(all="ignore")
def part_values(problem: Decomposition, x: Array) -> Array:
    """What each part adds to cᵀx + d."""

    def value(part: Part) -> float:
        if part.is_constraint or part.excess:
            return part.excess(x) if part.excess else 0.0
        terms = [problem.terms[k] for k in part.terms]
        return sum(term.atom.value(term.atom.clipped(term.argument(x))) for term in terms)

    return np.array([value(part) for part in problem.parts], dtype=float)


def _size(problem: Decomposition, x: Array, values: Sequence[float] | Array) -> float:
    """The sum of the sizes of the objective's finite terms, without its constant."""
    sizes = np.abs(np.concatenate([problem.c * x, values]))
    return float(sizes[np.isfinite(sizes)].sum())


def _scale(problem: Decomposition, x: Array, values: Array, primal: float, dual: float) -> float:
    """What gaps are relative to: max(1, |primal|), unless the whole objective is smaller.

    At an optimum of 0 the terms may all vanish, so their size is also taken at other points.
    """
    size = _size(problem, x, values)
    natural = size
    if size < 1 and not (dual - problem.d) * np.sign(primal - problem.d) > size / 1000:
        for level in (0.0, 1.0):
            other = np.where(np.arange(len(x)) < problem.free, level, 0.0)
            if found := _size(problem, other, part_values(problem, other)):
                natural = max(size, found)
                break
    return max(min(abs(primal), size), min(natural, 1.0)) or 1.0


def _units(problem: Decomposition, x: Array, felt: Array) -> Array:
    """Each entry's own size, or if that is near 0, the change in it that the objective feels."""
    largest = np.ones(len(x))
    for slot in problem.slots:
        own = slot.columns[slot.columns >= 0]
        largest[own] = np.abs(x[own]).max(initial=1.0)
    return np.maximum(np.abs(x), np.fmin(felt, largest))
