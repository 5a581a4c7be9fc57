"""Groups of rows, and permutations of them that leave each group its own margins.

Rows can be exchanged between groups only if the groups have one distribution. Equal networks are
not enough, when the means or the spreads differ. So rows are exchanged on a common scale, and are
then given the margins of the group that they join. For a measurement that scale is the standard
score. For an item it is a normal variable, which each group cuts at its own thresholds.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cvxgrad.data.counts import Counts
from cvxgrad.data.covariance import is_covariance
from cvxgrad.data.table import Table, as_table, split_off
from cvxgrad.data.weights import FrequencyWeights
from cvxgrad.errors import InputError
from cvxgrad.inference.procedure import KINDS
from cvxgrad.inference.redraw import one_row_each
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# A column is an item if no group has more values in it than a scale from 0 to 10.
MAX_LEVELS = 11
# Each group is fitted for each permutation, and more than this are likely a column of labels.
MAX_GROUPS = 20
# The rows are held several times over: 160 MB each at the limit.
MAX_CELLS = 20_000_000
# Gibbs sweeps over the normal variables. The answers confine them, so they settle quickly.
SWEEPS = 20
# The least eigenvalue of their correlations, so that no column is a function of the others.
LEAST_EIGENVALUE = 0.02

Margin: TypeAlias = tuple[Array, Callable[[Array], Array]]
"""Of a group's column: the ends (2, n) of each cell on the common scale, and the way back."""


def split_groups(data: Any, by: Any, paired: Any, missing: Any, weights: Any) -> dict[Any, Table]:
    """Each group's rows, one for each person, with the same columns. Paired rows are aligned."""
    groups = _labelled(data, by, paired, weights)
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise InputError(f"There must be from 2 to {MAX_GROUPS} groups; got {len(groups):,}.")
    if paired is not False:
        groups = _aligned(groups, by_index=paired is not True)
    first = next(iter(groups.values()))
    for label, rows in groups.items():
        if odd := set(rows.names) ^ set(first.names):
            raise InputError(f"Only some groups have {listing(odd)}; see the group {label!r}.")
    if sum(rows.n * rows.p for rows in groups.values()) > MAX_CELLS:
        raise InputError(f"The groups have more than {MAX_CELLS:,} cells, which is the limit.")
    if missing == "drop" and paired is not False:
        gaps = np.any([np.isnan(rows.values).any(axis=1) for rows in groups.values()], axis=0)
        groups = {label: rows.take(~gaps) for label, rows in groups.items()}
    rule = "drop" if missing == "drop" else "keep"
    found = {}
    for label, rows in groups.items():
        try:
            found[label] = one_row_each(
                as_table(rows.select(first.names), missing=rule, kinds=KINDS)
            )
        except InputError as error:
            raise InputError(f"In the group {label!r}: {error}") from None
    return found


def _labelled(data: Any, by: Any, paired: Any, weights: Any) -> dict[Any, Table]:
    """The groups' rows. If a column tells who is who, it is each table's `index`."""

    def read(rows: Any) -> Table:
        if is_covariance(rows):
            raise InputError("Permutations need each group's rows, not their Covariance.")
        if isinstance(rows, Counts):
            return as_table(rows.to_frame(), weights=FrequencyWeights("count"), kinds=KINDS)
        if isinstance(paired, bool):
            return as_table(rows, missing="keep", weights=weights, kinds=KINDS)
        table, codes, people = split_off(rows, paired)
        numbered = replace(table, origins=np.arange(len(table)))
        kept = as_table(numbered, missing="keep", weights=weights, kinds=KINDS)
        origins = None if table.origins is None else table.origins[kept.origins]
        return replace(
            kept, index=np.array(people, dtype=str)[codes[kept.origins]], origins=origins
        )

    if by is None:
        if not isinstance(data, Mapping):
            raise InputError("Name the column of groups with by=, or pass a dictionary of groups.")
        return {label: read(rows) for label, rows in data.items()}
    table, codes, labels = split_off(read(data) if isinstance(data, Counts) else data, by)
    table = read(replace(table, origins=codes))
    groups = {label: table.take(table.origins == code) for code, label in enumerate(labels)}
    return {label: replace(rows, origins=None) for label, rows in groups.items()}


