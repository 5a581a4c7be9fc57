"""Any convex problem as a sum of terms, each an atom of an affine map of one vector x.

    primal   minimise   cᵀx + d + Σₖ fₖ(Aₖx + bₖ)
    dual     maximise   d + Σₖ [bₖᵀyₖ − fₖ*(yₖ)]   subject to   c + Σₖ Aₖᵀyₖ = 0

f* is the conjugate, and at the optimum yₖ is a subgradient of fₖ at zₖ = Aₖx + bₖ. A constraint is
a term whose atom is 0 on a cone and infinite elsewhere. A problem that maximises is negated.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.linear import Affine, Linear
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class Slot:
    """A user's variable. `columns`, in its shape, gives each entry's place in x, or −1 for 0."""

    name: str
    columns: Array
    variable: Any

    def read(self, x: Array) -> Array:
        return np.where(self.columns < 0, 0.0, x[self.columns])


@dataclass(frozen=True, eq=False)
class Term:
    """atom(z) at z = argument(x) = Ax + b. z and its multiplier y have the shape of b.

    `written` is z as a CVXPY expression of the user's variables, if it is one.
    """

    atom: Atom
    argument: Affine
    written: Any = None

    @property
    def A(self) -> Linear:
        return self.argument.A

    @property
    def b(self) -> Array:
        return self.argument.b

    def pull(self, y: Array) -> Array:
        """Aᵀy."""
        return self.A.adjoint(np.ravel(y))


@dataclass(frozen=True, eq=False)
class Part:
    """One summand of the objective, or one constraint, as the user wrote it.

    Attributes:
        name: its label, or else a name made from its atom or its position.
        source: the CVXPY atom or constraint.
        terms: the positions of its terms. Only CVXPY's cone form has several.
        violation: (x, units) → how far the constraint, or the atom's domain, is from holding,
            relative to the size of its own terms. `units` are the usual sizes of x's entries.
        excess: for a cone form in the objective, x → the user's expression less the cone form's
            share of cᵀx + d. It stands in for the terms' values, so auxiliaries need not be right.
        multiplier: its terms' y → a constraint's multiplier, in CVXPY's convention.
    """

    name: str
    source: Any
    terms: range
    is_constraint: bool
    violation: Callable[[Array, Array], float] | None = None
    excess: Callable[[Array], float] | None = None
    multiplier: Callable[[Sequence[Array]], Any] | None = None


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The primal above. x holds the `free` entries of the slots, and then the auxiliaries.

    The objective of the CVXPY problem `source` is `sign` times this one: −1 if it maximises.
    `units()` gives the sizes of the free entries that the cone forms were scaled for.
    """

    c: Array
    d: float
    terms: tuple[Term, ...]
    parts: tuple[Part, ...]
    slots: tuple[Slot, ...]
    free: int
    sign: float
    source: Any = None
    units: Callable[[], Array] | None = None

    @property
    def size(self) -> int:
        return len(self.c)

    def unpack(self, x: Array) -> dict[str, Array]:
        """The variables' values, by name."""
        return {slot.name: slot.read(x) for slot in self.slots}

    def pack(self, values: Mapping[str, Any]) -> Array:
        """The x with these values of the variables, and auxiliaries of 0."""
        x = np.zeros(self.size)
        for slot in self.slots:
            held = slot.columns >= 0
            x[slot.columns[held]] = np.broadcast_to(values[slot.name], held.shape)[held]
        return x

    def describe(self, column: int) -> str:
        """The entry of x at `column`, in the user's terms."""
        for slot in self.slots:
            for index in np.argwhere(slot.columns == column):
                return slot.name + (str(index.tolist()) if len(index) else "")
        return "an auxiliary variable"

    def labelled(self, multipliers: Sequence[Array]) -> dict[str, Any]:
        """The constraints' multipliers by name, as CVXPY would give them."""
        return {
            part.name: part.multiplier([multipliers[k] for k in part.terms])
            for part in self.parts
            if part.multiplier
        }


@dataclass(frozen=True, eq=False)
class Answer:
    """What a solver returns and the check judges: x, and a multiplier y for each term.

    The check moves the multipliers onto the dual's equality, so they need only be near it.
    """

    x: Array
    multipliers: tuple[Array, ...]
    solver: str = ""
    iterations: int = 0
    values: tuple[float, ...] = ()
