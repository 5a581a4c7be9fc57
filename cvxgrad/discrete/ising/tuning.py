"""What an Ising model tells `penalty_path`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.convex.extension import Extension
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.data.counts import Counts
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.fit import IsingFit
from cvxgrad.inference.tuning import Complexity, Tuning

# A graph with no maximum is scored by its supremum, which so many steps come close enough to.
REFIT = Settings(tol=1e-4, max_iter=30)


@dataclass(frozen=True, eq=False)
class IsingTuning(Tuning):
    """An Ising model and its `Counts`. `misfits` keeps each graph's, as penalties share graphs."""

    misfits: dict[bytes, float] = field(default_factory=dict)

    @cached_property
    def _instance(self) -> Any:
        return replace(self.model, alpha=0.0).bind(self.data, self.missing)

    def largest(self) -> float:
        independent = replace(self.model, graph=(), alpha=0.0, extension=Extension())
        excess = independent.fit(self.data, missing=self.missing).multipliers["coupling"]
        couplings = self._instance.couplings
        pull = couplings.allowed_part(couplings.pack(np.zeros(self.p), -excess)).max()
        return float(pull) or 1.0  # If no coupling can leave zero, any penalty will do.

    def complexity(self, fit: IsingFit) -> Complexity:
        """That of the fit's graph, at its maximum without the penalty.

        The penalised fit's own likelihood would reward false edges, since they come with less
        shrinkage of the true ones (Barber and Drton, "High-dimensional Ising model selection with
        Bayesian information criteria"). A pseudo-likelihood has each edge in two regressions.
        """
        graph = fit.strengths != 0
        key, edges = np.packbits(graph).tobytes(), int(graph.sum()) // 2
        if key not in self.misfits:
            couplings = Couplings.on(graph, self.model.item_signs(fit.names))
            relaxed = replace(self._instance, couplings=couplings)
            point = relaxed.solve(relaxed.resume(fit), REFIT)[0]
            self.misfits[key] = -2 * self.data.n * relaxed.mean_loglik(point.field, point.coupling)
        df = fit.df if self._instance.exact else 2 * fit.df - self.p
        return Complexity(self.misfits[key], df, edges, edges)

    def rows(self, data: Any, weights: Any) -> Counts:
        return self.data

    def loss(self, fit: IsingFit, rows: Any) -> float:
        """Of the answers that were given; for a pseudo-likelihood, of each given the others."""
        return -self.model.bind(rows, self.missing).mean_loglik(fit.params["field"], fit.strengths)
