"""`compare_groups`: permutation tests of whether groups have the same network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.graphs.groups_rows import permuter, split_groups
from cvxgrad.graphs.stability import as_graph_fit
from cvxgrad.inference.procedure import Procedure, Repeats
from cvxgrad.inference.ratio_test import simulated_pvalue
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import as_generator, require_count

# Each permutation keeps a number for each pair of columns: 160 MB at the limit.
MAX_KEPT = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison(Tabular):
    """Each group's fit, and tests of the hypothesis that their networks are equal.

    With more than two groups, a difference is the largest value less the smallest.

    Attributes:
        fits: group → its fit.
        simulated: (draws, pairs), the absolute difference in each edge under each permutation.
        simulated_strengths: (draws,), the same of the total strength.
        failures: how many more permutations had no maximum, and are left out.
    """

    fits: Mapping[Any, Any]
    simulated: Array
    simulated_strengths: Array
    paired: bool
    failures: int

    @property
    def names(self) -> tuple[Name, ...]:
        """The columns."""
        return next(iter(self.fits.values())).names

    @property
    def _weights(self) -> Array:
        return np.array([_edge_weights(fit) for fit in self.fits.values()])

    @property
    def statistic(self) -> float:
        """The largest difference in any edge."""
        return float(_differences(self._weights)[0].max())

    @property
    def pvalue(self) -> float:
        """Of any difference in structure, by `statistic`."""
        return float(simulated_pvalue(self.statistic, self.simulated.max(axis=1)))

    @property
    def total_strengths(self) -> dict[Any, float]:
        """group → the sum of its edges' absolute weights."""
        return dict(zip(self.fits, np.abs(self._weights).sum(axis=1).tolist(), strict=True))

    @property
    def strength_pvalue(self) -> float:
        """Of a difference in `total_strengths`."""
        return float(simulated_pvalue(_differences(self._weights)[1], self.simulated_strengths))

    def to_dict(self) -> dict[str, Any]:
        """A row for each pair of columns, the largest difference first.

        `adjusted_pvalue` allows for the number of pairs, by Westfall and Young's step-down method.
        """
        weights = self._weights
        order = np.argsort(-np.ptp(weights, axis=0), kind="stable")
        weights, simulated = weights[:, order], self.simulated[:, order]
        sizes = np.ptp(weights, axis=0)
        largest_of_rest = np.maximum.accumulate(simulated[:, ::-1], axis=1)[:, ::-1]
        i, j = (index[order] for index in np.triu_indices(len(self.names), 1))
        return {
            "source": [self.names[k] for k in i],
            "target": [self.names[k] for k in j],
            **{f"weight_{group}": each for group, each in zip(self.fits, weights, strict=True)},
            "difference": weights[0] - weights[1] if len(weights) == 2 else sizes,
            "pvalue": simulated_pvalue(sizes, simulated),
            "adjusted_pvalue": np.maximum.accumulate(simulated_pvalue(sizes, largest_of_rest)),
        }

    def report(self) -> Report:
        totals = self.total_strengths
        groups = [(str(g), fit.nobs, len(fit.edges), totals[g]) for g, fit in self.fits.items()]
        tests = [
            ("structure: the largest difference in an edge", self.statistic, self.pvalue),
            ("total strength", _differences(self._weights)[1], self.strength_pvalue),
        ]
        blocks: list[Block] = [
            Grid(("group", "rows", "edges", "total strength"), groups),
            Grid(("test", "difference", "p-value"), tests),
            Grid.of(self.to_dict(), most=10),
            "Each group keeps its own means, spreads and thresholds, so only the networks are "
            "compared. A large p-value is no proof that they are equal.",
        ]
        if self.failures:
            blocks.append(f"Permutations left out because they had no maximum: {self.failures}.")
        kind = "paired " * self.paired
        return Report(
            f"Comparison of networks, by {len(self.simulated)} {kind}permutations", blocks
        )


def compare_groups(
    model: Any,
    data: Any,
    by: Any = None,
    *,
    paired: Any = False,
    draws: int = 499,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
    weights: Any = None,
    **options: Any,
) -> GroupComparison:
    """Test whether two or more groups have the same network, whatever their means and spreads.

    Args:
        model: a model, a search or a function, as for `bootstrap`. It is repeated whole for each
            group in each permutation.
        data: rows, or a dictionary of each group's rows.
        by: the column that holds each row's group, or a label for each row.
        paired: for the same people on several occasions: the column that tells who is who, or True
            if the groups list them in the same order. Rows are then permuted within each person.
        draws: how many permutations. The smallest p-value is 1 / (draws + 1).
        options: passed to each fit, such as `missing="drop"`.
    """
    require_count("draws", draws, least=2)
    procedure, generator = Procedure(model, options), as_generator(rng)
    paired = False if paired is None else paired
    groups = split_groups(data, by, paired, options.get("missing"), weights)
    fits = {group: as_graph_fit(procedure(rows)) for group, rows in groups.items()}
    p = len(next(iter(fits.values())).names)
    if not 0 < draws * p * (p - 1) // 2 <= MAX_KEPT:
        raise InputError(
            f"The comparison needs at least 2 columns, and draws times pairs of columns may be at "
            f"most {MAX_KEPT:,}; got {draws:,} draws of {p:,} columns."
        )
    permute = permuter(list(groups.values()), paired is not False, generator)

    def differences(rng: np.random.Generator) -> tuple[Array, float]:
        return _differences(np.array([_edge_weights(procedure(rows)) for rows in permute(rng)]))

    found = Repeats(draws, generator, n_jobs, progress).refit("Permutations", differences)
    edges, totals = map(np.array, zip(*filter(None, found), strict=True))
    return GroupComparison(fits, edges, totals, paired is not False, draws - len(totals))


def _edge_weights(fit: Any) -> Array:
    return fit.strengths[np.triu_indices(len(fit.names), 1)]


def _differences(weights: Array) -> tuple[Array, float]:
    """In each edge and in the total strength, from the groups' edges (groups, pairs)."""
    return np.ptp(weights, axis=0), float(np.ptp(np.abs(weights).sum(axis=1)))
