"""`scan_three_way`: Sei's model and the pairwise-null test, on every triplet of a table."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from cvxgrad.data.table import Table, as_table
from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.gradient.sample import row_by_row
from cvxgrad.gradient.scan.pairwise import PairwiseTest, normal_scores, two_sided
from cvxgrad.gradient.scan.result import Scan
from cvxgrad.gradient.scan.triplets import descriptions, fits
from cvxgrad.inference.uncertainty import holm
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import as_generator, require_choice
from cvxgrad.util.parallel import parallel_map
from cvxgrad.util.threads import one_thread

# 300 columns have 4.5 million triplets.
MAX_COLUMNS = 300


@one_thread()
def scan_three_way(
    data: Any,
    *,
    margins: str = "normal",
    missing: str = "raise",
    weights: Any = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Scan:
    """Look for a three-way interaction in every triplet of columns.

    Each triplet gets a certified fit of `Quadratic() + ThreeWay()`, which gives ΔAIC and θ, and a
    test of the hypothesis that its log-density is a sum of functions of two columns. The test
    reads ranks alone, so `margins` does not affect it.

    Args:
        margins: "normal" fits each column's normal scores. "raw" fits the columns as they are,
            as Sei does, and then takes skewness for an interaction.
        weights: frequencies or survey weights, as in `Model.fit`.
        rng: breaks ties for the test. The default makes a scan repeatable.
        n_jobs: joblib's number of workers. The result does not depend on it.

    Raises:
        InputError: for bad data, or fewer than 3 or more than 300 columns.
        NoMLEError: if a column is constant, or every triplet is collinear.
    """
    require_choice("margins", margins, ("normal", "raw"))
    table = _scannable(as_table(data, missing=missing, weights=weights))
    test = PairwiseTest(table.values, table.frequencies, as_generator(rng))
    if margins == "normal":
        columns = [normal_scores(x, test.weights) for x in table.values.T]
        table = replace(table, values=np.transpose(columns))
    standardised = np.ascontiguousarray(((table.values - table.mean) / table.scale).T)

    pairs = list(combinations(range(table.p - 1), 2))
    work = partial(_scan_pair, table, standardised, test)
    parts = parallel_map(work, pairs, description="Scanning", n_jobs=n_jobs, progress=progress)
    figures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return _ranked(table, margins, figures.pop("indices"), figures)


def _scannable(table: Table) -> Table:
    """The table with a row for each independent unit. Raises unless it can be scanned."""
    if not 3 <= table.p <= MAX_COLUMNS:
        raise InputError(f"A scan takes 3 to {MAX_COLUMNS} columns, and the data has {table.p}.")
    if table.constant:
        raise NoMLEError(
            f"The likelihood has no maximum, as {listing(table.constant)} never varies. "
            "Leave constant columns out of the scan.",
            table.constant,
        )
    return row_by_row(table)


def _scan_pair(
    table: Table, columns: Array, test: PairwiseTest, pair: tuple[int, int]
) -> dict[str, Array]:
    """The figures of the triplets that begin with this pair of the (p, n) columns."""
    thirds = np.arange(pair[1] + 1, len(columns))
    indices = np.column_stack(np.broadcast_arrays(*pair, thirds))
    return {
        "indices": indices,
        **fits(table, columns, indices),
        **descriptions(columns[pair[0]], columns[pair[1]], columns[thirds], test.weights),
        "statistic": test.statistics(indices),
    }


def _ranked(table: Table, margins: str, indices: Array, figures: dict[str, Array]) -> Scan:
    collinear = np.isnan(figures["delta_aic"])
    skipped = tuple(tuple(table.names[j] for j in triplet) for triplet in indices[collinear])
    if collinear.all():
        subject = "normal scores" if margins == "normal" else "values"
        raise NoMLEError(
            f"No triplet's likelihood has a maximum: the {subject} of {listing(skipped[0])}, for "
            "one, are collinear. Drop a column that repeats others, or add rows.",
            skipped[0],
        )
    order = np.argsort(figures["delta_aic"], kind="stable")[: len(indices) - len(skipped)]
    figures = {name: values[order] for name, values in figures.items()}
    pvalues = two_sided(figures["statistic"])
    figures |= {"pvalue": pvalues, "adjusted_pvalue": holm(pvalues), "gap": figures.pop("gap")}
    return Scan(table, margins, indices[order], figures, skipped)
