"""The pricing step of column generation: which atoms would raise the likelihood most?

At the optimum, with uᵢ = g(xᵢ) and Zᵢ = G(xᵢ)⁻¹, no atom in the model violates the dual constraint

    meanᵢ [tr(Zᵢ Gₐ(xᵢ)) − uᵢᵀgₐ(xᵢ)] ≤ its penalty.

One outside it that does, by v, gains about v² / 2h, with h the likelihood's curvature along it.
"""

import numpy as np

from cvxgrad.data.table import Table
from cvxgrad.density.maps.atoms import Atoms
from cvxgrad.density.maps.weighing import Design, outers, roughness, softplus
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.util.aliases import Array

CANDIDATES = 192
# A round adds this many atoms for each column, within these limits.
NEW_EACH, NEW_LIMITS = 6, (20, 48)
# The lengths ‖w‖ of the candidates: from a gentle bend to an edge.
SHARPNESS = (1.0, 2.0, 4.0, 8.0, 16.0)
# The steps by which the best candidates turn uphill, one after another.
TURNS = np.geomspace(0.7, 0.07, 8)
# Candidates are turned at random by about this angle, so that none repeats a row of the data.
BLUR = 0.05
PRICING_ROWS = 5000


class Dual:
    """The rows x and the dual point: x and u are (m, n), Z is (m², n), and the weights sum to 1."""

    def __init__(self, atoms: Atoms, rows: Table) -> None:
        design = Design(atoms, rows.take(slice(PRICING_ROWS)))  # The rows are in random order.
        self.x, self.weights, self.u = design.x, design.shares, design.gradient(atoms.theta)
        Z = stacked.gram(stacked.inverse_factor(design.factor(atoms.theta)))
        self.Z, self.roughness = Z.reshape(rows.p**2, -1), roughness(rows)

    def judged(self, atoms: Array, turning: bool) -> tuple[Array, Array]:
        """v / √h for each softplus(wᵀx − c), given as a row (w, c); and, if `turning`, the unit
        direction in which v rises while w keeps its length."""
        atoms = atoms.astype(np.float32)
        w, m = atoms[:, :-1], len(self.x)
        slopes, bends = softplus(w @ self.x - atoms[:, -1:])
        spreads, pulls = outers(w) @ self.Z, w @ self.u
        lengths, stiffness = (w**2).sum(axis=1), bends * spreads
        violations = (stiffness - slopes * pulls) @ self.weights - self.roughness * lengths
        variances = np.maximum(slopes**2 @ self.weights - (slopes @ self.weights) ** 2, 0)
        curvatures = stiffness**2 @ self.weights + lengths * variances + self.roughness
        merits = violations / np.sqrt(curvatures)
        if not turning:
            return merits, atoms
        bends *= self.weights
        shifts = bends * ((1 - 2 * slopes) * spreads - pulls)
        means = (bends @ self.Z.T).reshape(-1, m, m)
        uphill = (
            shifts @ self.x.T
            + 2 * np.vecdot(means, w[:, None])
            - slopes @ (self.u * self.weights).T
        )
        uphill -= w * (np.vecdot(uphill, w) / lengths)[:, None]
        return merits, _unit(np.column_stack([uphill, -shifts.sum(axis=1)]).astype(float))


def extended(fitted: Atoms, rows: Table, leads: Array, rng: np.random.Generator) -> Atoms:
    """The `fitted` atoms, with new ones of weight zero. `leads` are directions to try."""
    dual, m = Dual(fitted, rows), rows.p
    x = dual.x.T
    atoms = np.column_stack(_candidates(x, [x, np.eye(m), leads, fitted.directions], rng))
    atoms = atoms[np.argsort(-dual.judged(atoms, False)[0])[: np.clip(NEW_EACH * m, *NEW_LIMITS)]]
    merits, uphill = dual.judged(atoms, True)
    lengths = np.linalg.norm(atoms[:, :-1], axis=1, keepdims=True)
    for angle in TURNS:
        tried = atoms + uphill * angle * np.sqrt(lengths)
        tried[:, :-1] = lengths * _unit(tried[:, :-1])
        found, onward = dual.judged(tried, True)
        better = found > merits
        atoms[better], merits[better], uphill[better] = tried[better], found[better], onward[better]
    new = Atoms(np.zeros_like(fitted.base), atoms[:, :-1], atoms[:, -1], np.zeros(len(atoms)))
    return Atoms.joined([fitted, new])


def _candidates(x: Array, sources: list[Array], rng: np.random.Generator) -> tuple[Array, Array]:
    """Atoms along directions drawn from each of the `sources`, with their bends near some row."""
    w = _unit(np.vstack([rng.choice(source, CANDIDATES // len(sources)) for source in sources]))
    w = _unit(w + BLUR * rng.standard_normal(w.shape) / np.sqrt(w.shape[1]))
    levels = np.sort(w.astype(np.float32) @ x.T, axis=1)
    # Edges and tails need as many atoms as the bulk does, though they hold few of the rows.
    ranks = (rng.beta(0.4, 0.4, CANDIDATES) * (len(x) - 1)).round().astype(int)
    sharpness = rng.choice(SHARPNESS, CANDIDATES)
    offsets = levels[range(CANDIDATES), ranks] * sharpness + rng.standard_normal(CANDIDATES) / 2
    return w * sharpness[:, None], offsets


def _unit(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
