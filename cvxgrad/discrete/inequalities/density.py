"""Evidence that a density is MTP2: Karlin and Rinott's pairwise criterion on a grid."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.names import positions
from cvxgrad.discrete.inequalities.witnesses import Entries, tally
from cvxgrad.discrete.inputs import number_array
from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.errors import InputError
from cvxgrad.graphs.signs import two_colour
from cvxgrad.graphs.verdict import Verdict
from cvxgrad.util.aliases import Array, Name

MAX_POINTS = 2**22

# A default grid spans the central 99% of this many draws, with about this many points in all.
DRAWS, SPAN, POINTS = 2000, (0.005, 0.995), 20_000

# Log-densities err by a few units in their last place, and formulas lose some digits more.
TIE = 1e-10

# A value below the smallest normal float may be a positive one that underflowed.
UNDERFLOW = math.log(np.finfo(float).tiny)


def check_density(
    density: Any,
    grid: Sequence[Any] | Mapping[Name, Any] | None = None,
    *,
    signed: bool = False,
    log: bool = False,
    vectorized: bool = True,
) -> Verdict:
    """Check each pair of coordinates, the others held fixed, at neighbouring points of a grid.

    A failure is a counterexample. A pass is evidence, not proof.

    Args:
        density: a function of (n, m) points, or an object with a `logpdf`. It need not sum to 1.
        grid: the values of each coordinate, in order or by name. It may be left out for a fit
            or a distribution that has a `sample`.
        signed: allow each coordinate to be reversed.
        log: the function returns log-densities.
        vectorized: False calls the function on one point at a time.
    """
    function = getattr(density, "logpdf", density)
    if not callable(function):
        raise InputError(
            "check_mtp2 takes Counts, a Covariance, a fit, a PairwiseModel or a density function; "
            f"got a {type(density).__name__}."
        )
    log = log or function is not density
    names, axes = _axes(density, grid)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    logs = _log_values(function, points.reshape(-1, len(axes)), log, vectorized)
    logs, floor = logs.reshape(points.shape[:-1]), -math.inf if log else UNDERFLOW
    signs = _best_signs(logs, floor) if signed else np.ones(len(axes), dtype=int)
    logs = np.flip(logs, tuple(np.flatnonzero(signs < 0)))

    levels = [axis[::sign].tolist() for axis, sign in zip(axes, signs, strict=True)]
    with np.errstate(over="ignore"):
        entries = Entries(names, levels, "f", Lattice.full(logs.shape), np.exp(logs).ravel())
    diamonds = entries.diamonds(partial(_log_ratios, logs.ravel(), floor))
    verdict = tally(diamonds, names, "the density on the grid", signed=signed, proof=False)
    return replace(verdict, signs=signs) if signed and verdict else verdict


def _axes(density: Any, grid: Any) -> tuple[tuple[Name, ...], list[Array]]:
    names = tuple(getattr(density, "names", None) or ())
    if grid is None:
        grid = _default_grid(density)
    if isinstance(grid, Mapping):
        names = names or tuple(grid)
        grid = [axis for _, axis in sorted(zip(positions(names, grid), grid.values(), strict=True))]
    axes = (
        [number_array(axis, "Each axis of the grid") for axis in grid] if np.iterable(grid) else []
    )
    if not axes or any(axis.ndim != 1 or len(np.unique(axis)) < 2 for axis in axes):
        raise InputError(
            "A grid has two or more values for each coordinate: grid=[np.linspace(-3, 3, 21)] * 2."
        )
    if names and len(names) != len(axes):
        raise InputError(f"The grid has {len(axes)} axes, and the density {len(names)} columns.")
    if (count := math.prod(map(len, axes))) > MAX_POINTS:
        raise InputError(f"The grid has {count:,} points, and the limit is {MAX_POINTS:,}.")
    return names or tuple(range(len(axes))), [np.unique(axis) for axis in axes]


def _default_grid(density: Any) -> Array:
    if not hasattr(density, "sample"):
        raise InputError(
            "A density function needs a grid, such as grid=[np.linspace(-3, 3, 21)] * 2."
        )
    low, high = np.quantile(density.sample(DRAWS, rng=0), SPAN, axis=0)
    return np.linspace(low, high, max(2, int(POINTS ** (1 / len(low))))).T


def _log_values(
    function: Callable[[Array], Any], points: Array, log: bool, vectorized: bool
) -> Array:
    values = np.squeeze(
        np.asarray(function(points) if vectorized else list(map(function, points)), float)
    )
    if values.shape != (len(points),):
        raise InputError(
            f"The density gave the shape {values.shape} for {len(points)} points. It should take "
            "an (n, m) array and return n values; if it takes one point, pass vectorized=False."
        )
    if (bad := ~((values < np.inf) & (log | (values >= 0)))).any():
        raise InputError(
            f"The density is {values[bad][0]} at {points[bad][0].tolist()}. It must be finite and "
            "not negative; for log-densities, pass log=True."
        )
    with np.errstate(divide="ignore"):
        logs = values if log else np.log(values)
    if not (logs > -np.inf).any():
        raise InputError("The density is 0 at every point of the grid. Move the grid.")
    return logs


def _log_ratios(logs: Array, floor: float, a: Array, d: Array, b: Array, c: Array) -> Array:
    """log(f[a] f[d] / f[b] f[c]), or 0 for a tie. Underflow counts in the density's favour."""
    above = np.maximum(logs[a], floor) + np.maximum(logs[d], floor)
    below = np.where(np.minimum(logs[b], logs[c]) > floor, logs[b] + logs[c], -np.inf)
    with np.errstate(invalid="ignore"):  # 0 against 0 is a tie.
        ratios = above - below
    scale = np.maximum(1, np.minimum(np.abs(above), np.abs(below)))
    return np.where(np.abs(ratios) > TIE * scale, ratios, 0.0)


def _best_signs(logs: Array, floor: float) -> Array:
    """Give each pair the direction that it violates less. If any signs pass, these do."""
    lattice, relations = Lattice.full(logs.shape), np.zeros((logs.ndim, logs.ndim), dtype=int)
    for x, y, meet, join in lattice.diamonds_by_pair():
        i, j = np.flatnonzero(lattice.cells[x[0]] != lattice.cells[y[0]])
        as_given = min(_log_ratios(logs.ravel(), floor, meet, join, x, y).min(), 0.0)
        reversed_ = min(_log_ratios(logs.ravel(), floor, x, y, meet, join).min(), 0.0)
        relations[i, j] = relations[j, i] = int(as_given > reversed_) - int(as_given < reversed_)
    return two_colour(relations)[0]
