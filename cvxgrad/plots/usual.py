"""Each result's usual picture: what `result.plot()` draws."""

import inspect
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from cvxgrad.certificate import Certificate
from cvxgrad.discrete.table.fit import TableFit
from cvxgrad.errors import InputError
from cvxgrad.gaussian.distribution import Gaussian
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.inference.path import PenaltyPath
from cvxgrad.gradient.diagnostics import Diagnostics
from cvxgrad.gradient.inference.uncertainty import Uncertainty
from cvxgrad.gradient.quantiles import QuantileQuantile
from cvxgrad.gradient.regression.dag import DAGFit
from cvxgrad.gradient.scan.result import Scan, Triplet
from cvxgrad.graphs.edges import GraphFit
from cvxgrad.graphs.verdict import Verdict
from cvxgrad.inference.comparison import Comparison
from cvxgrad.inference.ratio_test import RatioTest
from cvxgrad.inference.resampling import Bootstrap
from cvxgrad.plots.certificates import certificate, residuals
from cvxgrad.plots.convergence import gap
from cvxgrad.plots.densities import density, pairs
from cvxgrad.plots.estimates import criteria, intervals, table
from cvxgrad.plots.evidence import null_distribution, violations
from cvxgrad.plots.graphs import graph, side_by_side
from cvxgrad.plots.maps import qq, warp
from cvxgrad.plots.paths import path
from cvxgrad.plots.scans import scan, triplet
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
    Uncertainty: intervals,
    RatioTest: null_distribution,
    Verdict: violations,
    list | tuple | dict: side_by_side,
}
OTHERS: tuple[Plot, ...] = (certificate, gap, density, pairs, warp, criteria)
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
        return graph if isinstance(result.fit, GraphFit | DAGFit) else intervals
    if isinstance(result, Comparison):
        graphs = all(isinstance(fit, GraphFit) for fit in result.fits.values())
        return side_by_side if graphs and "by" not in options else criteria
    as_graph = isinstance(result, GraphFit | DAGFit) and not options.keys() & {"data", "columns"}
    if isinstance(result, Diagnostics | Gaussian | GaussianFit) and not as_graph:
        columns = result.names if options.get("columns") is None else options["columns"]
        few = isinstance(columns, str | int) or len(columns) <= 2
        return density if few or "ax" in options else pairs
    for kinds, plot in BY_TYPE.items():
        if isinstance(result, kinds):
            return plot
    raise InputError(f"There is no picture of a {type(result).__name__}. Print it instead.")
