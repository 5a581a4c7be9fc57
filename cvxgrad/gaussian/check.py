"""The optimality conditions of the bounded problem, recomputed from the data and K alone.

Everything is measured on the correlation scale, and K's entries as partial correlations, so that
units do not matter. The upper bound comes from K⁻¹ moved into its bounds: any positive definite W
within them proves that no K does better than −log det W − p.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxgrad.aliases import Array, Name
from cvxgrad.certificate import Certificate, Rule
from cvxgrad.conic.form import Witness
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import bands, edges_of, inverse_and_log_det, log_det
from cvxgrad.gaussian.notation import DEFINITE
from cvxgrad.gaussian.refinement import is_delicate, refined_inverse, refined_log_det, refined_trace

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
        W, value = inverse_and_log_det(self.K)
        if W is not None and self.delicate:
            return refined_inverse(self.K, W, self.units), refined_log_det(self.K)
        return W, value

    @cached_property
    def delicate(self) -> bool:
        return is_delicate(self.K)

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        return edges_of(self.K)

    @cached_property
    def entries(self) -> Array:
        """K on its `edges`."""
        return self.K[self.edges]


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
    entries, observed, diagonal = answer.entries, S[i, j], K.diagonal()
    sizes = np.abs(entries)
    partial = sizes / np.sqrt(diagonal[i] * diagonal[j])
    lower, upper = bounds.at(i, j)
    bound = np.where(entries < 0, lower, upper)
    allowed = np.isfinite(bound)
    bound[~allowed] = 0.0
    excess = W[i, j] - observed
    slack = np.abs(excess - bound)
    outside, worst, squares = _outside(W, S, bounds)

    def edge(k: int) -> str:
        return _place(names, i[k], j[k])

    conditions = (
        DEFINITE.measured(answer.asymmetry),
        rules[0].at_worst(partial * ~allowed, edge),
        rules[1].measured(outside, _place(names, *worst)),
        rules[2].at_worst(partial * slack * allowed, edge),
    )
    delicate = answer.delicate
    trace = refined_trace(S, K) if delicate else float(diagonal @ S.diagonal() + entries @ observed)
    primal = log_det_K - trace - float(bound @ entries)

    # The dual point V is W moved into its bounds. On its edges the optimal W is at the bound, and
    # putting V there makes the gap of second order.
    tight = allowed & (partial > slack)
    if not delicate and dual_guess is None:
        # The eigenvalues of KV are 1 + x with Σ x² ≤ ‖K‖² ‖V − W‖², and a row sum bounds ‖K‖.
        # If that is small, then V is positive definite and log(1 + x) ≥ x − x².
        norm = (diagonal + np.bincount(i, sizes, len(K))).max()
        squares = norm**2 * (squares + slack @ (slack * tight))
        if squares <= NEGLIGIBLE * tol:
            moves = np.where(tight, bound, np.minimum(np.maximum(excess, lower), upper))
            dual = log_det_K - trace - float(entries @ moves - squares)
            return Certificate(conditions, primal, dual, tol)
    V = bounds.clipped((W if dual_guess is None else dual_guess).copy(), S)
    V[i[tight], j[tight]] = (observed + bound)[tight]
    log_det_V = refined_log_det(V) if delicate else log_det(V, overwrite=True)
    return Certificate(conditions, primal, -log_det_V - len(S), tol)


def _outside(W: Array, S: Array, bounds: Bounds) -> tuple[float, tuple[int, int], float]:
    """How far W is outside its bounds: at most, where that is, and as a sum of squares."""
    p, largest, place, squares = len(S), 0.0, 0, 0.0
    for band in bands(p):
        excess = W[band] - S[band]
        nearest = excess.clip(*bounds.rows(band))
        nearest.ravel()[band.start :: p + 1] = 0.0
        excess -= nearest
        moves = np.abs(excess, out=excess).ravel()
        k, squares = int(moves.argmax()), squares + moves @ moves
        if not moves[k] <= largest:
            largest, place = moves[k], band.start * p + k
    return largest, divmod(place, p), squares


def _place(names: Sequence[Name], i: int, j: int) -> str:
    return f"{names[i]}" if i == j else f"{names[min(i, j)]}, {names[max(i, j)]}"
