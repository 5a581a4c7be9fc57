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
from cvxgrad.density.layers import Claim, GradientMap
from cvxgrad.density.maps.atoms import Atoms
from cvxgrad.density.maps.pricing import price
from cvxgrad.density.maps.weighing import Design, weigh
from cvxgrad.density.partial import PartialChain, mean_and_error
from cvxgrad.gradient.distribution import GDistribution
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.penalties import LassoPenalty
from cvxgrad.util.aliases import Array

FOLDS = 4
# Each unit of curvature θⱼ‖wⱼ‖² is charged m + 3 times this against the summed log-likelihood.
ROUGHNESS = 0.03
MAX_ROUNDS = 20
# The growth stops when this many rounds have gained fewer nats than this, for each cell.
PATIENCE, LEAST_GAIN = 2, 3e-3
# The best of many rounds may beat the identity by chance: by these nats, or standard errors.
BY_CHANCE = 4.0
CLEAR_LEAD = 2.0
# A round only guides the search, so it takes few Newton steps. The one kept is solved in full.
STEPS, POLISH = 2, 6
# Beyond this many rows, the error is mostly that of having few atoms.
MAX_ROWS = 20_000


def transport(
    start: PartialChain, layers: int, rng: np.random.Generator, budget: Budget
) -> PartialChain:
    """The whitening, then up to `layers` gradient maps: as many as raise the held-out score."""
    q, m = start.given, len(start.names) - start.given
    columns = tuple(range(q, q + m))
    # Edges and skewness usually lie along the user's columns, which the whitening has turned.
    leads = np.linalg.inv(start.whitening.matrix[q:, q:])
    chain = start.whitened().head(MAX_ROWS)
    for layer in range(1, layers + 1):
        table = chain.table(chain.rows[:, columns])
        # The first map refits the whitening, which has gained a nat for each of its parameters.
        optimism = m * (m + 3) / 2 / start.n if layer == 1 else 0.0
        folds = _grown(table, chain.folds(FOLDS), optimism, leads, rng, budget)
        if not folds:
            break
        parts = [_fitted(atoms, train) for atoms, train in folds]
        claims = tuple(
            Claim(f"map {layer}, fold {k}", _penalized(atoms, train), atoms.params, atoms.df, train)
            for k, (atoms, (_, train)) in enumerate(zip(parts, folds, strict=True), 1)
        )
        chain = chain.then(GradientMap(columns, _averaged(parts)), claims=claims)
    return chain


def _grown(
    table: Table,
    labels: Array,
    optimism: float,
    leads: Array,
    rng: np.random.Generator,
    budget: Budget,
) -> list[tuple[Atoms, Table]]:
    """Each fold's atoms and rows at the round with the best score; none unless that clearly beats
    the identity map, once its `optimism` is allowed for."""
    if len(table) < 2 * (table.p + 2) or labels.max() < FOLDS - 1:
        return []
    folds = [Fold(table.take(labels != k)) for k in range(FOLDS)]
    x = np.ascontiguousarray(table.values.T, np.float32)
    identity = -(x * x).sum(axis=0) / 2 - optimism
    best: list[tuple[Atoms, Table]] = []
    with suppress(OutOfTime):
        records = [BY_CHANCE / table.n]
        for _ in range(MAX_ROUNDS):
            budget.begin("atoms")
            for fold in folds:
                budget.check()
                fold.extend(leads, rng)
            gains = _scores([fold.atoms for fold in folds], x, labels) - identity
            lead, error = mean_and_error(gains, table.frequencies)
            improved = lead > max(records[-1], CLEAR_LEAD * error)
            records.append(lead if improved else records[-1])
            if improved:
                best = [(fold.atoms, fold.train) for fold in folds]
            if (
                len(records) > PATIENCE
                and records[-1] < records[-1 - PATIENCE] + LEAST_GAIN * table.p
            ):
                break
    return best


class Fold:
    """The atoms that have been grown on some rows so far."""

    def __init__(self, train: Table) -> None:
        self.train, self._x = train, np.ascontiguousarray(train.values.T, np.float32)
        self._shares = (train.frequencies / train.n).astype(np.float32)
        self._weigh(Atoms.identity(train.p))

    def extend(self, leads: Array, rng: np.random.Generator) -> None:
        new = price(self._point, self._shares, leads, _roughness(self.train), rng)
        self._weigh(Atoms.joined([self.atoms, new]))

    def _weigh(self, atoms: Atoms) -> None:
        self._point = weigh(Design(atoms, self._x), self._shares, _roughness(self.train), STEPS)
        self.atoms = self._point.design.with_weights(self._point.theta)


def _scores(parts: list[Atoms], x: Array, labels: Array) -> Array:
    """The average potential's score at each row: the held-out one, plus what averaging gains."""

    def score(g: Array, G: Array) -> Array:
        return stacked.log_det(stacked.cholesky(G)) - (g * g).sum(axis=0) / 2

    designs = (Design(atoms, x) for atoms in parts)
    gs, Gs = zip(*((d.gradient(d.theta), d.hessian(d.theta)) for d in designs), strict=True)
    logs = np.array(list(map(score, gs, Gs)))
    averaged = score(np.mean(gs, axis=0), np.mean(Gs, axis=0))
    return logs[labels, range(len(labels))] + averaged - logs.mean(axis=0)


def _averaged(parts: list[Atoms]) -> GDistribution:
    return Atoms.joined(parts, 1 / len(parts)).distribution


def _fitted(atoms: Atoms, train: Table) -> Atoms:
    """With exactly the best weights. Cheap steps go first, which saves dear ones."""
    x, shares = np.ascontiguousarray(train.values.T, np.float32), train.frequencies / train.n
    near = weigh(Design(atoms, x), shares.astype(np.float32), _roughness(train), POLISH)
    atoms = near.design.with_weights(near.theta)
    instance = _penalized(atoms, train).bind(train)
    point, _ = instance.solve(instance.resume(atoms.params), Settings(DEFAULT_TOL))
    return atoms.weighted(instance.potential.unpack(point.theta))


def _penalized(atoms: Atoms, train: Table) -> GModel:
    costs = _roughness(train) * (atoms.directions**2).sum(axis=1)
    return atoms.model.penalized(LassoPenalty(costs, "softplus"))


def _roughness(train: Table) -> float:
    return ROUGHNESS * (train.p + 3) / train.n
