"""Each stated limit: at it the job works, and just above it is refused quickly."""

import io
import re
import tempfile
from functools import partial
from itertools import combinations, islice
from pathlib import Path

import cvxpy as cp
import numpy as np

import cvxgrad as cg
from cvxgrad.cli.saved import sample

from . import child
from .jobs import answers, factor, fit, markov, normal

# Seconds of processor time for a refusal, which may have to read the data first.
QUICKLY = 3.0

# The trials that get more processor time than the usual cap, and their seconds.
LONG = dict.fromkeys(
    (
        "stepwise columns",
        "stepwise alike columns",
        "stepwise chance edges",
        "scan columns",
        "pseudo items",
        "pseudo work",
        "drawn numbers",
        "simulated weights",
    ),
    600,
)


def _first_graph(edges):
    graph = list(islice(combinations(range(101), 2), edges))
    return fit(cg.Stepwise(direction="forward", initial=graph), factor(1000, 101))


def _curves(p):
    """Mixtures of a dozen smooth peaks, with a little noise."""
    peaks = np.exp(-((np.linspace(0, 1, p) - np.linspace(0, 1, 12)[:, None]) ** 2) / 0.02)
    draws = normal(250, 12 + p)
    return draws[:, :12] @ peaks + 0.1 * draws[:, 12:]


