"""A user's constraints and penalties as terms, and their part in a family's certificate.

They make a convex function r of the family's parameters θ: the least over the user's variables t of
cᵀ(θ, t) + d + Σ f(A(θ, t) + b). Multipliers y at which c + Σ Aᵀy vanishes on t prove for every θ

    r(θ) ≥ tiltᵀθ − offset,     tilt = c + Σ Aᵀy on θ,     offset = Σ [f*(y) − bᵀy] − d.

So max F − r ≤ offset + max (F(θ) − tiltᵀθ): to a family's dual, r is a linear tilt and a constant.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.certificate import Certificate, Condition, Rule
from cvxgrad.convex.balance import balance
from cvxgrad.convex.check import feasibility, part_values, split_gap
from cvxgrad.convex.terms import Answer, Decomposition
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

HOLDS = Rule("user feasibility", "each constraint holds, as written", r"\text{as written}")
TIGHT = Rule("user slackness", "f(z) + f*(y) − yᵀz = 0", r"f(z) + f^*(y) - y^\top z = 0")
RULES = (HOLDS, TIGHT)


@dataclass(frozen=True, eq=False)
class OwnTerms:
    """`problem` minimises the penalty under the constraints. Its first variable is θ."""

    problem: Decomposition

    @classmethod
    def of(cls, problem: Decomposition, taken: Sequence[str]) -> "OwnTerms":
        """Raises InputError if a user's variable has one of the names that are `taken`."""
        names = [*taken, *(slot.variable.name() for slot in problem.slots[1:])]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(
                f"Two variables or parameters are called {repeated[0]!r}. Rename yours."
            )
        return cls(problem)

    @cached_property
    def sizes(self) -> Array:
        """The usual size of each entry of x."""
        assert self.problem.units is not None
        return np.concatenate(
            [self.problem.units(), np.ones(self.problem.size - self.problem.free)]
        )

    @property
    def count(self) -> int:
        """The length of θ."""
        return int(self.problem.slots[0].columns.max()) + 1

    @np.errstate(all="ignore")
    def balanced(self, answer: Answer) -> Answer | None:
        """The answer with multipliers that prove a bound on r, or None if it has none."""
        problem = self.problem
        if problem.size == self.count:
            pairs = zip(problem.terms, answer.multipliers, strict=True)
            return replace(answer, multipliers=tuple(term.atom.nearest(y) for term, y in pairs))
        exact = balance(problem.terms, problem.c, answer.x, answer.multipliers, 1.0, self.count)
        return replace(answer, multipliers=exact.multipliers) if exact.holds else None

    def tilt(self, answer: Answer) -> Array:
        pairs = zip(self.problem.terms, answer.multipliers, strict=True)
        return sum((term.pull(y) for term, y in pairs), self.problem.c)[: self.count]

    def offset(self, answer: Answer) -> float:
        values = np.zeros(len(self.problem.parts))
        return -split_gap(self.problem, answer.x, answer.multipliers, values)[0]

    def feasibility(self, x: Array) -> Condition:
        return feasibility(self.problem, x, np.maximum(np.abs(x), self.sizes))

    @np.errstate(all="ignore")
    def added_to(self, tilted: Certificate, answer: Answer) -> Certificate:
        """The whole certificate, from that of F(θ) − tiltᵀθ and a `balanced` answer."""
        problem, x = self.problem, answer.x
        values = part_values(problem, x)
        bound, gaps = split_gap(problem, x, answer.multipliers, values)
        cost = problem.c @ x + problem.d + values.sum()
        primal = float(tilted.primal + self.tilt(answer) @ x[: self.count] - cost)
        worst = self.feasibility(x)
        conditions = (
            HOLDS.measured(worst.residual, worst.where),
            TIGHT.at_worst(np.abs(gaps) / max(1.0, abs(primal)), lambda k: problem.parts[k].name),
        )
        dual = float(tilted.dual - bound)
        return replace(tilted, conditions=tilted.conditions + conditions, primal=primal, dual=dual)

    def multipliers(self, answer: Answer) -> dict[str, Any]:
        """The constraints' multipliers, by label and in CVXPY's convention."""
        implied = {f"{slot.name}_domain" for slot in self.problem.slots if _unnamed(slot.name)}
        found = self.problem.labelled(answer.multipliers)
        return {name: y for name, y in found.items() if name not in implied}

    def variables(self, answer: Answer) -> dict[str, Any]:
        """The values of the user's own variables, by name."""
        named = [slot for slot in self.problem.slots[1:] if not _unnamed(slot.name)]
        return {slot.variable.name(): slot.read(answer.x) for slot in named}


def _unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"var\d+", name))
