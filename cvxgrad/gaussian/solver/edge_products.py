"""The compiled product with the Hessian of `curvature`. Importing this module imports numba.

Its time goes into reading rows of W, so each pass over a row serves several edges. Rows are
subtracted before they are scaled, which keeps the digits of nearly equal columns.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import kernel, subroutine

# Rows are written as columns this many at a time, which fills a line of the cache.
PANEL = 8


class Ends(NamedTuple):
    """Column a has the `edges[starts[a]:starts[a + 1]]`, with these `others` and `signs`.

    Each edge is listed at both its columns, and at one of them from `middles[a]` on.
    """

    starts: Array
    middles: Array
    edges: Array
    others: Array
    signs: Array

    @classmethod
    def of(cls, i: Array, j: Array, sign: Array, p: int) -> "Ends":
        """From coordinates, of which the first p are the diagonal."""
        own = np.concatenate((i[p:], j[p:]))
        order = np.argsort(own, kind="stable")
        edges = np.tile(np.arange(p, len(i)), 2)[order]
        starts = np.searchsorted(own[order], np.arange(p + 1))
        middles = starts[:-1] + np.bincount(i[p:], minlength=p)
        return cls(starts, middles, edges, i[edges] + j[edges] - own[order], sign[edges])


@subroutine
def _row_of_change(W: Array, ends: Ends, step: Array, a: int, out: Array) -> None:
    """Row a of ΔW."""
    starts, _, edges, others, signs = ends
    here, own, last = W[a], step[a], starts[a + 1] - 1
    for m in range(uint64(len(W))):
        out[m] = own * here[m]
    for k in range(starts[a], last + 1, 4):
        kb, kc, kd = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        ra, rb, rc, rd = W[others[k]], W[others[kb]], W[others[kc]], W[others[kd]]
        sa, sb, sc, sd = signs[k], signs[kb], signs[kc], signs[kd]
        wa, wb = step[edges[k]], step[edges[kb]] * (kb > k)
        wc, wd = step[edges[kc]] * (kc > kb), step[edges[kd]] * (kd > kc)
        for m in range(uint64(len(W))):
            x = here[m]
            near = wa * (x - sa * ra[m]) + wb * (x - sb * rb[m])
            out[m] += near + wc * (x - sc * rc[m]) + wd * (x - sd * rd[m])


@kernel
def hessian_product(W: Array, ends: Ends, T: Array, step: Array) -> Array:
    """aₑᵀ W Δ W aₑ for each e, where Δ = Σₑ step[e] aₑ aₑᵀ. T is (p, p) scratch, for WΔ."""
    p, (starts, middles, edges, others, signs) = len(W), ends
    panel, image = np.empty((PANEL, p)), np.empty(len(step))
    for first in range(0, p, PANEL):
        count = min(PANEL, p - first)
        for a in range(count):
            _row_of_change(W, ends, step, first + a, panel[a])
        for m in range(uint64(p)):
            for a in range(uint64(count)):
                T[m, uint64(first) + a] = panel[a, m]
    for a in range(p):
        here, mine, total, last = W[a], T[a], 0.0, starts[a + 1] - 1
        for m in range(uint64(p)):
            total += here[m] * mine[m]
        image[a] = total
        for k in range(middles[a], last + 1, 2):
            n = min(k + 1, last)
            b, c, sb, sc, one, two = others[k], others[n], signs[k], signs[n], 0.0, 0.0
            for m in range(uint64(p)):
                one += (here[m] - sb * W[b, m]) * (mine[m] - sb * T[b, m])
                two += (here[m] - sc * W[c, m]) * (mine[m] - sc * T[c, m])
            image[edges[k]], image[edges[n]] = one, two
    return image