def _many_ways(rows):
    """22 items, and so many distinct rows that lack 18 answers each."""
    x = np.full((rows, 22), np.nan)
    for k, row in enumerate(x):
        row[np.arange(k // 16, k // 16 + 4)] = [k >> bit & 1 for bit in range(4)]
    return fit(cg.Ising(), np.vstack([answers(3000, 22), x]), missing="em")


def _title(lines):
    def read():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.csv")
            path.write_text("A title\n" * lines + "a,b\n" + "1,2\n3,5\n4,4\n" * 100)
            assert cg.read_table(path).names == ("a", "b")

    return read


def _table(levels):
    return cg.Counts(np.random.default_rng(0).integers(1, 50, levels))


def _path_model(p):
    return cg.PairwiseModel({(j, j + 1): [[2, 1], [1, 2]] for j in range(p - 1)})


def _density(points):
    grid = [np.linspace(0, 1, points)] * 2
    return partial(cg.check_mtp2, lambda x: np.exp(x[:, 0] * x[:, 1]), grid=grid)


def _enumerated(p):
    return partial(cg.Ising(method="pseudo").fit(answers(500, p)).logpdf, answers(5, p))


def _pair_plot(p):
    return partial(cg.plots.pairs, cg.MTP2().fit(factor(99, p)), columns=range(p))


def _matrix_plot(p):
    return partial(_saved, cg.plots.certificate, cg.GraphicalLasso(0.3).fit(markov(500, p)))


def _layout(p):
    return partial(_saved, cg.plots.graph, cg.GraphicalLasso(0.3).fit(markov(500, p)))


def _saved(plot, fitted):
    np.ravel(plot(fitted))[0].figure.savefig(io.BytesIO())


def _simulated(weight):
    rows, weights = normal(100, 1) ** 3, np.full(100, weight)
    models = (
        cg.GModel(cg.Quadratic() + cg.Linear()),
        cg.GModel(cg.Quadratic() + cg.Linear() + cg.Spline(3)),
    )
    fits = [model.fit(rows, weights=weights) for model in models]
    return partial(cg.likelihood_ratio_test, *fits, method="bootstrap", draws=2)


def _checked(cells, items):
    """A table of binary items in which so many cells, chosen at random, are not zero."""
    rng, counts = np.random.default_rng(0), np.zeros(2**items, dtype=int)
    counts[rng.permutation(len(counts))[:cells]] = rng.integers(1, 50, cells)
    return partial(cg.check_mtp2, cg.Counts(counts.reshape([2] * items)))


def _drawn(rows):
    def draw():
        with tempfile.TemporaryDirectory() as folder:
            saved, out = (str(Path(folder, name)) for name in ("fit.json", "rows.csv"))
            cg.MTP2().fit(factor(50, 5)).save(saved)
            sample.main([saved, "-n", str(rows), "-o", out], standalone_mode=False)

    return draw


QUADRATIC = cg.GModel(cg.Quadratic())
RAW = cg.GModel(cg.Quadratic() + cg.Linear(), standardize=False)
TRACE = cg.MTP2().subject_to(lambda p: [cp.trace(p["scaled_precision"]) <= 600])
PSEUDO = cg.Ising(method="pseudo")
L1_ISING = PSEUDO.penalized(lambda p: 0.01 * cp.sum(p["coupling"]))
CAPPED = cg.DiscreteMTP2().subject_to(lambda p: [p["log_ratios"] <= 0.1])

# name → a function from a size to the job, a size that must work, and one that must be refused.
LIMITS = {
    "largest spread": (lambda s: fit(cg.MTP2(), s * factor(50, 3)), 1e139, 1e141),
    "least spread": (lambda s: fit(QUADRATIC, s * factor(50, 3)), 1e-139, 1e-141),
    "raw size": (lambda s: fit(RAW, s * factor(50, 3)), 1e11, 1e13),
    "raw offset": (lambda s: fit(RAW, s + normal(50, 3)), 5e5, 2e6),
    "covariance columns": (
        lambda p: partial(cg.Covariance.from_rows, normal(5, p)),
        20_000,
        20_001,
    ),
    "item levels": (lambda k: partial(cg.Counts.from_rows, np.arange(k)[:, None]), 1000, 1001),
    "counts cells": (lambda p: lambda: cg.Counts.from_rows(answers(99, p)).table, 26, 27),
    "title lines": (_title, 60, 61),
    "gaussian dense block": (lambda p: fit(cg.GraphicalLasso(0.3), factor(60, p)), 2000, 10_500),
    "gaussian own columns": (lambda p: fit(TRACE, markov(500, p)), 500, 501),
    "gaussian program columns": (lambda p: partial(cg.MTP2().dual, markov(99, p)), 500, 501),
    "clarabel columns": (lambda p: fit(cg.MTP2(), markov(500, p), solver="CLARABEL"), 50, 51),
    "stepwise columns": (lambda p: fit(cg.Stepwise(), factor(1000, p)), 500, 501),
    "stepwise chance edges": (lambda p: fit(cg.Stepwise("aic"), normal(1000, p)), 191, 192),
    "stepwise alike columns": (lambda p: fit(cg.Stepwise(), _curves(p)), 200, 201),
    "stepwise first graph": (_first_graph, 5000, 5001),
    "g-model weights": (lambda m: fit(QUADRATIC, factor(300, m)), 76, 77),
    "g-model program rows": (lambda n: partial(QUADRATIC.primal, normal(n, 1)), 20_000, 20_001),
    "spline knots": (lambda k: lambda: cg.GModel(cg.Spline(k)).fit(normal(5000, 1)), 200, 201),
    "radial power": (
        lambda k: lambda: cg.GModel(cg.Quadratic() + cg.Radial(power=k)).fit(normal(500, 2)),
        8,
        8.5,
    ),
    "regression nodes": (
        lambda k: fit(cg.Regression(responses=0, shape=(1, 2), knots=k), normal(20_000, 3)),
        9,
        10,
    ),
    "scan columns": (lambda p: partial(cg.scan_three_way, normal(40, p)), 300, 301),
    "scan weights": (
        lambda w: partial(cg.scan_three_way, normal(100, 3), weights=np.full(100, w)),
        33_333,
        33_334,
    ),
    "simulated weights": (_simulated, 100_000, 100_001),
    "auto columns": (lambda p: fit(cg.AutoDensity(rng=0), factor(300, p)), 64, 65),
    "ising items": (lambda p: fit(cg.Ising(), answers(2000, p)), 24, 25),
    "ising program items": (lambda p: partial(cg.Ising().primal, answers(500, p)), 16, 17),
    "pseudo items": (lambda p: fit(PSEUDO, answers(1000, p, 0.2)), 2000, 2001),
    "pseudo answers": (lambda n: fit(PSEUDO, answers(n, 50, 0.2)), 1_000_000, 1_000_001),
    "pseudo work": (lambda n: fit(PSEUDO, answers(n, 2000, 0.2)), 5000, 5001),
    "ising completions": (_many_ways, 127, 128),
    "ising own items": (lambda p: fit(L1_ISING, answers(500, p)), 64, 65),
    "table cells": (lambda p: fit(cg.DiscreteMTP2(), answers(5000, p)), 14, 15),
    "table own cells": (lambda p: fit(CAPPED, answers(5000, p)), 9, 10),
    "checked cells": (lambda k: _checked(k, (k - 1).bit_length()), 2**24, 2**24 + 1),
    "checked sparse cells": (partial(_checked, items=25), 2**24, 2**24 + 1),
    "signed minors": (lambda k: partial(cg.check_mtp2, _table((k, k)), signed=True), 80, 81),
    "density grid": (_density, 2048, 2049),
    "pseudo probabilities": (_enumerated, 24, 25),
    "test rows": (
        lambda n: partial(cg.mtp2_test, cg.Counts([[n, n], [n, n]]), draws=19),
        2**60,
        2**60 + 1,
    ),
    "pair plot columns": (_pair_plot, 12, 13),
    "matrix plot columns": (_matrix_plot, 3000, 3001),
    "layout columns": (_layout, 3000, 3001),
    "drawn numbers": (_drawn, 10**8 // 5, 10**8 // 5 + 1),
    "pairwise cells": (lambda p: partial(_path_model(p).sample, 5), 24, 25),
}


def prepare(name, size):
    return LIMITS[name][0](size)


def run(only):
    """Print each limit's trial. Returns the number of faults."""
    faults = 0
    for name, (_, within, above) in LIMITS.items():
        if not re.search(only, name):
            continue
        worked = child.run(partial(prepare, name, within), seconds=LONG.get(name, child.SECONDS))
        refused = child.run(partial(prepare, name, above))
        print(f"{name} | {within:,}: {worked} | {above:,}: {refused.seconds:.2f} s")
        if complaint := _complaint(worked, refused):
            print(f"    FAULT {complaint}")
            faults += 1
    return faults


def _complaint(worked, refused):
    if worked.error:
        return worked.error
    if not refused.error.startswith("InputError"):
        return refused.error or "not refused"
    return "refused slowly" if refused.seconds >= QUICKLY else ""
