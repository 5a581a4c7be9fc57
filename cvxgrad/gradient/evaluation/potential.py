"""A sum of terms on named columns, with all its weights in one flat vector θ."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation.basis import Atoms, Basis
from cvxgrad.gradient.evaluation.slots import Slot, place
from cvxgrad.gradient.terms.base import Term, evaluate
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

# A block's arrays hold about this many numbers each, so that they stay in the processor's cache.
# The limits keep numpy's overhead small beside its work.
BLOCK_NUMBERS = 2**16
BLOCK_ROWS = (1024, 8192)

# Far below the margin by which a potential is kept convex.
PARTITION_TOLERANCE = 1e-10

# The curvature is a dense matrix over the weights. This allows a Quadratic on 76 columns.
MAX_WEIGHTS = 3000


class Potential:
    """ψ(x) = ψ₀(x) + Σₐ θₐ ψₐ(x), where ψ₀ is the sum of the terms that are held.

    Of the columns `names`, those that multiply a term are `covariates`, and the m others are the
    `variables` of the density. A block is an array (len(names), n) of standardised rows.
    """

    def __init__(self, terms: Sequence[Term], names: Sequence[Name]) -> None:
        self.terms, self.names = tuple(terms), tuple(names)
        factors = {term.covariate for term in terms} - {None}
        if missing := factors - set(names):
            raise InputError(f"The data have no column {missing.pop()!r} to use as a covariate.")
        self.covariates = tuple(name for name in names if name in factors)
        self.variables = tuple(name for name in names if name not in factors)
        self.variable_rows = [j for j, name in enumerate(names) if name not in factors]
        self.covariate_rows = [j for j, name in enumerate(names) if name in factors]
        self.m = len(self.variables)

        self.slots = place([t for t in terms if t.held is None], self.variables, self.covariates)
        self.held = place([t for t in terms if t.held is not None], self.variables, self.covariates)
        self.size = sum(slot.size for slot in self.slots)
        if (count := sum(slot.size for slot in self.slots + self.held)) > MAX_WEIGHTS:
            raise InputError(
                f"The potential has {count} weights on {self.m} columns, and the limit is "
                f"{MAX_WEIGHTS}. Put its terms on blocks of columns with .on(...)."
            )
        self.held_theta = _joined([slot.pack(np.asarray(slot.term.held)) for slot in self.held])
        self.atoms = Atoms(self.slots, self.m)
        self.held_atoms = Atoms(self.held, self.m) if self.held else None
        labels = [slot.name for slot in self.slots]
        if repeated := [label for label, count in Counter(labels).items() if count > 1]:
            raise InputError(f"Two terms are named {repeated[0]!r}. Give one of them a name=.")

    def adapted(self, block: Array) -> "Potential":
        """This potential after each term has taken what it needs from a sample of the rows."""
        x, free, held = self.split(block)[0], iter(self.slots), iter(self.held)
        slots = (next(free if term.held is None else held) for term in self.terms)
        terms = tuple(t.adapt(x[slot.columns]) for t, slot in zip(self.terms, slots, strict=True))
        return self if terms == self.terms else Potential(terms, self.names)

    @property
    def block_rows(self) -> int:
        """How many rows to work on at once."""
        dense = self.atoms.count - self.atoms.ridge.stop
        width = self.atoms.count + (1 + dense) * self.m**2
        return min(max(BLOCK_NUMBERS // width, BLOCK_ROWS[0] // (1 + dense // 16)), BLOCK_ROWS[1])

    def split(self, block: Array) -> tuple[Array, Array]:
        """A block's variables (m, n) and covariates (q, n), which must be valid."""
        if not self.covariates:
            return block, block[:0]
        self.require_covariates(z := block[self.covariate_rows])
        return block[self.variable_rows], z

    def basis(self, block: Array) -> Basis:
        """The basis functions on a block."""
        return self.basis_at(*self.split(block))

    def basis_at(self, x: Array, z: Array) -> Basis:
        """The basis functions at the points x (m, n), for the covariates z (q, n)."""
        if self.held_atoms is None:
            return Basis(self.atoms, x, z)
        held = Basis(self.held_atoms, x, z)
        offset = held.gradient(self.held_theta), held.hessian(self.held_theta)
        return Basis(self.atoms, x, z, offset)

    def require_covariates(self, z: Array) -> None:
        """Raise InputError unless the covariates z (q, n) keep the potential convex."""
        curved = {slot.covariate for slot in self.curved_slots}
        shaping = sorted(k for k in curved if k is not None)
        if not shaping:
            return
        total = z[shaping].sum(axis=0)
        shared = None in curved
        valid = np.abs(total - 1) < PARTITION_TOLERANCE if shared else total > 0
        if (z[shaping] < 0).any() or not valid.all():
            raise InputError(
                f"The covariates {listing(self.covariates[k] for k in shaping)} multiply curved "
                "terms, so in each row they must be non-negative, with a sum that is "
                f"{'1' if shared else 'positive'}. Only Linear() takes any covariate."
            )

    @property
    def curved_slots(self) -> list[Slot]:
        """The terms, held or not, whose Hessian is not zero."""
        return self.atoms.curved + (self.held_atoms.curved if self.held_atoms else [])

    def value(self, theta: Array, block: Array) -> Array:
        """ψ(xᵢ), of shape (n,)."""
        x, z = self.split(block)
        total = np.zeros(x.shape[1])
        for slots, weights in ((self.slots, theta), (self.held, self.held_theta)):
            for slot in slots:
                part = weights[slot.span] @ evaluate(slot.term, "potential", x[slot.columns])
                total += part if slot.covariate is None else part * z[slot.covariate]
        return total

    def held_bound(self, covariate: int | None) -> Array:
        """A lower bound (m, m) on the Hessian of the held terms that have this covariate."""
        total = np.zeros((self.m, self.m))
        for slot in self.held:
            if slot.covariate == covariate:
                weights = self.held_theta[slot.span]
                if slot.term.weight_domain in ("nonnegative", "simplex") and weights.min() < 0:
                    raise InputError(f"The term {slot.name!r} cannot be held at a negative value.")
                total += slot.embed(slot.term.bound(slot.m).at(weights), self.m)
        return total

    def pack(self, params: Mapping[str, Any]) -> Array:
        """θ from named parameters. Raises InputError unless they are exactly this potential's."""
        names = [slot.name for slot in self.slots]
        if set(params) != set(names):
            raise InputError(f"The model's parameters are {names}, but {list(params)} were given.")
        return _joined([slot.pack(params[slot.name]) for slot in self.slots])

    def unpack(self, theta: Array) -> dict[str, Any]:
        """The named parameters in θ."""
        return {slot.name: slot.unpack(theta[slot.span]) for slot in self.slots}

    def describe(self, index: int) -> str:
        """The weight θ[index] in the user's terms, such as "quadratic[0, 2]"."""
        slot = next(slot for slot in self.slots if index < slot.span.stop)
        entry = np.argwhere(slot.layout() == index - slot.span.start)[0].tolist()
        return f"{slot.name}{entry or ''}"


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.zeros(0), *parts])
