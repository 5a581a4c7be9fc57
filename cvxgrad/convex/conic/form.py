"""A convex function of the parameters θ as conic data, which is how a Newton step takes it.

With z = (θ, t), where t are auxiliary variables, the function is

    r(θ) = min over t of   ½ zᵀPz + cᵀz + d   subject to   b − Az ∈ K,

and is infinite where no t will do: so it holds constraints and penalties alike. Multipliers y in
the dual cone, and a point a at which Pa + c + Aᵀy vanishes on t, prove that for every θ

    r(θ) ≥ tiltᵀθ − offset,     tilt = (Pa + c + Aᵀy) on θ,     offset = bᵀy + ½ aᵀPa − d.

So max f − r ≤ offset + max (f(θ) − tiltᵀθ): to a family's dual, r is a linear tilt and a constant.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.convex.conic.cones import Cone, blocks
from cvxgrad.util.aliases import Array

if TYPE_CHECKING:
    from cvxgrad.convex.terms import Decomposition


@dataclass(frozen=True)
class Witness:
    """What proves a form's part of an answer: t, y and a of the module's docstring."""

    auxiliaries: Array
    multipliers: Array
    anchor: Array


@dataclass(frozen=True, eq=False)
class ConicForm:
    """The data of r. `A` and `P` are dense or scipy sparse; None stands for zeros.

    Attributes:
        size: the length of θ.
        lift: optionally θ → a t that is feasible if any is, which lets Newton's method try the
            plain step first. Only for a form without costs.
        read: for a form made of terms, a witness → each term's multiplier.
        stated: the user's statements, if that is what the form holds.
    """

    size: int
    A: Any
    b: Array
    cones: tuple[Cone, ...]
    c: Array | None = None
    P: Any = None
    d: float = 0.0
    lift: Callable[[Array], Array] | None = None
    read: Callable[[Witness], tuple[Array, ...]] | None = None
    stated: "Decomposition | None" = None

    @property
    def auxiliary_count(self) -> int:
        return self.A.shape[1] - self.size

    @property
    def has_cost(self) -> bool:
        return self.c is not None or self.P is not None

    def blocks(self) -> Iterator[tuple[Cone, slice]]:
        """Each cone with its rows."""
        return blocks(self.cones)

    def slack(self, theta: Array, auxiliaries: Array) -> Array:
        return self.b - self.A @ np.concatenate([theta, auxiliaries])

    def idle_witness(self, theta: Array) -> Witness | None:
        """The witness with no multipliers, if θ is plainly feasible and costs nothing."""
        if self.has_cost or (self.auxiliary_count and self.lift is None):
            return None
        t = np.empty(0) if self.lift is None else self.lift(theta)
        s = self.slack(theta, t)
        if any(cone.violation(s[rows]) for cone, rows in self.blocks()):
            return None
        return Witness(t, np.zeros(len(self.b)), np.concatenate([theta, t]))

    def cost_gradient(self, z: Array) -> Array:
        linear = np.zeros(len(z)) if self.c is None else self.c
        return linear if self.P is None else linear + self.P @ z

    def cost(self, z: Array) -> float:
        return self._curved(z) + (0.0 if self.c is None else float(self.c @ z)) + self.d

    def tilt(self, witness: Witness) -> Array:
        """At the optimum, the gradient of the rest of the objective equals this."""
        return self._pull(witness)[: self.size]

    def offset(self, witness: Witness) -> float:
        """What to add to the dual objective."""
        return float(self.b @ witness.multipliers) + self._curved(witness.anchor) - self.d

    def residuals(self, theta: Array, witness: Witness) -> tuple[float, float]:
        """How far the multipliers are from being feasible for the dual, and from yᵀs = 0.

        The cones must be their own duals, or the zero cone.
        """
        s, y = self.slack(theta, witness.auxiliaries), witness.multipliers
        outside = [cone.violation(y[rows]) for cone, rows in self.blocks() if cone.kind != "zero"]
        imbalance = np.abs(self._pull(witness)[self.size :])
        return float(np.max([0.0, *outside, *imbalance])), abs(float(y @ s))

    def _curved(self, z: Array) -> float:
        return 0.0 if self.P is None else float(z @ (self.P @ z)) / 2

    def _pull(self, witness: Witness) -> Array:
        return self.cost_gradient(witness.anchor) + self.A.T @ witness.multipliers


def between(left: Array, M: Any, right: Array) -> Any:
    """diag(left) M diag(right), dense or sparse as M is."""
    if isinstance(M, np.ndarray):
        return M * right * left[:, None]
    M = M.tocsc(copy=True)
    M.data *= left[M.indices] * np.repeat(right, np.diff(M.indptr))
    return M


def degrees_of_freedom(
    theta: Array,
    forms: Sequence[ConicForm],
    witnesses: Sequence[Witness],
    held: Array | None = None,
) -> int:
    """In how many directions θ can move while every binding constraint stays binding.

    `held` masks coordinates that the family itself holds at a bound.
    """
    free = np.ones(len(theta), dtype=bool) if held is None else ~held
    binding = [
        (form, witness)
        for form, witness in zip(forms, witnesses, strict=True)
        if witness.multipliers.any() or any(cone.kind == "zero" for cone in form.cones)
    ]
    if not binding:
        return int(free.sum())
    from cvxgrad.convex.conic.normals import RANK_TOLERANCE, normals

    each = [
        normals(form.A, form.cones, form.size, form.slack(theta, w.auxiliaries), w.multipliers)
        for form, w in binding
    ]
    values = np.linalg.svd(np.vstack(each)[:, free], compute_uv=False)
    return int(free.sum() - (values > RANK_TOLERANCE).sum())
