"""A Gaussian model along a path of penalties."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.data.covariance import is_covariance
from cvxgrad.data.table import Table, as_table, is_lazy
from cvxgrad.errors import NoMLEError
from cvxgrad.fit import SolverStats
from cvxgrad.gaussian.check import Answer
from cvxgrad.gaussian.instance import FAINT, GaussianInstance
from cvxgrad.gaussian.limits import TooDenseError
from cvxgrad.gaussian.missing.completion import Completion, incomplete_rows
from cvxgrad.gaussian.missing.imputation import IncompleteRows
from cvxgrad.gaussian.pairs import named_by
from cvxgrad.gaussian.uncertainty import is_repaired
from cvxgrad.inference.tuning import Complexity, Solved, Tuning
from cvxgrad.report.text import opening
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_fraction

# A path is solved in one compiled call up to this many columns, if it has this many penalties times
# columns. A shorter one takes less time than loading the compiler.
MAX_SWEPT_COLUMNS, WORTH_COMPILING = 64, 500


@dataclass(frozen=True, eq=False)
class GaussianTuning(Tuning):
    """A Gaussian model and its data.

    Attributes:
        instance: the model at a penalty of 1, on the data with any missing cells filled in.
        table: the rows, if they are in memory.
    """

    instance: GaussianInstance
    table: Table | None

    @classmethod
    def of(cls, model: Any, data: Any, missing: str, weights: Any) -> "GaussianTuning":
        model = model.kept()
        unit = with_penalty(model, 1.0)
        if (table := incomplete_rows(data, missing, weights, model)) is not None:
            rows = Completion(model, table)
            data, instance = table, unit.bind(rows.covariance(rows.first_moments()))
        else:
            if not is_covariance(data) and not is_lazy(data):
                table = as_table(data, missing=missing, weights=weights, keep=named_by(model))
                data, weights = table, None
            instance = unit.bind(data, missing, weights)
            data = instance.sample
        return cls(model, data, missing, instance.sample.n, instance.sample.p, instance, table)

    def largest(self) -> float:
        return float(self.instance.levels().max(initial=0.0)) or 1.0

    def smallest(self) -> float:
        return self.instance.least_penalty()

    def fit(self, alpha: float, start: Any, **options: Any) -> Any:
        model = with_penalty(self.model, alpha)
        if self._is_plain(options):
            return self.instance.under(model).fit(start, **options)
        return model.fit(self.data, missing=self.missing, start=start, **options)

    def along(self, alphas: Array, start: Any, **options: Any) -> Iterator[Solved]:
        found = []
        plain = self._is_plain(options) and not self.model.extension and self.n is not None
        if plain and self.p <= MAX_SWEPT_COLUMNS and len(alphas) * self.p >= WORTH_COMPILING:
            found = list(self._swept(alphas[alphas > 0], options.get("tol", DEFAULT_TOL)))
            yield from found
        if len(found) == len(alphas):
            return
        start = found[-1].fit if found else start
        try:
            for each in super().along(alphas[len(found) :], start, **options):
                start = each.fit
                yield each
        except TooDenseError:  # The path ends with the last graph that fits.
            if start is None:
                raise

    def _swept(self, alphas: Array, tol: float) -> Iterator[Solved]:
        """Answers from one compiled call, up to the first that its check finds wanting."""
        from cvxgrad.gaussian.solver.path import sweep_path

        require_fraction("tol", tol, "1e-7")
        self.instance.require_maximum()  # The verdict is the same at every positive penalty.
        began, S = time.perf_counter(), self.instance.correlation
        found, sweeps = sweep_path(S, self.instance.bounds, alphas, tol)
        found[np.abs(found) < FAINT * tol] = 0.0
        seconds = (time.perf_counter() - began) / max(len(found), 1)
        first = None
        for alpha, K, count in zip(alphas.tolist(), found, sweeps.tolist(), strict=False):
            instance = self.instance.under(with_penalty(self.model, alpha))
            answer = Answer(K, iterations=count)
            if not (certificate := instance.check(answer, tol)):
                return
            stats = SolverStats("native", "optimal", count, seconds)
            build = partial(instance.report, answer, certificate, stats)
            # Only these two terms of the criteria change along the path.
            value, edges = answer.inverted[1] - float(np.vdot(S, K)), len(answer.edges[0]) // 2
            if first is None:
                first = self.complexity(build())
                misfit, df = first.misfit + (self.n or 0) * value, first.df - edges
            size = Complexity(misfit - (self.n or 0) * value, df + edges, edges, edges)
            yield Solved(alpha, size, build)

    def _is_plain(self, options: dict[str, Any]) -> bool:
        """Whether the native solver fits one covariance at every penalty."""
        return self.data is self.instance.sample and options.keys() <= {"tol"}

    def is_wide(self) -> bool:
        """Copies of a row add nothing to the rank, and a repaired matrix is as good as singular."""
        if super().is_wide() or (self.table is not None and _too_few(self.table)):
            return True
        return self.instance.sample.method != "pearson" and is_repaired(self.instance.sample)

    def require_bounded(self) -> None:
        sample: Any = self.instance.sample
        if self.data is not sample:  # Filled-in cells hide a dependence that complete rows show.
            complete = self.data.take(~np.isnan(self.data.values).any(axis=1))
            if _too_few(complete) or complete.constant:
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
        if not np.isnan(rows.values).any():
            return super().loss(fit, rows)
        observed = IncompleteRows(rows.values, rows.frequencies)
        return -observed.expected(fit.mean, fit.precision).loglik


def _too_few(table: Table) -> bool:
    """Whether the distinct rows do not outnumber the columns."""
    first = table.values[: 2 * table.p]  # These nearly always settle it.
    return all(len(np.unique(rows, axis=0)) <= table.p for rows in (first, table.values))


def with_penalty(model: Any, alpha: float) -> Any:
    """`model` with this alpha, or with its matrix of penalties times alpha."""

    def times(matrix: Array) -> Array:  # An infinite entry forbids its edge at any alpha.
        return np.multiply(alpha, matrix, out=matrix.copy(), where=np.isfinite(matrix))

    if isinstance(model.alpha, dict):
        return replace(model, alpha={name: times(row) for name, row in model.alpha.items()})
    return replace(model, alpha=alpha if isinstance(model.alpha, float) else times(model.alpha))
