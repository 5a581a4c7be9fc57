"""The density that a search ends with: a chain of layers, then a reference."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.aliases import Array, Name, Seed
from cvxgrad.arguments import require_count
from cvxgrad.data.table import align, map_rows
from cvxgrad.display import listing
from cvxgrad.errors import InputError
from cvxgrad.gradient.auto.layers import Layer
from cvxgrad.gradient.auto.mixture import StudentMixture
from cvxgrad.gradient.auto.rosenblatt import from_normal, to_normal
from cvxgrad.gradient.references.products import Normal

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

    def inverse_transform(self, ys: Any, given: Any = None) -> Array:
        ys = align(ys, self.variables)
        covariates = self._mapped_covariates(given, len(ys))
        rows = np.hstack([covariates, np.broadcast_to(ys, (len(covariates), ys.shape[1]))])
        return self._pull(rows if self.mixture is None else from_normal(self.mixture, rows))

    def sample(self, n: int, rng: Seed = None, given: Any = None) -> Array:
        require_count("n", n, 0)
        generator, covariates = np.random.default_rng(rng), self._mapped_covariates(given, n)
        if len(covariates) != n:
            raise InputError(f"given has {len(covariates)} rows. Pass one, or one for each draw.")
        if self.mixture is not None:
            return self._pull(self.mixture.sample(covariates, generator))
        return self._pull(
            np.hstack([covariates, generator.standard_normal((n, len(self.variables)))])
        )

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

    def _mapped_covariates(self, given: Any, n: int) -> Array:
        """The covariates as the reference sees them. A single row of them serves all n."""
        if not self.covariates:
            if given is not None:
                raise InputError("This density has no covariates, so it takes no given=.")
            return np.empty((n, 0))
        if given is None:
            raise InputError(f"Pass the covariates {listing(self.covariates)} as given=.")
        covariates = align(given, self.covariates)
        if n != 1 and len(covariates) not in (1, n):
            raise InputError(f"given has {len(covariates)} rows. Pass one, or {n}.")
        padded = np.pad(covariates, ((0, 0), (0, len(self.variables))))
        mapped = self._push(padded)[0][:, : len(self.covariates)]
        return np.repeat(mapped, n, axis=0) if len(mapped) == 1 else mapped
