"""The map from a Student mixture to the standard normal, a column at a time.

Column j goes to Φ⁻¹(F(xⱼ | x₁, ..., xⱼ₋₁)), and each such F is again a Student mixture.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from cvxgrad.aliases import Array
from cvxgrad.gradient.auto.mixture.forms import FARTHEST, log_sum
from cvxgrad.gradient.auto.mixture.student import StudentMixture, student_constant

# The least tail probability that double precision holds: a normal score of 37.
LEAST_TAIL = 1e-300
# A quantile is found when its normal score is this near, or its bracket has closed to rounding.
SCORE_TOL = 1e-11
BRACKET_TOL = 4 * np.finfo(float).eps
MAX_STEPS = 200
# From here on, the series for a Student tail is right to 1e-9, and far quicker than stdtr.
SERIES_DF = 10


def student_tail(df: Array, t: Array) -> Array:
    """P(T > |t|) for df (K, 1) and t (K, n), from a normal score in a series due to Hill."""
    b, y = 48 * (df - 0.5) ** 2, (df - 0.5) * np.log1p(t * t / df)
    series = y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + (100 + b))
    tails = ndtr(-np.sqrt(y) * (1 + series / b))
    heavy = df[:, 0] < SERIES_DF
    tails[heavy] = stdtr(df[heavy], -np.abs(t[heavy]))
    return tails


@dataclass(frozen=True)
class Conditional:
    """One mixture on the line for each of n rows. All are (K, n), but `df` is (K, 1)."""

    log_weights: Array
    centers: Array
    scales: Array
    df: Array

    def take(self, rows: Array) -> "Conditional":
        parts = (part[:, rows] for part in (self.log_weights, self.centers, self.scales))
        return Conditional(next(parts), next(parts), next(parts), self.df)

    def terms(self, x: Array) -> Array:
        """Each component's weighted log-density at x."""
        t = (x - self.centers) / self.scales
        decay = (self.df + 1) / 2 * np.log1p(t * t / self.df)
        return self.log_weights + student_constant(self.df, 1) - np.log(self.scales) - decay

    def score(self, x: Array) -> Array:
        """Φ⁻¹(F(x)), from the smaller of the two tails so that neither loses digits."""
        t = (x - self.centers) / self.scales
        weights, tails = np.exp(self.log_weights), student_tail(self.df, t)
        below = (weights * np.where(t < 0, tails, 1 - tails)).sum(axis=0)
        above = (weights * np.where(t < 0, 1 - tails, tails)).sum(axis=0)
        scores = ndtri(np.maximum(np.minimum(below, above), LEAST_TAIL))
        return np.where(below < above, scores, -scores)

    def quantile(self, y: Array) -> Array:
        """The x whose `score` is y, by Newton's method inside a shrinking bracket.

        It steps in u, with x = mean + spread · sinh u, so that bisection soon reaches far tails.
        """
        weights = np.exp(self.log_weights)
        mean = (weights * self.centers).sum(axis=0)
        spread = np.sqrt((weights * (self.scales**2 + (self.centers - mean) ** 2)).sum(axis=0))
        reach = np.arcsinh(FARTHEST / spread)
        u, low, high = np.arcsinh(y), -reach, reach.copy()
        last, left = high - low, np.arange(len(y))
        for _ in range(MAX_STEPS):
            law, here = self.take(left), u[left]
            x = mean[left] + spread[left] * np.sinh(here)
            scores = law.score(x)
            error = scores - y[left]
            low[left] = np.where(error < 0, here, low[left])
            high[left] = np.where(error < 0, high[left], here)
            log_slope = log_sum(law.terms(x)) + (scores**2 + np.log(2 * np.pi)) / 2
            log_slope += np.log(spread[left] * np.cosh(here))
            step = np.clip(
                -error * np.exp(np.minimum(-log_slope, 100)), -1 - abs(here), 1 + abs(here)
            )
            stalled = (abs(step) > last[left] / 2) & (high[left] - low[left] < reach[left] / 2)
            outside = (here + step <= low[left]) | (here + step >= high[left])
            step = np.where(stalled | outside, (low[left] + high[left]) / 2 - here, step)
            going = (abs(error) > SCORE_TOL) & (abs(step) > BRACKET_TOL * abs(here))
            left = left[going]
            u[left] += step[going]
            last[left] = abs(step[going])
            if not len(left):
                break
        return mean + spread * np.sinh(u)


def to_normal(mixture: StudentMixture, rows: Array) -> Array:
    """`rows` with every column but the given ones replaced by its normal score."""
    return _sweep(mixture, np.clip(rows, -FARTHEST, FARTHEST), inverse=False)


def from_normal(mixture: StudentMixture, rows: Array) -> Array:
    """The inverse of `to_normal`."""
    return _sweep(mixture, rows, inverse=True)


def _sweep(mixture: StudentMixture, rows: Array, *, inverse: bool) -> Array:
    result = rows.copy()
    for block in mixture.blocks(len(rows)):
        _sweep_block(mixture, result[block], inverse)
    return result


def _sweep_block(mixture: StudentMixture, rows: Array, inverse: bool) -> None:
    """Overwrite the columns of `rows` in turn, updating each component's weight and residuals."""
    q, factors, df = mixture.given, mixture.factors, mixture.df[:, None]
    residuals = np.zeros((*mixture.centers.shape, len(rows)))
    offsets = rows[:, :q].T - mixture.centers[:, :q, None]
    residuals[:, :q] = mixture.inverse_factors[:, :q, :q] @ offsets
    distances = (residuals[:, :q] ** 2).sum(axis=1)
    logs = mixture.conditioning(rows[:, :q])[0]
    for j in range(q, rows.shape[1]):
        centers = mixture.centers[:, j, None] + (factors[:, j, None, :j] @ residuals[:, :j])[:, 0]
        scales = factors[:, j, j, None] * np.sqrt((df + distances) / (df + j))
        law = Conditional(logs - log_sum(logs.copy()), centers, scales, df + j)
        x = law.quantile(rows[:, j]) if inverse else rows[:, j].copy()
        rows[:, j] = x if inverse else law.score(x)
        residuals[:, j] = (x - centers) / factors[:, j, j, None]
        distances += residuals[:, j] ** 2
        logs = law.terms(x)
