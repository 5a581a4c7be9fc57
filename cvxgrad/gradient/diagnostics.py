"""Centre-outward ranks, quantile contours and outlier scores, from a map onto the reference.

The map carries the density to the reference, and `reference.to_normal` carries that to the
standard normal. Balls there, pulled back, are nested central regions of known mass.
"""

from typing import Any

import numpy as np

from cvxgrad.gradient.quantiles import QuantileQuantile, residual_pairs
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import require_count, require_level


class Diagnostics:
    """Methods for any class with `names`, `reference`, `transform` and `inverse_transform`."""

    names: Any
    reference: Any
    transform: Any
    inverse_transform: Any

    @property
    def variables(self) -> tuple[Name, ...]:
        """The columns that the density is of: `names`, less any that it is conditional on."""
        return self.names

    def residuals(self, rows: Any) -> Array:
        """The rows carried to the normal scale, (n, m): standard normal under the model."""
        return self.reference.to_normal(np.asarray(self.transform(rows)).T).T

    def outlier_scores(self, rows: Any) -> Array:
        """The length of each row's residual. For the normal model it is Mahalanobis's distance."""
        return np.hypot.reduce(self.residuals(rows), axis=1, initial=0.0)

    def ranks(self, rows: Any) -> Array:
        """Centre-outward ranks: the mass of the smallest central region that holds each row.

        They are uniform on (0, 1) under the model, so 1 − rank is a p-value for being an outlier.
        """
        from scipy.special import chdtr

        return chdtr(len(self.variables), self.outlier_scores(rows) ** 2)

    def contour(self, level: float = 0.9, points: int = 200, **given: Any) -> Array:
        """Points (points, m) on the boundary of the central region that has mass `level`.

        For two columns they trace a closed curve, and for one they are the two ends of an
        interval. A conditional density needs its covariates, as in `inverse_transform`.
        """
        from scipy.special import chdtri

        require_level(level)
        require_count("points", points)
        m = len(self.variables)
        sphere = np.sqrt(chdtri(m, 1 - level)) * _directions(m, points)
        return self.inverse_transform(self.reference.from_normal(sphere).T, **given)

    def qq(self, data: Any, rng: Seed = 0) -> QuantileQuantile:
        """The residuals of `data`, paired with standard normal points by optimal assignment.

        Of a longer table, 1,000 rows are chosen at random.
        """
        return residual_pairs(self, data, rng)


def _directions(m: int, count: int) -> Array:
    """Unit vectors, as columns."""
    if m == 1:
        return np.array([[-1.0, 1.0]])
    if m == 2:
        angles = np.linspace(0, 2 * np.pi, count)
        return np.array([np.cos(angles), np.sin(angles)])
    scattered = np.random.default_rng(0).standard_normal((m, count))
    return scattered / np.linalg.norm(scattered, axis=0)
