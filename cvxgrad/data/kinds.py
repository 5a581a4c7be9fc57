"""The kind of a column of numbers. Its values decide, and its name settles what they leave open."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cvxgrad.data.codes import extremes
from cvxgrad.data.columns import MAX_ORDERED, MAX_RATING, Column
from cvxgrad.util.aliases import Array

SAMPLE_CELLS = 100_000  # Evenly spaced rows with this many cells settle most kinds at once.
MIN_SAMPLE_ROWS = 32
MAX_ANSWERS = 12  # A column with more distinct values is not taken for an item.
LABEL_COLUMNS = 100  # Labels are looked for among the first columns only.
MIN_COUNTER_ROWS = 10  # Fewer rising numbers than this may be data.
# Whole numbers with no tie, where a measurement would have this many, were handed out in turn.
EXPECTED_TIES = 10
MAX_GRID = 200  # A shorter run, such as ages from 18 to 80, may be the design of a study.
RELATED = 0.5  # A case number has no such correlation with a measurement.
ROW_NAMES = re.compile(r"(?i:unnamed: ?0(\.\d+)?|__index_level_\d+__|row[\W_]?names?|\.\.\.1|)")
IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|seqn)|.*[a-z]I[Dd]")
# These name measurements too: NO is a gas, and a lipid is no id.
POSSIBLE_IDENTIFIER = re.compile(
    r"(?i:.*id|index|idx|row|no\.?|nr\.?|#|case|obs|observation|subject|participant|respondent|"
    r"student|patient|date|timestamp)"
)


def examine(values: Array, known: Sequence[Column], labels: bool) -> tuple[Column, ...]:
    """The columns, with a kind for those that are unexamined. With `labels`, some may be labels."""
    columns = list(known)
    places = [j for j, column in enumerate(known) if column.kind == "unexamined"]
    size = max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // max(len(places), 1))
    sample = values[:: len(values) // size or 1][:, places]
    whole = ((sample == np.rint(sample)) | np.isnan(sample)).all(axis=0)
    seen = {j: _distinct(sample[:, k]) for k, j in enumerate(places) if whole[k] and len(values)}
    few = {j: levels for j, levels in seen.items() if len(levels) <= MAX_RATING}
    if few and len(sample) < len(values):
        # A sample that has every whole number between the extremes has all the levels.
        spans = -np.subtract(*extremes(values))
        few |= {j: _distinct(values[:, j]) for j in few if len(few[j]) != spans[j] + 1}
    for j in places:
        column = Column(known[j].name, dtype="int" if known[j].dtype == "int" else "float")
        columns[j] = _by_levels(column, few[j]) if j in few else column
    searched = enumerate(places[:LABEL_COLUMNS] if labels and len(values) else [])
    verdicts = {j: _verdict(columns[j], values[:, j], sample, k, whole[k]) for k, j in searched}
    # Where every column counts its rows, they are ranks.
    ranks = all(verdicts.values()) and list(verdicts.values()).count("counter") > 1
    for j, verdict in verdicts.items():
        if verdict == "doubtful":
            columns[j] = replace(columns[j], doubtful=True)
        elif verdict == "named" or (verdict and not ranks):
            columns[j] = Column(columns[j].name, "label", dtype=columns[j].dtype)
    return tuple(columns)


def _distinct(values: Array) -> list[float]:
    return np.unique(values[~np.isnan(values)]).tolist()


def _by_levels(column: Column, levels: list[float]) -> Column:
    if not levels:
        return Column(column.name, dtype="empty")
    if len(levels) > MAX_RATING or not all(level.is_integer() for level in levels):
        return column
    if len(levels) > MAX_ORDERED:
        return Column(column.name, dtype=column.dtype, rating=True)
    return Column(column.name, "ordered", tuple(map(int, levels)), tuple(levels), column.dtype)


def _verdict(column: Column, values: Array, sample: Array, k: int, whole: bool) -> str | None:
    """Whether a column is a label: "named" as one, a "counter" of the rows, or "doubtful"."""
    name, own = str(column.name), sample[:, k]
    if ROW_NAMES.fullmatch(name):
        return "named"
    if not whole or not np.isfinite(own).all():
        return None
    if _are_dates(own) or _is_named_label(name, own, values):
        return "named"
    if _is_counter(name, sample, values, k):
        return "counter"
    # Sparse numbers with no tie may be those of a "caseid", or amounts that were "paid".
    distinct = POSSIBLE_IDENTIFIER.fullmatch(name) and len(np.unique(values)) == len(values)
    return "doubtful" if distinct and len(values) >= MIN_SAMPLE_ROWS else None


def _are_dates(sample: Array) -> bool:
    """Whether all are written as YYYYMM or as YYYYMMDD."""
    months = sample // 100 if sample[0] > 1e7 else sample
    days = sample % 100 if sample[0] > 1e7 else 1
    valid = (months > 180000) & (months < 210000) & ((months - 1) % 100 < 12) & (days <= 31)
    return bool(np.all(valid & (days > 0))) and len(np.unique(sample)) > 3


def _is_named_label(name: str, sample: Array, values: Array) -> bool:
    certain = IDENTIFIER.fullmatch(name)
    if not certain and not POSSIBLE_IDENTIFIER.fullmatch(name):
        return False
    times = np.unique_counts(values).counts
    rising = bool((np.diff(sample) >= 0).all())
    if certain:
        return len(times) > min(MAX_ORDERED, len(values) - 1) or (rising and len(times) > 2)
    if len(times) <= min(MAX_ANSWERS, len(values) - 1):
        return False
    balanced = times.min() == times.max()
    return rising or (balanced and (times[0] > 1 or _same_width(sample) or _is_dense(values)))


def _is_counter(name: str, sample: Array, values: Array, j: int) -> bool:
    """Whether the numbers were handed out one to a row, as case numbers and years are."""
    own = sample[:, j]
    if len(values) < MIN_COUNTER_ROWS or name in ("x", "t") or len(np.unique(own)) < len(own):
        return False
    steps = np.diff(values)
    if (steps == 1).all() and (own[0] in (0, 1) or own[0] >= 1000):
        return True
    rising, dense = (steps > 0).all(), _is_dense(values)
    if dense and rising and len(values) > MAX_GRID:
        return True
    if not (dense or (j == 0 and rising and _same_width(own))):
        return False
    others = np.nan_to_num(sample[:, :LABEL_COLUMNS], posinf=0, neginf=0)
    others = np.where(np.isnan(sample[:, :LABEL_COLUMNS]), others[0], others)
    with np.errstate(all="ignore"):
        related = np.abs(np.atleast_2d(np.corrcoef(others.T))[j]) > RELATED
    counters = (np.diff(others, axis=0) > 0).all(axis=0)
    return not np.delete(related & ~counters, j).any()


def _is_dense(values: Array) -> bool:
    ordered = np.sort(values)
    spread = ordered[3 * len(values) // 4] - ordered[len(values) // 4]
    return bool(np.diff(ordered).all()) and len(values) ** 2 >= 4 * spread * EXPECTED_TIES


def _same_width(sample: Array) -> bool:
    """Whether all have the same number of digits, and at least four."""
    return sample.min() >= 1000 and len(str(int(sample.min()))) == len(str(int(sample.max())))
