"""The bootstrap, for any model: how often each edge appears, and how the parameters spread."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from cvxgrad.data.counts import Counts, as_counts
from cvxgrad.data.covariance import as_covariance, is_covariance
from cvxgrad.data.table import as_table, narrowed
from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.fit import Fit
from cvxgrad.inference.redraw import redrawer
from cvxgrad.model import Model
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import require_count, require_level
from cvxgrad.util.parallel import parallel_map, spawn

T = TypeVar("T")
Edge = tuple[Name, Name]

# The draws of a parameter are kept only if they take at most 160 MB. Edges are always counted.
MAX_KEPT = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Tabular):
    """A model refitted to resampled data.

    Attributes:
        fit: the fit to the data itself.
        frequencies: edge → the share of refits that have it, most frequent first. An edge that
            never appears is left out, unless `fit` has it.
        params: name → the refitted values, with the draws on the first axis.
        draws: how many refits there are.
        failures: how many more samples had no maximum, and are left out.
    """

    fit: Any
    frequencies: Mapping[Edge, float]
    params: Mapping[str, Array]
    draws: int
    failures: int

    @property
    def names(self) -> tuple[Name, ...]:
        """The columns."""
        return self.fit.names

    @property
    def estimates(self) -> Mapping[str, Any]:
        """The parameters fitted to the data itself."""
        return self.fit.params

    @property
    def matrix(self) -> Array:
        """The frequencies as a symmetric (p, p) matrix."""
        index = {name: i for i, name in enumerate(self.names)}
        matrix = np.zeros((len(index), len(index)))
        for (a, b), share in self.frequencies.items():
            matrix[index[a], index[b]] = matrix[index[b], index[a]] = share
        return matrix

    @property
    def standard_errors(self) -> dict[str, Any]:
        """The standard deviation of each parameter over the refits."""
        return {name: values.std(axis=0, ddof=1) for name, values in self.params.items()}

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """Percentile intervals: name → (lower, upper)."""
        require_level(level)
        ends = [(1 - level) / 2, (1 + level) / 2]
        found = {name: np.quantile(values, ends, axis=0) for name, values in self.params.items()}
        return {name: (lower, upper) for name, (lower, upper) in found.items()}

    def stable_edges(self, share: float = 0.9) -> list[Edge]:
        """The edges that at least this share of the refits have."""
        return [edge for edge, frequency in self.frequencies.items() if frequency >= share]

    def to_dict(self) -> dict[str, Any]:
        """A row for each edge, or for each parameter if the model has no graph."""
        if hasattr(self.fit, "edges"):
            fitted = set(self.fit.edges)
            return {
                "source": [a for a, _ in self.frequencies],
                "target": [b for _, b in self.frequencies],
                "frequency": list(self.frequencies.values()),
                "in_fit": [edge in fitted for edge in self.frequencies],
            }
        errors, intervals = self.standard_errors, self.intervals()
        entries = [(name, at) for name in errors for at in np.ndindex(errors[name].shape)]
        return {
            "parameter": [f"{name}{list(at) or ''}" for name, at in entries],
            "estimate": [np.asarray(self.estimates[name])[at] for name, at in entries],
            "standard_error": [errors[name][at] for name, at in entries],
            "lower_95": [intervals[name][0][at] for name, at in entries],
            "upper_95": [intervals[name][1][at] for name, at in entries],
        }

    def report(self) -> Report:
        blocks: list[Block] = [Grid.of(self.to_dict())]
        if self.frequencies:
            blocks.append("A frequency measures an edge's stability. It is not a p-value.")
        if self.failures:
            blocks.append(f"Samples left out because they had no maximum: {self.failures}.")
        if absent := [name for name in self.estimates if name not in self.params]:
            blocks.append(f"Not kept, being too large or changing in shape: {', '.join(absent)}.")
        return Report(f"Bootstrap of {self.draws} refits", blocks)


def bootstrap(
    model: Any,
    data: Any,
    *,
    draws: int = 200,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
    weights: Any = None,
    **options: Any,
) -> Bootstrap:
    """Refit `model` to `draws` resamples of `data`.

    Rows and `Counts` are drawn with replacement. A `Covariance` has no rows, so it is redrawn
    as if they were normal. A search is repeated on each sample, and so is the standardising.

    Args:
        model: a model or a search, or a function from data to a fit, such as `cg.stepwise`.
        n_jobs: joblib's number of workers. The result for a given `rng` does not depend on it.
        progress: whether to show a bar, on a terminal or in a notebook.
        options: passed to each fit, such as `missing="drop"`.

    Raises:
        NoMLEError: if the data, or all but one of the samples, have no maximum.
    """
    require_count("draws", draws, least=2)
    fit = _fitter(model)(data, **options, **({} if weights is None else {"weights": weights}))
    if not isinstance(fit, Fit):
        raise InputError(f"The function must return a fit; it returned a {type(fit).__name__}.")
    kept = [name for name, value in fit.params.items() if draws * np.size(value) <= MAX_KEPT]

    def read(refit: Fit) -> tuple[list[Edge], dict[str, Any]]:
        return getattr(refit, "edges", []), {name: refit.params.get(name) for name in kept}

    if isinstance(model, Model):
        options = {**options, "start": fit}
    missing = options.get("missing", "raise")
    if hasattr(fit, "levels"):
        data, weights = as_counts(data, missing=missing, weights=weights), None
    elif hasattr(model, "fit") and not is_covariance(data):  # It may read only some columns.
        data, weights = narrowed(data, fit.names, missing, weights), None
    found = replicates(
        model,
        data,
        read,
        draws=draws,
        rng=rng,
        n_jobs=n_jobs,
        progress=progress,
        weights=weights,
        **options,
    )
    counts = Counter(dict.fromkeys(getattr(fit, "edges", []), 0))
    counts.update(edge for edges, _ in found for edge in edges)
    frequencies = {edge: count / len(found) for edge, count in counts.most_common()}
    params = {
        name: np.array([values[name] for _, values in found])
        for name in kept
        if all(_alike(values[name], fit.params[name]) for _, values in found)
    }
    return Bootstrap(fit, frequencies, params, len(found), draws - len(found))


def replicates(
    model: Any,
    data: Any,
    read: Callable[[Any], T],
    *,
    draws: int = 200,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
    weights: Any = None,
    **options: Any,
) -> list[T]:
    """`read(fit)` for each resample that has a maximum. The arguments are those of `bootstrap`."""
    require_count("draws", draws, least=2)
    if is_covariance(data):
        data = as_covariance(data, weights=weights)
    elif isinstance(data, Counts):
        data = as_counts(data, missing=options.get("missing", "raise"), weights=weights)
    else:
        data = as_table(data, missing=options.get("missing", "raise"), weights=weights)
    redraw, refit = redrawer(data), partial(_fitter(model), **options)

    def replicate(seed: np.random.SeedSequence) -> T | NoMLEError:
        try:
            return read(refit(redraw(np.random.default_rng(seed))))
        except NoMLEError as error:
            return error.with_traceback(None)

    results = parallel_map(
        replicate, spawn(rng, draws), description="Bootstrap", n_jobs=n_jobs, progress=progress
    )
    errors = [result for result in results if isinstance(result, NoMLEError)]
    if len(errors) > draws - 2:
        raise NoMLEError(
            f"{len(errors)} of the {draws} resamples have no maximum. In the first: {errors[0]}",
            errors[0].columns,
        )
    return [result for result in results if not isinstance(result, NoMLEError)]


def _fitter(model: Any) -> Callable[..., Any]:
    fitter = getattr(model, "fit", model)
    if isinstance(model, type) or not callable(fitter):
        raise InputError(
            "The first argument must be a model, such as cg.MTP2(), or a function from data to a "
            f"fit; got {model!r}."
        )
    return fitter


def _alike(value: Any, estimate: Any) -> bool:
    return value is not None and np.shape(value) == np.shape(estimate)
