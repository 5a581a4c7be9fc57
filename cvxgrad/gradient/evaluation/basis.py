"""The gradients gₐ and Hessians Gₐ of a potential's basis functions, on a block of rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cvxgrad.gradient.evaluation.slots import Slot
from cvxgrad.gradient.terms.base import evaluate
from cvxgrad.gradient.terms.ridge import RidgeTerm, compact
from cvxgrad.util.aliases import Array

VARYING, CONSTANT, FLAT, DENSE = range(4)


class Atoms:
    """One table of all the basis functions, sorted by the structure that linear algebra can use.

    First come the ridge atoms f(wᵀx): those whose f″ is `varying`, those where it is `constant`,
    and those where it is zero. Then comes an atom for each weight of the other, `dense`, terms.
    `rows` gives each slot's atoms, and their coefficients are `loadings` @ θ.

    `directions` is (R, m), for the ridge atoms. `outer` holds wwᵀ, flattened, for the varying
    atoms, and `constant_hessians` holds f″wwᵀ for the constant ones.
    """

    def __init__(self, slots: Sequence[Slot], m: int) -> None:
        self.size = sum(slot.size for slot in slots)
        kinds = {slot: _kind(slot, m) for slot in slots}
        self.curved = [slot for slot in slots if kinds[slot] != FLAT]
        self.rows: dict[Slot, slice] = {}
        counts, directions, bends = [0, 0, 0, 0], [np.zeros((0, m))], [np.zeros(0)]
        loadings = [np.zeros((0, self.size))]
        for slot in sorted(slots, key=kinds.__getitem__):
            term, own = slot.term, np.eye(slot.size, self.size, slot.span.start)
            if isinstance(term, RidgeTerm):
                directions.append(term.directions(slot.m) @ np.eye(m)[slot.columns])
                if (shared := term.loadings(slot.m)) is not None:
                    own = compact(shared) @ own
                if kinds[slot] == CONSTANT:
                    bends.append(np.full(len(own), term.bends(slot.m)[0]))
            self.rows[slot] = slice(sum(counts), sum(counts) + len(own))
            counts[kinds[slot]] += len(own)
            loadings.append(own)

        self.count = sum(counts)
        self.varying = slice(0, counts[VARYING])
        self.constant = slice(counts[VARYING], counts[VARYING] + counts[CONSTANT])
        self.ridge = slice(0, self.count - counts[DENSE])
        self.dense = slice(self.ridge.stop, self.count)
        self.directions, self.loadings = np.vstack(directions), compact(np.vstack(loadings))
        curved = self.directions[: self.constant.stop]
        outer = (curved[:, :, None] * curved[:, None, :]).reshape(len(curved), m * m)
        self.outer = outer[self.varying]
        self.constant_hessians = compact(np.concatenate(bends)[:, None] * outer[self.constant])

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The different directions of the varying atoms, and which of them each atom has."""
        seen: dict[tuple[float, ...], int] = {}
        which = [seen.setdefault(tuple(w), len(seen)) for w in self.directions[self.varying]]
        return np.array(list(seen)), np.array(which)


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


