"""The structured models and their duals, as CVXPY programs.

|·|₁ sums the entries off the diagonal in both triangles, which is twice the sum over the upper one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgrad.util.aliases import Array


class Primal(NamedTuple):
    """The `params` of a fit as expressions, the objective to maximise, and the constraints."""

    params: dict[str, Any]
    objective: cp.Expression
    constraints: list[cp.Constraint]


def latent(S: Array, alpha: float, beta: float, positive: bool) -> Primal:
    T = cp.Variable(S.shape, symmetric=True, name="sparse")
    L = cp.Variable(S.shape, symmetric=True, name="low_rank")
    size, signs = _lasso(T[_pairs(S)], positive)

    objective = _loglik(T - L, S) - alpha * size - beta * cp.trace(L)
    constraints = [(L >> 0).set_label("semidefinite"), *signs]
    return Primal({"sparse": T, "low_rank": L, "scaled_precision": T - L}, objective, constraints)


def latent_dual(S: Array, alpha: float, beta: float, positive: bool) -> cp.Problem:
    W, p = cp.Variable(S.shape, symmetric=True, name="scaled_covariance"), len(S)

    constraints = [
        (cp.diag(W) == S.diagonal()).set_label("variances"),
        *_within((W - S)[_pairs(S)], alpha, positive),
        (W - S + beta * np.eye(p) >> 0).set_label("spectrum"),
    ]
    return cp.Problem(cp.Minimize(-cp.log_det(W) - p), constraints)


def joint(S: Array, w: Array, alpha: float, beta: float, fused: bool, positive: bool) -> Primal:
    """S is (G, p, p). E has a row for each group, and a column for each pair."""
    K = [cp.Variable(S.shape[1:], symmetric=True, name=f"precision_{g}") for g in range(len(S))]
    E = cp.vstack([each[_pairs(S)] for each in K])
    size, signs = _lasso(E, positive)
    spread = 2 * cp.sum(cp.abs(E[1:] - E[:-1]) if fused else cp.norm(E, 2, axis=0))

    loglik = sum(w[g] * _loglik(K[g], S[g]) for g in range(len(S)))
    return Primal({"scaled_precision": cp.stack(K)}, loglik - alpha * size - beta * spread, signs)


def joint_dual(
    S: Array, w: Array, alpha: float, beta: float, fused: bool, positive: bool
) -> cp.Problem:
    """The excess w (W − S) of each pair is the sum of a part within α and a part within β."""
    groups, p = range(len(S)), S.shape[1]
    W = [cp.Variable((p, p), symmetric=True, name=f"covariance_{g}") for g in groups]
    excess = cp.vstack([w[g] * (W[g] - S[g])[_pairs(S)] for g in groups])
    V = cp.Variable((len(S) - fused, p * (p - 1) // 2), name="coupling")
    coupled = np.diff(np.eye(len(S)), axis=0).T @ V if fused else V

    constraints = [
        *((cp.diag(W[g]) == S[g].diagonal()).set_label(f"variances_{g}") for g in groups),
        *_within(excess - coupled, alpha, positive),
        ((cp.abs(V) if fused else cp.norm(V, 2, axis=0)) <= beta).set_label("coupling"),
    ]
    return cp.Problem(cp.Minimize(sum(-w[g] * (cp.log_det(W[g]) + p) for g in groups)), constraints)


def laplacian(S: Array) -> Primal:
    K, p = cp.Variable(S.shape, symmetric=True, name="laplacian"), len(S)

    objective = cp.log_det(K + 1 / p) - cp.trace(cp.Constant(S, name="S") @ K)
    constraints = [
        (K @ np.ones(p) == 0).set_label("row_sums"),
        (K[_pairs(S)] <= 0).set_label("nonpositive"),
    ]
    return Primal({"laplacian": K}, objective, constraints)


def laplacian_dual(S: Array) -> cp.Problem:
    """W is the covariance of the centred columns, whose variogram may not exceed the sample's."""
    W, p = cp.Variable(S.shape, symmetric=True, name="centred_covariance"), len(S)
    i, j = _pairs(S)

    def variogram(A: Any) -> Any:
        return A[i, i] + A[j, j] - 2 * A[i, j]

    constraints = [
        (W @ np.ones(p) == 0).set_label("centred"),
        (variogram(W) <= variogram(S)).set_label("variogram"),
    ]
    return cp.Problem(cp.Minimize(-cp.log_det(W + 1 / p) - (p - 1)), constraints)


def _pairs(S: Array) -> Sequence[Array]:
    return np.triu_indices(S.shape[-1], 1)


def _loglik(K: cp.Expression, S: Array) -> cp.Expression:
    return cp.log_det(K) - cp.sum(cp.multiply(cp.Constant(S, name="S"), K))


def _lasso(entries: cp.Expression, positive: bool) -> tuple[cp.Expression, list[cp.Constraint]]:
    """|·|₁, and for MTP2 the constraint under which it is linear."""
    if positive:
        return -2 * cp.sum(entries), [(entries <= 0).set_label("nonpositive")]
    return 2 * cp.sum(cp.abs(entries)), []


def _within(excess: cp.Expression, alpha: float, positive: bool) -> list[cp.Constraint]:
    lower = (excess >= -alpha).set_label("lower")
    return [lower] if positive else [lower, (excess <= alpha).set_label("upper")]
