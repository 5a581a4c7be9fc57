"""How far the transformed rows are from the reference: what no certificate can vouch for."""

import math
from dataclasses import dataclass

import numpy as np

from cvxgrad.gradient.problem import Problem
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# Ties are heavy when one value is in this share of a column's rows, and in this many.
TIED_SHARE, TIED_ROWS = 0.2, 10

# A held term can map a row so far that its fourth power would overflow.
FARTHEST = 1e70


@dataclass(frozen=True)
class Misfit:
    """The moment of the transformed rows that lies furthest from 0, in standard errors `z`."""

    moment: str
    value: float
    z: float

    def __str__(self) -> str:
        return (
            f"Worst misfit: after the fitted map, {self.moment} is {self.value:.3g} where the "
            f"model says 0, which is {self.z:.1f} standard errors away. Chance alone can give "
            "the worst of many moments 3 or 4. The certificate does not say whether the model "
            "suits the data."
        )


def worst_misfit(problem: Problem, theta: Array) -> Misfit:
    """Compare Hermite moments of the pilot rows, on the normal scale, with their variances."""
    pilot, potential = problem.sample.pilot, problem.potential
    block, shares = pilot.whole
    parts = tiles(0, len(shares), potential.block_rows)
    g = [potential.basis(block[:, rows]).gradient(theta) for rows in parts]
    y = np.clip(problem.likelihood.reference.to_normal(np.hstack(g)), -FARTHEST, FARTHEST)
    squares, off = y * y - 1, 1 - np.eye(len(y))
    moments = {
        "the mean of column {0!r}": (y @ shares, 1),
        "the excess variance of column {0!r}": (squares @ shares, 2),
        "the skewness of column {0!r}": ((squares - 2) * y @ shares, 6),
        "the excess kurtosis of column {0!r}": (((squares - 4) * squares - 2) @ shares, 24),
        "the covariance of columns {0!r} and {1!r}": (off * (y * shares @ y.T), 1),
        "the covariance of column {1!r} with the square of column {0!r}": (
            off * (squares * shares @ y.T),
            2,
        ),
    }
    z = {key: np.abs(mean).max() / math.sqrt(var) for key, (mean, var) in moments.items()}
    phrase = max(z, key=z.__getitem__)
    values = moments[phrase][0]
    index = np.unravel_index(np.abs(values).argmax(), values.shape)
    names = (potential.variables[j] for j in index)
    return Misfit(phrase.format(*names), float(values[index]), float(z[phrase] * pilot.n**0.5))


def heavy_ties(problem: Problem) -> tuple[str, ...]:
    """A notice naming the columns that are far from continuous, if there are any."""
    potential = problem.potential
    ordered = np.sort(problem.sample.points[potential.variable_rows], axis=1)
    lag = max(math.ceil(TIED_SHARE * ordered.shape[1]), TIED_ROWS) - 1
    heavy = (ordered[:, lag:] == ordered[:, :-lag]).any(axis=1)
    tied = [potential.variables[j] for j in np.flatnonzero(heavy)]
    if not tied:
        return ()
    return (
        f"{opening(tied)} {'has' if len(tied) == 1 else 'have'} one value in {TIED_SHARE:.0%} of "
        "the rows or more. Tied values were fitted as they are, so a flexible term may peak at "
        "them. AutoDensity spreads them over their rounding first.",
    )
