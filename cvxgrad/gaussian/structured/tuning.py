"""The structured models along paths of their two penalties."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.gaussian.structured.groups import GroupedRows
from cvxgrad.gaussian.tuning import GaussianTuning
from cvxgrad.inference.tuning import Complexity, Tuning
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class LatentTuning(Tuning):
    """`S` is the matrix that is fitted, and `sparse` the path of the model without factors."""

    S: Array
    sparse: GaussianTuning

    def largest(self) -> float:
        return self.sparse.largest()

    def largest_beta(self) -> float:
        """From here on, the fit without edges has no factor."""
        return float(np.linalg.eigvalsh(self.S - np.diag(self.S.diagonal()))[-1]) or 1.0

    def is_wide(self) -> bool:
        return self.sparse.is_wide()

    def require_bounded(self) -> None:
        self.sparse.require_bounded()


@dataclass(frozen=True, eq=False)
class JointTuning(Tuning):
    """`slopes` (G, pairs) are w S, and `sparse` holds the path of each group alone."""

    slopes: Array
    sparse: tuple[GaussianTuning, ...]

    def largest(self) -> float:
        return float(np.abs(self.slopes).max()) or 1.0

    def largest_beta(self) -> float:
        """About where the second penalty alone empties the graphs, or makes them equal."""
        slopes = self.slopes
        if self.model.penalty == "fused":
            return float(np.abs((slopes - slopes.mean(axis=0)).cumsum(axis=0)).max()) or 1.0
        return float(np.linalg.norm(slopes, axis=0).max()) or 1.0

    def complexity(self, fit: Any) -> Complexity:
        """Entries that are fused count once."""
        unpenalised = sum(group.df - group.edge_count for group in fit.groups.values())
        return Complexity(-2 * fit.loglik, fit.df, fit.df - unpenalised, len(fit.edges))

    def is_wide(self) -> bool:
        return any(group.is_wide() for group in self.sparse)

    def require_bounded(self) -> None:
        for group in self.sparse:
            group.require_bounded()

    def rows(self, data: Any, weights: Any) -> GroupedRows:
        return GroupedRows.of(data, None, self.missing, weights)

    def loss(self, fit: Any, rows: Any) -> float:
        groups = {label: own for label, own in rows.groups().items() if len(own)}
        return (
            -sum(x.frequencies @ fit.groups[label].logpdf(x) for label, x in groups.items())
            / rows.n
        )
