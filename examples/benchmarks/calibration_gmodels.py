"""g-models: the level and power of the tests, and the coverage of the intervals, by simulation.

Each figure is a percentage of the samples drawn. At 5% or 95%, its standard error is 1.1 for 400
samples and 0.7 for 1,000. The models are seldom right for the data, so an interval is judged by
whether it holds the same model's fit to 1,000,000 rows.
"""

from harness import arguments, show  # isort: skip

from functools import partial

import cvxpy as cp
import numpy as np

import cvxgrad as cg

NORMAL = cg.GModel(cg.Quadratic())
SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())
ROWS = 300
SCANS = {40: 400, 150: 1000, 300: 1000, 5000: 100}  # Rows → samples.
TOL = 1e-7  # A weight that a constraint holds has an interval of no width.


def normal(n, rng, correlation=0.5):
    root = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(3))
    return rng.standard_normal((n, 3)) @ root.T


def clayton_chain(n, rng, theta=2.0):
    u = rng.random((n, 3))
    for j in (1, 2):
        u[:, j] = (1 + (u[:, j] ** (-theta / (1 + theta)) - 1) * u[:, j - 1] ** -theta) ** (
            -1 / theta
        )
    return u


def parabolas(n, rng):
    middle = rng.standard_normal(n)
    return np.column_stack([middle, *(0.7 * middle**2 + rng.standard_normal((2, n)))])


def zero_inflated(n, rng):
    middle = np.maximum(rng.standard_normal(n), 0)
    first, last = middle + 0.6 * rng.standard_normal((2, n))
    return np.column_stack([np.maximum(first - 0.5, 0), middle, np.round(last)])


def counts(n, rng):
    group = rng.random(n) < 0.3
    return np.column_stack([group, *rng.binomial(4, 0.2 + 0.5 * group, (2, n))])


def product(n, rng):
    x = rng.standard_normal((n, 3))
    x[:, 2] += 0.15 * x[:, 0] * x[:, 1]
    return x


def three_way(epsilon):
    return SEI.distribution(quadratic=np.eye(3), three_way=epsilon).sample


PAIRWISE = {
    "exp(0.4 Z), correlations 0.5": lambda n, rng: np.exp(0.4 * normal(n, rng)),
    "normal, correlations 0.95": partial(normal, correlation=0.95),
    "Clayton chain": clayton_chain,
    "two parabolas": parabolas,
    "zero-inflated and rounded": zero_inflated,
    "three columns of counts": counts,
}
INTERACTING = {
    "three-way, ε = 0.1": three_way(0.1),
    "three-way, ε = 0.2": three_way(0.2),
    "x₃ = 0.15 x₁x₂ + noise": product,
}


def heavy(z, rng):
    return z / np.sqrt(rng.chisquare(5, (len(z), 1)) / 5), {}


def surveyed(z, rng):
    """The weights grow with the size of the first column, and leave the law symmetric."""
    weights = np.exp(0.5 * rng.standard_normal(len(z))) * (1 + 0.3 * np.abs(z[:, 0]))
    return z, {"weights": weights}


def tallied(z, rng):
    patterns, counts = np.unique(np.round(z), axis=0, return_counts=True)
    return patterns, {"weights": counts}


def with_gaps(z, rng):
    """The last column has none, so that models with and without it keep the same rows."""
    return np.where(rng.random(z.shape) < [0.05, 0.05, 0][: z.shape[1]], np.nan, z), {
        "missing": "drop"
    }


# Each turns normal rows into data, and gives the options with which they are fitted.
KINDS = {
    "normal": lambda z, rng: (z, {}),
    "t₅": heavy,
    "skewed": lambda z, rng: (np.exp(0.4 * z), {}),
    "ties, as frequencies": tallied,
    "survey weights": surveyed,
    "missing cells": with_gaps,
}


def percent(events):
    return 100 * np.mean(list(events), axis=0)


def samples_of(kind, count, correlation, n=ROWS):
    rng = np.random.default_rng(n)
    return (kind(normal(n, rng, correlation), rng) for _ in range(count))