def _aligned(groups: dict[Any, Table], by_index: bool) -> dict[Any, Table]:
    if by_index:
        groups = {label: rows.take(np.argsort(rows.index)) for label, rows in groups.items()}
    first, *others = groups.values()
    people = [tuple(rows.index if by_index else range(len(rows))) for rows in groups.values()]
    if len(set(people)) > 1 or len(set(people[0])) < len(first):
        raise InputError("Paired groups must hold the same people, each once. Drop the others.")
    if not first.survey and any((rows.frequencies != first.frequencies).any() for rows in others):
        raise InputError("The rows of a pair must have the same frequency.")
    return groups


def permuter(
    groups: list[Table], paired: bool, rng: np.random.Generator
) -> Callable[[np.random.Generator], list[Table]]:
    """A function that deals the groups' rows again. Each group keeps its own missing cells."""
    sizes = [[len(_values(column)) for column in rows.values.T] for rows in groups]
    items = np.max(sizes, axis=0) <= MAX_LEVELS
    margins = [
        list(map(partial(_margin, rows.frequencies), rows.values.T, items)) for rows in groups
    ]
    low, high = np.vstack([np.transpose([ends for ends, _ in own]) for own in margins]).swapaxes(
        0, 1
    )
    scores = low if (low == high).all() else _draw(_correlations(groups, items), low, high, rng)
    weights = np.concatenate([rows.frequencies / rows.frequencies.mean() for rows in groups])
    everyone, cuts = np.arange(len(scores)), np.cumsum([len(rows) for rows in groups])[:-1]

    def filled(rows: Table, own: list[Margin], chosen: Array) -> Table:
        values = np.column_stack([back(scores[chosen, j]) for j, (_, back) in enumerate(own)])
        values[np.isnan(rows.values)] = np.nan
        return replace(
            rows, values=values, weights=weights[chosen] if rows.survey else rows.weights
        )

    def permute(rng: np.random.Generator) -> list[Table]:
        if paired:
            order = rng.permuted(everyone.reshape(len(groups), -1), axis=0).ravel()
        else:
            order = rng.permutation(everyone)
        return list(map(filled, groups, margins, np.split(order, cuts)))

    return permute


def _margin(weights: Array, column: Array, is_item: bool) -> Margin:
    from cvxgrad.data.polychoric_tables import Item

    seen, anywhere = ~np.isnan(column), [[-np.inf], [np.inf]]
    if is_item:
        levels, thresholds = _values(column), Item.of(column, weights).thresholds
        edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
        codes = np.searchsorted(levels, column).clip(max=len(levels) - 1)
        ends = np.where(seen, [edges[codes], edges[codes + 1]], anywhere)
        return ends, lambda scores: levels[np.searchsorted(thresholds, scores)]
    mean = np.average(column[seen], weights=weights[seen])
    scale = np.sqrt(np.average((column[seen] - mean) ** 2, weights=weights[seen])) or 1.0
    return np.where(seen, (column - mean) / scale, anywhere), lambda scores: mean + scale * scores


def _values(column: Array) -> Array:
    return np.unique(column[~np.isnan(column)])


def _correlations(groups: list[Table], items: Array) -> Array:
    """Of the normal variables, on average over the groups."""
    from cvxgrad.data.polychoric import mixed_correlations

    each = [mixed_correlations(rows, items.tolist())[0] for rows in groups]
    R = np.average(each, axis=0, weights=[rows.n for rows in groups])
    np.fill_diagonal(R, 1.0)
    shrinkage = max(LEAST_EIGENVALUE - np.linalg.eigvalsh(R)[0], 0.0)
    return (R + shrinkage * np.eye(len(R))) / (1 + shrinkage)


def _draw(R: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
    """Normal rows with the correlations R, given that they lie between `low` and `high` (n, p)."""
    from scipy.special import ndtr, ndtri

    K, scores = np.linalg.inv(R), np.clip(0.0, low, high)
    for j in np.tile(np.flatnonzero((low < high).any(axis=0)), SWEEPS):
        mean, spread = scores[:, j] - scores @ K[j] / K[j, j], K[j, j] ** -0.5
        shares = rng.uniform(ndtr((low[:, j] - mean) / spread), ndtr((high[:, j] - mean) / spread))
        drawn = mean + spread * ndtri(shares.clip(1e-12, 1 - 1e-12))
        # Strictly above the lower threshold, so that the cell is read back as the same answer.
        scores[:, j] = drawn.clip(np.nextafter(low[:, j], high[:, j]), high[:, j])
    return scores
