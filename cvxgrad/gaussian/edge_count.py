"""The penalty that gives a wanted number of edges."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.tuning import GaussianTuning

MAX_FITS = 40

# A count that falls short by less than this share is close enough.
SHORTFALL = 1e-3

# The search goes no lower than this share of the least level that is known.
DEEPEST = 1e-4


def fit_edges(tuning: GaussianTuning, wanted: int, **options: Any) -> GaussianFit:
    """The fit with the most edges up to `wanted` that a secant search finds.

    It searches over the number k of pairs whose correlations exceed the penalty, to which the
    number of edges is nearly proportional.
    """
    levels = np.append(tuning.instance.levels(), 0.0)
    known, start = max(len(levels) - 1, 1), options.pop("start", None)
    last = levels[known - 1] or 1.0

    def fit_at(k: float) -> GaussianFit:
        is_known = k < known - 1
        alpha = np.interp(k, range(known), levels[:known]) if is_known else last * known / (k + 1)
        return tuning.fit(float(alpha), start, **options)

    best, low, high, k = None, 0.0, math.inf, max(wanted - 0.5, 0.0)
    for turn in range(MAX_FITS):
        start = fit_at(k)
        count = start.edge_count
        if count > wanted:
            high = k
        else:
            low = k
            best = start if best is None or count > best.edge_count else best
        if (1 - SHORTFALL) * wanted <= count <= wanted or low > known / DEEPEST:
            break
        k = (k + 0.5) * min(wanted / max(count, 0.5), 4.0)
        if high == math.inf:
            k = max(k, low * (1 + 1.5**turn / 1000))
        elif turn % 2 or not low < k < high:
            k = (low + high) / 2
    best = best or fit_at(0.0)
    notice = f"The penalty was chosen to give {wanted:,} edges."
    if best.edge_count != wanted:
        notice += f" The nearest that was found gives {best.edge_count:,}."
    return replace(best, notices=(*best.notices, notice))
