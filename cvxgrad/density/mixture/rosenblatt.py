"""The map from a Student mixture to the standard normal, a column at a time.

Column j goes to Φ⁻¹(F(xⱼ | x₁, ..., xⱼ₋₁)), and each such F is again a Student mixture.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cvxgrad.density.mixture.student import FARTHEST, StudentMixture, normalize, student_constant
from cvxgrad.density.mixture.tails import LEAST_TAIL, Tails
from cvxgrad.util.aliases import Array

# The error in a normal score at which its inverse is found. `Tails` has no more digits.
SCORE_TOL = 1e-11


class LineMixture(NamedTuple):
    """One mixture on the line for each of n rows. The arrays are (K, n).

    A component's width is its scale times the root of its df.
    """

    weights: Array
    centers: Array
    widths: Array
    tails: Tails

    def score(self, x: Array, rows: Array) -> Array:
        """Φ⁻¹(F(x)) in these rows, from the smaller of the two tails, which keeps its digits."""
        weights, centers, widths = (part.take(rows, axis=1) for part in self[:3])
        offsets = (x - centers) / widths
        passed = weights * (offsets >= 0)
        ahead = weights - passed
        excess = np.einsum("kn,kn->n", ahead - passed, self.tails(offsets))
        below, above = passed.sum(axis=0) + excess, ahead.sum(axis=0) - excess
        scores = ndtri(np.maximum(np.minimum(below, above), LEAST_TAIL))
        return np.where(below < above, scores, -scores)

    def quantile(self, y: Array) -> Array:
        """The x whose `score` is y.

        It is sought as mean + spread · sinh u, so that a bracket on u soon reaches far tails.
        """
        from scipy.optimize.elementwise import bracket_root, find_root

        mean = (self.weights * self.centers).sum(axis=0)
        squares = self.widths**2 / self.tails.df + (self.centers - mean) ** 2
        spread = np.sqrt((self.weights * squares).sum(axis=0))
        reach = np.arcsinh(FARTHEST / spread)

        def error(u: Array, rows: Array) -> Array:
            within = np.clip(u, -reach[rows], reach[rows])
            x = mean[rows] + spread[rows] * np.sinh(within)
            # Beyond the farthest point it goes on rising, so that every y has a root.
            return self.score(x, rows) - y[rows] + (u - within)

        rows, guess = np.arange(len(y)), np.arcsinh(y)
        bracket = bracket_root(error, guess - 0.5, guess + 0.5, args=(rows,)).bracket
        root = find_root(error, bracket, args=(rows,), tolerances={"fatol": SCORE_TOL})
        return mean + spread * np.sinh(np.clip(root.x, -reach, reach))


def sweep(mixture: StudentMixture, rows: Array, *, inverse: bool = False) -> Array:
    """`rows` with every column but the given ones replaced by its normal score, or the inverse."""
    rows = np.clip(rows, -FARTHEST, FARTHEST)
    tails = [Tails(mixture.df[:, None] + j) for j in range(rows.shape[1])]
    for block in mixture.blocks(len(rows)):
        _sweep_block(mixture, tails, rows[block], inverse)
    return rows


def _sweep_block(mixture: StudentMixture, tails: list[Tails], rows: Array, inverse: bool) -> None:
    """Overwrite the columns of `rows` in turn, updating each component's weight and residuals."""
    factors, df = mixture.factors, mixture.df[:, None]
    logs, _ = mixture.conditioning(rows[:, : mixture.given])
    residuals, distances = np.zeros((*mixture.centers.shape, len(rows))), np.zeros(logs.shape)
    for j, x in enumerate(rows.T.copy()):
        centers = mixture.centers[:, j, None] + (factors[:, j, None, :j] @ residuals[:, :j])[:, 0]
        if j >= mixture.given:
            widths, weights = factors[:, j, j, None] * np.sqrt(df + distances), logs.copy()
            normalize(weights)
            law = LineMixture(weights, centers, widths, tails[j])
            x = law.quantile(x) if inverse else x
            rows[:, j] = x if inverse else law.score(x, np.arange(len(x)))
            logs += student_constant(df + j, 1) + np.log(np.sqrt(df + j) / widths)
            logs -= (df + j + 1) / 2 * np.log1p(((x - centers) / widths) ** 2)
        residuals[:, j] = (x - centers) / factors[:, j, j, None]
        distances += residuals[:, j] ** 2
