"""The optimality conditions of the structured models, recomputed from the data and the answer.

Residuals are measured as correlations and partial correlations, so that units do not matter. Each
upper bound comes from the answer's own covariance, moved until it is feasible for the dual.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from cvxgrad.certificate import Certificate, Condition, Rule
from cvxgrad.gaussian.linalg import inverse_and_log_det, log_det, rounding_error, scaled
from cvxgrad.gaussian.structured import notation
from cvxgrad.gaussian.structured.problem import Lasso
from cvxgrad.gaussian.structured.variogram import Variogram, variogram_of
from cvxgrad.util.aliases import Array, Name


def lasso(problem: Lasso, X: Array, tol: float) -> Certificate:
    """X is each group's K. With factors it is T and L, and the first penalty is on T."""
    S, w, alpha, beta, positive = (
        problem.S,
        problem.w,
        problem.alpha,
        problem.beta,
        problem.positive,
    )
    rules, is_latent = notation.lasso_conditions(problem.kind, positive), problem.kind == "latent"
    T, K = (X[:1], X[:1] - X[1]) if is_latent else (X, X)
    inverses, log_dets = zip(*map(inverse_and_log_det, K), strict=True)
    if any(W is None for W in inverses) or not (T.diagonal(axis1=1, axis2=2) > 0).all():
        return _indefinite(rules[0], tol)
    units, roots, weights = _outer_roots(S), _outer_roots(T), w[:, None, None]
    rounding, edges = max(map(rounding_error, K * units)), _off_diagonal(T)
    excess = weights * (np.array(inverses) - S)

    coupling = 0.0 if is_latent else beta
    if problem.kind == "fused" and beta:
        spread, feasible = np.abs(np.diff(edges, axis=0)).sum(axis=0), _fused_excess
    else:
        spread, feasible = np.linalg.norm(edges, axis=0), _group_excess
    penalties = alpha * np.abs(edges).sum(axis=0) + coupling * spread
    primal = w @ (log_dets - (S * K).sum(axis=(1, 2))) - penalties.sum()
    allowed = feasible(_off_diagonal(excess), alpha, coupling, positive)
    outside = np.abs(excess - allowed) / (weights * units) + rounding
    slack = np.abs(penalties - (excess * edges).sum(axis=0)) / (weights * units * roots).sum(axis=0)

    indefinite = shortfall = 0.0
    if is_latent:
        L, variances = X[1], S[0].diagonal()
        primal -= beta * L.trace()
        indefinite = -np.linalg.eigvalsh(L / roots[0])[0]
        # The least eigenvalue of allowed + βI is −shortfall. Shrinking `allowed` makes it 0.
        shortfall = max(-np.linalg.eigvalsh(allowed[0])[0] - beta, 0.0)
        allowed *= beta / (beta + shortfall)
        shortfall /= max(beta, variances.min())
        factors = np.abs(excess[0] @ L + beta * L) / np.sqrt(np.outer(variances, T[0].diagonal()))
        slack = np.maximum(slack, factors / max(1, beta / variances.min()))

    dual = w.sum() * (rounding - S.shape[1]) - w @ [log_det(V) for V in S + allowed / weights]
    conditions = (
        _worst(rules[0], (edges / roots).max(axis=0) * positive, problem.names, indefinite),
        _worst(rules[1], outside.max(axis=0), problem.names, shortfall),
        _worst(rules[2], slack, problem.names),
    )
    return Certificate(conditions, float(primal), float(dual), tol)


def laplacian(sample: Variogram, K: Array, tol: float) -> Certificate:
    variogram, names, rules, p = sample.matrix, sample.names, notation.LAPLACIAN, len(K)
    # The determinant of a Laplacian without one column, times p, is that of K + 11ᵀ/p. Unlike
    # that sum, it keeps its digits in any units.
    grounded, log_det_K = inverse_and_log_det(K[1:, 1:])
    if grounded is None or not K[0, 0] > 0:
        return _indefinite(rules[0], tol)
    log_det_K += np.log(p)
    primal = log_det_K + np.vdot(variogram, K) / 2

    per_root = K.diagonal() ** -0.5
    rounding = rounding_error(scaled(K[1:, 1:], grounded.diagonal() ** 0.5))
    ratios = variogram_of(np.pad(grounded, (1, 0))) / (variogram + np.eye(p))
    # W divided by the largest ratio is feasible.
    dual = log_det_K + (p - 1) * (np.log(ratios.max()) - 1) + rounding

    row_sums = np.abs(K.sum(axis=1) / K.diagonal()).max()
    conditions = (
        _worst(rules[0], scaled(_off_diagonal(K), per_root), names, row_sums),
        _worst(rules[1], ratios - 1, names),
        _worst(rules[2], np.abs((ratios - 1) * variogram * K), names),
    )
    return Certificate(conditions, float(primal), float(dual), tol)


def _group_excess(excess: Array, alpha: float, beta: float, positive: bool) -> Array:
    """The nearest u + v, for each pair, with u within α and v within a ball of radius β."""
    first = excess.clip(-alpha, np.inf if positive else alpha)
    lengths = np.linalg.norm(excess - first, axis=0)
    return first + (excess - first) * beta / np.maximum(lengths, beta or 1.0)


def _fused_excess(excess: Array, alpha: float, beta: float, positive: bool) -> Array:
    """A nearby u + Dᵀv, for each pair.

    Those are the vectors whose sum over any run of groups is within α for each group in it, and β
    for each end of it that has a neighbour. The sum over all groups is met by a shift, and the
    others by shrinking.
    """
    mean = excess.mean(axis=0)
    excess = excess + mean.clip(-alpha, np.inf if positive else alpha) - mean
    sums = np.concatenate([np.zeros_like(excess[:1]), excess.cumsum(axis=0)])
    overshoot = np.ones_like(mean)
    for start, stop in combinations(range(len(sums)), 2):
        if ends := (start > 0) + (stop < len(excess)):
            total = sums[stop] - sums[start]
            size = -total if positive else np.abs(total)
            overshoot = np.maximum(overshoot, size / (alpha * (stop - start) + beta * ends))
    return excess / overshoot


def _off_diagonal(A: Array) -> Array:
    return np.where(np.eye(A.shape[-1], dtype=bool), 0.0, A)


def _outer_roots(A: Array) -> Array:
    """√(Aᵢᵢ Aⱼⱼ) for each of the matrices (G, p, p)."""
    roots = np.sqrt(A.diagonal(axis1=1, axis2=2))
    return roots[:, :, None] * roots[:, None, :]


def _indefinite(rule: Rule, tol: float) -> Certificate:
    return Certificate((rule.measured(np.inf),), -np.inf, np.inf, tol)


def _worst(rule: Rule, residuals: Array, names: Sequence[Name], whole: float = 0.0) -> Condition:
    """The largest of the residuals (p, p), or the one of the `whole` matrix if that is larger."""
    if whole > residuals.max():
        return rule.measured(whole)
    places = dict.fromkeys(sorted(divmod(int(residuals.argmax()), len(names))))
    return rule.measured(residuals.max(), ", ".join(str(names[k]) for k in places))
