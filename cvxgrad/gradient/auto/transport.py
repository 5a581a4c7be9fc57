"""Full gradient maps, grown by column generation and averaged over folds.

The potential is ψ(x) = ε‖x‖²/2 + bᵀx + Σ θⱼ (vⱼᵀx)²/2 + Σ θⱼ softplus(wⱼᵀx − cⱼ), with θ ≥ 0.
The log-density is concave in ψ, so the average of the folds' potentials scores at least their
mean at every point, and it is again a gradient map.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cvxgrad.data.table import Table
from cvxgrad.gradient.auto.budget import Budget, OutOfTime
from cvxgrad.gradient.auto.draft import Draft
from cvxgrad.gradient.auto.ladder import FOLDS
from cvxgrad.gradient.auto.layers import GradientMap, Proof
from cvxgrad.gradient.auto.pricing import Atoms, price
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.model import GModel
from cvxgrad.gradient.penalties import LassoPenalty
from cvxgrad.gradient.terms.quadratic import Linear, Quadratic
from cvxgrad.gradient.terms.ridge import Ridge

# ε, in whitened units: it bounds how flat the map can be, and so how far out a draw can land.
LEAST_CURVATURE = 0.02
# Nats charged against the summed log-likelihood for each unit of θⱼ‖wⱼ‖², the atom's curvature.
ROUGHNESS = 0.1
MOST_ROUNDS = 25
# Rounds without a better held-out score, after which the growth stops.
PATIENCE = 3
# Nats per row that count as better.
LEAST_GAIN = 2e-3
# The estimate's error is mostly that of its few atoms by then, and no longer that of the sample.
MOST_ROWS = 20_000


def transport(start: Draft, layers: int, rng: np.random.Generator, budget: Budget) -> Draft:
    """The whitening, then up to `layers` gradient maps: as many as raise the held-out score."""
    draft = start.whitened().head(MOST_ROWS)
    columns = tuple(range(draft.given, len(draft.names)))
    for layer in range(1, layers + 1):
        fits = _grown(draft.table(draft.rows[:, columns]), rng, budget)
        if not fits:
            break
        proofs = (Proof.of(f"map {layer}, fold {k}", fit) for k, fit in enumerate(fits, 1))
        atoms = Atoms.average([_atoms(fit) for fit in fits])
        distribution = _model(atoms).distribution(**atoms.params)
        draft = draft.then(GradientMap(columns, distribution), proofs=tuple(proofs))
    return draft


def _grown(table: Table, rng: np.random.Generator, budget: Budget) -> list[GFit]:
    """Each fold's fit at the round with the best held-out score; none if the identity is best."""
    best: list[GFit] = []
    if len(table) < 2 * FOLDS * (table.p + 2) / (FOLDS - 1):
        return best
    labels = rng.permutation(len(table)) % FOLDS
    parts = [(table.take(labels != k), table.take(labels == k)) for k in range(FOLDS)]
    with suppress(OutOfTime):
        fits = [_refit(Atoms.identity(table.p), train, budget) for train, _ in parts]
        record, waited = max(_held_out(fits, parts), _normal_score(table)), 0
        for _ in range(MOST_ROUNDS):
            budget.begin("atoms")
            fits = [
                _extended(fit, train, rng, budget)
                for fit, (train, _) in zip(fits, parts, strict=True)
            ]
            score, waited = _held_out(fits, parts), waited + 1
            if score > record + LEAST_GAIN:
                best, record, waited = fits, score, 0
            if waited == PATIENCE:
                break
    return best


def _normal_score(table: Table) -> float:
    """The identity map's held-out score: its own, less AIC's charge for the whitening."""
    squares = table.frequencies @ (table.values**2).sum(axis=1) / table.n
    charge = table.p * (table.p + 3) / 2 / table.n * (1 + FOLDS / (FOLDS - 1)) / 2
    return float(-(squares + table.p * np.log(2 * np.pi)) / 2 - charge)


def _held_out(fits: list[GFit], parts: list[tuple[Table, Table]]) -> float:
    pairs = [(fit, held) for fit, (_, held) in zip(fits, parts, strict=True)]
    total = sum(held.frequencies @ fit.logpdf(held.values) for fit, held in pairs)
    return float(total / sum(held.n for _, held in pairs))


def _extended(fit: GFit, train: Table, rng: np.random.Generator, budget: Budget) -> GFit:
    """Drop the atoms of weight zero, add those that most violate the dual constraint, and refit."""
    atoms = _atoms(fit)
    new = price(fit.distribution, atoms, train, ROUGHNESS / train.n, rng)
    return _refit(Atoms.joined([atoms, new]), train, budget, fit)


def _refit(atoms: Atoms, train: Table, budget: Budget, earlier: GFit | None = None) -> GFit:
    budget.check()
    costs = ROUGHNESS / train.n * (atoms.directions**2).sum(axis=1)
    model = _model(atoms).penalized(LassoPenalty(costs, "softplus"))
    return model.fit(train, start=earlier and replace(earlier, params=atoms.params))


def _model(atoms: Atoms) -> GModel:
    floor = Quadratic().at(LEAST_CURVATURE * np.eye(len(atoms.linear)))
    squares = Ridge(atoms.axes, "square", name="squares")
    softplus = Ridge(atoms.directions, "softplus", atoms.offsets, name="softplus")
    return GModel(floor + Linear() + squares + softplus, standardize=False)


def _atoms(fit: GFit) -> Atoms:
    """The atoms that a fit uses."""
    squares, softplus = fit.model.terms[-2:]
    return Atoms(squares.vectors, softplus.vectors, softplus.offsets, **fit.params).used()
