"""The law of a likelihood ratio in large samples, on a boundary and under a wrong model too.

Near the truth the log-likelihood of a step δ is sᵀδ − ½ δᵀHδ, where the total score s is normal,
and each model is a cone of steps. Twice the gain of the larger model is then the difference of the
squared distances, in the metric H, from H⁻¹s to the two cones (Chernoff, 1954). It is χ² if the
cones are subspaces and s has the covariance H.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import eigh


@dataclass(frozen=True)
class Cone:
    """The steps δ with `equalities` δ = 0 and `inequalities` δ ≥ 0. Each is (k, P); k may be 0."""

    equalities: Array
    inequalities: Array


def clear_margin(nobs: float) -> float:
    """The standard errors by which an inequality must hold to count as slack: √(log n).

    The constrained fit leaves about half of the truly tight inequalities slack, so statistics
    simulated from it are too small and the test rejects too often. Simulate instead from a law
    in which all but the clearly slack ones are tight, as in Andrews and Soares's moment selection.
    """
    return math.sqrt(math.log(max(nobs, 1.0)))


def nearly_binding(slacks: Array, gradients: Array, covariance: Array, nobs: float) -> Array:
    """Which inequalities belong in a cone, from their `slacks` (k,) and `gradients` (k, P)."""
    errors = np.sqrt(((gradients @ covariance) * gradients).sum(axis=1).clip(0))
    return slacks <= clear_margin(nobs) * errors


def cone_law(
    inverse: Array, spread: Array, smaller: Cone, larger: Cone
) -> Callable[[np.random.Generator], float]:
    """A function that draws the statistic.

    Args:
        inverse: (P, P), the inverse of H, which is minus the Hessian of the summed log-likelihood.
        spread: (P, P), the covariance of the summed score: Σ v s sᵀ, or H if the model is right.
    """
    whitening = _root(inverse)
    root = _root(whitening.T @ spread @ whitening)
    return partial(_draw, root, _Polar(smaller, whitening), _Polar(larger, whitening))


class _Polar:
    """The polar of a cone, in coordinates where H is the identity."""

    def __init__(self, cone: Cone, whitening: Array) -> None:
        from scipy.linalg import orth

        normals, rays = (_unit(rows @ whitening).T for rows in (cone.equalities, cone.inequalities))
        self.span = orth(normals) if normals.size else normals
        rays = self.span @ (self.span.T @ rays) - rays
        # An inequality that the equalities imply is left as rounding error, and points anywhere.
        self.rays = rays[:, np.linalg.norm(rays, axis=0) > math.sqrt(np.finfo(float).eps)]

    def squared_distance(self, z: Array) -> float:
        """From z to the cone: the squared length of its projection on the polar."""
        from scipy.optimize import nnls

        along = self.span.T @ z
        on_rays = self.rays @ nnls(self.rays, z)[0] if self.rays.size else np.empty(0)
        return float(along @ along + on_rays @ on_rays)


def _draw(root: Array, smaller: _Polar, larger: _Polar, rng: np.random.Generator) -> float:
    z = root @ rng.standard_normal(len(root))
    return smaller.squared_distance(z) - larger.squared_distance(z)


def _root(covariance: Array) -> Array:
    """A with AAᵀ = `covariance`, accurate whatever the units of the coordinates."""
    units = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    values, vectors = eigh(covariance / np.outer(units, units))
    return units[:, None] * vectors * np.sqrt(values.clip(0))


def _unit(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1.0)
