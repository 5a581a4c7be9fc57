"""Whether the likelihood has a maximum, decided before solving.

It has one exactly when some positive definite W is within the bounds. Otherwise there is a
direction D ⪰ 0 with SD = 0 that the bounds neither forbid nor charge for, along which log det K
grows for ever. Dᵢⱼ can be nonzero only on a *tight* pair, one with a bound of zero.
"""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.linalg import SINGULAR, among, dependent_columns, is_definite
from cvxgrad.gaussian.solver.completion import complete, margin_bound
from cvxgrad.gaussian.solver.newton import make_definite
from cvxgrad.gaussian.solver.starts import allowed_precision, open_signs
from cvxgrad.report.text import listing, opening
from cvxgrad.util.aliases import Array, Name

# For each column, the eigenvalue below which a completion counts as singular.
NO_COMPLETION = 1e-8

# The columns whose Kⱼⱼ is above each of these shares of the largest are blamed in turn.
GROWING = (1e-3, 1e-6, 0.0)


def require_maximum(S: Array, bounds: Bounds, names: Sequence[Name]) -> None:
    """Raise NoMLEError, naming the columns to blame, unless the correlations S give a maximum."""
    if bounds.is_penalty:
        return
    _require_distinct(S, bounds, names)
    if open_signs(bounds) is not None:
        return
    tight = (bounds.lower == 0) | (bounds.upper == 0)
    if not tight.any() or is_definite(S):
        return
    core = _core(S, np.broadcast_to(tight, S.shape))
    if len(core):
        S, bounds, names = S[np.ix_(core, core)], bounds.among(core), [names[j] for j in core]
        _require_regular_cliques(S, np.equal(*bounds.full()), names)
        _require_completion(S, bounds, names)


def _require_distinct(S: Array, bounds: Bounds, names: Sequence[Name]) -> None:
    """Refuse a pair whose correlation is ±1 and may not be fitted as anything less."""
    if np.count_nonzero(S > 1 - SINGULAR) + np.count_nonzero(S < SINGULAR - 1) == len(S):
        return
    stuck = (np.abs(S) > 1 - SINGULAR) & (np.where(S > 0, bounds.lower, bounds.upper) == 0)
    for i, j in np.argwhere(np.triu(stuck, 1))[:1]:
        raise NoMLEError(
            f"{opening([names[i], names[j]])} have correlation {S[i, j]:.0f} to 11 digits, so the "
            "likelihood has no maximum within double precision. Drop one of them, or use a "
            "penalty, as in MTP2(alpha=...) or GraphicalLasso(alpha=...).",
            (names[i], names[j]),
        )


def _core(S: Array, tight: Array) -> Array:
    """The columns on which D can be nonzero.

    A row of D is a null vector of S on that column's tight neighbours. Where S is definite on
    them the row is zero, and the column is peeled off, which may free its neighbours in turn.
    """
    left = np.ones(len(S), dtype=bool)
    waiting = left.copy()
    degrees = tight.sum(axis=1)
    while waiting.any():
        j = np.where(waiting, degrees, len(S) + 1).argmin()
        waiting[j] = False
        near = tight[j] & left
        near[j] = True
        if _is_regular(S, np.flatnonzero(near)):
            waiting |= near
            waiting[j] = left[j] = False
            degrees -= near
    return np.flatnonzero(left)


def _is_regular(S: Array, columns: Array) -> bool:
    """Whether S is definite on these columns. Leading parts are tried first, to fail early."""
    size = 64
    while is_definite(S[np.ix_(columns[:size], columns[:size])]):
        if size >= len(columns):
            return True
        size *= 2
    return False


def _require_regular_cliques(S: Array, free: Array, names: Sequence[Name]) -> None:
    """Refuse a clique of unpenalised edges on which S is singular, if a greedy search finds one."""
    order = np.argsort(-free.sum(axis=1), kind="stable")
    for first in order:
        clique, candidates = [], np.ones(len(S), dtype=bool)
        j = first
        while candidates[j]:
            clique.append(j)
            candidates &= free[j]
            candidates[j] = False
            j = order[candidates[order].argmax()]
        if not _is_regular(S, np.array(clique)):
            while not _is_regular(S, np.array(clique[:-1])):
                clique.pop()
            guilty = np.sort(np.array(clique)[dependent_columns(S[np.ix_(clique, clique)])])
            reason = "are all joined by edges, and are linearly dependent to five digits or more"
            _refuse(guilty, names, reason)


def _require_completion(S: Array, bounds: Bounds, names: Sequence[Name]) -> None:
    """Decide by solving, and blame the columns along which K grew, as few as still prove it."""
    least = len(S) * NO_COMPLETION
    K, found = complete(S, bounds, least)
    if found:
        return
    K = allowed_precision(K, S, bounds)  # The proof needs these two, whatever the solver did.
    make_definite(K)
    for share in GROWING:
        guilty = np.flatnonzero(K.diagonal() > share * K.diagonal().max())
        margin = margin_bound(among(S, guilty), bounds.among(guilty), among(K, guilty))
        if margin < least:
            reason = (
                "have correlations on their edges that only a singular matrix fits, or one with "
                f"an eigenvalue below {10 ** np.ceil(np.log10(max(margin, SINGULAR))):.0e}"
            )
            _refuse(guilty, names, reason)


def _refuse(columns: Array, names: Sequence[Name], reason: str) -> NoReturn:
    guilty = [names[j] for j in columns]
    raise NoMLEError(
        f"The columns {listing(guilty)} {reason}, so the likelihood has no maximum within double "
        "precision. There are too few rows for this graph, or a column is nearly a combination of "
        "others. Remove edges among them, or use GraphicalLasso(alpha=...) or MTP2().",
        guilty,
    )
