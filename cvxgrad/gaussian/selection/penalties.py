"""Which penalties a path visits."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_count

# The default penalties span this ratio, or the second if the rows do not outnumber the columns.
SPAN, WIDE_SPAN = 0.01, 0.1

# While the score falls at the smallest of them, the path goes on, down to this share of the first.
DEEPEST = 1e-5


def with_penalty(model: Any, alpha: float) -> Any:
    """`model` with this alpha, or with its matrix of penalties times alpha."""

    def times(matrix: Array) -> Array:  # An infinite entry forbids its edge at any alpha.
        return np.multiply(alpha, matrix, out=matrix.copy(), where=np.isfinite(matrix))

    if isinstance(model.alpha, dict):
        return replace(model, alpha={name: times(row) for name, row in model.alpha.items()})
    return replace(model, alpha=alpha if isinstance(model.alpha, float) else times(model.alpha))


def penalties(alphas: Any, model: Any, sample: Covariance) -> Iterator[Array]:
    """The decreasing penalties, then batches of smaller ones if the user gave only a count."""
    if not np.iterable(alphas):
        require_count("alphas", alphas, least=2)
        span = SPAN if (sample.n or 0) > sample.p else WIDE_SPAN
        steps = np.arange(np.log(DEEPEST) / np.log(span) * (alphas - 1) + 0.5)
        grid = _emptying_penalty(model, sample) * span ** (steps / (alphas - 1))
        yield from np.split(grid, np.arange(alphas, len(grid), 1 + alphas // 4))
        return
    try:
        grid = np.unique(np.asarray(alphas, dtype=float))[::-1]
    except (TypeError, ValueError):
        grid = np.empty(0)
    if not len(grid) or not (np.isfinite(grid) & (grid >= 0)).all():
        raise InputError(
            f"alphas must be a count, or finite numbers of at least 0; got {alphas!r}."
        )
    yield grid


def _emptying_penalty(model: Any, sample: Covariance) -> float:
    """The least alpha at which zero is within every penalised pair's bounds; 1 if that is 0."""
    S = sample.correlation() if model.standardize else sample.matrix
    bounds = with_penalty(model, 1.0).bounds(sample.names)
    room = np.where(S > 0, -bounds.lower, bounds.upper)
    np.fill_diagonal(room, 0.0)
    return float(np.max(np.abs(S[room > 0]) / room[room > 0], initial=0.0)) or 1.0
