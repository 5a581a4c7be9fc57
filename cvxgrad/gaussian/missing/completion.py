"""Incomplete rows, and the moments that a Gaussian fit expects of them once they are complete."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance, as_covariance, is_covariance
from cvxgrad.data.table import Table, as_table
from cvxgrad.errors import NoMLEError
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.limits import require_room
from cvxgrad.gaussian.linalg import scaled
from cvxgrad.gaussian.missing.imputation import IncompleteRows
from cvxgrad.gaussian.pairs import named_by
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array


def incomplete_rows(data: Any, missing: str, weights: Any, model: Any = None) -> Table | None:
    """The rows, if EM is asked for and has cells to fill in."""
    if missing != "em" or is_covariance(data):
        return None
    table = as_table(data, missing="keep", weights=weights, keep=named_by(model))
    return table if np.isnan(table.values).any() else None


class Completion:
    """Incomplete rows, standardised by their observed cells, and a model for them.

    A point holds the means of x (p,) and of xxᵀ (p, p), flattened together.
    """

    def __init__(self, model: Any, table: Table) -> None:
        require_room(table.p, "The covariance that EM completes", "Fill in or drop the gaps.")
        seen = ~np.isnan(table.values)
        self.table = table = table.take(seen.any(axis=1))
        self.model, self.seen = model, seen[seen.any(axis=1)]
        if empty := [
            name for name, cells in zip(table.names, seen.T, strict=True) if not cells.any()
        ]:
            raise NoMLEError(f"No value of {listing(empty)} is observed. Drop such columns.", empty)
        columns = [table.select([name]).take(self.seen[:, j]) for j, name in enumerate(table.names)]
        self.center = np.concatenate([column.mean for column in columns])
        variances = np.concatenate([column.scale for column in columns]) ** 2
        margins = Covariance.unchecked(np.diag(variances), table.n, table.names, self.center)
        margins = model.bind_dense(as_covariance(margins, mean=model.mean)).sample
        self.center, self.scale = np.asarray(margins.mean), margins.scale
        self.rows = IncompleteRows((table.values - self.center) / self.scale, table.frequencies)

    def under(self, model: Any) -> "Completion":
        """The same rows, with another model that has the same `mean`."""
        other = copy(self)
        other.model = model
        return other

    @cached_property
    def together(self) -> Array:
        """(p, p): the share of the rows that observe each pair."""
        return (self.seen.T * self.rows.shares) @ self.seen

    def first_moments(self) -> Array:
        """The moments expected of independent columns."""
        return self.expect(np.zeros(self.table.p), np.eye(self.table.p), self.scale)[0]

    def completed(self, fit: GaussianFit) -> Covariance:
        """The covariance that `fit` expects of the complete rows."""
        return self.covariance(self.expected_by(fit))

    def expected_by(self, fit: GaussianFit) -> Array:
        """The point that a fit to these columns, in any order, expects."""
        law = fit.marginal(self.table.names)
        mean = (law.mean - self.center) / self.scale
        return self.expect(mean, scaled(law.precision, self.scale), self.scale)[0]

    def expect(self, mean: Array, K: Array, scale: Array) -> tuple[Array, float]:
        """The E step: the next point, and the mean observed log-density in the data's units.

        K is the precision of the columns divided by `scale`.
        """
        found = self.rows.expected(mean, K, units := self.scale / scale)
        covariance = scaled(found.second - np.outer(found.first, found.first), 1 / units)
        jacobian = self.rows.shares @ self.seen @ np.log(scale)
        return self.point(mean + found.first / units, covariance), found.loglik - float(jacobian)

    def point(self, mean: Array, covariance: Array) -> Array:
        return np.concatenate([mean, (covariance + np.outer(mean, mean)).ravel()])

    def split(self, point: Array) -> tuple[Array, Array]:
        """The mean that the model takes from `point`, and the covariance about it."""
        p = self.table.p
        mean = point[:p] if self.model.mean is None else np.zeros(p)
        return mean, point[p:].reshape(p, p) - np.outer(mean, mean)

    def covariance(self, point: Array) -> Covariance:
        """The sample that has these moments, in the data's units."""
        mean, S = self.split(point)
        if not (S.diagonal() > 0).all():
            raise np.linalg.LinAlgError("An extrapolated variance is not positive.")
        center = self.center + self.scale * mean
        table = self.table
        return Covariance.unchecked(
            scaled(S, self.scale), table.n, table.names, center, table.notices, like=table
        )

    def notices(self) -> list[str]:
        gaps = ~self.seen
        notices = [
            f"Used EM for {gaps.sum():,} missing cells in {gaps.any(axis=1).sum():,} rows, taken "
            "to be missing at random. The log-likelihood, the deviance and the criteria are "
            "those of the observed cells; the objective and the misfit refer to the completed data."
        ]
        if len(apart := np.argwhere(np.triu(self.together == 0))):
            pair = listing(self.table.names[j] for j in apart[0])
            notices.append(
                f"Pairs never observed together: {len(apart)}, such as {pair}. The data cannot "
                "tell how they depend on each other, so other fits may be as good."
            )
        return notices
