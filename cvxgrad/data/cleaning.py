"""The rules for weights, text and missing cells, applied to a table or to one part of it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.data.convert import matched
from cvxgrad.data.weights import WeightSums, unwrapped, without_survey_notice
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

if TYPE_CHECKING:
    from cvxgrad.data.table import Table

MISSING = ("raise", "drop", "keep", "em")


def prepare(table: "Table", missing: str, weights: Any, *, items: bool = False) -> "Table":
    """Apply the weights and the rule for missing cells. Text is kept only for `items`."""
    given, declared = unwrapped(weights)
    if table.weights is not None:
        if given is not None and (table.survey or declared):
            raise InputError("The Table has weights already. Give one set of weights.")
        declared = table.survey if given is None else declared
    table = prepare_part(table, missing, given, items=items)
    if table.weights is None or declared is False:
        return table
    notices = without_survey_notice(table.notices) + WeightSums.of(table.weights).notices(declared)
    return replace(scaled(table, declared), notices=notices)


def scaled(table: "Table", declared: bool | None) -> "Table":
    """With the kind of its weights settled, and survey weights scaled to sum to n."""
    sums = WeightSums.of(table.frequencies)
    unit = sums.unit(declared)
    return replace(
        table,
        weights=table.frequencies / unit,
        survey=sums.are_survey(declared),
        weight_unit=table.weight_unit * unit,
    )


def prepare_part(table: "Table", missing: str, weights: Any, *, items: bool = False) -> "Table":
    """`prepare`, with the weights left as they are given: their scale depends on all the parts."""
    if missing not in MISSING:
        raise InputError(f"missing= is 'raise', 'drop' or, for some models, 'em'; not {missing!r}.")
    table = weighted(table, weights)
    if table.levels and not items:
        table = _without_text(table)
    if table.weights is not None and not np.all(table.weights):
        table = table.take(table.weights > 0)
    return without_gaps(table, missing)


def require_size(rows: int, columns: int, dropped: int) -> None:
    """Refuse data too small for any model."""
    if columns == 0:
        raise InputError("The data has no columns.")
    if rows < 2:
        after = f" after {dropped} with missing values were dropped" if dropped else ""
        raise InputError(
            f"The data has {'one row' if rows else 'no rows'}{after}. A fit needs two or more."
        )


def dropped_notice(dropped: int) -> str:
    return f"Dropped {dropped} row{'s' * (dropped != 1)} with missing values."


def weighted(table: "Table", weights: Any) -> "Table":
    if weights is None and table.weights is None:
        return table
    if isinstance(weights, str):
        if any(isinstance(label, str) for label in table.levels.get(weights, ())):
            raise InputError(f"The weights in column {weights!r} must be numbers, not text.")
        if table.names == (weights,):
            raise InputError(f"The data has no column but the weights, {weights!r}.")
        weights, table = table[weights], table.select([n for n in table.names if n != weights])
    total = np.ones(len(table))
    for given in (table.weights, weights):
        if given is not None:
            total *= _checked_weights(given, table)
    return replace(table, weights=total)


def _checked_weights(weights: Any, table: "Table") -> Array:
    weights = matched(weights, table.index, "the weights")
    try:
        masked = hasattr(weights, "filled")
        weights = np.asarray(weights.astype(float).filled(np.nan) if masked else weights, float)
    except (TypeError, ValueError):
        raise InputError("The weights must be numbers, or the name of a column.") from None
    if weights.shape != (len(table),):
        raise InputError(
            f"The weights have shape {weights.shape}, but there are {len(table)} rows."
        )
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        raise InputError(
            f"The weight of {table.place(bad[0])} is {weights[bad[0]]}. "
            "Weights are finite, and not negative."
        )
    return weights


def _without_text(table: "Table") -> "Table":
    numeric = [name for name in table.names if name not in table.levels]
    if not numeric:
        raise InputError(
            f"The columns {listing(table.names)} hold text, not numbers. "
            "For such items, use Ising or DiscreteMTP2."
        )
    notice = f"Set aside the text in {listing(table.levels)}."
    return replace(table.select(numeric), notices=(*table.notices, notice))


def without_gaps(table: "Table", missing: str, remedy: str = "") -> "Table":
    """Refuse infinities, and apply the rule for missing cells."""
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(table.values.sum()):  # Unlike a mask, the sum takes no memory.
            return table
    gaps = np.isnan(table.values)
    bad = np.isinf(table.values) | (gaps & (missing == "raise"))
    if bad.any():
        row, column = divmod(int(bad.argmax()), table.p)
        remedy = remedy or 'To leave out such rows, use missing="drop".'
        found = "a missing value (NaN)" if gaps[row, column] else str(table.values[row, column])
        raise InputError(
            f"Column {table.names[column]!r} has {found} in {table.place(row)}. "
            + (remedy if gaps[row, column] else "Values must be finite.")
        )
    if missing != "drop" or not gaps.any():
        return table
    complete = ~gaps.any(axis=1)
    dropped = len(table) - int(complete.sum())
    notices = (*table.notices, dropped_notice(dropped))
    return replace(table.take(complete), notices=notices, dropped=table.dropped + dropped)
