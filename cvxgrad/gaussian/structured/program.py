"""The structured models and their duals, as CVXPY programs.

|·|₁ sums the entries off the diagonal in both triangles, which is twice the sum over the upper one.
"""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.gaussian.structured.problem import Lasso
from cvxgrad.gaussian.structured.variogram import Variogram, covariance_of
from cvxgrad.util.aliases import Array

# The `params` of a fit as expressions, the objective to maximise, and the constraints.
Primal = tuple[dict[str, Any], cp.Expression, list[cp.Constraint]]


def latent(problem: Lasso) -> Primal:
    (S,), alpha, beta = problem.S, problem.alpha, problem.beta
    T = cp.Variable(S.shape, symmetric=True, name="sparse")
    L = cp.Variable(S.shape, symmetric=True, name="low_rank")
    size, signs = _lasso(T[_pairs(S)], problem.positive)

    objective = _loglik(T - L, S) - alpha * size - beta * cp.trace(L)
    constraints = [(L >> 0).set_label("semidefinite"), *signs]
    return {"sparse": T, "low_rank": L, "scaled_precision": T - L}, objective, constraints


def latent_dual(problem: Lasso) -> cp.Problem:
    (S,), p = problem.S, len(problem.names)
    W = cp.Variable((p, p), symmetric=True, name="scaled_covariance")

    constraints = [
        (cp.diag(W) == S.diagonal()).set_label("variances"),
        *_within((W - S)[_pairs(S)], problem.alpha, problem.positive),
        (W - S + problem.beta * np.eye(p) >> 0).set_label("spectrum"),
    ]
    return cp.Problem(cp.Minimize(-cp.log_det(W) - p), constraints)


def joint(problem: Lasso) -> Primal:
    """E has a row for each group, and a column for each pair."""
    S, w, fused = problem.S, problem.w, problem.kind == "fused"
    K = [cp.Variable(S.shape[1:], symmetric=True, name=f"precision_{g}") for g in range(len(S))]
    E = cp.vstack([each[_pairs(S)] for each in K])
    size, signs = _lasso(E, problem.positive)
    spread = 2 * cp.sum(cp.abs(E[1:] - E[:-1]) if fused else cp.norm(E, 2, axis=0))

    loglik = sum(w[g] * _loglik(K[g], S[g]) for g in range(len(S)))
    objective = loglik - problem.alpha * size - problem.beta * spread
    return {"scaled_precision": cp.stack(K)}, objective, signs


def joint_dual(problem: Lasso) -> cp.Problem:
    """The excess w (W − S) of each pair is the sum of a part within α and a part within β."""
    S, w, fused = problem.S, problem.w, problem.kind == "fused"
    groups, p = range(len(S)), S.shape[1]
    W = [cp.Variable((p, p), symmetric=True, name=f"covariance_{g}") for g in groups]
    excess = cp.vstack([w[g] * (W[g] - S[g])[_pairs(S)] for g in groups])
    V = cp.Variable((len(S) - fused, p * (p - 1) // 2), name="coupling")
    coupled = np.diff(np.eye(len(S)), axis=0).T @ V if fused else V

    constraints = [
        *((cp.diag(W[g]) == S[g].diagonal()).set_label(f"variances_{g}") for g in groups),
        *_within(excess - coupled, problem.alpha, problem.positive),
        ((cp.abs(V) if fused else cp.norm(V, 2, axis=0)) <= problem.beta).set_label("coupling"),
    ]
    return cp.Problem(cp.Minimize(sum(-w[g] * (cp.log_det(W[g]) + p) for g in groups)), constraints)


def laplacian(sample: Variogram) -> Primal:
    S, p = covariance_of(sample.matrix), len(sample.names)
    K = cp.Variable((p, p), symmetric=True, name="laplacian")

    objective = cp.log_det(K + 1 / p) - cp.trace(cp.Constant(S, name="S") @ K)
    constraints = [
        (K @ np.ones(p) == 0).set_label("row_sums"),
        (K[_pairs(S)] <= 0).set_label("nonpositive"),
    ]
    return {"laplacian": K}, objective, constraints


def laplacian_dual(sample: Variogram) -> cp.Problem:
    """W is the covariance of the centred columns, whose variogram may not exceed the sample's."""
    (i, j), p = _pairs(sample.matrix), len(sample.names)
    W = cp.Variable((p, p), symmetric=True, name="centred_covariance")

    constraints = [
        (W @ np.ones(p) == 0).set_label("centred"),
        (W[i, i] + W[j, j] - 2 * W[i, j] <= sample.matrix[i, j]).set_label("variogram"),
    ]
    return cp.Problem(cp.Minimize(-cp.log_det(W + 1 / p) - (p - 1)), constraints)


PRIMALS: dict[str, Any] = {"latent": latent, "group": joint, "fused": joint, "laplacian": laplacian}
DUALS: dict[str, Any] = {
    "latent": latent_dual,
    "group": joint_dual,
    "fused": joint_dual,
    "laplacian": laplacian_dual,
}


def from_dual(problem: Lasso | Variogram, dual: cp.Problem) -> Any:
    """The primal's variables, from a solved dual. Raises KeyError for any other program."""
    values, p = {name: W.value for name, W in dual.var_dict.items()}, len(problem.names)
    if isinstance(problem, Variogram):
        return [np.linalg.inv(values["centred_covariance"] + 1 / p) - 1 / p]
    if problem.kind == "latent":
        L = dual.constraints[-1].dual_value
        return [np.linalg.inv(values["scaled_covariance"]) + L, L]
    return np.linalg.inv([values[f"covariance_{g}"] for g in range(len(problem.S))])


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
