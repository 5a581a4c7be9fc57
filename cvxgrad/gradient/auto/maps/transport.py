"""Full gradient maps, grown by column generation and averaged over folds.

The log-density is concave in the potential, so the average of the folds' potentials scores at
least their mean at every point, and it is again a gradient map.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cvxgrad.aliases import Array
from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.data.table import Table
from cvxgrad.errors import NotCertifiedError
from cvxgrad.gradient.auto.budget import Budget, OutOfTime
from cvxgrad.gradient.auto.draft import Draft, mean_and_error
from cvxgrad.gradient.auto.layers import GradientMap, Proof
from cvxgrad.gradient.auto.maps.atoms import Atoms
from cvxgrad.gradient.auto.maps.pricing import price
from cvxgrad.gradient.distribution import GDistribution
from cvxgrad.gradient.fit import GFit
from cvxgrad.gradient.penalties import LassoPenalty
from cvxgrad.gradient.references.products import Normal

FOLDS = 4
# Each unit of curvature θⱼ‖wⱼ‖² is charged m + 3 times this against the summed log-likelihood.
ROUGHNESS = 0.03
MOST_ROUNDS = 20
# Rounds without a better score, after which the growth stops.
PATIENCE = 3
# Nats per row that count as better.
LEAST_GAIN = 3e-3
# The best of many rounds may beat the identity by chance: by these nats, or standard errors.
BY_CHANCE = 4.0
CLEAR_LEAD = 2.0
# Rounds are solved only this well. The one that is kept is then solved in full.
ROUGH_TOL = 1e-2
# Beyond this many rows, the error is mostly that of having few atoms.
MOST_ROWS = 20_000


def transport(start: Draft, layers: int, rng: np.random.Generator, budget: Budget) -> Draft:
    """The whitening, then up to `layers` gradient maps: as many as raise the held-out score."""
    q, m = start.given, len(start.names) - start.given
    columns = tuple(range(q, q + m))
    # Edges and skewness usually lie along the user's columns, which the whitening has turned.
    leads = np.linalg.inv(start.whitening.matrix[q:, q:])
    draft = start.whitened().head(MOST_ROWS)
    for layer in range(1, layers + 1):
        table = draft.table(draft.rows[:, columns])
        # The first map refits the whitening, which has gained a nat for each of its parameters.
        optimism = m * (m + 3) / 2 / start.n if layer == 1 else 0.0
        fits = _grown(table, -Normal().energy(table.values.T) - optimism, leads, rng, budget)
        if not fits:
            break
        proofs = (Proof.of(f"map {layer}, fold {k}", fit) for k, fit in enumerate(fits, 1))
        draft = draft.then(GradientMap(columns, _averaged(fits)), claims=tuple(proofs))
    return draft


def _grown(
    table: Table, identity: Array, leads: Array, rng: np.random.Generator, budget: Budget
) -> list[GFit]:
    """Each fold's fit at the round with the best score; none unless that clearly beats the
    log-densities (n,) of the `identity` map."""
    if len(table) < 2 * (table.p + 2):
        return []
    labels = rng.permutation(len(table)) % FOLDS
    trains = [table.take(labels != k) for k in range(FOLDS)]
    best: list[tuple[GFit, Table]] = []
    with suppress(OutOfTime):
        budget.check()
        folds = [(_rough_fit(Atoms.identity(table.p), train, None), train) for train in trains]
        record, waited = BY_CHANCE / table.n, 0
        for _ in range(MOST_ROUNDS):
            budget.begin("atoms")
            folds = [(_extended(fit, train, leads, rng, budget), train) for fit, train in folds]
            scores = _scores([fit for fit, _ in folds], table, labels)
            lead, error = mean_and_error(scores - identity, table.frequencies)
            waited += 1
            if lead > max(record + LEAST_GAIN, CLEAR_LEAD * error):
                best, record, waited = folds, lead, 0
            if waited == PATIENCE:
                break
    return [_fit(Atoms.of(fit), train, fit, DEFAULT_TOL) for fit, train in best]


def _scores(fits: list[GFit], table: Table, labels: Array) -> Array:
    """The average potential's score at each row: the held-out one, plus what averaging gains."""
    logs = np.array([fit.logpdf(table) for fit in fits])
    return logs[labels, range(len(table))] + _averaged(fits).logpdf(table) - logs.mean(axis=0)


def _averaged(fits: list[GFit]) -> GDistribution:
    atoms = Atoms.joined([Atoms.of(fit) for fit in fits], 1 / len(fits))
    return atoms.model.distribution(**atoms.params)


def _extended(
    fit: GFit, train: Table, leads: Array, rng: np.random.Generator, budget: Budget
) -> GFit:
    """Drop the atoms of weight zero, add those that most violate the dual constraint, and refit."""
    budget.check()
    new = price(fit, train, leads, _roughness(train), rng)
    return _rough_fit(Atoms.joined([Atoms.of(fit), new]), train, fit)


def _rough_fit(atoms: Atoms, train: Table, earlier: GFit | None) -> GFit:
    try:
        return _fit(atoms, train, earlier, ROUGH_TOL)
    except NotCertifiedError as error:  # It only guides the search, so it need not be the maximum.
        if error.fit is None:
            raise
        return error.fit


def _fit(atoms: Atoms, train: Table, earlier: GFit | None, tol: float) -> GFit:
    costs = _roughness(train) * (atoms.directions**2).sum(axis=1)
    start = None if earlier is None else replace(earlier, params=atoms.params)
    return atoms.model.penalized(LassoPenalty(costs, "softplus")).fit(train, start=start, tol=tol)


def _roughness(train: Table) -> float:
    return ROUGHNESS * (train.p + 3) / train.n
