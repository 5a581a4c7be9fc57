"""A user's constraints and penalties as a conic form, which a family's solver and check take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.certificate import Condition
from cvxgrad.convex.conic.form import ConicForm, Witness
from cvxgrad.convex.decomposition import decompose
from cvxgrad.convex.dual import Dual
from cvxgrad.convex.forms import Conic, conic
from cvxgrad.convex.own_terms import OwnTerms
from cvxgrad.convex.terms import Answer
from cvxgrad.util.aliases import Array


def stated_form(theta: cp.Variable, problem: cp.Problem, taken: Sequence[str]) -> ConicForm:
    """The form over θ, whose entries have about size 1. `taken` are the parameters' names."""
    own = OwnTerms.of(decompose(problem, {theta.id: 1.0}, first=[theta]), taken)
    whole = conic(own.problem.terms, own.problem.c, own.sizes)
    form = whole.form
    sizes = np.concatenate([own.sizes, np.ones(form.auxiliary_count)])
    D = sparse.diags_array(sizes)
    return ConicForm(
        size=theta.size,
        A=sparse.csr_array(form.A @ D),
        b=form.b,
        cones=form.cones,
        c=None if form.c is None else form.c * sizes,
        P=None if form.P is None else sparse.csr_array(D @ form.P @ D),
        d=form.d + own.problem.d,
        stated=_Stated(own, whole, sizes),
    )


@dataclass(frozen=True, eq=False)
class _Stated:
    """The form's (θ, t), times `sizes`, is the terms' x and then the atoms' auxiliaries."""

    own: OwnTerms
    whole: Conic
    sizes: Array

    def _answer(self, witness: Witness, theta: Array | None = None) -> Answer:
        theta = witness.anchor[: self.own.count] if theta is None else theta
        x = (self.sizes * np.concatenate([theta, witness.auxiliaries]))[: self.own.problem.size]
        return Answer(
            x, self.whole.multipliers(replace(witness, anchor=self.sizes * witness.anchor))
        )

    def judged(self, theta: Array, witness: Witness) -> tuple[Condition, float]:
        own, answer = self.own, self._answer(witness, theta)
        if own.problem.size == own.count:  # The form's own cones then say all.
            return own.feasibility(answer.x), 0.0
        if (exact := own.balanced(answer)) is None:
            return own.feasibility(answer.x), np.inf
        lost = (own.tilt(answer) - own.tilt(exact)) @ theta + own.offset(exact) - own.offset(answer)
        return own.feasibility(answer.x), lost

    def multipliers(self, witness: Witness) -> dict[str, Any]:
        return self.own.multipliers(self._answer(witness))

    def variables(self, witness: Witness) -> dict[str, Any]:
        return self.own.variables(self._answer(witness))

    def dual(self) -> tuple[Any, Any, list[Any]]:
        dual = Dual(self.own.problem, kept=self.own.problem.slots[0])
        return dual.tilt, dual.objective(-1.0), dual.constraints
