"""A problem's terms as the splitting method sees them: one stack of rows, and its stiffness.

Each row has a stiffness ρ, which plays the part of a curvature. A log det sets the scale, from the
diagonal of its Hessian, and the other terms get what their variables feel of that. A row that is
held at a kink is then made stiffer and a slack row softer, so that the linear step nearly projects
onto the active set.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.convex.atoms.base import Atom
from cvxgrad.convex.atoms.cones import Semidefinite, Zero
from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.conic.cones import pack, packing, unpack
from cvxgrad.convex.linear import Affine, Linear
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
    """One term's `rows` in the stack. They hold a symmetric matrix as `pack` does."""

    atom: Atom
    shape: tuple[int, ...]
    rows: slice

    @property
    def is_congruent(self) -> bool:
        """Whether Z ↦ DZD changes the atom by a constant, so that ρᵢⱼ may be any dᵢdⱼ."""
        return isinstance(self.atom, LogDet | Semidefinite)

    def argument(self, z: Array) -> Array:
        """The term's argument or multiplier, from its rows."""
        return unpack(z) if isinstance(self.atom, SYMMETRIC) else z.reshape(self.shape)

    def packed(self, Z: Array) -> Array:
        return pack(Z) if isinstance(self.atom, SYMMETRIC) else np.ravel(Z)

    def averaged(self, values: Array) -> Array:
        """The mean over the rows that the atom takes together, at each of them."""
        together = values.reshape(math.prod(self._outer_shape), -1)
        return np.repeat(together.mean(axis=1), together.shape[1])

    @property
    def _outer_shape(self) -> tuple[int, ...]:
        return self.shape[: len(self.shape) - self.atom.axes]

    def allowed(self, rho: Array) -> Array:
        """Stiffnesses near these, under which the atom still has its proximal map."""
        if self.is_congruent:
            roots = np.sqrt(unpack(rho).diagonal())
            return np.outer(roots, roots)[np.tril_indices(len(roots))]
        return np.exp(self.averaged(np.log(rho)))

    def proximal_map(self, rho: Array) -> Any:
        """v ↦ the rows z that minimise f(z) + Σ ρ (z − v)² / 2."""
        if self.is_congruent:
            root = np.sqrt(rho)
            return lambda v: pack(self.atom.prox(unpack(root * v), 1.0)) / root
        steps = 1 / rho.reshape(*self._outer_shape, -1).max(axis=-1)
        return lambda v: self.packed(self.atom.prox(self.argument(v), steps))


class Stack:
    """The rows Ax + b of all the terms. The `leading` blocks set the scale."""

    def __init__(self, terms: tuple[Term, ...]) -> None:
        maps = list(map(_rows, terms))
        ends = np.cumsum([0, *(len(z.b) for z in maps)])
        spans = map(slice, ends, ends[1:])
        self.blocks = [Block(t.atom, t.b.shape, k) for t, k in zip(terms, spans, strict=True)]
        self.b = np.concatenate([z.b for z in maps])
        self.A = Linear(sparse.vstack([z.A.plain for z in maps], format="csr"))
        for z, start in zip(maps, ends, strict=False):
            if z.A.blocks:
                placed = sparse.eye_array(len(self.b), len(z.b), k=-start, format="csr") @ z.A.left
                self.A += Linear(0 * self.A.plain, placed, z.A.blocks, z.A.right)
        self.log_dets = [block for block in self.blocks if isinstance(block.atom, LogDet)]
        self.leading = np.zeros(len(self.b), dtype=bool)
        for block in self.log_dets or self.blocks:
            self.leading[block.rows] = True

    def stiffness(self, z: Array, y: Array, least: Array) -> Array:
        """ρ before any gain. `least` is the curvature of a variable that no log det holds."""
        rho = np.zeros(len(self.b))
        for block in self.log_dets:
            rho[block.rows] = block.allowed(np.abs(y[block.rows] / z[block.rows]))
        curvature = self.A.adjoint_size(rho, 2)
        compliance = self._squares(1 / np.where(curvature > 0, curvature, least))
        felt = 1 / np.where(compliance > 0, compliance, compliance.mean())
        for block in self.blocks:
            if block not in self.log_dets:
                rho[block.rows] = block.allowed(felt[block.rows])
        return rho

    def gains(self, dz: Array, dy: Array, rho: Array) -> Array:
        """The curvature dy/dz that each proximal map showed in the last step, over ρ."""
        gains, tiny = np.ones(len(rho)), np.finfo(float).tiny
        pushed, moved = dy**2 / rho + tiny, dz**2 * rho + tiny
        for block in self.blocks:
            if isinstance(block.atom, Zero):
                gains[block.rows] = EQUALITY_GAIN
            elif block not in self.log_dets:
                ratio = block.averaged(pushed[block.rows]) / block.averaged(moved[block.rows])
                gains[block.rows] = np.sqrt(ratio).clip(1 / MAX_GAIN, MAX_GAIN)
        return gains

    def _squares(self, x: Array) -> Array:
        """Σⱼ Aᵢⱼ² xⱼ, or for a dense block a bound on it."""
        return self.A.size(np.sqrt(x)) ** 2 if self.A.blocks else self.A.plain.power(2) @ x


def _rows(term: Term) -> Affine:
    if isinstance(term.atom, SYMMETRIC):
        return term.argument.mapped(Linear(packing(len(term.b))), (-1,))
    return term.argument.reshaped(-1)
