"""The bounded problem as terms, for the general solvers. x starts with K's upper triangle."""

import math
from dataclasses import replace

import numpy as np

from cvxgrad.convex.atoms.cones import Nonnegative, Zero
from cvxgrad.convex.atoms.log_det import LogDet
from cvxgrad.convex.atoms.norms import Absolute
from cvxgrad.convex.linear import Affine, selection
from cvxgrad.convex.terms import Decomposition, Term
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.util.aliases import Array


def entry_count(problem: Decomposition) -> int:
    """How many entries of x are K's."""
    return math.comb(len(problem.slots[0].columns) + 1, 2)


def as_matrix(slope: Array, columns: Array) -> Array:
    """The symmetric T with tr(TK) = slopeᵀx, where K is x[columns]."""
    return slope[columns] * (1 + np.eye(len(columns))) / 2


def with_likelihood(own: Decomposition, S: Array, bounds: Bounds) -> Decomposition:
    """A user's terms, followed by those of tr(SK) − log det K + Σ max(LK, UK)."""
    columns, pairs = own.slots[0].columns, np.triu_indices(len(S), 1)
    entries, (L, U) = columns[pairs], (2 * side[pairs] for side in bounds.full())

    def argument(index: Array, factor: float | Array = 1.0) -> Affine:
        return Affine(selection(index, own.size, factor), np.zeros(index.shape))

    no_negative, no_positive = np.isinf(L), np.isinf(U)
    absent, signed = no_negative & no_positive, no_negative ^ no_positive
    kinked = ~no_negative & ~no_positive & (L < U)
    # max(Lk, Uk) is (U + L) k / 2 + (U − L) |k| / 2. With one sign forbidden it is linear.
    L, U = np.where(no_negative, 0.0, L), np.where(no_positive, 0.0, U)
    c = own.c + np.bincount(columns.ravel(), S.ravel(), own.size)
    c[entries] += np.where(signed, 1.0, 0.5) * (L + U)
    added = [
        Term(LogDet(), argument(columns)),
        Term(Zero(), argument(entries[absent])),
        Term(Nonnegative(), argument(entries[signed], np.where(no_positive[signed], -1.0, 1.0))),
        Term(Absolute((U - L)[kinked] / 2), argument(entries[kinked])),
    ]
    return replace(own, c=c, terms=(*own.terms, *(term for term in added if term.b.size)))


def placed(problem: Decomposition, K: Array) -> Array:
    """The x that holds K, with 0 for the user's own variables."""
    x = np.zeros(problem.size)
    x[problem.slots[0].columns] = K
    return x
