"""What a penalised model tells `penalty_path`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.table import as_table
from cvxgrad.util.aliases import Array


class Tunable(ABC):
    """The capability of a model to be fitted along a path of penalties."""

    @abstractmethod
    def tuning(self, data: Any, missing: str, weights: Any) -> "Tuning":
        """This model with its data, on which the work that all penalties share is done once."""


@dataclass(frozen=True)
class Complexity:
    """The parts of a fit's criterion: `misfit` + `df` log n + 4γ `selected` log p.

    Attributes:
        misfit: −2 loglik, or the same of a pseudo-likelihood.
        df: the free parameters, as often as `misfit` counts each.
        selected: those among them that the penalty could have set to zero. The extended BIC takes
            each to be one of p² candidates, as an edge is; for one of p slopes, count a half.
        edges: how many edges the fit has, or None if it has no graph.
    """

    misfit: float
    df: float
    selected: float
    edges: int | None = None


@dataclass(frozen=True, eq=False)
class Solved:
    """A certified `answer` at one penalty: its fit, or a function that makes it when asked."""

    alpha: float
    complexity: Complexity
    answer: Any

    @cached_property
    def fit(self) -> Any:
        return self.answer() if callable(self.answer) else self.answer


@dataclass(frozen=True, eq=False)
class Tuning(ABC):
    """A model and its data. A family fills in `largest`, and replaces what else differs for it.

    Attributes:
        data: in the form that is quickest to fit, with its weights.
        missing: as for `fit`.
        n, p: the numbers of rows, or None if that is unknown, and of columns.
    """

    model: Any
    data: Any
    missing: str
    n: float | None
    p: int

    @abstractmethod
    def largest(self) -> float:
        """The least alpha that sets every penalised parameter to zero."""

    def smallest(self) -> float:
        """The alpha below which the graph would fill memory; 0 if there is none."""
        return 0.0

    def largest_beta(self) -> float | None:
        """The same of a second penalty, `model.beta`. None if there is only one."""
        return None

    def fit(self, alpha: float, start: Any, **options: Any) -> Any:
        """The certified fit at `alpha`. `start` is the fit at the penalty before, or None."""
        model = replace(self.model, alpha=alpha)
        return model.fit(self.data, missing=self.missing, start=start, **options)

    def along(self, alphas: Array, start: Any, **options: Any) -> Iterator[Solved]:
        """The answers at decreasing penalties, each started from the one before.

        A family may stop early, though not before the first, where smaller ones are beyond it.
        """
        for alpha in alphas.tolist():
            start = self.fit(alpha, start, **options)
            yield Solved(alpha, self.complexity(start), start)

    def complexity(self, fit: Any) -> Complexity:
        """For the information criteria. This default suits a Gaussian graph."""
        return Complexity(-2 * fit.loglik, fit.df, fit.edge_count, fit.edge_count)

    def is_wide(self) -> bool:
        """Whether the rows do not outnumber the columns."""
        return (self.n or 0) <= self.p

    def require_bounded(self) -> None:
        """Raise NoMLEError if the likelihood grows for ever as alpha falls, naming the columns.

        It is called when the score still falls at the smallest penalty, unless `is_wide`.
        """
        return

    def rows(self, data: Any, weights: Any) -> Any:
        """The user's data as rows to deal into folds: Counts, a Table, or what acts as one."""
        return as_table(data, missing=self.missing, weights=weights)

    def loss(self, fit: Any, rows: Any) -> float:
        """The mean negative log-density of held-out rows."""
        return -float(np.average(fit.logpdf(rows), weights=rows.weights))
