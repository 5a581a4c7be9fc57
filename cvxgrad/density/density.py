"""The density that a search ends with: a chain of layers, then a reference."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.alignment import align, map_rows
from cvxgrad.density.layers import Layer
from cvxgrad.density.mixture.rosenblatt import from_normal, to_normal
from cvxgrad.density.mixture.student import StudentMixture
from cvxgrad.gradient.distribution import align_covariates
from cvxgrad.gradient.references.products import Normal
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import as_generator, require_count
from cvxgrad.util.threads import one_thread

# Rows to a block: enough that the fixed cost of each of many small layers is lost.
BLOCK_ROWS = 16_384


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

    def logpdf(self, rows: Any) -> Array:
        return map_rows(self._logpdf, rows, self.names, BLOCK_ROWS)

    def transform(self, rows: Any) -> Array:
        return map_rows(self._transform, rows, self.names, BLOCK_ROWS)

    def inverse_transform(self, ys: Any, covariates: Any = None) -> Array:
        ys = align(ys, self.variables)
        rows = np.hstack([self._mapped(covariates, len(ys)), ys])
        return self._pull(rows if self.mixture is None else from_normal(self.mixture, rows))

    @one_thread()
    def sample(self, n: int, rng: Seed = None, covariates: Any = None) -> Array:
        require_count("n", n, 0)
        generator = as_generator(rng)
        if self.mixture is None:
            ys = generator.standard_normal((n, len(self.variables)))
            return self.inverse_transform(ys, covariates)
        return self._pull(self.mixture.sample(self._mapped(covariates, n), generator))

    def _logpdf(self, values: Array) -> Array:
        rows, log_dets = self._push(self._arranged(values))
        if self.mixture is not None:
            return log_dets + self.mixture.logpdf(rows)
        return log_dets - Normal().energy(rows[:, len(self.covariates) :].T)

    def _transform(self, values: Array) -> Array:
        rows, _ = self._push(self._arranged(values))
        scores = rows if self.mixture is None else to_normal(self.mixture, rows)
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

    def _mapped(self, covariates: Any, n: int) -> Array:
        """n rows of covariates, as the reference sees them."""
        z = align_covariates(covariates, self.covariates, n)
        if not self.covariates:
            return np.empty((n, 0))
        mapped, _ = self._push(np.pad(z, ((0, 0), (0, len(self.variables)))))
        return np.broadcast_to(mapped[:, : z.shape[1]], (n, z.shape[1]))
