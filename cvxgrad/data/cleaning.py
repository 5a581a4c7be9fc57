"""From a Table as it was given to one that a model can fit: its columns, weights and gaps."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.data.codes import require_no_codes
from cvxgrad.data.columns import NUMERIC, Column
from cvxgrad.data.levels import known_ranks, no_order
from cvxgrad.data.memory import SET_ASIDE, Table
from cvxgrad.data.totals import without_totals
from cvxgrad.data.weights import SURVEY_NOTICE, WeightSums, unwrapped
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name

MISSING = ("raise", "drop", "keep", "em")
ITEMS = ("items",)  # The `kinds` of a discrete model, which asks later for any order it needs.
MIN_BATTERY = 3  # This many columns with the same words are the items of a questionnaire.


def prepare(
    table: Table,
    missing: str,
    weights: Any,
    kinds: Collection[str] = NUMERIC,
    keep: Iterable[Name] = (),
) -> Table:
    """The columns of these `kinds`, weighted, under the rule for missing cells. See `as_table`."""
    given, declared = unwrapped(weights)
    if table.weights is not None:
        if given is not None and (table.survey or declared):
            raise InputError("The Table has weights already. Give one set of weights.")
        declared = table.survey if given is None else declared
    table = table.whole()
    if given is not None:
        table = table.weighted(given, gaps=missing == "drop")
    if not table.pinned and table.lines is None:
        table = without_totals(table)
    table = cleaned(chosen(table, kinds, keep), missing, kinds)
    if table.weights is None or declared is False:
        return table
    notices = tuple(notice for notice in table.notices if not notice.startswith(SURVEY_NOTICE))
    notices += WeightSums.of(table.weights, declared).notices
    return replace(table.scaled(declared), notices=notices)


def chosen(table: Table, kinds: Collection[str], keep: Iterable[Name] = ()) -> Table:
    """Without the columns that a model of these `kinds` has no use for, and with a notice."""
    if table.pinned:
        return table
    keep = set(keep)
    for column in table.columns:
        if column.doubtful and column.name not in keep:
            raise InputError(
                f"Column {column.name!r} may be a label or a measurement. Say which with "
                f"cg.Table(data, kinds={{{column.name!r}: 'label'}}), or 'measurement'."
            )
    unused = [c for c in table.columns if c.name not in keep and not _is_taken(c, kinds)]
    categories = [column for column in unused if column.kind == "category"]
    if _are_the_items(categories, table.p - len(unused), kinds):
        unused = [column for column in unused if column.kind != "category"]
    if 0 < len(unused) == table.p:
        worded = next((column.name for column in unused if column.levels), None)
        remedy = f"levels={{{worded!r}: [lowest, ..., highest]}}"
        if worded is None:
            remedy = f"kinds={{{table.names[0]!r}: 'measurement'}}"
        raise InputError(
            f"No column holds numbers or answers; the columns are {listing(table.names)}. To fit "
            f"one all the same, use cg.Table(data, {remedy})."
        )
    table = set_aside(table, unused)
    return table.select(table.names)


def _is_taken(column: Column, kinds: Collection[str]) -> bool:
    if column.dtype == "empty" or column.kind == "label":
        return False
    if kinds == ITEMS and column.kind == "category":
        return len(column.levels) == 2 or bool(known_ranks(column.levels))
    return kinds == ITEMS or column.kind in kinds


def _are_the_items(categories: Sequence[Column], others: int, kinds: Collection[str]) -> bool:
    """Whether words in no evident order are what the user means to fit, and so need an order."""
    if kinds == ITEMS or not others:
        return len(categories) >= others
    alike = max(Counter(column.levels for column in categories).values(), default=0)
    return alike >= MIN_BATTERY and len(categories) > others


def set_aside(table: Table, unused: Sequence[Column]) -> Table:
    """`table` without these columns, which its `aside` still has."""
    table = table.described()
    groups: dict[str, list[Name]] = {}
    for column in unused:
        what = {"label": "the labels in", "category": "the unordered text in"}.get(column.kind)
        what = "the empty column" if column.dtype == "empty" else what or "the text in"
        groups.setdefault(what, []).append(column.name)
    notices = tuple(f"{SET_ASIDE} {what} {listing(names)}." for what, names in groups.items())
    kept = table.without(column.name for column in unused)
    return replace(kept, aside=table if unused else None, notices=table.notices + notices)


def cleaned(table: Table, missing: str, kinds: Collection[str]) -> Table:
    """Chosen columns with their cells checked, and their words scored unless they are `ITEMS`."""
    if missing not in MISSING:
        raise InputError(f"missing= is 'raise', 'drop' or, for some models, 'em'; not {missing!r}.")
    table = table.described()
    if table.levels and kinds != ITEMS:
        table = _scored(table, kinds)
    if table.weights is not None and not np.all(table.weights):
        table = table.take(table.weights != 0)
    suspects = set(table.suspects) - table.levels.keys()
    places = [j for j, name in enumerate(table.names) if name in suspects]
    finite = require_no_codes(table.values, table.names, places)
    table = replace(table, suspects=())
    return table if finite and table.weights is None else without_gaps(table, missing)


def _scored(table: Table, kinds: Collection[str]) -> Table:
    scales = {}
    for column in map(table.known.__getitem__, table.levels):
        if column.kind != "ordered" and "category" not in kinds:
            raise no_order(column.name, column.levels)
        if column.kind == "ordered" and column.scores != column.levels:
            scales[column.name] = column
    notices = table.notices
    if scales:
        first = max(scales.values(), key=lambda column: len(column.levels))
        pairs = zip(first.levels, first.scores, strict=True)
        example = ", ".join(f"{level} = {score:g}" for level, score in pairs)
        alike = all(set(column.levels) <= set(first.levels) for column in scales.values())
        where = "" if alike else f", as in {first.name!r}"
        notices += (f"Scored the answers in {listing(scales)} in their order{where}: {example}.",)
    return replace(table.scored(), notices=notices)


def without_gaps(table: Table, missing: str, remedy: str = "") -> Table:
    """Refuse infinities, and apply the rule for missing cells."""
    unweighted = table.weights is not None and np.isnan(table.weights).any()
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(table.values.sum()) and not unweighted:  # Unlike a mask, it takes no memory.
            return table
    gaps = table.missing
    bad = np.isinf(table.values) | (gaps & (missing == "raise"))
    if bad.any():
        row, column = divmod(int(bad.argmax()), table.p)
        remedy = remedy or 'To leave out such rows, use missing="drop".'
        found = "a missing value (NaN)" if gaps[row, column] else str(table.values[row, column])
        raise InputError(
            f"Column {table.names[column]!r} has {found} in {table.place(row)}. "
            + (remedy if gaps[row, column] else "Values must be finite.")
        )
    complete = ~gaps.any(axis=1) & ~np.isnan(table.frequencies)
    if missing != "drop" or complete.all():
        return table
    dropped = len(table) - int(complete.sum())
    notices = (*table.notices, dropped_notice(dropped))
    return replace(table.take(complete), notices=notices, dropped=table.dropped + dropped)


def dropped_notice(dropped: int) -> str:
    return f"Dropped {dropped} row{'s' * (dropped != 1)} with missing values."


def too_small(given: Table, rows: int, dropped: int) -> InputError:
    """The error for data too small for any model. `given` has its columns, with no rows dropped."""
    if given.p == 0:
        return InputError("The data has no columns.")
    message = f"The data has {'one row' if rows else 'no rows'}"
    if not dropped:
        return InputError(f"{message}. A fit needs two or more.")
    gaps = given.missing.sum(axis=0)
    worst = [given.names[j] for j in np.argsort(-gaps, kind="stable") if 2 * gaps[j] >= gaps.max()]
    return InputError(
        f"{message} after {dropped} with missing values were dropped. The most are missing in "
        f"{listing(worst)}: leave out such columns."
    )
