"""Proof that the likelihood of incomplete rows is unbounded, from where EM is heading.

Add t vvᵀ to K. As t grows, a row that lacks a column of v keeps a finite density. A row that has
them all gains ½ log t if it lies in the hyperplane normal to v. So the likelihood is unbounded if
all such rows do, there is at least one, and the bounds charge nothing for vvᵀ.
"""

from collections.abc import Sequence

import numpy as np

from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import SINGULAR
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

# The entries of K's leading eigenvector that are above each of these are tried as v's support.
SUPPORTS = (1e-1, 1e-2, 1e-3)

# The fit is taken to be heading along v if the cosine of its leading eigenvector with v is this.
ALIGNED = 0.999


def require_no_collapse(
    rows: Array, K: Array, bounds: Bounds, names: Sequence[Name], *, centred: bool
) -> None:
    """Raise NoMLEError if K is growing along such a v.

    `rows` (n, p) are on K's scale, with NaN for missing cells. They are `centred` if the mean is
    known, and the hyperplane must then pass through 0.
    """
    leading = np.linalg.eigh(K)[1][:, -1]
    for least in SUPPORTS:
        support = np.flatnonzero(np.abs(leading) > least)
        seen = rows[:, support][~np.isnan(rows[:, support]).any(axis=1)]
        if not len(seen):
            return
        offsets = seen if centred else seen - seen.mean(axis=0)
        squares, axes = np.linalg.eigh(offsets.T @ offsets)
        null = axes[:, squares <= SINGULAR * np.linalg.norm(offsets, axis=0).min() ** 2]
        v = null @ (leading[support] @ null)
        prices = np.where(np.outer(v, v) < 0, *bounds.among(support).full())
        if np.linalg.norm(v) > ALIGNED and not prices.any():
            blamed = [names[j] for j in support.tolist()]
            raise NoMLEError(
                f"The rows that observe {listing(blamed)} together ({len(seen):,} of them) lie in "
                "a hyperplane, exactly or to five digits. The fit collapses onto it, and the "
                "likelihood has no maximum within double precision. Drop one of these columns, or "
                "use a penalty, as in GraphicalLasso(alpha=...).",
                blamed,
            )
