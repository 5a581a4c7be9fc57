"""What resampling repeats, which is a model, a search or a function; and how it is repeated."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from cvxgrad.data.counts import Counts, as_counts
from cvxgrad.data.covariance import as_covariance, is_covariance
from cvxgrad.data.items import count_column
from cvxgrad.data.table import Table, narrowed
from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.fit import Fit
from cvxgrad.inference.path import PenaltyPath
from cvxgrad.inference.redraw import one_row_each, redrawer
from cvxgrad.model import Model
from cvxgrad.util.aliases import Seed
from cvxgrad.util.arguments import require_count
from cvxgrad.util.parallel import parallel_map, spawn

T = TypeVar("T")

# Frequencies are written out as people up to this many cells, which take 160 MB.
MAX_WRITTEN_OUT = 20_000_000

# The columns that are resampled. Each fit sets aside those that it cannot take.
KINDS = ("measurement", "ordered", "category")


@dataclass
class Procedure:
    """`model` with the `options` of each fit. Called with data, it returns a fit.

    A function is given a `Table`, which holds the weights and any missing cells. If it has the
    arguments `weights` or `missing`, it is given those too.
    """

    model: Any
    options: dict[str, Any]

    def __post_init__(self) -> None:
        if isinstance(self.model, type) or not callable(getattr(self.model, "fit", self.model)):
            raise InputError(
                "The first argument must be a model, such as cg.MTP2(), or a function from data to "
                f"a fit; got {self.model!r}."
            )

    def __call__(self, data: Any) -> Any:
        if hasattr(self.model, "fit"):
            return self.model.fit(data, **self.options)
        options = dict(self.options)
        if not _takes(self.model, "missing"):
            options.pop("missing", None)
        if isinstance(data, Table) and data.weights is not None and _takes(self.model, "weights"):
            options["weights"] = data.declared_weights
            data = replace(data, weights=None, survey=False)
        found = self.model(data, **options)
        if not isinstance(found, Fit | PenaltyPath):
            kind = type(found).__name__
            raise InputError(f"The function must return a fit or a path; it returned a {kind}.")
        return found.best if isinstance(found, PenaltyPath) else found

    def begin(self, data: Any, weights: Any) -> tuple[Any, Any]:
        """The fit to the user's data, and that data in the form in which it is resampled.

        Later fits of a convex model start from this one, which cannot change their answers.
        """
        if not hasattr(self.model, "fit"):
            fit = self(rows := self._rows(data, weights))
            counted = hasattr(fit, "levels") and isinstance(rows, Table) and count_column(rows)
            return fit, self._rows(data, weights, fit) if counted else rows
        if "by" in self.options and hasattr(self.model, "rows"):  # The rows carry their groups.
            missing = self.options.get("missing", "raise")
            data, weights = self.model.rows(data, missing, weights, self.options.pop("by")), None
        fit = self.model.fit(data, weights=weights, **self.options)
        if isinstance(self.model, Model):
            self.options["start"] = fit
        return fit, self._rows(data, weights, fit)

    def _rows(self, data: Any, weights: Any, fit: Any = None) -> Any:
        """The data as a Covariance, Counts, or rows. Of rows, only the columns that `fit` read."""
        missing = self.options.get("missing", "raise")
        if hasattr(self.model, "rows"):  # It takes its data in a form of its own.
            return self.model.rows(data, missing, weights)
        if is_covariance(data):
            return as_covariance(data, weights=weights)
        missing = "drop" if missing == "drop" else "keep"  # The fit itself refuses what it must.
        if isinstance(data, Counts) or hasattr(fit, "levels"):
            return as_counts(data, missing=missing, weights=weights, ordered=False)
        table = narrowed(data, None if fit is None else fit.names, missing, weights, kinds=KINDS)
        if isinstance(self.model, Model) or table.n * table.p > MAX_WRITTEN_OUT:
            return table
        # A search or a function may deal rows into folds, and must then know who is who.
        table = one_row_each(table)
        return replace(table, origins=np.arange(len(table)))


@dataclass(frozen=True)
class Repeats:
    """How often random work is repeated. Each draw has its own seed, whichever worker runs it."""

    draws: int = 200
    rng: Seed = 0
    n_jobs: int | None = None
    progress: bool = True

    def run(self, description: str, *tasks: Callable[[np.random.Generator], T]) -> list[T]:
        """The results of each task in turn. They share the draws evenly."""
        require_count("draws", self.draws)
        calls = [task for task in tasks for _ in range(self.draws // len(tasks))]
        return parallel_map(
            lambda call: call[0](np.random.default_rng(call[1])),
            list(zip(calls, spawn(self.rng, len(calls)), strict=True)),
            description=description,
            n_jobs=self.n_jobs,
            progress=self.progress,
        )

    def refit(self, description: str, *tasks: Callable[[np.random.Generator], T]) -> list[T | None]:
        """The same, with None where a resample has no maximum. At least two must have one."""
        found = self.run(description, *(partial(_attempt, task) for task in tasks))
        errors = [result for result in found if isinstance(result, NoMLEError)]
        if errors and len(errors) > len(found) - 2:
            raise NoMLEError(
                f"{len(errors)} of the {len(found)} resamples have no maximum. In the first: "
                f"{errors[0]}",
                errors[0].columns,
            )
        return [None if isinstance(result, NoMLEError) else result for result in found]

    def bootstrap(self, estimate: Callable[[Any], T], data: Any) -> list[T]:
        """`estimate` of each bootstrap sample of `data` that has a maximum."""
        require_count("draws", self.draws, least=2)
        redraw = redrawer(data)
        found = self.refit("Bootstrap", lambda rng: estimate(redraw(rng)))
        return [result for result in found if result is not None]


def _attempt(task: Callable[[np.random.Generator], Any], rng: np.random.Generator) -> Any:
    try:
        return task(rng)
    except NoMLEError as error:
        return error.with_traceback(None)


def _takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
