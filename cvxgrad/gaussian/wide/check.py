"""The conditions of `gaussian.check` for a sparse K, over every pair, with no dense matrix.

K is factorised afresh, and every correlation is multiplied out again.

Let V be W moved into its bounds, and onto them at the edges. Then tr(KV) = tr(SK) + penalty, and
the gap is Σ x − log(1 + x) over the eigenvalues x of K(V − W). If Σ x² ≤ 1/4, V is positive
definite and the gap is below Σ x². With P for K scaled to a unit diagonal,

    Σ x² ≤ ‖P‖² Σᵢⱼ Kᵢᵢ Kⱼⱼ (V − W)ᵢⱼ²,

and a row sum bounds ‖P‖. Otherwise no bound is claimed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.certificate import Certificate, Rule
from cvxgrad.gaussian.bounds import PairBounds, linked
from cvxgrad.gaussian.check import Answer, Edges, place
from cvxgrad.gaussian.limits import MAX_DENSE, TooDenseError
from cvxgrad.gaussian.linalg import edges_of, rounding_error
from cvxgrad.gaussian.notation import DEFINITE
from cvxgrad.gaussian.wide.factor import Factor
from cvxgrad.gaussian.wide.pattern import analyse
from cvxgrad.gaussian.wide.sample import Correlations
from cvxgrad.gaussian.wide.scan import Outside, scan
from cvxgrad.util.aliases import Name

# The solver's ordering may have been luckier than the check's.
MAX_CORE = 1.2 * MAX_DENSE


@dataclass(frozen=True, eq=False)
class SparseAnswer(Answer):
    """An `Answer` whose K is a CSR array. `graph` holds the only pairs with finite bounds."""

    graph: Any = None

    @cached_property
    def inverted(self) -> tuple[Any, float]:
        """In place of K⁻¹ a `Factor`, which has its entries on K's edges and on the `graph`."""
        entries, edges = self.K.tocoo(), linked(self.K.shape[0], *self.edges[:2])
        pattern = analyse(edges if self.graph is None else edges + self.graph)
        if pattern.largest_core > MAX_CORE:
            raise TooDenseError(
                f"The factor of this matrix has a dense block of {pattern.largest_core:,} columns; "
                f"the limit is {MAX_DENSE:,}."
            )
        entries.eliminate_zeros()
        factor = Factor.of(pattern, pattern.places(*entries.coords), entries.data)
        return factor, -np.inf if factor is None else factor.log_det


def check(
    S: Correlations,
    bounds: PairBounds,
    answer: SparseAnswer,
    names: Sequence[Name],
    rules: Sequence[Rule],
    tol: float,
) -> Certificate:
    """The `answer` must have the graph of the `bounds`."""
    (W, _), rounding, every = answer.inverted, rounding_error(answer.K), np.arange(len(S))
    if W is None:
        return Certificate((DEFINITE.measured(np.inf),), -np.inf, np.inf, tol)
    _, _, slack, (signs, slackness), primal = Edges.of(S, bounds, answer, names, rules)
    outside = scan(S, bounds, W) if bounds.graph is None else _outside_on_graph(S, bounds, W)
    errors = np.abs(W[every, every] - 1)
    rows, columns = np.concatenate([every, outside.i]), np.concatenate([every, outside.j])
    misses = np.concatenate([errors, outside.excess]) + rounding
    dual_feasibility = rules[1].at_worst(misses, lambda k: place(names, rows[k], columns[k]))
    conditions = DEFINITE.measured(answer.asymmetry), signs, dual_feasibility, slackness

    # The bound on Σ x². Edges are listed in both triangles, and pairs outside in one.
    (i, j, entries), diagonal = answer.edges, answer.K.diagonal()
    row_sums = np.bincount(i, np.abs(entries) / np.sqrt(diagonal[i] * diagonal[j]), len(S))
    on_edges = (diagonal[i] * diagonal[j]) @ slack**2
    listed = (diagonal[outside.i] * diagonal[outside.j]) @ outside.excess**2
    unlisted = diagonal.sum() * (diagonal @ outside.rest**2)
    moves = diagonal**2 @ errors**2 + on_edges + 2 * (listed + unlisted)
    squares = float((1 + row_sums.max()) ** 2 * moves)
    dual = primal + squares + rounding if squares <= 1 / 4 else np.inf
    return Certificate(conditions, primal, dual, tol)


def _outside_on_graph(S: Correlations, bounds: PairBounds, W: Factor) -> Outside:
    """As `scan`, where no pair off the graph has a finite bound."""
    i, j = edges_of(bounds.graph)
    i, j = i[i > j], j[i > j]
    excess = W[i, j] - S[i, j]
    return Outside(i, j, np.abs(excess - excess.clip(*bounds.at(i, j))), np.zeros(len(S)))
