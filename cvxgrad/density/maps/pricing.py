"""The pricing step of column generation: which atoms would raise the likelihood most?

At the optimum, with uᵢ = g(xᵢ) and Zᵢ = G(xᵢ)⁻¹, no atom in the model violates the dual constraint

    meanᵢ [tr(Zᵢ Gₐ(xᵢ)) − uᵢᵀgₐ(xᵢ)] ≤ its penalty.

One outside it that does, by v, gains about v² / 2h, with h the likelihood's curvature along it.
"""

from dataclasses import dataclass

import numpy as np

from cvxgrad.data.table import Table
from cvxgrad.density.maps.atoms import Atoms
from cvxgrad.gradient.terms.profiles import PROFILES
from cvxgrad.util.aliases import Array

CANDIDATES = 192
NEW_ATOMS = 20
# The lengths ‖w‖ of the candidates: from a gentle bend to an edge.
SHARPNESS = (1.0, 2.0, 4.0, 8.0, 16.0)
# The steps by which the best candidates turn uphill, one after another.
TURNS = np.geomspace(0.7, 0.05, 12)
PRICING_ROWS = 5000


@dataclass(frozen=True)
class Dual:
    """The rows x and the dual point: u is (n, m), Z is (n, m, m), and the weights sum to 1."""

    x: Array
    u: Array
    Z: Array
    weights: Array
    roughness: float

    def _along(self, w: Array, c: Array) -> tuple[Array, Array, Array, Array]:
        """For each atom and row: the atom's slope, its bend, wᵀZw and wᵀu."""
        slopes, bends = PROFILES["softplus"].derivatives(w @ self.x.T - c[:, None])
        outer = (w[:, :, None] * w[:, None, :]).reshape(len(w), -1)
        return slopes, bends, outer @ self.Z.reshape(len(self.x), -1).T, w @ self.u.T

    def merits(self, w: Array, c: Array) -> Array:
        """v / √h for the atoms softplus(wᵀx − c)."""
        slopes, bends, spreads, pulls = self._along(w, c)
        lengths, stiffness = (w**2).sum(axis=1), bends * spreads
        violations = (stiffness - slopes * pulls) @ self.weights - self.roughness * lengths
        variances = slopes**2 @ self.weights - (slopes @ self.weights) ** 2
        curvatures = stiffness**2 @ self.weights + lengths * variances + self.roughness
        return violations / np.sqrt(curvatures)

    def turned(self, w: Array, c: Array, angle: float) -> tuple[Array, Array]:
        """The atoms after a step of this size up the violation, each keeping its length."""
        slopes, bends, spreads, pulls = self._along(w, c)
        shifts = bends * ((1 - 2 * slopes) * spreads - pulls) * self.weights
        means = np.tensordot(bends * self.weights, self.Z, 1)
        uphill = shifts @ self.x + 2 * np.vecdot(means, w[:, None]) - slopes * self.weights @ self.u
        lengths = np.linalg.norm(w, axis=1, keepdims=True)
        uphill -= w * (uphill * w).sum(axis=1, keepdims=True) / lengths**2
        step = _unit(np.column_stack([uphill, -shifts.sum(axis=1)])) * angle * np.sqrt(lengths)
        return lengths * _unit(w + step[:, :-1]), c + step[:, -1]

    def axes(self) -> Array:
        """The axes v of the squares that violate their constraint, vᵀ mean(Z − uxᵀ) v ≤ 0."""
        misfit = np.tensordot(self.weights, self.Z, 1) - self.u.T * self.weights @ self.x
        violations, axes = np.linalg.eigh(misfit + misfit.T)
        return axes.T[violations > 0]


def price(
    atoms: Atoms, train: Table, leads: Array, roughness: float, rng: np.random.Generator
) -> Atoms:
    """New atoms beside the fitted `atoms`, of weight zero. `leads` are directions to try."""
    some = train.take(rng.permutation(len(train))[:PRICING_ROWS])
    x, law = some.values, atoms.distribution
    Z = np.linalg.inv(law.jacobian(x))
    dual = Dual(x, law.transform(x), Z, some.frequencies / some.n, roughness)
    w, c = _candidates(x, [x, np.eye(train.p), leads, atoms.directions], rng)
    merits = dual.merits(w, c)
    best = np.argsort(-merits)[:NEW_ATOMS]
    w, c, merits = w[best], c[best], merits[best]
    for angle in TURNS:
        tried = dual.turned(w, c, angle)
        better = (found := dual.merits(*tried)) > merits
        w[better], c[better], merits[better] = tried[0][better], tried[1][better], found[better]
    return Atoms.unweighted(dual.axes(), w, c)


def _candidates(x: Array, sources: list[Array], rng: np.random.Generator) -> tuple[Array, Array]:
    """Atoms along directions drawn from each of the `sources`, with their bends at some row."""
    w = _unit(np.vstack([rng.choice(source, CANDIDATES // len(sources)) for source in sources]))
    levels = np.sort(w @ x.T, axis=1)
    # Edges and tails need as many atoms as the bulk does, though they hold few of the rows.
    ranks = (rng.beta(0.4, 0.4, CANDIDATES) * (len(x) - 1)).round().astype(int)
    sharpness = rng.choice(SHARPNESS, CANDIDATES)
    return w * sharpness[:, None], levels[range(CANDIDATES), ranks] * sharpness


def _unit(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
