"""Numbers that stand for a missing value, such as −99, or a 9 among answers from 1 to 5.

A number is taken for a code if it is written like one, and stands so far from the rest of its
column that chance is no explanation. That chance is the product of two: that a geometric tail
leaves such a gap, and that the values beyond it fall on this number and on no other nearby.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

NINES = re.compile(r"-?9+(\.9+)?|-1")
CODE = re.compile(rf"{NINES.pattern}|-?(9+[5-8]|7+|8+|66+)|-[2-6]|-[1-9]00+")
LEVEL = 0.01  # The chance of a false alarm is below this, shared among the columns.
TAIL = 10  # The values from which the length of a column's tail is judged.
MIN_REST = 5
MAX_CODES = 4  # At one end of a column, as 96 to 99.
MAX_SCALE = 7  # Items whose answers end at the same number below this are on one scale.
WIDE = 512  # numpy reduces rows about this long fastest.


def extremes(values: Array, ignore_nan: bool = True) -> tuple[Array, Array]:
    """The least and the greatest value of each column."""
    least, most = (np.fmin, np.fmax) if ignore_nan else (np.minimum, np.maximum)
    n, p = values.shape
    fold = max(WIDE // p, 1) if values.flags.c_contiguous else 1
    step = fold * max(2**16 // (fold * p), 16)  # Both ends are found while a block is in the cache.
    low, high = values[0], values[0]
    for start in range(0, n, step):
        block = values[start : start + step]
        block = block.reshape(-1, fold * p) if len(block) == step else block
        low = least(low, least.reduce(least.reduce(block).reshape(-1, p)))
        high = most(high, most.reduce(most.reduce(block).reshape(-1, p)))
    return low, high


def require_no_codes(values: Array, names: Sequence[Name], suspects: Sequence[int]) -> bool:
    """Raise InputError if one of the columns `suspects` holds a code for a missing value.

    Returns True if the search has also shown all the values to be finite.
    """
    if len(values) <= MIN_REST or not suspects:
        return False
    low, high = extremes(values, ignore_nan=False)
    if not (finite := bool(np.isfinite([low, high]).all())):
        low, high = extremes(values)
    found: dict[Name, list[float]] = {}
    for sign, ends in ((-1, low), (1, high)):
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = np.abs(ends - ends.round(4)) <= 1e-7 * np.abs(ends)
        for j in np.intersect1d(np.flatnonzero(rounded), suspects).tolist():
            if _is_code(ends[j]) and (ends[j] >= 8 if sign > 0 else ends[j] < 0):
                codes = _standing_apart(values, j, sign, high)
                if codes:
                    found.setdefault(names[j], []).extend(codes)
    if found:
        raise _error(found)
    return finite


def _is_code(value: float) -> bool:
    return bool(CODE.fullmatch(_written(value)))


def _written(value: float) -> str:
    """As it was typed, also if single precision has held it."""
    return f"{value:.0f}" if value % 1 == 0 else f"{value:.7g}"


def _standing_apart(values: Array, j: int, sign: int, high: Array) -> list[float]:
    """The codes at the top of column `j`, or with `sign` −1, at its bottom."""
    column = sign * values[:, j]
    levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    codes: list[float] = []
    for k in range(1, min(MAX_CODES, len(levels) - 2) + 1):
        rest, times, beyond = levels[:-k], counts[:-k], int(counts[-k:].sum())
        if levels[-k] <= 0 or not _is_code(sign * levels[-k]) or times.sum() < MIN_REST:
            break
        # Items on one scale all end at its last answer, and show together that it has no tail.
        alike = np.flatnonzero((high == rest[-1]) & (high <= MAX_SCALE))[:TAIL]
        last = np.sum(values[:, alike] == rest[-1])
        on_scale = sign > 0 and 2 * len(alike) >= min(len(high) - 1, TAIL) and last >= TAIL
        whole = times[rest % 1 == 0].sum() >= times.sum() / 10
        if _is_plausible(sign * levels[-k:], beyond, rest, times, whole, on_scale):
            times = times + on_scale * last * (rest == rest[-1])
            step = 1.0 if whole else np.diff(rest).min()
            if _log_chance(rest, times, levels[-k], beyond, step, k) < math.log(LEVEL / len(high)):
                codes = (sign * levels[-k:]).tolist()
    return codes


def _is_plausible(
    codes: Array, beyond: int, rest: Array, times: Array, whole: bool, on_scale: bool
) -> bool:
    """False where real data leaves such gaps: in heavy tails, and on scales like 4, 6, 8."""
    nearest = abs(codes[0])
    ranges = (nearest - rest[-1]) / (rest[-1] - rest[0])
    repeated = beyond > 2
    if not any(NINES.fullmatch(_written(code)) for code in codes):
        return ranges > 1 and repeated and (nearest > 10 or beyond < times.sum() / 4)
    if codes[0] < 0 and rest[-1] <= 0:
        return True  # No other value is negative.
    if nearest > 10:
        return ranges > (1 / 8 if repeated else 1 / 2 if not whole else 1)
    if codes[0] < 0:
        return repeated and ranges > 1 / 2
    skewed = 2 * times[-1] < times.max() and 2 * times.argmax() < len(times) - 1
    in_steps = whole and rest[-1] - rest[-2] == 1
    if repeated and ranges > 1 / 2:
        return in_steps or not whole
    return in_steps and (on_scale or not skewed or len(rest) == 2)


def _log_chance(rest: Array, times: Array, code: float, beyond: int, step: float, k: int) -> float:
    """Of `beyond` values on `k` codes from `code` up, if the others are `rest`, so many `times`."""
    start = max(len(rest) - 1 - int(np.searchsorted(times[::-1].cumsum(), TAIL)), 0)
    size = times[start:].sum() + beyond
    excess = times[start:] @ (rest[start:] - rest[start]) / step
    gap, reach = (code - rest[-1]) / step, (code - rest[start]) / step
    if gap < 2 or reach > 1e14:
        return 0.0 if reach <= 1e14 else -math.inf
    # Given their sum, geometric excesses are equally likely to be any split of it.
    splits = _log_choose(excess + size - 1, size - 1)
    splits -= _log_choose(excess + beyond * reach + size - 1, size - 1)
    return min(_log_choose(size, beyond) + splits, 0.0) - beyond * math.log((gap + k - 1) / k)


def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _error(found: dict[Name, list[float]]) -> InputError:
    codes = sorted({code for each in found.values() for code in each})
    written = ", ".join(map(_written, codes))
    declared = f"[{written}]"
    if any(-10 < code < 100 for code in codes) and len(found) <= 3:  # Elsewhere it may be real.
        lists = (f"{name!r}: [{', '.join(map(_written, each))}]" for name, each in found.items())
        declared = f"{{{', '.join(lists)}}}"
    return InputError(
        f"In column{'s' * (len(found) > 1)} {listing(found)}, {written} stands far from the other "
        f"values, as a code for a missing value does. If it is one, use cg.Table(data, "
        f"missing_values={declared}); if it is real, use cg.Table(data, missing_values=[])."
    )
