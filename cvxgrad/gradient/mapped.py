"""What the fits that hold one map onto a reference share."""

from typing import Any

from cvxgrad.fit import Density, Fit, Sampler
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.util.aliases import Array, Name, Seed


class MappedFit(Fit, Density, Sampler, Diagnostics):
    """A fit whose density, map and draws are those of its `distribution`."""

    distribution: Any

    @property
    def variables(self) -> tuple[Name, ...]:
        return self.distribution.variables

    def logpdf(self, rows: Any) -> Array:
        """The log-density at each row, in the data's units; given the row's covariates, if any."""
        return self.distribution.logpdf(rows)

    def _draw(self, n: int, rng: Seed = None, covariates: Any = None) -> Array:
        return self.distribution.sample(n, rng, covariates)

    def transform(self, rows: Any) -> Array:
        """The map that carries the fitted law to the reference. Of shape (n, m)."""
        return self.distribution.transform(rows)

    def inverse_transform(self, ys: Any, covariates: Any = None) -> Array:
        """The values of `variables` that `transform` carries to `ys`, given one row or n."""
        return self.distribution.inverse_transform(ys, covariates)
