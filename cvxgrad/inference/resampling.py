"""The bootstrap, for any model: how often each edge appears, and how the parameters spread."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.inference.differences import Differences
from cvxgrad.inference.procedure import Procedure, Repeats
from cvxgrad.inference.uncertainty import VARIABILITY, flat, listed, symmetric_ends
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import require_choice, require_count, require_level

Edge = tuple[Name, Name]

# The draws of a parameter are kept only if they take at most 160 MB. Edges are always counted.
MAX_KEPT = 20_000_000

# What is kept of a graph beside its parameters. Each sums or follows edges that chance has added,
# so it is biased whatever the model.
CENTRALITIES = ("strength", "expected_influence", "closeness", "betweenness")


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Tabular):
    """A model refitted to resampled data.

    Attributes:
        fit: the fit to the data itself.
        frequencies: edge → the share of refits that have it, most frequent first. An edge that
            never appears is left out, unless `fit` has it.
        params: name → the refitted values, with the draws on the first axis.
        derived: the same of a graph's centralities and "partial_correlations".
        draws: how many refits there are.
        failures: how many more samples had no maximum, and are left out.
        refits_biased: whether a constraint binds in some refit, though perhaps not in `fit`.
    """

    fit: Any
    frequencies: Mapping[Edge, float]
    params: Mapping[str, Array]
    draws: int
    failures: int
    derived: Mapping[str, Array] = field(default_factory=dict)
    refits_biased: bool = False

    @property
    def names(self) -> tuple[Name, ...]:
        """The columns."""
        return self.fit.names

    @property
    def estimates(self) -> Mapping[str, Any]:
        """The parameters fitted to the data itself, and what is derived from them."""
        return dict(self.fit.params) | (_derived(self.fit) if self.derived else {})

    @property
    def biased(self) -> bool:
        """Whether a penalty, a selection or a bound makes `intervals` ranges of variability."""
        return self.refits_biased or _is_biased(self.fit)

    @property
    def strengths(self) -> Array:
        """A graph's edge weights in each refit, (draws, p, p)."""
        name = getattr(self.fit, "strength_name", "")
        found = self.derived.get(f"{name}s", self.params.get(name))
        if found is None:
            raise InputError(
                "This bootstrap kept no edge weights: it has no graph, or a large one."
            )
        return found

    @property
    def matrix(self) -> Array:
        """The frequencies as a symmetric (p, p) matrix."""
        matrix = np.zeros((len(self.names), len(self.names)))
        i, j = self._positions(self.frequencies)
        matrix[i, j] = matrix[j, i] = list(self.frequencies.values())
        return matrix

    @property
    def standard_errors(self) -> dict[str, Any]:
        """The standard deviation of each parameter over the refits."""
        kept = {**self.params, **self.derived}
        return {name: values.std(axis=0, ddof=1) for name, values in kept.items()}

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """name → (lower, upper), for `params` and `derived`.

        These are symmetric confidence intervals. But for centralities, and throughout if the fit
        is `biased`, they are the refits' percentiles, which show only how the estimate varies.
        """
        require_level(level)
        estimates, kept = self.estimates, {**self.params, **self.derived}
        biased = self.derived.keys() & CENTRALITIES
        return {k: self._ends(estimates[k], draws, level, k in biased) for k, draws in kept.items()}

    def _ends(self, estimate: Any, draws: Array, level: float, biased: bool = False) -> Any:
        if biased or self.biased:
            return tuple(np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0))
        return tuple(symmetric_ends(np.asarray(estimate), draws, level))

    def differences(self, quantity: str = "edges", level: float = 0.95) -> Differences:
        """Which of the fit's "edges" differ in weight, or which columns in a centrality."""
        require_level(level)
        require_choice("quantity", quantity, ("edges", *CENTRALITIES))
        strengths = self.strengths
        if quantity != "edges":
            draws = self.derived[quantity]
            return Differences.of(quantity, self.names, self.estimates[quantity], draws, level)
        edges = self.fit.edges
        i, j = self._positions(edges)
        return Differences.of(quantity, edges, self.fit.strengths[i, j], strengths[:, i, j], level)

    def _positions(self, edges: Iterable[Edge]) -> Array:
        index = {name: i for i, name in enumerate(self.names)}
        return np.array([(index[a], index[b]) for a, b in edges], dtype=int).reshape(-1, 2).T

    def stable_edges(self, share: float = 0.9) -> list[Edge]:
        """The edges that at least this share of the refits have."""
        return [edge for edge, frequency in self.frequencies.items() if frequency >= share]

    def to_dict(self) -> dict[str, Any]:
        """A row for each edge, or for each parameter if the model has no graph."""
        if hasattr(self.fit, "edges"):
            return self._edge_columns()
        intervals = self.intervals().values()
        return listed({name: self.fit.params[name] for name in self.params}) | {
            "standard_error": flat(self.standard_errors.values()),
            "lower_95": flat(lower for lower, _ in intervals),
            "upper_95": flat(upper for _, upper in intervals),
        }

    def _edge_columns(self) -> dict[str, Any]:
        fitted = set(self.fit.edges)
        columns = {
            "source": [a for a, _ in self.frequencies],
            "target": [b for _, b in self.frequencies],
            "frequency": list(self.frequencies.values()),
            "in_fit": [edge in fitted for edge in self.frequencies],
        }
        if not self.derived:
            return columns
        i, j = self._positions(self.frequencies)
        weights = self.fit.strengths[i, j]
        lower, upper = self._ends(weights, self.strengths[:, i, j], 0.95)
        return columns | {self.fit.strength_name: weights, "lower_95": lower, "upper_95": upper}

    def report(self) -> Report:
        blocks: list[Block] = [Grid.of(self.to_dict())]
        if self.frequencies:
            blocks.append("A frequency measures an edge's stability. It is not a p-value.")
        if self.biased:
            blocks.append(VARIABILITY)
        if self.failures:
            blocks.append(f"Samples left out because they had no maximum: {self.failures}.")
        if absent := [name for name in self.fit.params if name not in self.params]:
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
    as if they were normal. A search or a function is repeated whole on each sample.

    Args:
        model: a model or a search, or a function from data to a fit or a path. A function gets
            a `Table` with its weights and missing cells, and `weights` and `missing` if it has
            such arguments.
        n_jobs: joblib's number of workers. The result for a given `rng` does not depend on it.
        progress: whether to show a bar, on a terminal or in a notebook.
        options: passed to each fit, such as `missing="drop"`.

    Raises:
        NoMLEError: if the data, or all but one of the samples, have no maximum.
    """
    require_count("draws", draws, least=2)
    procedure = Procedure(model, options)
    fit, rows = procedure.begin(data, weights)
    few_pairs = draws * len(fit.names) ** 2 <= MAX_KEPT
    is_graph = hasattr(fit, "centrality") and few_pairs
    # A wide Gaussian fit makes its matrices when they are asked for, so their size is not asked.
    asked = fit.params if few_pairs or not hasattr(type(fit), "precision") else {}
    kept = [name for name, value in asked.items() if draws * math.prod(np.shape(value)) <= MAX_KEPT]

    def read(sample: Any) -> tuple[list[Edge], dict[str, Any], dict[str, Any], bool]:
        refit = procedure(sample)
        values = {name: refit.params.get(name) for name in kept}
        derived = _derived(refit) if is_graph else {}
        return getattr(refit, "edges", []), values, derived, _is_biased(refit)

    found = Repeats(draws, rng, n_jobs, progress).bootstrap(read, rows)
    edges, values, derived, biased = zip(*found, strict=True)
    counts = Counter(dict.fromkeys(getattr(fit, "edges", []), 0))
    counts.update(edge for each in edges for edge in each)
    frequencies = {edge: count / len(found) for edge, count in counts.most_common()}
    params, stacked = _stacked(values, fit.params), _stacked(derived, derived[0])
    return Bootstrap(fit, frequencies, params, len(found), draws - len(found), stacked, any(biased))


def _is_biased(fit: Any) -> bool:
    fit = getattr(fit, "on_features", fit)
    if hasattr(fit, "search") or getattr(fit, "penalty", None) is not None:
        return True
    return bool(fit.biased if hasattr(fit, "biased") else getattr(fit, "active", True))


def _derived(fit: Any) -> dict[str, Array]:
    centrality = fit.centrality()
    found = {name: centrality[name] for name in CENTRALITIES}
    if fit.strength_name not in fit.params:
        found[f"{fit.strength_name}s"] = fit.strengths
    return found


def _stacked(refits: Sequence[Mapping[str, Any]], like: Mapping[str, Any]) -> dict[str, Array]:
    """The draws of each value that every refit has, in the shape that it has in `like`."""
    draws = {name: [each[name] for each in refits] for name in refits[0]}
    return {
        name: np.array(values)
        for name, values in draws.items()
        if all(each is not None and np.shape(each) == np.shape(like[name]) for each in values)
    }
