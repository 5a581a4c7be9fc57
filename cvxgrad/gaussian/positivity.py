"""Whether a Gaussian is MTP2: exactly when none of its partial correlations is negative."""

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import InputError
from cvxgrad.gaussian.distribution import Gaussian
from cvxgrad.gaussian.linalg import (
    dependent_columns,
    inverse,
    is_definite,
    partial_correlations,
)
from cvxgrad.graphs.signs import two_colour
from cvxgrad.graphs.verdict import MAX_WITNESSES, Verdict, Violation
from cvxgrad.report.text import listing, opening
from cvxgrad.util.aliases import Array, Name


def check_mtp2(x: Covariance | Gaussian, *, signed: bool = False) -> Verdict:
    """Check a covariance or a fitted law. Raises InputError if the covariance is singular.

    It is signed MTP2 exactly when no cycle of its graph has an odd number of negative edges.
    """
    sample = isinstance(x, Covariance)
    partial = (
        _clear_partial_correlations(x) if isinstance(x, Covariance) else x.partial_correlations
    )
    p = len(partial)
    signs, violated = None, int(np.count_nonzero(partial < 0)) // 2
    violations: tuple[Violation, ...]
    if signed:
        signs, cycle = two_colour(np.sign(partial).astype(int))
        violations = (_frustrated(partial, cycle, x.names),) if cycle else ()
    else:
        violations = _negative_pairs(partial, x.names)
    return Verdict(
        x.names,
        "the covariance" if sample else "the fitted Gaussian",
        violations,
        violated=len(violations) if signed else violated,
        checked=p * (p - 1) // 2,
        signed=signed,
        signs=None if violations else signs,
        sample=sample,
    )


def definite_correlation(sample: Covariance) -> Array:
    """The correlations. Raises InputError if they are singular."""
    R = sample.correlation()
    if is_definite(R):
        return R
    if sample.constant:
        reason = f"there is no variance in {listing(sample.constant)}"
    elif sample.n is not None and sample.n <= sample.p:
        reason = f"{sample.n} rows are too few for {sample.p} columns"
    else:
        dependent = [sample.names[j] for j in dependent_columns(R)]
        reason = f"{listing(dependent)} are linearly dependent"
    raise InputError(
        f"The covariance is singular, as {reason}. It has no density and no partial correlations, "
        "so MTP2 cannot be checked or tested on it. Use fewer columns, or fit MTP2 and "
        "GraphicalLasso, and compare them on held-out rows."
    )


def _clear_partial_correlations(sample: Covariance) -> Array:
    """The partial correlations, with those that rounding alone could explain set to zero.

    Errors of size ε in R move its inverse by at most ε |K| 1 1ᵀ |K|.
    """
    K = inverse(definite_correlation(sample))
    assert K is not None
    reach = np.abs(K).sum(axis=1)
    noise = np.abs(K) <= 8 * np.finfo(float).eps * np.outer(reach, reach)
    np.fill_diagonal(noise, False)
    return np.where(noise, 0.0, partial_correlations(K))


def _negative_pairs(partial: Array, names: tuple[Name, ...]) -> tuple[Violation, ...]:
    rows, columns = np.nonzero(np.triu(partial < 0))
    worst = np.argsort(partial[rows, columns], kind="stable")[:MAX_WITNESSES]
    return tuple(
        Violation(
            (names[i], names[j]),
            f"{opening([names[i], names[j]])} have the partial correlation {partial[i, j]:.3g}",
            -float(partial[i, j]),
        )
        for i, j in zip(rows[worst], columns[worst], strict=True)
    )


def _frustrated(partial: Array, cycle: list[int], names: tuple[Name, ...]) -> Violation:
    edges = partial[cycle, np.roll(cycle, -1)]
    columns = tuple(names[j] for j in cycle)
    statement = (
        f"round the cycle {listing(columns)}, the partial correlations "
        f"{', '.join(f'{edge:.3g}' for edge in edges)} have a negative product"
    )
    return Violation(columns, statement, float(np.abs(edges).min()))
