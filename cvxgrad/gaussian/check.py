"""The optimality conditions of the bounded problem, recomputed from the data and K alone.

Everything is measured on the correlation scale, and K's entries as partial correlations, so that
units do not matter. The upper bound comes from K⁻¹ moved into its bounds: any positive definite W
within them proves that no K does better than −log det W − p.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.certificate import Certificate, Rule
from cvxgrad.conic.form import Witness
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import SMALLEST_BLOCK, bands, edges_of, inverse_and_log_det, log_det
from cvxgrad.gaussian.notation import DEFINITE
from cvxgrad.gaussian.refinement import is_delicate, refined_inverse, refined_log_det, refined_trace

# Below this mean degree, K is first tried as a sparse matrix.
FEW_EDGES = 5

# The share of the tolerance by which the upper bound may be raised, to save a factorisation.
NEGLIGIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class Answer:
    """A symmetric K on the correlation scale, from anywhere.

    Attributes:
        witness: the proof for a user's constraints and penalties, if there are any.
        asymmetry: how far from symmetric K was when it came.
        iterations: how many the native solver took.
        units: if the fit will hold `scaled(K, units)`, whose rounding then has to be checked.
    """

    K: Array
    witness: Witness | None = None
    asymmetry: float = 0.0
    iterations: int = 0
    units: Array | None = None

    @cached_property
    def inverted(self) -> tuple[Array | None, float]:
        """K⁻¹ and log det K; None and −∞ unless K is positive definite."""
        K, delicate = self.K, is_delicate(self.K)
        if not delicate and len(K) > SMALLEST_BLOCK and len(self.edges[0]) < FEW_EDGES * len(K):
            from cvxgrad.gaussian.elimination import invert_sparse

            if math.isfinite(value := invert_sparse(copy := K.copy())):
                return copy, value
        W, value = inverse_and_log_det(K)
        if W is not None and delicate:
            return refined_inverse(K, W, self.units), refined_log_det(K)
        return W, value

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        return edges_of(self.K)


def check(
    S: Array,
    bounds: Bounds,
    answer: Answer,
    names: Sequence[Name],
    rules: tuple[Rule, Rule, Rule],
    tol: float,
    dual_guess: Array | None = None,
) -> Certificate:
    """Conditions (a), (b) and (c), worded by `rules`, and both objectives.

    `dual_guess` is a symmetric matrix to move into the bounds in place of K⁻¹. It is not trusted.
    """
    K, (W, log_det_K) = answer.K, answer.inverted
    if W is None:
        return Certificate((DEFINITE.measured(np.inf),), -np.inf, np.inf, tol)

    i, j = answer.edges
    entries, root = K[i, j], np.sqrt(K.diagonal())
    partial = np.abs(entries) / (root[i] * root[j])
    bound = np.where(entries < 0, *bounds.at(i, j))
    allowed = np.isfinite(bound)
    bound[~allowed] = 0.0
    target = S[i, j] + bound
    slack = np.abs(W[i, j] - target)

    feasible, outside, worst = _moved_into_bounds(W, S, bounds)
    if dual_guess is not None:
        feasible = _moved_into_bounds(dual_guess, S, bounds)[0]
    # On its edges the optimal W is at the bound. Putting it there makes the gap of second order.
    tight = allowed & (partial > slack)
    feasible[i[tight], j[tight]] = target[tight]

    def edge(k: int) -> str:
        return _place(names, i[k], j[k])

    conditions = (
        DEFINITE.measured(answer.asymmetry),
        rules[0].at_worst(partial * ~allowed, edge),
        rules[1].measured(outside, _place(names, *worst)),
        rules[2].at_worst(partial * slack * allowed, edge),
    )
    if is_delicate(K):
        trace, log_det_W = refined_trace(S, K), refined_log_det(feasible)
    else:
        trace = float(np.vdot(S, K))
        norm = (K.diagonal() + np.bincount(i, np.abs(entries), len(K))).max()
        log_det_W = _log_det_near(feasible, answer, norm, NEGLIGIBLE * tol)
    primal = log_det_K - trace - float(bound @ entries)
    return Certificate(conditions, primal, -log_det_W - len(S), tol)


def _log_det_near(V: Array, answer: Answer, norm: float, accuracy: float) -> float:
    """A lower bound on log det V, to within `accuracy`. `norm` is at least K's largest eigenvalue.

    The eigenvalues of KV are 1 + x with Σ x² ≤ norm² ‖V − K⁻¹‖². If that is small, then V is
    positive definite and log(1 + x) ≥ x − x².
    """
    K, (W, log_det_K) = answer.K, answer.inverted
    assert W is not None
    moves = (V[band] - W[band] for band in bands(len(V)))
    squares = norm**2 * sum(np.vdot(move, move) for move in moves)
    if squares <= accuracy:
        return float(np.vdot(K, V) - len(K) - squares - log_det_K)
    return log_det(V, overwrite=True)


def _moved_into_bounds(W: Array, S: Array, bounds: Bounds) -> tuple[Array, float, tuple[int, int]]:
    """The nearest matrix to W within the bounds, and the size and place of the largest move."""
    p = len(S)
    moved, largest, place = np.empty_like(W), 0.0, 0
    for band in bands(p):
        lower, upper = bounds.rows(band)
        near = np.minimum(np.maximum(W[band], S[band] + lower), S[band] + upper, out=moved[band])
        near.ravel()[band.start :: p + 1] = S.diagonal()[band]
        moves = np.abs(near - W[band]).ravel()
        k = int(moves.argmax())
        if not moves[k] <= largest:
            largest, place = moves[k], band.start * p + k
    return moved, largest, divmod(place, p)


def _place(names: Sequence[Name], i: int, j: int) -> str:
    return f"{names[i]}" if i == j else f"{names[min(i, j)]}, {names[max(i, j)]}"
