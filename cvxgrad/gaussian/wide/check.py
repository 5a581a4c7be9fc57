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
from typing import Any

import numpy as np
from scipy import sparse

from cvxgrad.certificate import Certificate, Rule
from cvxgrad.gaussian.bounds import PairBounds
from cvxgrad.gaussian.check import Edges, edge_conditions, place
from cvxgrad.gaussian.limits import MAX_DENSE, TooDenseError
from cvxgrad.gaussian.linalg import rounding_error
from cvxgrad.gaussian.notation import DEFINITE
from cvxgrad.gaussian.wide.factor import Factor
from cvxgrad.gaussian.wide.pattern import analyse
from cvxgrad.gaussian.wide.sample import Correlations
from cvxgrad.gaussian.wide.scan import Outside, scan
from cvxgrad.util.aliases import Array, Name

# The solver's ordering may have been luckier than the check's.
MAX_CORE = 1.2 * MAX_DENSE


@dataclass(frozen=True, eq=False)
class Inverse:
    """K's factor, and W on the diagonal and at the pairs i > j: K's edges, and any others asked."""

    factor: Factor
    variances: Array
    i: Array
    j: Array
    entries: Array
    covariances: Array

    @classmethod
    def of(cls, K: Any, also: Any = None) -> "Inverse | None":
        """None unless K is positive definite. `also` is a sparse matrix of more pairs."""
        p = K.shape[0]
        listed = sparse.tril(K if also is None else abs(K) + also, -1, format="coo")
        i, j, every = listed.row.astype(np.int64), listed.col.astype(np.int64), np.arange(p)
        entries = listed.data if also is None else entries_at(K, i, j)
        pattern = analyse(p, i, j)
        if pattern.largest_core > MAX_CORE:
            raise TooDenseError(
                f"The factor of this matrix has a dense block of {pattern.largest_core:,} columns; "
                f"the limit is {MAX_DENSE:,}."
            )
        places = pattern.places(np.concatenate([every, i]), np.concatenate([every, j]))
        factor = Factor.of(pattern, places, np.concatenate([K.diagonal(), entries]))
        if factor is None:
            return None
        return cls(factor, factor.inverse[places[:p]], i, j, entries, factor.inverse[places[p:]])


def entries_at(K: Any, i: Array, j: Array) -> Array:
    """The entries of a CSR array at a list of pairs."""
    return K[i, j] if len(i) else np.zeros(0)


def check(
    S: Correlations,
    bounds: PairBounds,
    K: Any,
    inverse: Inverse | None,
    asymmetry: float,
    names: Sequence[Name],
    rules: tuple[Rule, Rule, Rule],
    tol: float,
) -> Certificate:
    """For a symmetric CSR array K, and its `Inverse` on the pairs of any graph in `bounds`."""
    if inverse is None:
        return Certificate((DEFINITE.measured(np.inf),), -np.inf, np.inf, tol)
    i, j, entries, diagonal = inverse.i, inverse.j, inverse.entries, K.diagonal()
    observed, (lower, upper), rounding = S.at(i, j), bounds.at(i, j), rounding_error(K)
    excess, on = inverse.covariances - observed, entries != 0
    met = np.where(entries < 0, lower, upper)[on]
    edges = Edges.of(i[on], j[on], entries[on], diagonal, excess[on], met)
    if bounds.graph is None:
        outside = scan(S, bounds, inverse.factor)
    else:  # No other pair has a finite bound.
        misses = np.maximum(np.maximum(lower - excess, excess - upper), 0.0)
        outside = Outside(i, j, misses, np.zeros(len(S)))

    errors, every = np.abs(inverse.variances - 1), np.arange(len(S))
    rows, columns = np.concatenate([every, outside.i]), np.concatenate([every, outside.j])
    misses = np.concatenate([errors, outside.excess]) + rounding
    dual_feasibility = rules[1].at_worst(misses, lambda k: place(names, rows[k], columns[k]))
    primal_feasibility, slackness = edge_conditions(edges, rounding, names, rules)
    conditions = DEFINITE.measured(asymmetry), primal_feasibility, dual_feasibility, slackness

    linear = diagonal.sum() + 2 * entries[on] @ (observed[on] + edges.bound)
    primal = inverse.factor.log_det - float(linear)
    squares = _squared_eigenvalues(diagonal, errors, edges, outside)
    dual = primal + squares + rounding if squares <= 1 / 4 else np.inf
    return Certificate(conditions, primal, dual, tol)


def _squared_eigenvalues(diagonal: Array, errors: Array, edges: Edges, outside: Outside) -> float:
    """The bound on Σ x², where `errors` are those of W's diagonal."""
    p = len(diagonal)
    row_sums = np.bincount(edges.i, edges.partial, p) + np.bincount(edges.j, edges.partial, p)
    on_edges = (diagonal[edges.i] * diagonal[edges.j]) @ edges.slack**2
    listed = (diagonal[outside.i] * diagonal[outside.j]) @ outside.excess**2
    unlisted = diagonal.sum() * (diagonal @ outside.rest**2)
    moves = diagonal**2 @ errors**2 + 2 * (on_edges + listed + unlisted)
    return float((1 + row_sums.max()) ** 2 * moves)
