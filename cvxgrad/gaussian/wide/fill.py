"""Whether a penalty leaves a graph that fits in memory, and which penalty would.

A pair's *level* is the penalty below which its bounds exclude Wᵢⱼ = 0.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from cvxgrad.gaussian.bounds import PairBounds, linked
from cvxgrad.gaussian.components import components
from cvxgrad.gaussian.limits import MAX_DENSE, TooDenseError
from cvxgrad.gaussian.linalg import edges_of
from cvxgrad.gaussian.wide.pattern import rough_pattern
from cvxgrad.gaussian.wide.sample import Correlations
from cvxgrad.gaussian.wide.scan import KEPT, scan
from cvxgrad.util.aliases import Array

# The search for the least penalty looks at so many pairs for each column, to within this factor.
MOST_PAIRS, PRECISION = 10, 1.05

# So many columns are tried against all the others before a long screen.
PILOT = 128

# The dense core of a graph is seldom above a fifth of its edges, so this many edges are safe.
SAFE_EDGES = 3 * MAX_DENSE


@dataclass(frozen=True, eq=False)
class Levels:
    """The pairs of highest level, in decreasing order."""

    p: int
    i: Array
    j: Array
    levels: Array

    @classmethod
    def of(cls, S: Correlations, bounds: PairBounds) -> "Levels":
        if bounds.graph is None:
            lower, upper = (
                side if math.isinf(side) else 0.0 for side in (bounds.lower, bounds.upper)
            )
            unpenalized = replace(bounds, lower=lower, upper=upper)
            i, j, *_ = scan(S, unpenalized, weights=1 / np.abs(bounds.units))
        else:
            i, j = edges_of(bounds.graph)
        return cls.among(S, bounds, i, j)

    @classmethod
    def among(cls, S: Correlations, bounds: PairBounds, i: Array, j: Array) -> "Levels":
        """Of those of these pairs that have i > j."""
        i, j = i[i > j], j[i > j]
        levels = _levels(S[i, j], bounds.units[i] * bounds.units[j], bounds)
        order = np.argsort(-levels, kind="stable")[: np.count_nonzero(levels)]
        return cls(len(S), i[order], j[order], levels[order])

    def least_penalty(self, core: int) -> float:
        """About the least at which the pairs above it leave no dense block beyond `core`."""

        def fits(count: int) -> bool:
            graph = linked(self.p, self.i[:count], self.j[:count])
            return rough_pattern(graph).largest_core <= core

        if self.p <= core or len(self.levels) <= core:
            return 0.0
        few, many = core, min(MOST_PAIRS * self.p, len(self.levels) - 1)
        while many > PRECISION * few:
            middle = round(math.sqrt(few * many))
            few, many = (middle, many) if fits(middle) else (few, middle)
        return float(self.levels[few])


def require_sparse_pilot(S: Correlations, bounds: PairBounds) -> None:
    """Refuse at once if a few columns have so many pairs that they alone join too many columns."""
    p, units = len(S), bounds.units
    if p <= MAX_DENSE or bounds.graph is not None:
        return
    pilot = np.arange(PILOT) * p // PILOT
    rows = S.values[pilot] @ S.values.T if S.is_root else S.values[pilot]
    rows[np.arange(PILOT), pilot] = 0.0
    for row, unit in zip(rows, units[pilot], strict=True):
        row[:] = _levels(row, unit * units, bounds)
    k, j = np.nonzero(rows > min(-bounds.lower, bounds.upper))
    joined = np.bincount(components(p, pilot[k], j)).max()
    if joined > MAX_DENSE and np.median(np.bincount(k, minlength=PILOT)) > KEPT:
        share = 2 * SAFE_EDGES / p**2
        _refuse(f"joins over {MAX_DENSE:,} columns densely", float(np.quantile(rows, 1 - share)))


def refuse(S: Correlations, bounds: PairBounds, graph: Any, size: int) -> NoReturn:
    """Raise TooDenseError, as this graph needs a dense block of this size. It names a penalty."""
    finding = f"needs a dense block of about {size:,} columns"
    if bounds.lower == bounds.upper and bounds.graph is not None:
        raise TooDenseError(f"This graph {finding}; the limit is {MAX_DENSE:,}. Remove edges.")
    _refuse(finding, Levels.among(S, bounds, *edges_of(graph)).least_penalty(MAX_DENSE // 2))


def _refuse(finding: str, penalty: float) -> NoReturn:
    digit = 10.0 ** (math.floor(math.log10(penalty)) - 1)
    raise TooDenseError(
        f"At this penalty the graph {finding}, and the limit for a dense block is {MAX_DENSE:,} "
        f"columns. A larger penalty, such as alpha={math.ceil(penalty / digit) * digit:.2g}, would "
        "fit. Or ask for a number of edges, or fit fewer columns."
    )


def _levels(S: Array, units: Array, bounds: PairBounds) -> Array:
    """For pairs with these correlations and products of units."""
    signed = S / units
    return np.abs(signed) * np.isfinite(np.where(signed > 0, bounds.lower, bounds.upper))
