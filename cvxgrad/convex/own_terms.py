"""A user's constraints and penalties as terms, and their part in any family's certificate.

They make a convex function r of the family's parameters θ: the least over the user's variables t of
cᵀ(θ, t) + d + Σ f(A(θ, t) + b). Multipliers y at which c + Σ Aᵀy vanishes on t prove for every θ

    r(θ) ≥ tiltᵀθ − offset,     tilt = c + Σ Aᵀy on θ,     offset = Σ [f*(y) − bᵀy] − d.

So max F − r ≤ offset + max (F(θ) − tiltᵀθ): to a family's dual, r is a linear tilt and a constant.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.certificate import Certificate, Rule
from cvxgrad.convex.balance import balance
from cvxgrad.convex.check import feasibility, part_values, split_gap
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.terms import Answer, Decomposition
from cvxgrad.util.aliases import Array

HOLDS = Rule("user feasibility", "each constraint holds, as written", r"\text{as written}")
TIGHT = Rule("user slackness", "f(z) + f*(y) − yᵀz = 0", r"f(z) + f^*(y) - y^\top z = 0")
RULES = (HOLDS, TIGHT)

NOTE = (
    "Your constraints and penalties are covered. Each is a term f(z) with a multiplier y, and "
    "enters the duality gap. A constraint's residual is relative to the size of its own terms."
)


@dataclass(frozen=True, eq=False)
class OwnTerms:
    """r at θ. `problem` minimises the penalty under the constraints, and its x starts with θ.

    `found` proposes the rest of x, and the multipliers.
    """

    problem: Decomposition
    theta: Array
    found: Answer

    @classmethod
    def at(
        cls, theta: Array, forms: Sequence[ConicForm], witnesses: Sequence[Witness]
    ) -> "OwnTerms":
        """From a Newton step's witnesses. If no form holds a user's statements, r is 0."""
        for form, witness in zip(forms, witnesses, strict=True):
            if (problem := form.stated) and form.read:
                x = np.concatenate([theta, witness.auxiliaries])[: problem.size] * sizes(problem)
                return cls(problem, theta, Answer(x, form.read(witness)))
        nothing = Decomposition(np.zeros(len(theta)), 0.0, (), (), (), len(theta), 1.0)
        return cls(nothing, theta, Answer(theta, ()))

    @cached_property
    def x(self) -> Array:
        return np.concatenate([self.theta, self.found.x[len(self.theta) :]])

    @cached_property
    def _balanced(self) -> tuple[tuple[Array, ...], bool]:
        """Multipliers in the conjugates' domains, and whether c + Σ Aᵀy vanishes on t."""
        problem, ys = self.problem, self.found.multipliers
        if problem.size > len(self.theta):
            exact = balance(problem.terms, problem.c, self.x, ys, 1.0, len(self.theta))
            return exact.multipliers, exact.holds
        with np.errstate(all="ignore"):
            return tuple(t.atom.nearest(y) for t, y in zip(problem.terms, ys, strict=True)), True

    @property
    def answer(self) -> Answer:
        """The x and the multipliers that the bound rests on."""
        return Answer(self.x, self._balanced[0])

    @cached_property
    def tilt(self) -> Array:
        pairs = zip(self.problem.terms, self.answer.multipliers, strict=True)
        return sum((term.pull(y) for term, y in pairs), self.problem.c)[: len(self.theta)]

    @property
    def cost(self) -> float:
        """The penalty at θ, to be taken off the primal objective."""
        problem = self.problem
        return float(problem.c @ self.x + problem.d + part_values(problem, self.x).sum())

    @np.errstate(all="ignore")
    def added_to(self, own: Certificate, scale: float = 1.0) -> Certificate:
        """The certificate of F − r, from one of F whose dual allows for `tilt`.

        Each term's gap is relative to `scale`.
        """
        problem, x, (ys, is_balanced) = self.problem, self.x, self._balanced
        if not problem.slots:
            return own
        bound, gaps = split_gap(problem, x, ys, part_values(problem, x))
        worst = feasibility(problem, x, np.maximum(np.abs(x), sizes(problem)))
        conditions = (
            HOLDS.measured(worst.residual, worst.where),
            TIGHT.at_worst(np.abs(gaps) / scale, lambda k: problem.parts[k].name),
        )
        return replace(
            own,
            conditions=own.conditions + conditions,
            primal=own.primal - self.cost,
            dual=own.dual - bound if is_balanced and not math.isnan(bound) else math.inf,
            notes=(NOTE, *own.notes),
        )

    @property
    def labelled(self) -> dict[str, Any]:
        """The constraints' multipliers, by label and in CVXPY's convention."""
        implied = {f"{slot.name}_domain" for slot in self.problem.slots if _unnamed(slot.name)}
        found = self.problem.labelled(self.answer.multipliers)
        return {name: y for name, y in found.items() if name not in implied}

    @property
    def variables(self) -> dict[str, Any]:
        """The values of the user's own variables, by name."""
        named = [slot for slot in self.problem.slots[1:] if not _unnamed(slot.name)]
        return {slot.variable.name(): slot.read(self.x) for slot in named}


def sizes(problem: Decomposition) -> Array:
    """The usual size of each entry of x. It is 1 for θ and for the auxiliaries."""
    assert problem.units is not None
    return np.concatenate([problem.units(), np.ones(problem.size - problem.free)])


def _unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"var\d+", name))
