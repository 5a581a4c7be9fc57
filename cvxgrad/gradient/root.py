"""The curvature as H = RᵀR, with R from the rows and never from H.

Forming H squares the condition number of the terms on the data, so that a combination of weights
which the rows see at 1e-8 of its size is lost in rounding. Outliers among covariates, and terms
that are nearly alike, make such combinations. R keeps them, at several times the cost.
"""

from functools import partial

import numpy as np

from cvxgrad.gradient.evaluation import stacked
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.problem import Problem
from cvxgrad.util.aliases import Array

# Multiplications in one pass. This many take about a second.
MAX_WORK = 1e10

# The numbers in a block's matrix of derivatives.
BLOCK_NUMBERS = 2**20

# To use a direction with a smaller singular value, the weights would have to be too large for
# doubles to resolve the map. It gets the stiffness that keeps rounding from moving along it.
FLAT, STIFFNESS = 1e-11, 1e-6

# Where a constraint binds, a direction that the rows hardly see may lean on a flat one, and crawls
# against its stiffness. This one frees it, but lets the weights drift.
SUPPLE = 1e-10


def is_affordable(problem: Problem) -> bool:
    """Whether `row_root` is quick enough to take at every step."""
    potential, pilot = problem.potential, problem.sample.pilot
    rows = len(pilot.whole[1]) * problem.sample.n / pilot.n
    return 0 < rows * (potential.m * potential.size) ** 2 <= MAX_WORK


def row_root(problem: Problem, theta: Array, stiffness: float = STIFFNESS) -> Array:
    """An invertible R (P, P) for the curvature of the mean log-density less the smooth penalty."""
    potential = problem.potential
    size = max(BLOCK_NUMBERS // (potential.size * potential.m**2), 1)
    R = problem.sample.mean(partial(_block_root, problem.likelihood, theta), size, _stacked_root)
    R = _stacked_root(R, np.diag(np.sqrt(problem.penalty.diagonal)))
    lengths = np.linalg.norm(R, axis=0)
    lengths = np.where(lengths > 0, lengths, 1 / (1 + np.abs(theta)))  # No row sees this weight.
    _, values, axes = np.linalg.svd(R / lengths)
    return np.where(values > FLAT, values, stiffness)[:, None] * axes * lengths


def _block_root(likelihood: Likelihood, theta: Array, block: Array, weights: Array) -> Array:
    """The triangle of the matrix whose column a holds √w (∇²h)^½ gₐ and √w L⁻¹GₐL⁻ᵀ."""
    basis = likelihood.potential.basis(block)
    root = stacked.inverse_factor(stacked.cholesky(basis.hessian(theta)))
    identity = np.eye(basis.m)[:, :, None]
    values, vectors = np.linalg.eigh(
        likelihood.reference.curvature(basis.gradient(theta)).times(identity).T
    )
    half = (vectors * np.sqrt(np.maximum(values, 0.0))[:, None]).T
    moves = np.einsum("jkn,akn->ajn", half, basis.each_gradient())
    bends = stacked.sandwich(root, basis.each_hessian())
    columns = np.hstack([moves, bends.reshape(len(theta), -1, basis.n)]) * np.sqrt(weights)
    return _stacked_root(columns.reshape(len(theta), -1).T)


def _stacked_root(*parts: Array) -> Array:
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))
