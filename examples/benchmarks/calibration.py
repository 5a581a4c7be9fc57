"""Simulations of the level and power of the tests, and of the coverage of the intervals.

Each figure is a percentage of the samples drawn. At 5% or 95%, its standard error is 2.2 for 100
samples, 1.5 for 200 and 1.1 for 400.
"""

from harness import arguments, show  # isort: skip

from functools import partial

import numpy as np
from scipy.stats import chi2

import cvxgrad as cg

NORMAL = cg.GModel(cg.Quadratic())
SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())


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
TOL = 1e-7  # A weight that a constraint holds has an interval of no width.
SAMPLES = {40: 200, 150: 400, 500: 400, 5000: 100}


def percent(events):
    return 100 * np.mean(list(events), axis=0)


def rejections(laws):
    rng = np.random.default_rng(0)
    for name, draw in laws.items():
        ours, sei = [], {}
        for n, samples in SAMPLES.items():
            rows = [cg.scan_three_way(draw(n, rng), rng=rng)[0] for _ in range(samples)]
            ours.append(percent(row.pvalue <= 0.05 for row in rows))
            sei[n] = percent(2 - row.delta_aic > chi2.isf(0.05, 1) for row in rows)
        yield name, *ours, sei[500]


def coverage(model, draw, n, samples, **options):
    """The least, mean and greatest coverage of the weights. The truth is a fit to 400,000 rows."""
    rng = np.random.default_rng(0)
    truth = model.fit(draw(400_000, rng)).to_frame()["estimate"]
    tables = (model.fit(draw(n, rng)).uncertainty(**options).to_frame() for _ in range(samples))
    covered = percent(truth.between(t["lower_95"] - TOL, t["upper_95"] + TOL) for t in tables)
    return n, samples, covered.min(), covered.mean(), covered.max()


def coverages():
    tilted = SEI.distribution(quadratic=np.eye(3) - 0.15 * (1 - np.eye(3)), three_way=0.15).sample
    logistic = cg.GModel(cg.Quadratic() + cg.Linear(), cg.Logistic())
    for n in 100, 1000:
        yield "Sei's model", *coverage(SEI, tilted, n, 400)
    yield "Sei's model, on Clayton data", *coverage(SEI, clayton_chain, 1000, 400)
    yield "logistic reference, on normal data", *coverage(logistic, normal, 500, 400)


def bootstrap_coverages():
    held = SEI.subject_to(lambda p: [p["three_way"] <= 0.1])
    yield (
        "θ ≤ 0.1 binds",
        *coverage(held, lambda n, rng: three_way(0.25)(n, rng), 300, 40, draws=39),
    )


def nested_levels():
    rng = np.random.default_rng(0)
    radial = cg.GModel(cg.Quadratic() + cg.Radial(scales=1.0))
    for name, larger, samples in ("ThreeWay", SEI, 1000), ("Radial", radial, 100):
        data = (normal(200, rng) for _ in range(samples))
        tests = [
            cg.likelihood_ratio_test(NORMAL.fit(x), larger.fit(x), draws=19, rng=rng) for x in data
        ]
        yield name, tests[0].method, samples, percent(test.pvalue <= 0.05 for test in tests)


if __name__ == "__main__":
    parts = arguments(__doc__, ["level", "power", "coverage", "bootstrap", "nested"]).parts
    tests = "data", *(f"n = {n}" for n in SAMPLES), "Sei's ratio on normal scores, n = 500"
    covers = "model", "rows", "samples", "least", "mean", "greatest"
    if "level" in parts:
        show("The scan's 5% test rejects, with no interaction", tests, rejections(PAIRWISE))
    if "power" in parts:
        show("The scan's 5% test rejects, with an interaction", tests, rejections(INTERACTING))
    if "coverage" in parts:
        show("95% intervals cover, by the sandwich", covers, coverages())
    if "bootstrap" in parts:
        show("95% intervals cover, by the bootstrap", covers, bootstrap_coverages())
    if "nested" in parts:
        header = "added to Quadratic", "method", "samples", "rejected"
        show("The 5% likelihood-ratio test rejects a true normal model", header, nested_levels())
