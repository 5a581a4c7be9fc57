"""`stability`: how many rows can be dropped before the order of the centralities changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.covariance import is_covariance
from cvxgrad.errors import InputError
from cvxgrad.graphs.centrality import MEASURES
from cvxgrad.graphs.edges import GraphFit
from cvxgrad.inference.procedure import Procedure, Repeats
from cvxgrad.inference.redraw import subsample
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import require_count, require_fraction

# The shares of the rows that are dropped, and the share of the subsamples that must keep the
# correlation: those of Epskamp, Borsboom and Fried (2018), and of R's bootnet.
DROPPED = np.linspace(0.05, 0.75, 10)
CERTAINTY = 0.95

# Each refit is compared with the others in every pair of columns.
MAX_COLUMNS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Tabular):
    """How well fits to fewer rows agree with the fit to all of them.

    Attributes:
        dropped: (k,), the shares of the rows that were dropped.
        correlations: a centrality, or "edges" → (k, subsamples), its correlation with that of
            `fit`. It is 0 where either is constant, or the subsample has no maximum.
        threshold: the correlation that counts as agreement.
        failures: how many subsamples had no maximum.
    """

    fit: Any
    dropped: Array
    correlations: Mapping[str, Array]
    threshold: float
    failures: int

    @property
    def coefficients(self) -> dict[str, float]:
        """The largest share that can be dropped while 95% of the correlations reach `threshold`."""
        found = {}
        for name, values in self.correlations.items():
            stable = (values >= self.threshold).mean(axis=1) >= CERTAINTY
            found[name] = float(self.dropped[np.logical_and.accumulate(stable)].max(initial=0.0))
        return found

    def to_dict(self) -> dict[str, Any]:
        """A row for each measure and share dropped: the mean correlation and its 95% range."""
        values = np.concatenate(list(self.correlations.values()))
        lower, upper = np.quantile(values, [0.025, 0.975], axis=1)
        return {
            "measure": [name for name in self.correlations for _ in self.dropped],
            "dropped": np.tile(self.dropped, len(self.correlations)),
            "correlation": values.mean(axis=1),
            "lower_95": lower,
            "upper_95": upper,
        }

    def report(self) -> Report:
        rows = [(name.replace("_", " "), round(x, 2)) for name, x in self.coefficients.items()]
        blocks: list[Block] = [
            Grid(("measure", "coefficient"), rows),
            "A coefficient is the largest share of the rows that can be dropped while 95% of the "
            f"refits keep a correlation of {self.threshold:g} with the full fit; at most "
            f"{self.dropped.max():g} was tried. Below 0.25 do not interpret the order of that "
            "measure, and prefer 0.5 or more.",
        ]
        if self.failures:
            blocks.append(f"Subsamples that had no maximum, and count as 0: {self.failures}.")
        return Report(
            f"Correlation stability over {self.correlations['edges'].size} refits", blocks
        )


def stability(
    model: Any,
    data: Any,
    *,
    draws: int = 500,
    threshold: float = 0.7,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
    weights: Any = None,
    **options: Any,
) -> Stability:
    """Refit a graph with 5% to 75% of the rows dropped, and compare its centralities and edges.

    Args:
        model: a model, a search or a function, as for `bootstrap`.
        draws: how many refits, shared evenly among ten sizes.
        threshold: the correlation with the full fit that counts as agreement.
        options: passed to each fit, such as `missing="drop"`.
    """
    require_count("draws", draws, least=len(DROPPED))
    require_fraction("threshold", threshold, "0.7")
    if is_covariance(data):
        raise InputError("Stability drops rows, so it needs the rows and not their Covariance.")
    procedure = Procedure(model, options)
    fit, rows = procedure.begin(data, weights)
    full = _profile(as_graph_fit(fit))

    def agreement(dropped: float, generator: np.random.Generator) -> list[float]:
        part = _profile(procedure(subsample(rows, 1 - dropped, generator)))
        return [_correlation(full[name], part[name]) for name in full]

    tasks = [partial(agreement, dropped) for dropped in DROPPED.tolist()]
    found = Repeats(draws, rng, n_jobs, progress).refit("Stability", *tasks)
    table = np.array([each or [0.0] * len(full) for each in found]).T
    correlations = dict(zip(full, table.reshape(len(full), len(DROPPED), -1), strict=True))
    return Stability(fit, DROPPED.copy(), correlations, threshold, found.count(None))


def as_graph_fit(fit: Any) -> GraphFit:
    """`fit`, which must have a graph."""
    if not isinstance(fit, GraphFit):
        raise InputError(f"This needs a model with a graph, such as cg.MTP2(); it gave {fit!r}.")
    if len(fit.names) > MAX_COLUMNS:
        raise InputError(f"The data has {len(fit.names):,} columns; the limit is {MAX_COLUMNS:,}.")
    return fit


def _profile(fit: GraphFit) -> dict[str, Array]:
    found = fit.centrality()
    edges = fit.strengths[np.triu_indices(len(fit.names), 1)]
    return {name: found[name] for name in MEASURES} | {"edges": edges}


def _correlation(x: Array, y: Array) -> float:
    return float(np.corrcoef(x, y)[0, 1]) if len(x) and np.ptp(x) and np.ptp(y) else 0.0
