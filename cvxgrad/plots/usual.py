"""Each result's usual picture: what `result.plot()` draws."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxgrad.certificate import Certificate
from cvxgrad.discrete.table.fit import TableFit
from cvxgrad.errors import InputError
from cvxgrad.gaussian.distribution import Gaussian
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.gradient.quantiles import QuantileQuantile
from cvxgrad.gradient.regression.dag import DAGFit
from cvxgrad.gradient.scan.result import Scan, Triplet
from cvxgrad.graphs.centrality import Centrality
from cvxgrad.graphs.edges import GraphFit
from cvxgrad.graphs.groups import GroupComparison
from cvxgrad.graphs.stability import Stability
from cvxgrad.graphs.verdict import Verdict
from cvxgrad.inference.comparison import Comparison
from cvxgrad.inference.differences import Differences
from cvxgrad.inference.path import PenaltyPath
from cvxgrad.inference.ratio_test import RatioTest
from cvxgrad.inference.resampling import Bootstrap
from cvxgrad.inference.uncertainty import StandardErrors
from cvxgrad.likelihood.fit import LikelihoodFit
from cvxgrad.plots.certificates import certificate, residuals
from cvxgrad.plots.convergence import gap
from cvxgrad.plots.densities import density, pairs
from cvxgrad.plots.estimates import MAX_ROWS, criteria, estimates, intervals, table
from cvxgrad.plots.evidence import null_distribution, violations
from cvxgrad.plots.graphs import graph, side_by_side
from cvxgrad.plots.maps import qq, warp
from cvxgrad.plots.paths import path
from cvxgrad.plots.scans import scan, triplet
from cvxgrad.plots.study import centrality, differences, stability
from cvxgrad.plots.synthetic import synthetic
from cvxgrad.report.text import listing
from cvxgrad.util.arguments import require_choice

Plot = Callable[..., Figure]

BY_TYPE: dict[Any, Plot] = {
    GraphFit | DAGFit: graph,
    TableFit: table,
    Certificate: residuals,
    PenaltyPath: path,
    Scan: scan,
    Triplet: triplet,
    QuantileQuantile: qq,
    Centrality: centrality,
    Stability: stability,
    Differences: differences,
    StandardErrors: intervals,
    RatioTest: null_distribution,
    Verdict: violations,
    GroupComparison | list | tuple | dict: side_by_side,
}
OTHERS: tuple[Plot, ...] = (certificate, gap, density, pairs, warp, criteria, estimates, synthetic)
KINDS = {plot.__name__: plot for plot in (*BY_TYPE.values(), *OTHERS)}


def draw(result: Any, kind: str | None = None, **options: Any) -> Figure:
    """The usual picture of `result`, or the one drawn by the function named `kind`.

    `options` go to that function. Raises InputError if there is no such picture or option.
    """
    if kind is not None:
        require_choice("kind", kind, sorted(KINDS))
    plot = _usual(result, options) if kind is None else KINDS[kind]
    known = list(inspect.signature(plot).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        raise InputError(
            f"The plot {plot.__name__!r} has no option {listing(unknown)}. "
            f"It takes {listing(known)}; kind= chooses another plot."
        )
    return plot(result, **options)


def _usual(result: Any, options: dict[str, Any]) -> Plot:
    if isinstance(result, Bootstrap):
        has_graph = isinstance(result.fit, GraphFit | DAGFit)
        wants_graph = options.keys() & {"positions", "groups", "labels"} or not result.derived
        return graph if has_graph and wants_graph else intervals
    if isinstance(result, Comparison):
        graphs = all(isinstance(fit, GraphFit) for fit in result.fits.values())
        return side_by_side if graphs and "by" not in options else criteria
    if isinstance(result, LikelihoodFit):
        few = sum(np.size(value) for value in result.params.values()) <= MAX_ROWS
        has_errors = result.data is not None and result.penalty is None
        return _with_errors if few and has_errors else estimates
    if not getattr(result, "is_continuous", True) and options.keys() <= {"data", "columns", "rng"}:
        return synthetic
    as_graph = isinstance(result, GraphFit | DAGFit) and not options.keys() & {"data", "columns"}
    if isinstance(result, Diagnostics | Gaussian | GaussianFit) and not as_graph:
        columns = result.names if options.get("columns") is None else options["columns"]
        few = isinstance(columns, str | int) or len(columns) <= 2
        return density if few or "ax" in options else pairs
    for kinds, plot in BY_TYPE.items():
        if isinstance(result, kinds):
            return plot
    raise InputError(f"There is no picture of a {type(result).__name__}. Print it instead.")


def _with_errors(fit: LikelihoodFit, *, ax: Axes | None = None) -> Figure:
    """Intervals, or where a likelihood has none, the estimates alone."""
    try:
        errors = fit.uncertainty()
    except InputError:
        return estimates(fit, axes=ax)
    return intervals(errors, ax=ax)
