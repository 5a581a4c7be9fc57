"""A density of continuous columns: a chain of layers, then a reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxgrad.density.layers import Layer
from cvxgrad.density.mixture.rosenblatt import sweep
from cvxgrad.density.mixture.student import StudentMixture
from cvxgrad.gradient.references.products import Normal
from cvxgrad.util.aliases import Array, Name


@dataclass(frozen=True, eq=False)
class ChainDensity:
    """p(x | z) = q(T(x, z) | z) det ∂T/∂x, for the map T that the `layers` make in sequence.

    z are the `covariates` among `names`. q is `mixture`, or the standard normal if that is None.
    """

    names: tuple[Name, ...]
    covariates: tuple[Name, ...]
    layers: tuple[Layer, ...]
    mixture: StudentMixture | None

    @cached_property
    def variables(self) -> tuple[Name, ...]:
        return tuple(name for name in self.names if name not in self.covariates)

    def inverse_transform(self, ys: Array, covariates: Array) -> Array:
        rows = np.hstack([self._mapped(covariates), ys])
        return self._pull(rows if self.mixture is None else sweep(self.mixture, rows, inverse=True))

    def sample(self, n: int, rng: np.random.Generator, covariates: Array) -> Array:
        if self.mixture is None:
            return self.inverse_transform(rng.standard_normal((n, len(self.variables))), covariates)
        return self._pull(self.mixture.sample(self._mapped(covariates), rng))

    def logpdf(self, values: Array) -> Array:
        rows, log_dets = self._push(self._arranged(values))
        if self.mixture is not None:
            return log_dets + self.mixture.logpdf(rows)
        return log_dets - Normal().energy(rows[:, len(self.covariates) :].T)

    def transform(self, values: Array) -> Array:
        rows, _ = self._push(self._arranged(values))
        scores = rows if self.mixture is None else sweep(self.mixture, rows)
        return scores[:, len(self.covariates) :]

    def _arranged(self, values: Array) -> Array:
        """A copy with the covariates first."""
        return values[:, [self.names.index(name) for name in self.covariates + self.variables]]

    def _push(self, rows: Array) -> tuple[Array, Array]:
        log_dets = np.zeros(len(rows))
        for layer in self.layers:
            log_dets += layer.push(rows, len(self.covariates))
        return rows, log_dets

    def _pull(self, rows: Array) -> Array:
        rows = np.asfortranarray(rows)
        for layer in reversed(self.layers):
            layer.pull(rows)
        return np.ascontiguousarray(rows[:, len(self.covariates) :])

    def _mapped(self, covariates: Array) -> Array:
        """The covariates (n, q), as the reference sees them."""
        if not self.covariates:
            return covariates
        mapped, _ = self._push(np.pad(covariates, ((0, 0), (0, len(self.variables)))))
        return mapped[:, : len(self.covariates)]