class Basis:
    """The linear map from weights θ to g(xᵢ) and G(xᵢ), and its adjoint.

    x is (m, n) and the covariates z are (q, n). Ridge atoms are kept as `slopes` f′ and `bends` f″,
    a row for each atom. The others are kept whole, as `gradients` (D, m, n) and `hessians`
    (D, m, m, n). `offset` is g and G of the terms that are held, if there are any.
    """

    def __init__(
        self, atoms: Atoms, x: Array, z: Array, offset: tuple[Array, Array] | None = None
    ) -> None:
        self.atoms, self.offset = atoms, offset
        self.m, self.n = m, n = x.shape
        self.slopes = atoms.directions @ x
        self.bends = np.empty((atoms.varying.stop, n))
        self.gradients = np.zeros((atoms.count - atoms.ridge.stop, m, n))
        self.hessians = np.zeros((len(self.gradients), m, m, n))
        for slot, rows in atoms.rows.items():
            if isinstance(slot.term, RidgeTerm):
                slopes, bends = _times(slot, z, *slot.term.profile(self.slopes[rows]))
                if rows.stop <= len(self.bends):
                    self.bends[rows] = bends
                self.slopes[rows] = slopes
            else:
                first, at = rows.start - atoms.dense.start, slot.columns
                own = slice(first, first + slot.size)
                g, G = (evaluate(slot.term, method, x[at]) for method in ("gradient", "hessian"))
                self.gradients[own, at], self.hessians[own, np.c_[at], at] = _times(slot, z, g, G)

    def gradient(self, theta: Array, held: bool = True) -> Array:
        """g(xᵢ), of shape (m, n); without the held terms if `held` is false."""
        atoms, a = self.atoms, self.atoms.loadings @ theta
        g = (atoms.directions.T * a[atoms.ridge]) @ self.slopes
        if len(self.gradients):
            g += np.tensordot(a[atoms.dense], self.gradients, 1)
        if held and self.offset is not None:
            g += self.offset[0]
        return g

    def gradient_size(self, theta: Array) -> Array:
        """The summed sizes (n,) of the atoms in g(xᵢ), to which its rounding is relative."""
        atoms, a = self.atoms, np.abs(self.atoms.loadings @ theta)
        ridge = (a[atoms.ridge] * np.abs(atoms.directions).sum(axis=1)) @ np.abs(self.slopes)
        return ridge + a[atoms.dense] @ np.abs(self.gradients).sum(axis=1)

    def hessian(self, theta: Array, held: bool = True) -> Array:
        """G(xᵢ), of shape (m, m, n); without the held terms if `held` is false."""
        atoms, a = self.atoms, self.atoms.loadings @ theta
        G = (atoms.outer.T * a[atoms.varying]) @ self.bends
        G += (a[atoms.constant] @ atoms.constant_hessians)[:, None]
        G = G.reshape(self.m, self.m, self.n)
        if len(self.gradients):
            G += np.tensordot(a[atoms.dense], self.hessians, 1)
        if held and self.offset is not None:
            G += self.offset[1]
        return G

    def hessian_size(self, theta: Array) -> Array:
        """The summed sizes (n,) of the atoms in G(xᵢ)."""
        atoms, a = self.atoms, np.abs(self.atoms.loadings @ theta)
        varying = (a[atoms.varying] * np.abs(atoms.outer).sum(axis=1)) @ np.abs(self.bends)
        constant = a[atoms.constant] @ abs(atoms.constant_hessians).sum(axis=1)
        return varying + constant + a[atoms.dense] @ np.abs(self.hessians).sum(axis=(1, 2))

    def each_gradient(self) -> Array:
        """gₐ(xᵢ) for every weight a, of shape (P, m, n)."""
        each = [self.gradient(unit, held=False) for unit in np.eye(self.atoms.size)]
        return np.reshape(each, (-1, self.m, self.n))

    def each_hessian(self) -> Array:
        """Gₐ(xᵢ) for every weight a, of shape (P, m, m, n)."""
        each = [self.hessian(unit, held=False) for unit in np.eye(self.atoms.size)]
        return np.reshape(each, (-1, self.m, self.m, self.n))

    def pull(self, u: Array, Z: Array, weights: Array) -> Array:
        """Σᵢ wᵢ [tr(Zᵢ Gₐ(xᵢ)) − uᵢᵀgₐ(xᵢ)] for each weight a, as in Stein's identity."""
        return self.pull_atoms(u[None], Z[None], weights)[0] @ self.atoms.loadings

    def pull_atoms(self, u: Array, Z: Array, weights: Array) -> Array:
        """`pull` for each atom, and for k pairs: u is (k, m, n), Z is (k, m, m, n)."""
        atoms, k = self.atoms, len(u)
        u, Z = u * weights, Z.reshape(k, -1, self.n) * weights
        sums = np.empty((k, atoms.count))
        sums[:, atoms.ridge] = -((self.slopes @ u.mT) * atoms.directions).sum(axis=2)
        sums[:, atoms.varying] += ((self.bends @ Z.mT) * atoms.outer).sum(axis=2)
        sums[:, atoms.constant] += Z.sum(axis=2) @ atoms.constant_hessians.T
        if len(self.gradients):
            sums[:, atoms.dense] = _flat(Z) @ _flat(self.hessians).T
            sums[:, atoms.dense] -= _flat(u) @ _flat(self.gradients).T
        return sums

    def pull_rows(self, u: Array, Z: Array) -> Array:
        """The summands of `pull`, of shape (P, n)."""
        atoms, flat = self.atoms, Z.reshape(-1, self.n)
        rows = np.empty((atoms.count, self.n))
        rows[atoms.ridge] = -self.slopes * (atoms.directions @ u)
        rows[atoms.varying] += self.bends * (atoms.outer @ flat)
        rows[atoms.constant] += atoms.constant_hessians @ flat
        rows[atoms.dense] = np.einsum("ajkn,jkn->an", self.hessians, Z)
        rows[atoms.dense] -= np.einsum("ajn,jn->an", self.gradients, u)
        return atoms.loadings.T @ rows


def _times(slot: Slot, z: Array, *parts: Array) -> Sequence[Array]:
    """The parts, times the slot's covariate if it has one."""
    return parts if slot.covariate is None else [part * z[slot.covariate] for part in parts]


def _flat(stack: Array) -> Array:
    return stack.reshape(len(stack), -1)
