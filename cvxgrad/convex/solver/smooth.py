"""The smooth terms of a problem, as the concave function that Newton's method maximises."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.atoms.smooth import Entropy, Huber, Log
from cvxgrad.convex.conic.cones import pack
from cvxgrad.convex.conic.form import between
from cvxgrad.convex.terms import Term
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import gram

# Up to this many variables, the curvature is a dense matrix whatever the terms are.
ALWAYS_DENSE = 700

# Huber's loss has no curvature in its tails. They get this share of the curvature that reweighted
# least squares gives them, so that a step is finite even if every row is in a tail.
TAIL_SHARE = 1e-4

# The share by which one step may lower a logarithm's argument.
LARGEST_FALL = 0.9

# The share of the gradient that a step by conjugate gradients leaves.
STEP_ACCURACY = 1e-7


@dataclass(frozen=True, eq=False)
class Smooth:
    """θ ↦ −(cᵀx + Σ terms) / `scale`, where x = `units` · θ."""

    terms: Sequence[Term]
    c: Array
    units: Array
    scale: float

    def __call__(self, theta: Array) -> "Local":
        return Local(self, self.units * theta)

    @property
    def is_sparse(self) -> bool:
        is_large = len(self.c) > ALWAYS_DENSE or not self.terms
        return is_large and not any(map(is_dense, self.terms))


class Local:
    """The `Expansion` of a `Smooth` function at x."""

    def __init__(self, function: Smooth, x: Array) -> None:
        self.function, self.x = function, x
        self.placed = [(term, term.argument(x)) for term in function.terms]

    @cached_property
    def value(self) -> float:
        """On the edge of a domain the entropy is finite, but its gradient is not."""
        total = self.function.c @ self.x + sum(term.atom.value(z) for term, z in self.placed)
        if not math.isfinite(total) or not all(np.isfinite(y).all() for y in self.multipliers):
            return -math.inf
        return -float(total) / self.function.scale

    @cached_property
    def multipliers(self) -> list[Array]:
        with np.errstate(all="ignore"):
            return [term.atom.gradient(z) for term, z in self.placed]

    @cached_property
    def gradient(self) -> Array:
        f = self.function
        total = sum((term.pull(y) for term, y in zip(f.terms, self.multipliers, strict=True)), f.c)
        return -total * f.units / f.scale

    @cached_property
    @np.errstate(all="ignore")
    def curvature(self) -> Any:
        f, size = self.function, len(self.x)
        total: Any = sparse.csr_array((size, size)) if f.is_sparse else np.zeros((size, size))
        for term, z in self.placed:
            if isinstance(term.atom, LogDet):
                total += _log_det_curvature(term, z)
            elif f.is_sparse:
                A, W = term.A.tocsr(), _curvature(term, z)
                total += A.T @ (_matrix(W) @ A)
            else:
                total += term.A.gram(_curvature(term, z))
        return between(f.units / f.scale, total, f.units)

    def longest(self, step: Array) -> float:
        """From near 0, Newton's method only doubles a logarithm's argument. So keep it away."""
        steepest = 0.0
        for term, z in self.placed:
            if isinstance(term.atom, Log | Entropy):
                fall = -(term.A @ (self.function.units * step)) / z.ravel()
                steepest = max(steepest, float(fall.max()))
        return LARGEST_FALL / max(steepest, LARGEST_FALL)


def is_dense(term: Term) -> bool:
    """Whether a smooth term fills the curvature."""
    return bool(term.A.blocks) or isinstance(term.atom, LogDet)


def conjugate_gradient_step(theta: Array, local: Local) -> Array:
    """Newton's step for a large sparse design, whose curvature could be dense and is not formed."""
    f, size = local.function, len(theta)
    weighted = [(term.A, _matrix(_curvature(term, z))) for term, z in local.placed]
    diagonal = np.sum([A.adjoint_size(W.diagonal(), 2) for A, W in weighted], axis=0)
    jacobi = sparse.diags_array(1 / np.where(diagonal > 0, diagonal, 1.0))
    H = LinearOperator((size, size), lambda v: sum(A.adjoint(W @ (A @ v)) for A, W in weighted))
    return cg(H, local.gradient * f.scale / f.units, rtol=STEP_ACCURACY, M=jacobi)[0] / f.units


def _matrix(W: Any) -> Any:
    return sparse.diags_array(W) if W.ndim == 1 else W


def _log_det_curvature(term: Term, Z: Array) -> Array:
    """tr(Z⁻¹AₐZ⁻¹Aᵦ) for the matrices A that the variables add to Z."""
    root = np.linalg.inv(np.linalg.cholesky(Z))
    whitened = root @ term.A.tocsr().T.toarray().reshape(-1, *Z.shape) @ root.T
    return term.atom.weight * gram(pack(whitened).T)


def _curvature(term: Term, z: Array) -> Any:
    atom = term.atom
    if not isinstance(atom, Huber):
        return atom.hessian(z)
    distance = np.maximum(np.abs(z), atom.M)
    return np.ravel(
        2 * atom.weight * np.where(distance > atom.M, TAIL_SHARE * atom.M / distance, 1)
    )
