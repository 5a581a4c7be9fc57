"""Full gradient maps, grown by column generation and averaged over folds.

The log-density is concave in the potential, so the average of the folds' potentials scores at
least their mean at every point, and it is again a gradient map.
"""

from contextlib import suppress

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.table import Table
from cvxgrad.density.budget import Budget, OutOfTime
from cvxgrad.density.draft import Draft, mean_and_error
from cvxgrad.density.layers import Claim, GradientMap
from cvxgrad.density.maps.atoms import Atoms
from cvxgrad.density.maps.pricing import price
from cvxgrad.gradient.distribution import GDistribution
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.penalties import LassoPenalty
from cvxgrad.gradient.references.products import Normal
from cvxgrad.util.aliases import Array

FOLDS = 4
# Each unit of curvature θⱼ‖wⱼ‖² is charged m + 3 times this against the summed log-likelihood.
ROUGHNESS = 0.03
MAX_ROUNDS = 20
# Rounds without a better score, after which the growth stops.
PATIENCE = 3
# Nats per row that count as better.
LEAST_GAIN = 3e-3
# The best of many rounds may beat the identity by chance: by these nats, or standard errors.
BY_CHANCE = 4.0
CLEAR_LEAD = 2.0
# A round only guides the search, so one curvature serves it. The one kept is then solved in full.
ROUGH = Settings(tol=1.0, max_iter=10)
# Beyond this many rows, the error is mostly that of having few atoms.
MAX_ROWS = 20_000


def transport(start: Draft, layers: int, rng: np.random.Generator, budget: Budget) -> Draft:
    """The whitening, then up to `layers` gradient maps: as many as raise the held-out score."""
    q, m = start.given, len(start.names) - start.given
    columns = tuple(range(q, q + m))
    # Edges and skewness usually lie along the user's columns, which the whitening has turned.
    leads = np.linalg.inv(start.whitening.matrix[q:, q:])
    draft = start.whitened().head(MAX_ROWS)
    for layer in range(1, layers + 1):
        table = draft.table(draft.rows[:, columns])
        # The first map refits the whitening, which has gained a nat for each of its parameters.
        optimism = m * (m + 3) / 2 / start.n if layer == 1 else 0.0
        folds = _grown(table, -Normal().energy(table.values.T) - optimism, leads, rng, budget)
        if not folds:
            break
        parts = [_fitted(atoms, train, Settings(DEFAULT_TOL)) for atoms, train in folds]
        claims = tuple(
            Claim(f"map {layer}, fold {k}", _penalized(atoms, train), atoms.params, atoms.df, train)
            for k, (atoms, (_, train)) in enumerate(zip(parts, folds, strict=True), 1)
        )
        draft = draft.then(GradientMap(columns, _averaged(parts)), claims=claims)
    return draft


def _grown(
    table: Table, identity: Array, leads: Array, rng: np.random.Generator, budget: Budget
) -> list[tuple[Atoms, Table]]:
    """Each fold's atoms and rows at the round with the best score; none unless that clearly beats
    the log-densities (n,) of the `identity` map."""
    if len(table) < 2 * (table.p + 2):
        return []
    labels = rng.permutation(len(table)) % FOLDS
    trains = [table.take(labels != k) for k in range(FOLDS)]
    best: list[tuple[Atoms, Table]] = []

    def extended(atoms: Atoms, train: Table) -> Atoms:
        budget.check()
        new = price(atoms, train, leads, _roughness(train), rng)
        return _fitted(Atoms.joined([atoms, new]), train, ROUGH)

    with suppress(OutOfTime):
        budget.check()
        parts = [_fitted(Atoms.identity(table.p), train, ROUGH) for train in trains]
        record, waited = BY_CHANCE / table.n, 0
        for _ in range(MAX_ROUNDS):
            budget.begin("atoms")
            parts = list(map(extended, parts, trains))
            gains = _scores(parts, table, labels) - identity
            lead, error = mean_and_error(gains, table.frequencies)
            waited += 1
            if lead > max(record + LEAST_GAIN, CLEAR_LEAD * error):
                best, record, waited = list(zip(parts, trains, strict=True)), lead, 0
            if waited == PATIENCE:
                break
    return best


def _scores(parts: list[Atoms], table: Table, labels: Array) -> Array:
    """The average potential's score at each row: the held-out one, plus what averaging gains."""
    logs = np.array([atoms.distribution.logpdf(table) for atoms in parts])
    return logs[labels, range(len(table))] + _averaged(parts).logpdf(table) - logs.mean(axis=0)


def _averaged(parts: list[Atoms]) -> GDistribution:
    return Atoms.joined(parts, 1 / len(parts)).distribution


def _fitted(atoms: Atoms, train: Table, settings: Settings) -> Atoms:
    instance = _penalized(atoms, train).bind(train)
    point, _ = instance.solve(instance.resume(atoms.params), settings)
    return atoms.weighted(instance.potential.unpack(point.theta))


def _penalized(atoms: Atoms, train: Table) -> GModel:
    costs = _roughness(train) * (atoms.directions**2).sum(axis=1)
    return atoms.model.penalized(LassoPenalty(costs, "softplus"))


def _roughness(train: Table) -> float:
    return ROUGHNESS * (train.p + 3) / train.n
