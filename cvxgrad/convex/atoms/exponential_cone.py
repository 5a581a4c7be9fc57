"""The constraint b exp(a/b) ≤ c for each row (a, b, c)."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.atoms.cones import ConeAtom
from cvxgrad.convex.atoms.roots import increasing_root
from cvxgrad.util.aliases import Array

# Beyond this ratio a/b, the cone's boundary is its limiting face to within rounding.
WIDEST = 1e3


class Exponential(ConeAtom):
    axes = 1

    def _prox(self, v: Array, step: Any) -> Array:
        """Outside the cone and its polar, v = s (r, 1, eʳ) + t (1, 1 − r, −e⁻ʳ) with s, t > 0.

        The first two coordinates give s and t, and the third is then an equation in r.
        """
        a, b, c = v.T

        def excess(r: Array) -> Array:
            return ((r - 1) * a + b) * np.exp(r) - (a - r * b) * np.exp(-r) - c * (r * r - r + 1)

        with np.errstate(all="ignore"):
            low = np.clip(np.where(a > 0, 1 - b / a, -WIDEST), -WIDEST, WIDEST)
            high = np.clip(np.where(b > 0, a / b, WIDEST), -WIDEST, WIDEST)
            r = increasing_root(excess, low, high)
            ray = np.column_stack([r, np.ones(len(r)), np.zeros(len(r))])
            ray *= np.exp(-np.maximum(r, 0))[:, None]
            ray[:, 2] = np.exp(np.minimum(r, 0))
            along = ray * (np.maximum((ray * v).sum(axis=1), 0) / (ray**2).sum(axis=1))[:, None]
            face = np.column_stack([np.minimum(a, 0), np.zeros(len(a)), np.maximum(c, 0)])
            lifted = np.column_stack([a, b, np.where(b > 0, np.fmax(c, b * np.exp(a / b)), np.inf)])
            candidates = np.stack([lifted, along, face])
            best = ((candidates - v) ** 2).sum(axis=2).argmin(axis=0)
        return candidates[best, np.arange(len(v))]

    def expression(self, z: Any) -> Any:
        return cp.ExpCone(z[:, 0], z[:, 1], z[:, 2])

    def dual(self, u: Any) -> tuple[Any, list[Any]]:
        return None, [cp.ExpCone(-u[:, 1], -u[:, 0], np.e * u[:, 2])]
