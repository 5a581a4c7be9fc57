"""Matrices that are estimated a pair of columns at a time, and so may need repair."""

import numpy as np

from cvxgrad.data import matrices
from cvxgrad.data.memory import Table
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

# A repair leaves the eigenvalues of the correlations this large, so that the matrix has an inverse.
FLOOR = 1e-3
MEANINGS = {
    "kendall": "correlations from Kendall's τ",
    "spearman": "correlations from Spearman's ρ",
    "polychoric": "polychoric, polyserial or Pearson correlations, by the kinds of the columns",
}


def estimate(table: Table, method: str) -> tuple[Array, float, Array | None, tuple[str, ...]]:
    """The matrix, its n, its mean and its notices. Only Pearson's is in the columns' own units."""
    from cvxgrad.data import polychoric, ranks

    n, notices = _pairwise_n(table)
    if method in ("kendall", "spearman"):
        R = getattr(ranks, method)(table)
    else:
        ordered = [c.kind == "ordered" or c.rating for c in table.columns]
        R, found = polychoric.mixed_correlations(table, np.array(ordered) & (method != "pearson"))
        notices += found
    R, repaired = matrices.semidefinite(R, table.names, repair=True, floor=FLOOR)
    if method != "pearson":
        meaning = f"The matrix holds {MEANINGS[method]}; it describes normal scores."
        return R, n, None, (meaning, *notices, *repaired)
    shares = table.frequencies[:, None] / (table.frequencies @ ~table.missing)
    mean = np.nansum(shares * table.values, axis=0)
    scale = np.sqrt(np.nansum(shares * (table.values - mean) ** 2, axis=0))
    return R * np.outer(scale, scale), n, mean, notices + repaired


def _pairwise_n(table: Table) -> tuple[float, tuple[str, ...]]:
    """The mean, over the pairs of columns, of the rows that have both."""
    seen = ~table.missing
    if seen.all():
        return table.n, ()
    both = (seen.T * table.frequencies) @ seen
    if not both.all():
        first, second = (table.names[j] for j in np.argwhere(both == 0)[0])
        raise InputError(f"No row has both {first!r} and {second!r}. Leave one of them out.")
    pairs = both[np.triu_indices(table.p, int(table.p > 1))]
    notice = (
        f"Each pair of columns uses the {pairs.min():.6g} to {pairs.max():.6g} rows that have "
        f"both, and n is their mean, {pairs.mean():.6g}."
    )
    return float(pairs.mean()), (notice,)
