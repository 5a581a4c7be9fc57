"""A problem's terms as the splitting method sees them: one stack of rows, and its stiffness.

Each row has a stiffness ρ, which plays the part of a curvature. A log det sets the scale, from the
diagonal of its Hessian, and the other terms get what their variables feel of that. A row that is
held at a kink is then made stiffer and a slack row softer, so that the linear step nearly projects
onto the active set.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import Semidefinite, Zero
from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.linear import Linear, positions, selection
from cvxgrad.convex.recognition import SYMMETRIC
from cvxgrad.convex.terms import Term
from cvxgrad.util.aliases import Array

# The most by which a row is made stiffer or softer. With more, a wrong guess of the active set
# takes long to undo.
MAX_GAIN = 30.0

# An equality always binds, so its rows can be far stiffer.
EQUALITY_GAIN = 1e5


@dataclass(frozen=True, eq=False)
class Block:
    """One term's `rows` in the stack. Of a symmetric matrix they hold one triangle.

    Attributes:
        kept: the flat positions in the term's argument that the rows hold.
        index: for each entry of the argument, its place among those.
        copies: for each row, how many entries it stands for.
    """

    atom: Atom
    rows: slice
    kept: Array
    index: Array
    copies: Array

    @classmethod
    def of(cls, term: Term, start: int) -> "Block":
        index = positions(term.b.shape)
        kept = index.ravel()
        if isinstance(term.atom, SYMMETRIC):
            i, j = np.triu_indices(len(index))
            kept = index[i, j]
            index[i, j] = index[j, i] = np.arange(len(kept))
        rows = slice(start, start + len(kept))
        return cls(term.atom, rows, kept, index, np.bincount(index.ravel()).astype(float))

    @property
    def is_congruent(self) -> bool:
        """Whether Z ↦ DZD changes the atom by a constant, so that ρᵢⱼ may be any dᵢdⱼ."""
        return isinstance(self.atom, LogDet | Semidefinite)

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(self.index.ndim - self.atom.axes, self.index.ndim))

    def argument(self, z: Array) -> Array:
        """This term's part of a stacked z, in its own shape."""
        return z[self.rows].take(self.index)

    def shared(self, y: Array) -> Array:
        """The same of a multiplier or a stiffness, which a row sums over its copies."""
        return (y[self.rows] / self.copies).take(self.index)

    def packed(self, z: Array) -> Array:
        return np.take(z, self.kept)

    def allowed(self, rho: Array) -> Array:
        """Stiffnesses near these, under which the atom still has its proximal map."""
        rho = self.shared(rho)
        if self.is_congruent:
            return self.copies * self.packed(np.sqrt(np.outer(rho.diagonal(), rho.diagonal())))
        return self.copies * self.packed(np.exp(self.averaged(np.log(rho))))

    def averaged(self, values: Array) -> Array:
        """The mean over the entries that the atom takes together, at each of them."""
        return np.broadcast_to(values.mean(axis=self._axes, keepdims=True), values.shape)

    def proximal_map(self, rho: Array) -> Any:
        """v ↦ the rows z that minimise f(z) + Σ ρ (z − v)² / 2."""
        if self.is_congruent:
            root = np.sqrt(rho[self.rows] / self.copies)
            return lambda v: self.packed(self.atom.prox((root * v).take(self.index), 1.0)) / root
        steps = 1 / self.shared(rho).max(axis=self._axes)
        return lambda v: self.packed(self.atom.prox(v.take(self.index), steps))


class Stack:
    """The rows Ax + b of all the terms. The `leading` blocks set the scale."""

    def __init__(self, terms: tuple[Term, ...]) -> None:
        self.blocks: list[Block] = []
        for term in terms:
            self.blocks.append(Block.of(term, self.blocks[-1].rows.stop if self.blocks else 0))
        pairs = list(zip(self.blocks, terms, strict=True))
        self.b = np.concatenate([block.packed(term.b) for block, term in pairs])
        plain = [term.A.plain[block.kept] for block, term in pairs]
        self.A = Linear(sparse.vstack(plain, format="csr"))
        for block, term in pairs:
            if term.A.blocks:
                index = np.full(len(self.b), -1)
                index[block.rows] = block.kept
                placed = selection(index, term.b.size).plain @ term.A.left
                self.A += Linear(0 * self.A.plain, placed, term.A.blocks, term.A.right)
        self.log_dets = [block for block in self.blocks if isinstance(block.atom, LogDet)]
        self.leading = np.zeros(len(self.b), dtype=bool)
        for block in self.log_dets or self.blocks:
            self.leading[block.rows] = True

    def stiffness(self, z: Array, y: Array, least: Array) -> Array:
        """ρ before any gain. `least` is the curvature of a variable that no log det holds."""
        rho = np.zeros(len(self.b))
        for block in self.log_dets:
            diagonal = np.abs(block.shared(y).diagonal() / block.argument(z).diagonal()) ** 0.5
            rho[block.rows] = block.copies * block.packed(np.outer(diagonal, diagonal))
        curvature = self.A.adjoint_size(rho, 2)
        compliance = self._squares(1 / np.where(curvature > 0, curvature, least))
        felt = 1 / np.where(compliance > 0, compliance, compliance.mean())
        for block in self.blocks:
            if block not in self.log_dets:
                rho[block.rows] = block.allowed(felt)
        return rho

    def gains(self, dz: Array, dy: Array, rho: Array) -> Array:
        """The curvature dy/dz that each proximal map showed in the last step, over ρ."""
        gains, tiny = np.ones(len(rho)), np.finfo(float).tiny
        pushed, moved = dy**2 / rho + tiny, dz**2 * rho + tiny
        for block in self.blocks:
            if isinstance(block.atom, Zero):
                gains[block.rows] = EQUALITY_GAIN
            elif block not in self.log_dets:
                ratio = block.averaged(block.shared(pushed)) / block.averaged(block.shared(moved))
                gains[block.rows] = np.sqrt(block.packed(ratio)).clip(1 / MAX_GAIN, MAX_GAIN)
        return gains

    def _squares(self, x: Array) -> Array:
        """Σⱼ Aᵢⱼ² xⱼ, or for a dense block a bound on it."""
        return self.A.size(np.sqrt(x)) ** 2 if self.A.blocks else self.A.plain.power(2) @ x
