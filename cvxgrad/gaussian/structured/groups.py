"""Rows in groups, from a dictionary of tables or from a column of labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgrad.data.convert import column_names
from cvxgrad.data.covariance import is_covariance
from cvxgrad.data.table import Table, as_table, split_off
from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """One table, and each row's group as a position in `labels`. It resamples as a Table does."""

    table: Table
    strata: Array
    labels: tuple[Any, ...]
    weights: Array | None
    survey: bool

    @classmethod
    def of(cls, data: Any, by: Any, missing: str, weights: Any) -> "GroupedRows":
        if isinstance(data, GroupedRows):
            return data
        if by is not None:
            table, codes, labels = split_off(data, by)
            table = as_table(replace(table, origins=codes), missing=missing, weights=weights)
            strata = np.asarray(table.origins)
            table = replace(table, origins=None)
        else:
            groups = each_group(data, lambda rows: as_table(rows, missing=missing, weights=weights))
            first, parts, labels = next(iter(groups.values())), list(groups.values()), tuple(groups)
            strata = np.repeat(np.arange(len(parts)), [len(rows) for rows in parts])
            table = first.take(np.zeros(len(strata), dtype=int))
            table = replace(table, values=np.vstack([rows.values for rows in parts]), aside=None)
            if any(rows.weights is not None for rows in parts):
                stacked = np.concatenate([rows.frequencies for rows in parts])
                table = replace(table, weights=stacked, survey=any(rows.survey for rows in parts))
        return cls(table, strata, tuple(labels), table.weights, table.survey)

    def __len__(self) -> int:
        return len(self.strata)

    @property
    def n(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    @property
    def values(self) -> Array:
        return np.column_stack([self.strata, self.table.values])

    def take(self, rows: Any) -> "GroupedRows":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, table=self.table.take(rows), strata=self.strata[rows], weights=weights)

    def groups(self) -> dict[Any, Table]:
        table = replace(self.table, weights=self.weights)
        return {label: table.take(self.strata == k) for k, label in enumerate(self.labels)}


def each_group(data: Any, read: Any) -> dict[Any, Any]:
    """`read` of each group's data, with the columns in the order of the first group's."""
    data = data.groups() if isinstance(data, GroupedRows) else data
    tables = isinstance(data, Mapping) and all(
        is_covariance(rows) or column_names(rows) is not None or np.ndim(rows) == 2
        for rows in data.values()
    )
    if not tables:
        raise InputError(
            "JointLasso takes a dictionary of each group's rows, or rows with by= to name the "
            "column of groups."
        )
    if len(data) < 2:
        raise InputError(f"JointLasso needs at least 2 groups; got {len(data)}.")
    found: dict[Any, Any] = {}
    for label, rows in data.items():
        try:
            own = read(rows)
        except (InputError, NoMLEError) as error:
            error.args = (f"In the group {label!r}: {error}",)
            raise
        names = next(iter(found.values()), own).names
        if odd := [name for name in names + own.names if (name in names) != (name in own.names)]:
            raise InputError(
                f"The groups {next(iter(found))!r} and {label!r} must have the same columns, but "
                f"only one has {listing(odd)}."
            )
        found[label] = own.select(names)
    return found
