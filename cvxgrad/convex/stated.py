"""A user's constraints and penalties as a conic form, which a family's solver and check take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.certificate import Condition
from cvxgrad.convex.balance import balance
from cvxgrad.convex.check import feasibility
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.decomposition import decompose
from cvxgrad.convex.dual import Dual
from cvxgrad.convex.forms import Conic, conic
from cvxgrad.convex.terms import Decomposition
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array


def stated_form(
    theta: cp.Variable, constraints: list[cp.Constraint], penalty: Any, taken: Sequence[str]
) -> ConicForm:
    """The form over θ, whose entries have about size 1. `taken` are the parameters' names."""
    problem = cp.Problem(cp.Minimize(penalty), constraints)
    terms = decompose(problem, {theta.id: 1.0}, first=[theta])
    names = [*taken, *(slot.variable.name() for slot in terms.slots[1:])]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two variables or parameters are called {repeated[0]!r}. Rename yours.")
    assert terms.units is not None
    sizes = np.concatenate([terms.units(), np.ones(terms.size - terms.free)])
    whole = conic(terms.terms, terms.c, sizes)
    form = whole.form
    sizes = np.concatenate([sizes, np.ones(form.auxiliary_count)])
    D = sparse.diags_array(sizes)
    return ConicForm(
        size=theta.size,
        A=sparse.csr_array(form.A @ D),
        b=form.b,
        cones=form.cones,
        c=None if form.c is None else form.c * sizes,
        P=None if form.P is None else sparse.csr_array(D @ form.P @ D),
        d=form.d + terms.d,
        stated=_Stated(terms, whole, sizes, theta.size),
    )


@dataclass(frozen=True, eq=False)
class _Stated:
    """The form's (θ, t), times `sizes`, is the x of `problem` and then the atoms' auxiliaries."""

    problem: Decomposition
    whole: Conic
    sizes: Array
    count: int

    def _x(self, theta: Array, witness: Witness) -> Array:
        return (self.sizes * np.concatenate([theta, witness.auxiliaries]))[: self.problem.size]

    def _ys(self, witness: Witness) -> tuple[Array, ...]:
        return self.whole.multipliers(replace(witness, anchor=self.sizes * witness.anchor))

    def feasibility(self, theta: Array, witness: Witness) -> Condition:
        x = self._x(theta, witness)
        return feasibility(self.problem, x, np.maximum(np.abs(x), self.sizes[: len(x)]))

    @np.errstate(all="ignore")
    def imbalance(self, theta: Array, witness: Witness) -> float:
        problem, ys, x = self.problem, self._ys(witness), self._x(theta, witness)
        if problem.size == self.count:
            return 0.0
        exact = balance(problem.terms, problem.c, x, ys, 1.0, start=self.count)
        if not exact.holds:
            return np.inf

        def bound(ys: Sequence[Array]) -> float:
            at = np.where(np.arange(len(x)) < self.count, x, 0.0)
            pairs = zip(problem.terms, ys, strict=True)
            return sum(np.vdot(y, t.argument(at)) - t.atom.conjugate(y) for t, y in pairs)

        return bound(ys) - bound(exact.multipliers)

    def multipliers(self, witness: Witness) -> dict[str, Any]:
        implied = {f"{slot.name}_domain" for slot in self.problem.slots if _unnamed(slot.name)}
        found = self.problem.labelled(self._ys(witness))
        return {name: y for name, y in found.items() if name not in implied}

    def variables(self, witness: Witness) -> dict[str, Any]:
        x = self._x(np.zeros(self.count), witness)
        return {
            s.variable.name(): s.read(x) for s in self.problem.slots[1:] if not _unnamed(s.name)
        }

    def dual(self) -> tuple[Any, Any, list[Any]]:
        dual = Dual(self.problem, kept=self.problem.slots[0])
        return dual.tilt, dual.objective(-1.0), dual.constraints


def _unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"var\d+", name))
