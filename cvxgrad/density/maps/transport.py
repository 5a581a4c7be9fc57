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
from cvxgrad.density.layers import GradientMap, Proof
from cvxgrad.density.maps.atoms import Atoms
from cvxgrad.density.maps.pricing import extended
from cvxgrad.density.maps.weighing import Design, roughness, weighed
from cvxgrad.density.partial import FOLDS, PartialChain, mean_and_error
from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.penalties import LassoPenalty
from cvxgrad.util.aliases import Array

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
    chain = start.whitened().take(slice(MAX_ROWS))
    if len(chain.rows) < 2 * (m + 2) or chain.folds.max() < FOLDS - 1:
        return chain
    masks = [chain.folds == k for k in range(FOLDS)]
    for layer in range(1, layers + 1):
        table = chain.table(chain.rows[:, columns])
        folds = [(table.take(~mask), table.take(mask)) for mask in masks]
        # The first map refits the whitening, which has gained a nat for each of its parameters.
        optimism = m * (m + 3) / 2 / start.n if layer == 1 else 0.0
        parts = _grown(folds, optimism, leads, rng, budget)
        if not parts:
            break
        proofs = []
        for k, (train, _) in enumerate(folds):
            parts[k], proof = _solved(parts[k], train, f"map {layer}, fold {k + 1}")
            proofs.append(proof)
        average = Atoms.joined(parts, 1 / FOLDS)
        law = average.model.distribution(m, **average.params)
        chain = chain.then(GradientMap(columns, law), claims=tuple(proofs))
    return chain


def _grown(
    folds: list[tuple[Table, Table]],
    optimism: float,
    leads: Array,
    rng: np.random.Generator,
    budget: Budget,
) -> list[Atoms]:
    """Each fold's atoms at the round with the best held-out score; none unless that clearly beats
    the identity map, once its `optimism` is allowed for."""
    m, weights = len(leads), np.hstack([held.frequencies for _, held in folds])
    parts, records = [Atoms.identity(m)] * FOLDS, [BY_CHANCE / weights.sum()]
    best: list[Atoms] = []
    with suppress(OutOfTime):
        for _ in range(MAX_ROUNDS):
            budget.bar.update()
            gains = []
            for k, (train, held) in enumerate(folds):
                budget.check()
                parts[k] = weighed(extended(parts[k], train, leads, rng), train, STEPS)
                gains.append(_gains(parts[k], held) + optimism)
            lead, error = mean_and_error(np.hstack(gains), weights)
            improved = lead > max(records[-1], CLEAR_LEAD * error)
            records.append(lead if improved else records[-1])
            if improved:
                best = parts.copy()
            if len(records) > PATIENCE and records[-1] < records[-1 - PATIENCE] + LEAST_GAIN * m:
                break
    return best


def _gains(atoms: Atoms, rows: Table) -> Array:
    """Each row's log-density, less that under the identity map."""
    design = Design(atoms, rows)
    g, factor = design.gradient(atoms.theta), design.factor(atoms.theta)
    return stacked.log_det(factor) - ((g * g).sum(axis=0) - design.squares) / 2


def _solved(atoms: Atoms, train: Table, purpose: str) -> tuple[Atoms, Proof]:
    """With exactly the best weights, and their proof. Cheap steps go first, to save dear ones."""
    atoms = weighed(atoms, train, POLISH)
    costs = roughness(train) * (atoms.directions**2).sum(axis=1)
    model = atoms.model.penalized(LassoPenalty(costs, "softplus"))
    instance = model.bind(train)
    # The smaller tolerance leaves the check some room.
    point, _ = instance.solve(instance.resume(atoms.params), Settings(DEFAULT_TOL / 10))
    params, df = instance.potential.unpack(point.theta), np.count_nonzero(point.theta)
    proof = Proof(purpose, model, params, int(df), instance.check(point, DEFAULT_TOL))
    return atoms.weighted(point.theta), proof
