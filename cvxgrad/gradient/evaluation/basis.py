"""The gradients gₐ and Hessians Gₐ of a potential's basis functions, on a block of rows."""

from typing import cast

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.gradient.evaluation.atoms import Atoms, Run
from cvxgrad.gradient.terms.ridge import RidgeTerm
from cvxgrad.util.aliases import Array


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
        for run in atoms.ridge_runs:
            self._fill_ridge(run, z)
        for run in atoms.dense_runs:
            self._fill_dense(run, x, z)

    def gradient(self, theta: Array, held: bool = True) -> Array:
        """g(xᵢ), of shape (m, n); without the held terms if `held` is false."""
        atoms, a = self.atoms, self.atoms.spread(theta)
        g = (atoms.directions.T * a[atoms.ridge]) @ self.slopes
        if atoms.dense_runs:
            g += np.tensordot(a[atoms.dense], self.gradients, 1)
        if held and self.offset is not None:
            g += self.offset[0]
        return g

    def gradient_size(self, theta: Array) -> Array:
        """The summed sizes (n,) of the atoms in g(xᵢ), to which its rounding is relative."""
        atoms, a = self.atoms, np.abs(self.atoms.spread(theta))
        ridge = (a[atoms.ridge] * np.abs(atoms.directions).sum(axis=1)) @ np.abs(self.slopes)
        return ridge + a[atoms.dense] @ np.abs(self.gradients).sum(axis=1)

    def hessian(self, theta: Array, held: bool = True) -> Array:
        """G(xᵢ), of shape (m, m, n); without the held terms if `held` is false."""
        atoms, a = self.atoms, self.atoms.spread(theta)
        G = (atoms.outer.T * a[atoms.varying]) @ self.bends
        G += (a[atoms.constant] @ atoms.constant_hessians)[:, None]
        G = G.reshape(self.m, self.m, self.n)
        if atoms.dense_runs:
            G += np.tensordot(a[atoms.dense], self.hessians, 1)
        if held and self.offset is not None:
            G += self.offset[1]
        return G

    def hessian_size(self, theta: Array) -> Array:
        """The summed sizes (n,) of the atoms in G(xᵢ)."""
        atoms, a = self.atoms, np.abs(self.atoms.spread(theta))
        varying = (a[atoms.varying] * np.abs(atoms.outer).sum(axis=1)) @ np.abs(self.bends)
        constant = a[atoms.constant] @ np.abs(atoms.constant_hessians).sum(axis=1)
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
        return self.atoms.gather(self.pull_atoms(u[None], Z[None], weights)[0])

    def pull_atoms(self, u: Array, Z: Array, weights: Array) -> Array:
        """`pull` for each atom, and for k pairs: u is (k, m, n), Z is (k, m, m, n)."""
        atoms, k = self.atoms, len(u)
        u, Z = u * weights, Z.reshape(k, -1, self.n) * weights
        sums = np.empty((k, atoms.count))
        sums[:, atoms.ridge] = -((self.slopes @ u.mT) * atoms.directions).sum(axis=2)
        sums[:, atoms.varying] += ((self.bends @ Z.mT) * atoms.outer).sum(axis=2)
        sums[:, atoms.constant] += Z.sum(axis=2) @ atoms.constant_hessians.T
        if atoms.dense_runs:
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
        return atoms.gather(rows)

    def _fill_ridge(self, run: Run, z: Array) -> None:
        slopes, bends = cast(RidgeTerm, run.slot.term).profile(self.slopes[run.rows])
        if run.slot.covariate is not None:
            slopes, bends = slopes * z[run.slot.covariate], bends * z[run.slot.covariate]
        if run.rows.stop <= len(self.bends):
            self.bends[run.rows] = bends
        self.slopes[run.rows] = slopes

    def _fill_dense(self, run: Run, x: Array, z: Array) -> None:
        slot, first = run.slot, self.atoms.dense.start
        rows, columns = slice(run.rows.start - first, run.rows.stop - first), slot.columns
        g = _shaped(slot.term.gradient(x[columns]), run, "gradient", (slot.m, self.n))
        G = _shaped(slot.term.hessian(x[columns]), run, "hessian", (slot.m, slot.m, self.n))
        if slot.covariate is not None:
            g, G = g * z[slot.covariate], G * z[slot.covariate]
        self.gradients[rows, columns] = g
        self.hessians[rows, np.array(columns)[:, None], columns] = G


def _flat(stack: Array) -> Array:
    return stack.reshape(len(stack), -1)


def _shaped(values: Array, run: Run, method: str, shape: tuple[int, ...]) -> Array:
    p = run.rows.stop - run.rows.start
    if np.shape(values) != (p, *shape) and (p > 1 or np.shape(values) != shape):
        raise InputError(
            f"{method}(x) of the term {run.slot.name!r} returned the shape {np.shape(values)}, "
            f"and must return {(p, *shape)}: weights first and rows last."
        )
    return np.asarray(values)
