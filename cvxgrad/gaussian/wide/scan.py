"""The pairs at which W − S is outside its bounds, from one pass over all pairs in strips.

With W = I this is the screen that splits a problem. With the inverse of a fit, it finds the edges
that the fit lacks. Correlations are multiplied out in single precision, at twice the speed. Their
error is bounded, and a pair that lies within that bound of its limit is computed again in doubles.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from numpy import uint64

from cvxgrad.gaussian.bounds import PairBounds
from cvxgrad.gaussian.wide.factor import Factor
from cvxgrad.gaussian.wide.sample import Correlations
from cvxgrad.util.aliases import Array
from cvxgrad.util.compiled import lean_kernel, subroutine
from cvxgrad.util.dense import tiles
from cvxgrad.util.parallel import parallel_map

# A strip has this many columns, and is multiplied out this many rows at a time, within the cache.
STRIP, BAND = 256, 768

# Only each column's worst pairs with later columns are kept, so that memory grows as p.
KEPT = 64


class Outside(NamedTuple):
    """Pairs i > j, each outside its bounds by at most its `excess`.

    Where `rest` (p,) is positive, that column may have more pairs outside, by no more than this.
    """

    i: Array
    j: Array
    excess: Array
    rest: Array


def scan(
    S: Correlations, bounds: PairBounds, factor: Factor | None = None, weights: Array | None = None
) -> Outside:
    """For W = K⁻¹ from `factor`, or I. `weights` (p,) multiply the excess of their rows.

    Strips go to the workers of the joblib configuration in force. The result does not depend on it.
    """
    p = len(S)
    order = np.arange(p) if factor is None else factor.pattern.order
    weights = np.ones(p) if weights is None else weights
    # n roundings in a sum of products of unit vectors, and one in each factor, with room to spare.
    error = (S.values.shape[1] + 8) * float(np.finfo(np.float32).eps) if S.is_root else 0.0
    limits = _Limits(bounds.lower, bounds.upper, bounds.units[order], weights[order], error)
    strips, workers = tiles(0, p, STRIP), effective_n_jobs(None)
    shares = [strips[k::workers] for k in range(min(workers, len(strips)))]
    found = shared_out(partial(_scan_strips, S, order, limits, factor), shares)
    in_order = (found[k % workers][k // workers] for k in range(len(strips)))
    a, b, excess, floors = map(np.concatenate, zip(*in_order, strict=True))
    rest = np.empty(p)
    rest[order] = floors
    return Outside(np.maximum(order[a], order[b]), np.minimum(order[a], order[b]), excess, rest)


def shared_out(function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
    """The results, from the workers of the joblib configuration in force."""
    return parallel_map(
        function,
        tasks,
        description="",
        n_jobs=effective_n_jobs(None),
        progress=False,
        prefer="threads",
    )


class _Limits(NamedTuple):
    """The bounds and weights in the order of the scan, and the most by which S may be off."""

    lower: float
    upper: float
    units: Array
    weights: Array
    error: float


class _Worst(NamedTuple):
    """For each column of a strip, a heap of its worst pairs, whose least excess is its floor."""

    rows: Array
    excess: Array
    floors: Array


def _scan_strips(
    S: Correlations, order: Array, limits: _Limits, factor: Factor | None, strips: list[slice]
) -> list[Outside]:
    """The pairs of each strip's columns with later ones, in the order of the scan."""
    p = len(S)
    single = S.values.astype(np.float32)[order] if S.is_root else None
    W, slots = np.empty((1 if factor is None else p + 1, STRIP)), np.zeros(p, np.int64)
    W[0], found = 0.0, []
    for strip in strips:
        if factor is not None:
            slots = factor.columns(strip, W[1:]) * np.arange(1, p + 1)  # Row 0 is zeros.
        shape = strip.stop - strip.start, KEPT
        worst = _Worst(np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape[0]))
        for band in tiles(strip.start, p, BAND):
            if single is None:
                tile = S.values[np.ix_(order[band], order[strip])]
            else:
                tile = single[band] @ single[strip].T
            _sift(tile, band.start, strip.start, W, slots, S.values, order, limits, worst)
        columns, places = worst.excess.nonzero()
        pairs = worst.rows[columns, places], (strip.start + columns).astype(np.int32)
        found.append(Outside(*pairs, worst.excess[columns, places], worst.floors))
    return found


@subroutine
def _excess(difference: float, unit: float, lower: float, upper: float) -> float:
    """How far Wᵢⱼ − Sᵢⱼ is outside its bounds. It is negative within them."""
    signed = difference if unit > 0 else -difference
    below, above = lower * abs(unit) - signed, signed - upper * abs(unit)
    return below if below > above else above


@subroutine
def _keep(worst: _Worst, column: int, row: int, excess: float) -> None:
    """Put this pair in place of the least in its column's heap."""
    rows, heap, at = worst.rows[column], worst.excess[column], 0
    while 2 * at + 1 < KEPT:
        child = 2 * at + 1
        if child + 1 < KEPT and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= excess:
            break
        rows[at], heap[at], at = rows[child], heap[child], child
    rows[at], heap[at] = row, excess
    worst.floors[column] = heap[0]


@lean_kernel
def _sift(
    tile: Array,
    top: int,
    left: int,
    W: Array,
    slots: Array,
    root: Array,
    order: Array,
    limits: _Limits,
    worst: _Worst,
) -> None:
    """Take in the pairs below the diagonal of a tile of S, whose corner is (top, left)."""
    lower, upper, units, weights, error = limits
    floors, across = worst.floors, units[left:]
    for r in range(len(tile)):
        i = top + r
        s, w, unit, weight = tile[r], W[slots[i]], units[i], weights[i]
        width, hits = min(len(s), i - left), 0
        for c in range(uint64(width)):  # Most rows have no hit, and this loop is vectorised.
            most = _excess(w[c] - s[c], unit * across[c], lower, upper) + error
            hits += most * weight > floors[c]
        for c in range(width if hits else 0):
            most = _excess(w[c] - s[c], unit * across[c], lower, upper) + error
            if most * weight > floors[c] and most < 2 * error:
                a, b, exact = root[order[i]], root[order[left + c]], 0.0
                for m in range(uint64(len(a))):
                    exact += a[m] * b[m]
                most = _excess(w[c] - exact, unit * across[c], lower, upper)
            if most * weight > floors[c]:
                _keep(worst, c, i, most * weight)
