"""A Gaussian model along a path of penalties."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance
from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.missing.completion import Completion, incomplete_rows
from cvxgrad.gaussian.missing.imputation import IncompleteRows
from cvxgrad.inference.tuning import Complexity, Tuning
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class GaussianTuning(Tuning):
    """`sample` is the covariance of the data, with any missing cells filled in."""

    sample: Covariance

    @classmethod
    def of(cls, model: Any, data: Any, missing: str, weights: Any) -> "GaussianTuning":
        if (table := incomplete_rows(data, missing, weights)) is not None:
            rows = Completion(model, table)
            data, sample = table, rows.covariance(rows.first_moments())
        else:
            data = sample = model.bind(data, missing, weights).sample
        return cls(model, data, missing, sample.n, sample.p, sample)

    def largest(self) -> float:
        """The least alpha at which zero is within every penalised pair's bounds; 1 if that is 0."""
        S = self.sample.correlation() if self.model.standardize else self.sample.matrix
        bounds = with_penalty(self.model, 1.0).bounds(self.sample.names)
        room = np.where(S > 0, -bounds.lower, bounds.upper)
        np.fill_diagonal(room, 0.0)
        return float(np.max(np.abs(S[room > 0]) / room[room > 0], initial=0.0)) or 1.0

    def fit(self, alpha: float, start: Any, **options: Any) -> Any:
        model = with_penalty(self.model, alpha)
        return model.fit(self.data, missing=self.missing, start=start, **options)

    def complexity(self, fit: Any) -> Complexity:
        edges = (int(np.count_nonzero(fit.params["scaled_precision"])) - self.p) // 2
        return Complexity(-2 * fit.loglik, fit.df, edges, edges)

    def require_bounded(self) -> None:
        sample = self.sample
        if self.data is not sample:  # Filled-in cells hide a dependence that complete rows show.
            complete = self.data.take(~np.isnan(self.data.values).any(axis=1))
            if len(complete) <= self.p or complete.constant:
                return
            sample = complete
        try:
            with_penalty(self.model, 0.0).bind(sample).require_maximum()
        except NoMLEError as error:
            raise NoMLEError(
                f"{opening(error.columns)} are linearly dependent, as a total and its items are. "
                "So the score falls for ever as the penalty shrinks, and no penalty is best. "
                "Drop one of these columns, or fit at a penalty of your choice.",
                error.columns,
            ) from None

    def loss(self, fit: Any, rows: Any) -> float:
        observed = IncompleteRows(rows.values, rows.frequencies)
        return -observed.expected(fit.mean, fit.precision).loglik


def with_penalty(model: Any, alpha: float) -> Any:
    """`model` with this alpha, or with its matrix of penalties times alpha."""

    def times(matrix: Array) -> Array:  # An infinite entry forbids its edge at any alpha.
        return np.multiply(alpha, matrix, out=matrix.copy(), where=np.isfinite(matrix))

    if isinstance(model.alpha, dict):
        return replace(model, alpha={name: times(row) for name, row in model.alpha.items()})
    return replace(model, alpha=alpha if isinstance(model.alpha, float) else times(model.alpha))
