"""The terms of a potential, sorted by the structure that the linear algebra can use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxgrad.gradient.evaluation.slots import Slot
from cvxgrad.gradient.products import sparse_product
from cvxgrad.gradient.terms.ridge import RidgeTerm
from cvxgrad.util.aliases import Array

VARYING, CONSTANT, FLAT, DENSE = range(4)


@dataclass(frozen=True, eq=False)
class Run:
    """The consecutive atoms `rows` that belong to one term."""

    slot: Slot
    rows: slice
    loadings: Array | None


class Atoms:
    """One table of all the basis functions, in four sections.

    First come the ridge atoms f(wᵀx): those whose f″ is `varying`, those where it is `constant`,
    and those where it is zero. Then comes an atom for each weight of the other, `dense`, terms.

    `directions` is (R, m), for the ridge atoms. `outer` holds wwᵀ, flattened, for the varying
    atoms, and `constant_hessians` holds f″wwᵀ for the constant ones.
    """

    def __init__(self, slots: Sequence[Slot], m: int) -> None:
        self.m = m
        self.size = slots[-1].span.stop if slots else 0
        self.ridge_runs: list[Run] = []
        self.dense_runs: list[Run] = []
        self.curved: list[Slot] = []
        counts, directions, bends = [0, 0, 0, 0], [np.zeros((0, m))], [np.zeros(0)]
        for kind, slot in sorted(((_kind(s, m), s) for s in slots), key=lambda pair: pair[0]):
            first, term = sum(counts), slot.term
            self.curved += [] if kind == FLAT else [slot]
            if isinstance(term, RidgeTerm):
                directions.append(term.directions(slot.m) @ np.eye(m)[slot.columns])
                counts[kind] += len(directions[-1])
                self.ridge_runs.append(Run(slot, slice(first, sum(counts)), term.loadings(slot.m)))
                if kind == CONSTANT:
                    bends.append(np.full(len(directions[-1]), term.bends(slot.m)[0]))
            else:
                counts[kind] += term.size(slot.m)
                self.dense_runs.append(Run(slot, slice(first, sum(counts)), None))

        self.count = sum(counts)
        self.varying = slice(0, counts[VARYING])
        self.constant = slice(counts[VARYING], counts[VARYING] + counts[CONSTANT])
        self.ridge = slice(0, self.count - counts[DENSE])
        self.dense = slice(self.ridge.stop, self.count)
        self.directions = np.concatenate(directions)
        curved = self.directions[: self.constant.stop]
        outer = (curved[:, :, None] * curved[:, None, :]).reshape(len(curved), m * m)
        self.outer = outer[self.varying]
        self.constant_hessians = np.concatenate(bends)[:, None] * outer[self.constant]

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The different directions of the varying atoms, and which of them each atom has."""
        return np.unique(self.directions[self.varying], axis=0, return_inverse=True)

    def spread(self, theta: Array) -> Array:
        """The atoms' coefficients for the weights θ."""
        coefficients = np.empty(self.count)
        for run in self.ridge_runs + self.dense_runs:
            weights = theta[run.slot.span]
            coefficients[run.rows] = weights if run.loadings is None else run.loadings @ weights
        return coefficients

    def gather(self, per_atom: Array) -> Array:
        """The adjoint of `spread`, along the first axis."""
        gathered = np.empty((self.size, *per_atom.shape[1:]))
        for run in self.ridge_runs + self.dense_runs:
            part = per_atom[run.rows]
            gathered[run.slot.span] = (
                part if run.loadings is None else sparse_product(run.loadings.T, part)
            )
        return gathered


def _kind(slot: Slot, m: int) -> int:
    term = slot.term
    if not isinstance(term, RidgeTerm):
        return DENSE
    lower, upper = term.bends(slot.m)
    if np.ndim(lower) or np.ndim(upper) or lower != upper:
        return VARYING
    if lower == 0:
        return FLAT
    # Constant atoms share work that costs as much as about m²/4 atoms do one by one.
    many = 4 * len(term.directions(slot.m)) >= m * m
    return CONSTANT if many and slot.covariate is None else VARYING
