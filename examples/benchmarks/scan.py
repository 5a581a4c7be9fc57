"""The speed of `scan_three_way`, certificates and p-values included.

The yardstick is `np.linalg.inv` on n matrices of size 3 x 3, for a table of n rows.
"""

from harness import arguments, best_time, show  # isort: skip

from functools import partial

import numpy as np

import cvxgrad as cg


def one_factor(n, p, rng):
    """Skewed columns, with correlations near 0.4."""
    return np.exp(0.4 * (rng.standard_normal((n, p)) + 0.8 * rng.standard_normal((n, 1))))


def ratings(n, p, rng):
    """Answers on a scale of 1 to 5."""
    return np.clip(np.round(3 + 2.5 * np.log(one_factor(n, p, rng))), 1, 5)


def measure(label, table):
    n, p = np.shape(table)
    cg.scan_three_way(np.asarray(table)[:, :3])
    matrices = np.eye(3) + np.random.default_rng(0).random((n, 3, 3)) / 4
    yardstick, _ = best_time(partial(np.linalg.inv, matrices), budget=0.3, most=200)
    seconds, scan = best_time(partial(cg.scan_three_way, table, progress=False), most=3)
    each = seconds / len(scan)
    return label, n, p, len(scan), seconds, 1e3 * each, each / yardstick


def rows(options):
    rng = np.random.default_rng(0)
    if "wide" in options.parts:
        yield measure("one factor", one_factor(1000, 50, rng))
    if "sizes" in options.parts:
        for n, p in (200, 15), (1000, 15), (10_000, 10), (100_000, 5):
            yield measure("one factor", one_factor(n, p, rng))
        yield measure("ratings", ratings(1000, 15, rng))
    if "real" in options.parts and options.data:
        for name in "decathlon_2004", "decathlon_1985_2006", "wine_red":
            yield measure(name, cg.read_table(options.data / f"{name}.csv"))


if __name__ == "__main__":
    header = (
        "data",
        "rows",
        "columns",
        "triplets",
        "seconds",
        "ms a triplet",
        "yardsticks a triplet",
    )
    show("The three-way scan", header, rows(arguments(__doc__, ["wide", "sizes", "real"])))
