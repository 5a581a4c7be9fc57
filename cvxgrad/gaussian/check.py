"""The optimality conditions of the bounded problem, recomputed from the data and K alone.

Everything is measured on the correlation scale, and K's entries as partial correlations, so that
units do not matter. The upper bound comes from K⁻¹ moved into its bounds: any positive definite W
within them proves that no K does better than −log det W − p.

The error of the computed inverse is added to the residuals and to the bound. So where K is too
large for double precision, the check fails.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from cvxgrad.certificate import Certificate, Condition, Rule
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import (
    LARGE,
    among,
    edges_of,
    inverse_and_log_det,
    log_det,
    rounding_error,
    set_among,
)
from cvxgrad.gaussian.notation import DEFINITE
from cvxgrad.util.aliases import Array, Name
from cvxgrad.util.dense import product, ridged_cholesky, tiles

# The share of the tolerance by which the upper bound may be raised, to save a factorisation.
NEGLIGIBLE = 1e-2

# Rows that are compared with their bounds at once, so that the temporaries stay small.
BAND = 64

# From this many columns on, K is inverted block by block, unless one block has this share of them.
LEAST_SPLIT, LARGEST_SHARE = 200, 0.9


@dataclass(frozen=True, eq=False)
class Answer:
    """A symmetric K on the correlation scale, from anywhere.

    Attributes:
        witness: the proof for a user's constraints and penalties, if there are any.
        asymmetry: how far from symmetric K was when it came.
        iterations: how many the native solver took.
    """

    K: Any
    witness: Any = None
    asymmetry: float = 0.0
    iterations: int = 0

    @cached_property
    def inverted(self) -> tuple[Any, float]:
        """K⁻¹ and log det K; None and −∞ unless K is positive definite."""
        K, p = self.K, len(self.K)
        if p < LEAST_SPLIT or not K.diagonal().min() > 0:
            return inverse_and_log_det(K)
        from cvxgrad.gaussian.components import blocks, components

        labels = components(p, *self.edges[:2])
        alone = np.bincount(labels)[labels] == 1
        if np.bincount(labels).max() > LARGEST_SHARE * p:
            return inverse_and_log_det(K)
        W, value = np.diag(1 / K.diagonal()), float(np.log(K.diagonal()[alone]).sum())
        for part in blocks(labels, ~alone):
            block, more = inverse_and_log_det(among(K, part))
            if block is None:
                return None, -np.inf
            set_among(W, part, block)
            value += more
        return W, value

    @cached_property
    def edges(self) -> tuple[Array, Array, Array]:
        """The rows, columns and values of K's nonzero entries off the diagonal."""
        i, j = edges_of(self.K)
        return i, j, self.K[i, j] if len(i) else np.zeros(0)


class Edges(NamedTuple):
    """K's edges as measured for conditions (a) and (c), with those conditions and the objective.

    Attributes:
        partial: the sizes of their partial correlations, or 0 where the sign is forbidden.
        fitted: the Wᵢⱼ that each must have, or Sᵢⱼ if it is forbidden.
        slack: how far it is from that.
    """

    partial: Array
    fitted: Array
    slack: Array
    conditions: tuple[Condition, Condition]
    primal: float

    @classmethod
    def of(
        cls, S: Any, bounds: Any, answer: Answer, names: Sequence[Name], rules: Sequence[Rule]
    ) -> "Edges":
        """For a positive definite K. It reads S and K⁻¹ only on K's entries."""
        (i, j, entries), (W, log_det_K) = answer.edges, answer.inverted
        diagonal, met = answer.K.diagonal(), np.where(entries < 0, *bounds.at(i, j))
        partial, forbidden = np.abs(entries) / np.sqrt(diagonal[i] * diagonal[j]), np.isinf(met)
        wrong, fitted = partial * forbidden, S[i, j] + np.where(forbidden, 0.0, met)
        partial, slack = partial - wrong, np.abs(W[i, j] - fitted)

        def edge(k: int) -> str:
            return place(names, i.item(k), j.item(k))

        slackness = partial * (slack + rounding_error(answer.K))
        conditions = rules[0].at_worst(wrong, edge), rules[2].at_worst(slackness, edge)
        primal = log_det_K - float(diagonal.dot(S.diagonal()) + entries.dot(fitted))
        return cls(partial, fitted, slack, conditions, primal)


def check(
    S: Array,
    bounds: Bounds,
    answer: Answer,
    names: Sequence[Name],
    rules: Sequence[Rule],
    tol: float,
) -> Certificate:
    """Conditions (a), (b) and (c), worded by `rules`, and both objectives."""
    K, (W, _) = answer.K, answer.inverted
    if W is None:
        return Certificate((DEFINITE.measured(np.inf),), -np.inf, np.inf, tol)

    (i, j, entries), diagonal, rounding = answer.edges, K.diagonal(), rounding_error(K)
    partial, fitted, slack, (signs, slackness), primal = Edges.of(S, bounds, answer, names, rules)
    outside, worst = _outside(W, S, bounds)
    dual_feasibility = rules[1].measured(outside + rounding, place(names, *worst))
    conditions = DEFINITE.measured(answer.asymmetry), signs, dual_feasibility, slackness

    # The dual point V is W moved into its bounds. On its edges the optimal W is at the bound, and
    # putting V there makes the gap of second order.
    # The eigenvalues of KV are 1 + x with Σ x² ≤ ‖K‖² ‖V − W‖², and a row sum bounds ‖K‖.
    # If that is small, V is positive definite, log(1 + x) ≥ x − x², and the gap is below Σ x².
    sums = diagonal + np.bincount(i, np.abs(entries), len(K))
    norm, moves = sums.item(sums.argmax()), len(K) * (outside + rounding)
    squares = norm * norm * (moves * moves + float(slack.dot(slack)))
    if squares <= NEGLIGIBLE * tol:
        return Certificate(conditions, primal, primal + squares + rounding, tol)
    V = bounds.clipped(_with_variances_of(S, W) if diagonal.max() > LARGE else W.copy(), S)
    tight = partial > slack
    V[i[tight], j[tight]] = fitted[tight]
    return Certificate(conditions, primal, rounding - log_det(V, overwrite=True) - len(S), tol)


def _with_variances_of(S: Array, W: Array) -> Array:
    """W − W D W for the diagonal D that gives it the variances of S.

    Where W is nearly singular, this changes log det W far less than clipping its errors does.
    """
    d = lapack.dpotrs(ridged_cholesky(W * W), W.diagonal() - S.diagonal(), lower=True)[0]
    half = product(W, d[:, None] / 2 * W)
    return W - (half + half.T)


def _outside(W: Array, S: Array, bounds: Bounds) -> tuple[float, tuple[int, int]]:
    """How far W is outside its bounds at most, and where. An entry that is NaN is the furthest."""
    misses = W - S
    variances = np.abs(misses.diagonal())
    for band in tiles(0, len(S), BAND):
        excess, (lower, upper) = misses[band], bounds.at(band)
        np.maximum(excess - upper, lower - excess, out=excess)
    misses.ravel()[:: len(S) + 1] = variances
    k = int(misses.argmax())
    return misses.item(k), divmod(k, len(S))


def place(names: Sequence[Name], i: int, j: int) -> str:
    return f"{names[i]}" if i == j else f"{names[min(i, j)]}, {names[max(i, j)]}"
