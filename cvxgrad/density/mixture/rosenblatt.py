"""The map from a Student mixture to the standard normal, a column at a time.

Column j goes to Φ⁻¹(F(xⱼ | x₁, ..., xⱼ₋₁)), and each such F is again a Student mixture.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cvxgrad.density.mixture.forms import FARTHEST, log_sum
from cvxgrad.density.mixture.student import StudentMixture, student_constant
from cvxgrad.density.mixture.tails import LEAST_TAIL, Tails
from cvxgrad.util.aliases import Array

# Newton's step squares the error. So it is the last if both it and the error in the normal score
# are below the first of these. The second is for a bracket that has closed to rounding.
LAST_STEP = 1e-7
BRACKET_TOL = 4 * np.finfo(float).eps
MAX_STEPS = 200
# Entries of a (components, rows) array, several of which then stay in the cache.
CELLS = 2**15


@dataclass(frozen=True)
class Conditional:
    """One mixture on the line for each of n rows. The arrays are (K, n).

    A component's width is its scale times the root of its df.
    """

    weights: Array
    centers: Array
    widths: Array
    tails: Tails

    def take(self, rows: Array) -> "Conditional":
        if len(rows) == self.weights.shape[1]:
            return self
        parts = (part.take(rows, axis=1) for part in (self.weights, self.centers, self.widths))
        return Conditional(next(parts), next(parts), next(parts), self.tails)

    def log_densities(self, x: Array) -> Array:
        """Each component's, at x."""
        decay = (self.tails.df + 1) / 2 * np.log1p(((x - self.centers) / self.widths) ** 2)
        return self._log_peaks - np.log(self.widths) - decay

    @property
    def _log_peaks(self) -> Array:
        return student_constant(self.tails.df, 1) + np.log(self.tails.df) / 2

    def score(self, x: Array) -> tuple[Array, Array]:
        """Φ⁻¹(F(x)), from the smaller of the two tails so that neither loses digits; and F′(x)."""
        offsets = (x - self.centers) / self.widths
        tails, heights = self.tails(offsets)
        passed = self.weights * (offsets >= 0)
        ahead = self.weights - passed
        excess = np.einsum("kn,kn->n", ahead - passed, tails)
        below, above = passed.sum(axis=0) + excess, ahead.sum(axis=0) - excess
        scores = ndtri(np.maximum(np.minimum(below, above), LEAST_TAIL))
        density = np.exp(self._log_peaks[:, 0]) @ (heights * self.weights / self.widths)
        return np.where(below < above, scores, -scores), density

    def quantile(self, y: Array) -> Array:
        """The x whose `score` is y, by Newton's method inside a shrinking bracket.

        It steps in u, with x = mean + spread · sinh u, so that bisection soon reaches far tails.
        """
        mean = (self.weights * self.centers).sum(axis=0)
        squares = self.widths**2 / self.tails.df + (self.centers - mean) ** 2
        spread = np.sqrt((self.weights * squares).sum(axis=0))
        reach = np.arcsinh(FARTHEST / spread)
        u, low, high = np.arcsinh(y), -reach, reach.copy()
        last, left = high - low, np.arange(len(y))
        for _ in range(MAX_STEPS):
            law, here = self.take(left), u[left]
            x = mean[left] + spread[left] * np.sinh(here)
            scores, density = law.score(x)
            error = scores - y[left]
            low[left] = np.where(error < 0, here, low[left])
            high[left] = np.where(error < 0, high[left], here)
            log_slope = (
                np.log(np.maximum(density, np.finfo(float).tiny))
                + (scores**2 + np.log(2 * np.pi)) / 2
            )
            log_slope += np.log(spread[left] * np.cosh(here))
            step = np.clip(
                -error * np.exp(np.minimum(-log_slope, 100)), -1 - abs(here), 1 + abs(here)
            )
            stalled = (abs(step) > last[left] / 2) & (high[left] - low[left] < reach[left] / 2)
            outside = (here + step <= low[left]) | (here + step >= high[left])
            found = np.maximum(abs(error), abs(step)) < LAST_STEP
            step = np.where((stalled | outside) & ~found, (low[left] + high[left]) / 2 - here, step)
            u[left], last[left] = here + step, abs(step)
            left = left[~found & (abs(step) > BRACKET_TOL * abs(here))]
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
    tails = {j: Tails(mixture.df[:, None] + j) for j in range(mixture.given, rows.shape[1])}
    for block in mixture.blocks(len(rows), CELLS):
        _sweep_block(mixture, tails, result[block], inverse)
    return result


def _sweep_block(
    mixture: StudentMixture, tails: dict[int, Tails], rows: Array, inverse: bool
) -> None:
    """Overwrite the columns of `rows` in turn, updating each component's weight and residuals."""
    q, factors, df = mixture.given, mixture.factors, mixture.df[:, None]
    residuals = np.zeros((*mixture.centers.shape, len(rows)))
    offsets = rows[:, :q].T - mixture.centers[:, :q, None]
    residuals[:, :q] = mixture.inverse_factors[:, :q, :q] @ offsets
    distances = (residuals[:, :q] ** 2).sum(axis=1)
    logs = mixture.conditioning(rows[:, :q])[0]
    for j in range(q, rows.shape[1]):
        centers = mixture.centers[:, j, None] + (factors[:, j, None, :j] @ residuals[:, :j])[:, 0]
        widths = factors[:, j, j, None] * np.sqrt(df + distances)
        logs -= log_sum(logs.copy())
        law = Conditional(np.exp(logs), centers, widths, tails[j])
        x = law.quantile(rows[:, j]) if inverse else rows[:, j].copy()
        rows[:, j] = x if inverse else law.score(x)[0]
        residuals[:, j] = (x - centers) / factors[:, j, j, None]
        distances += residuals[:, j] ** 2
        logs += law.log_densities(x)