def scan_rejections(laws):
    rng = np.random.default_rng(0)
    for name, draw in laws.items():
        scans = (
            [cg.scan_three_way(draw(n, rng), rng=rng) for _ in range(count)]
            for n, count in SCANS.items()
        )
        yield name, *(percent(scan[0].pvalue <= 0.05 for scan in each) for each in scans)


def levels():
    def scan(kind):
        data = samples_of(kind, 1000, 0.5)
        return percent(cg.scan_three_way(x, **options)[0].pvalue <= 0.05 for x, options in data)

    def ratio(smaller, larger, count, kind):
        data = samples_of(kind, count, 0.0)
        fits = ((smaller.fit(x, **options), larger.fit(x, **options)) for x, options in data)
        tests = (cg.likelihood_ratio_test(*pair, draws=19, rng=k) for k, pair in enumerate(fits))
        return percent(test.pvalue <= 0.05 for test in tests)

    apart = cg.GModel(cg.Quadratic().on(0, 1) + cg.Quadratic(name="rest").on(2))
    signed = NORMAL.subject_to(lambda p: [cp.upper_tri(p["quadratic"]) <= 0])
    slopes = [cg.Regression(responses=0, location=z) for z in ([1], [1, 2])]
    tests = {
        "scan": scan,
        "ratio: no correlation": partial(ratio, apart, NORMAL, 600),
        "ratio: no three-way term": partial(ratio, NORMAL, SEI, 600),
        "ratio: a regression's slope": partial(ratio, *slopes, 600),
        "ratio: three signs": partial(ratio, signed, NORMAL, 400),
    }
    for name, test in tests.items():
        yield name, *map(test, KINDS.values())


def least_coverage(model, count, kind, **settings):
    """Of the weight whose interval covers least often."""
    x, options = next(samples_of(kind, 1, 0.4, 1_000_000))
    truth = model.fit(x, **options).to_dict()["estimate"]
    fits = (model.fit(x, **options) for x, options in samples_of(kind, count, 0.4))
    ends = (fit.uncertainty(**settings).ends(0.95) for fit in fits)
    return percent((low - TOL <= truth) & (truth <= high + TOL) for low, high in ends).min()


def coverages():
    shifted = cg.Quadratic() + cg.Linear()
    models = {
        "Sei's model": SEI,
        "logistic reference": cg.GModel(shifted, cg.Logistic()),
        "not standardised": cg.GModel(shifted, standardize=False),
        "regression": cg.Regression(responses=0),
    }
    for name, model in models.items():
        yield name, *(least_coverage(model, 600, kind) for kind in KINDS.values())


def bootstrap_coverages():
    """In one column, so that the refits are quick."""

    def first_column(kind):
        return lambda z, rng: kind(z[:, :1], rng)

    model = cg.GModel(cg.Quadratic() + cg.Linear(), standardize=False)
    cover = partial(least_coverage, model, 300, method="bootstrap", draws=59)
    yield "not standardised", *(cover(first_column(kind)) for kind in KINDS.values())


if __name__ == "__main__":
    parts = arguments(__doc__, ["level", "coverage", "bootstrap", "scan", "power"]).parts
    sizes, kinds = ("data", *(f"n = {n}" for n in SCANS)), (f"n = {ROWS}", *KINDS)
    if "level" in parts:
        show("A 5% test rejects a true hypothesis", kinds, levels())
    if "coverage" in parts:
        show("The worst weight's 95% interval covers, by the sandwich", kinds, coverages())
    if "bootstrap" in parts:
        show(
            "The worst weight's 95% interval covers, by the bootstrap", kinds, bootstrap_coverages()
        )
    if "scan" in parts:
        show("The scan's 5% test rejects, with no interaction", sizes, scan_rejections(PAIRWISE))
    if "power" in parts:
        show("The scan's 5% test rejects, with an interaction", sizes, scan_rejections(INTERACTING))
