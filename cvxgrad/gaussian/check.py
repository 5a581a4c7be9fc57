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
from cvxgrad.certificate import Certificate, Condition, Rule
from cvxgrad.conic.form import Witness
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import bands, edges_of, inverse_and_log_det, log_det
from cvxgrad.gaussian.notation import DEFINITE


@dataclass(frozen=True, eq=False)
class Answer:
    """A symmetric K on the correlation scale, from anywhere.

    Attributes:
        witness: the proof for a user's constraints and penalties, if there are any.
        asymmetry: how far from symmetric K was when it came.
        iterations: how many the native solver took.
    """

    K: Array
    witness: Witness | None = None
    asymmetry: float = 0.0
    iterations: int = 0

    @cached_property
    def inverted(self) -> tuple[Array | None, float]:
        """K⁻¹ and log det K; None and −∞ unless K is positive definite."""
        return inverse_and_log_det(self.K)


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

    i, j = edges_of(K)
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

    def at_worst(rule: Rule, residuals: Array) -> Condition:
        if not len(residuals):
            return rule.measured(0.0)
        k = residuals.argmax()
        return rule.measured(residuals[k], _place(names, i[k], j[k]))

    conditions = (
        DEFINITE.measured(answer.asymmetry),
        at_worst(rules[0], partial * ~allowed),
        rules[1].measured(outside, _place(names, *worst)),
        at_worst(rules[2], partial * slack * allowed),
    )
    primal = log_det_K - float(np.vdot(S, K)) - float(bound @ entries)
    return Certificate(conditions, primal, -log_det(feasible, overwrite=True) - len(S), tol)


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
