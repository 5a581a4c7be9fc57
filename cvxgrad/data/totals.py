"""Rows that sum up the others. Their values decide, and a name such as "Total" only helps."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.data.memory import Table
from cvxgrad.util.aliases import Array

SUM = r"(grand |sub)?(totals?|totale|totaal|sums?|summe|somme|gesamt|all)"
STATISTICS: dict[str, Any] = {
    "means?|average|avg": np.nanmean,
    "median": np.nanmedian,
    r"sd|std|stdev|std\.? ?dev|standard deviation": lambda x, axis: np.nanstd(x, axis, ddof=1),
    "min(imum)?": np.nanmin,
    "max(imum)?": np.nanmax,
}
SUMMARY = re.compile(rf"({SUM}|{'|'.join(STATISTICS)})\W*", re.IGNORECASE)
MIN_ROWS = 6  # With fewer, a row without such a name may be the sum of the others by chance.
END_ROWS = 6  # The most rows of statistics that a table may end with.
SAMPLE_ROWS = 64
MAX_DIGITS = 6


def without_totals(
    table: Table, earlier: Array | None = None, first: bool = False, label: Any = None
) -> Table:
    """`table` without the rows at its top or bottom that sum up the others, and with a notice.

    For a file in parts, `earlier` are the sums of the parts before the last; and the `first` part
    holds only some of the rows that a total at its top sums up. `label` gives the first cell
    of a line of the file.
    """
    numeric = [c.kind != "label" and c.name not in table.levels for c in table.columns]
    if len(table) < 3 or not any(numeric):
        return table
    ends = [] if first else range(len(table) - 1, max(len(table) - 1 - END_ROWS, 1), -1)
    names = {row: _summary_name(table, row, label) for row in [*ends, *[0] * (earlier is None)]}
    sample = np.fmax.reduce(np.abs(table.values[1 : -1 : len(table) // SAMPLE_ROWS or 1]))
    found = []
    for row, name in names.items():
        cells = table.values[row]
        stands_out = 2 * np.sum((np.abs(cells) > sample)[numeric]) >= sum(numeric) > 1
        if name or (stands_out and row in (0, len(table) - 1) and len(table) >= MIN_ROWS):
            # Another row with such a name may be one more summary, or a place called Somme.
            for skipped in ([row], [row, *(other for other in names if names[other])]):
                others = np.delete(table.values, skipped, axis=0)[:, numeric]
                if len(others) and _sums_up(cells[numeric], others, name, earlier, numeric, first):
                    found.append(row)
                    break
    if not found:
        return table
    notices = [f"Skipped {table.place(row)}, which sums up the other rows." for row in found[::-1]]
    kept = table.take(np.delete(np.arange(len(table)), found))
    return replace(kept, notices=(*table.notices, *notices))


def _summary_name(table: Table, row: int, label: Any) -> str:
    """The row's label, if it is a word such as "Total" or "Mean"."""
    labels = [] if table.index is None else [table.index[row]]
    if label and table.lines is not None:
        labels.append(label(table.lines[row]))
    for j, name in enumerate(table.names if table.levels else ()):
        if name in table.levels and not np.isnan(table.values[row, j]):
            labels.append(table.levels[name][int(table.values[row, j])])
    return next((each for each in map(str, labels) if SUMMARY.fullmatch(each)), "")


def _sums_up(
    cells: Array, others: Array, name: str, earlier: Array | None, numeric: list[bool], first: bool
) -> bool:
    filled = np.isfinite(cells) & ~np.isnan(others).all(axis=0)
    cells, others = cells[filled], others[:, filled]
    # Each cell may be rounded to its last digit.
    units = [10.0**-k for k in range(MAX_DIGITS, -1, -1)]
    slack = np.full(len(cells), 1e-9) * np.abs(cells)
    for unit in units:
        slack[np.isclose(cells / unit, np.rint(cells / unit), rtol=1e-12, atol=0)] = 0.51 * unit
    for pattern, statistic in STATISTICS.items():
        if re.fullmatch(rf"({pattern})\W*", name, re.IGNORECASE):
            spread = 0 if earlier is None else np.nanstd(others, axis=0)  # Only a part is at hand.
            agree = np.abs(cells - statistic(others, axis=0)) <= slack + 2 * spread
            return 2 * agree.sum() > len(cells)
    sums = np.nansum(others, axis=0) + (0 if earlier is None else earlier[numeric][filled])
    if first:
        return bool((others >= 0).all() and (cells > sums).all())
    # A sum says something only where it is no cell of its column, and is far above its rounding.
    telling = (np.abs(sums) > 4 * slack) & (cells != others).all(axis=0)
    allowed = slack * np.sqrt(len(others))
    agree = np.abs(cells - sums) <= (allowed if name else np.minimum(allowed, 1e-3 * np.abs(sums)))
    if not name:
        return (agree & telling).sum() >= max(2, len(cells) / 2)
    # Beside a name, one column of amounts is enough: the others may be rates.
    amounts = ~(others < 0).any(axis=0)
    return bool(agree.all() or (amounts & telling & (agree | (cells > sums))).any())
