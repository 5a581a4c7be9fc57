"""The level of the tests, and the coverage of the intervals, of Gaussian and discrete models.

Each figure is a percentage of the samples drawn. At 5% or 95%, its standard error is 0.7 for 1,000
samples and 1.1 for 400. Most tests that resample are measured at warp speed (Giacomini,
Politis and White, 2013): each sample gets two resamples, whose statistics are pooled over samples.
"""

from harness import arguments, show  # isort: skip

from functools import partial

import numpy as np

import cvxgrad as cg

QUIET = {"progress": False}
LIKERT = np.array([-1.2, -0.4, 0.4, 1.2])


def chain(p, rho=0.5):
    """An MTP2 correlation matrix on the boundary: all but p − 1 partial correlations are zero."""
    return rho ** np.abs(np.subtract.outer(range(p), range(p)))


def normal(n, p, rng, R=None):
    return rng.standard_normal((n, p)) @ np.linalg.cholesky(chain(p) if R is None else R).T


def student(n, p, rng):
    return normal(n, p, rng) / np.sqrt(rng.chisquare(5, (n, 1)) / 5)


def lognormal(n, p, rng, spread=0.5):
    """Skewed columns, whose own correlations are the chain's."""
    return np.exp(spread * normal(n, p, rng, np.log1p(chain(p) * np.expm1(spread**2)) / spread**2))


def counts(n, p, rng):
    """Poisson counts with many ties. Each keeps half of the one before, so they are a chain."""
    columns = [rng.poisson(1.5, n)]
    while len(columns) < p:
        columns.append(rng.binomial(columns[-1], 0.5) + rng.poisson(0.75, n))
    return np.transpose(columns) + 0.5


def likert(n, p, rng):
    return np.digitize(normal(n, p, rng), LIKERT) + 1.0


def spins(n, p, rng, high=0.5):
    """An Ising chain, with couplings of 0.4 and this share of high answers if it is a half."""
    columns = [rng.random(n) < high]
    while len(columns) < p:
        columns.append(rng.random(n) < np.where(columns[-1], *ising_steps(high)))
    return np.transpose(columns) * 1.0


def ising_steps(high):
    """The chances of a high answer after a high and a low one, at a log odds ratio of 1.6."""
    odds = np.exp(1.6)
    both = np.roots([odds - 1, -1 - 2 * high * (odds - 1), odds * high**2]).min()
    return both / high, (high - both) / (1 - high)


def plain(draw):
    return lambda n, p, rng: (draw(n, p, rng), {})


def surveyed(draw):
    """Uneven weights, which are also larger where the first column is."""

    def weighted(n, p, rng):
        rows = draw(4 * n, p, rng)
        chances = np.where(rows[:, 0] > np.median(rows[:, 0]) - 1e-9, 0.5, 1.0)
        chances *= rng.uniform(0.2, 1, 4 * n)
        kept = np.flatnonzero(rng.random(4 * n) < chances)[:n]
        return rows[kept], {"weights": 1000 / chances[kept]}

    return weighted


def gappy(draw, missing, share=0.1):
    def with_gaps(n, p, rng):
        return np.where(rng.random((n, p)) < share, np.nan, draw(n, p, rng)), {"missing": missing}

    return with_gaps


LAWS = {
    "normal": plain(normal),
    "t₅": plain(student),
    "lognormal": plain(lognormal),
    "counts": plain(counts),
    "normal, survey weights": surveyed(normal),
    "t₅, 3% missing, dropped": gappy(student, "drop", 0.03),
}
ITEMS = {
    "binary": plain(spins),
    "binary, 20% high": plain(partial(spins, high=0.2)),
    "binary, survey weights": surveyed(spins),
}


def correlated(method):
    def fit(model, rows, missing="raise", weights=None):
        return model.fit(cg.Covariance.from_rows(rows, method, missing=missing, weights=weights))

    return fit


def fitted(model, rows, **options):
    return model.fit(rows, **options)


def rejected(pairs):
    """At warp speed, from each sample's statistic and its simulated ones."""
    statistics, simulated = zip(*pairs, strict=True)
    return 100 * np.mean(np.array(statistics) > np.quantile(np.hstack(simulated), 0.95) + 1e-6)


def mtp2_tests(law, p, draws, samples=1000, **more):
    rng = np.random.default_rng(0)
    data = (law(300, p, rng) for _ in range(samples))
    return (cg.mtp2_test(x, draws=draws, rng=rng, **QUIET, **own, **more) for x, own in data)


def mtp2_level(law, p):
    """Not at warp speed, which hides a bias when the tails move a statistic and its draws."""
    return 100 * np.mean([test.pvalue <= 0.05 for test in mtp2_tests(law, p, 19)])


def mtp2_levels():
    def pooled(law, p, **more):
        return rejected((test.statistic, test.simulated) for test in mtp2_tests(law, p, 2, **more))

    for name, law in LAWS.items():
        yield name, mtp2_level(law, 6), mtp2_level(law, 25)
    yield "t₅, signed", pooled(LAWS["t₅"], 6, signed=True), ""
    polychoric = pooled(gappy(likert, "pairwise"), 6, method="polychoric")
    yield "Likert, polychoric, 10% missing", polychoric, ""
    for name, law in ITEMS.items():
        yield name, pooled(law, 4), ""


def true_edges(p, ising):
    if ising:
        return 0.4 * (np.eye(p, k=1) + np.eye(p, k=-1))
    return cg.GraphicalLasso(0.0).fit(cg.Covariance(chain(p))).partial_correlations


def edge_figures(model, law, p, samples, fit=fitted, **options):
    """Coverage of true and absent edges; rejections of an absent edge, and of any after Holm."""
    rng, found = np.random.default_rng(0), []
    truth = true_edges(p, isinstance(model, cg.Ising))
    for _ in range(samples):
        rows, own = law(300, p, rng)
        try:
            result = fit(model, rows, **own).uncertainty(
                rows, weights=own.get("weights"), rng=rng, **QUIET, **options
            )
        except cg.InputError:  # The unrestricted model has no maximum, so nothing is claimed.
            continue
        true, (lower, upper) = truth[tuple(result.pairs)], result.ends(0.95)
        found.append([(lower <= true) & (true <= upper), result.pvalues, result.adjusted_pvalues])
    covered, pvalues, adjusted = np.transpose(found, (1, 0, 2))
    absent = np.abs(true) < 1e-9
    figures = [covered[:, ~absent].mean()]
    if absent.any():
        figures += [
            (pvalues[:, absent] <= 0.05).mean(),
            (adjusted[:, absent] <= 0.05).any(1).mean(),
        ]
    return p, len(found), *(100 * np.array(figures)), *[""] * (3 - len(figures))


def sandwich_edges():
    path = [(j, j + 1) for j in range(5)]
    for name, law in LAWS.items():
        for p in 6, 25:
            yield f"MTP2: {name}", *edge_figures(cg.MTP2(), law, p, 400)
    yield "known graph: t₅", *edge_figures(cg.GraphicalModel(path), LAWS["t₅"], 6, 400)
    for name, law in ITEMS.items():
        yield f"Ising: {name}", *edge_figures(cg.Ising(), law, 6, 400)
        yield f"Ising, pseudo: {name}", *edge_figures(cg.Ising(method="pseudo"), law, 12, 400)


def resampled_edges():
    lasso, few = cg.GraphicalLasso(0.1), {"draws": 20}
    for method in "polychoric", "kendall":
        law = gappy(likert, "pairwise")
        yield (
            f"Likert, {method}, 10% missing",
            *edge_figures(lasso, law, 6, 200, correlated(method), **few),
        )
    yield "t₅, 10% missing, EM", *edge_figures(lasso, gappy(student, "em"), 5, 150, **few)
    yield "Ising, 10% missing, EM", *edge_figures(cg.Ising(), gappy(spins, "em"), 5, 150, **few)


def bootstrap_coverages(samples=200, draws=59):
    """Not at warp speed: under heavy tails, the width of an interval goes with its error."""
    free = cg.GraphicalLasso(0.0)
    cases = [(name, free, law) for name, law in LAWS.items()]
    cases += [(name, cg.Ising(ferromagnetic=False), law) for name, law in ITEMS.items()]
    for name, model, law in cases:
        rng, ising, covered = np.random.default_rng(0), name in ITEMS, []
        truths = {"coupling" if ising else "partial_correlations": true_edges(5, ising)}
        truths |= {} if ising else {"scaled_precision": np.linalg.inv(chain(5))}
        for _ in range(samples):
            rows, own = law(300, 5, rng)
            ends = cg.bootstrap(model, rows, draws=draws, rng=rng, **QUIET, **own).intervals()
            covered.append([(ends[k][0] <= x) & (x <= ends[k][1]) for k, x in truths.items()])
        shares = 100 * np.mean(covered, axis=0)
        edges = [np.diagonal(shares[0], k).mean() for k in (1, 2)]
        yield name, *edges, "" if ising else shares[1].diagonal().mean()


def unlike_groups(draw, other, sizes=(300, 900), p=8):
    """The same network, in groups whose sizes and margins differ."""
    return lambda rng: {"a": draw(sizes[0], p, rng), "b": other(sizes[1], p, rng)}


def moved(draw):
    return lambda n, p, rng: draw(n, p, rng) * np.linspace(0.5, 3, p) + np.linspace(2, 0, p)


def skewed_likert(n, p, rng):
    return np.digitize(normal(n, p, rng), 0.7 * LIKERT + 0.8) + 1.0


def twice(rng):
    before = student(300, 8, rng)
    return {"a": before, "b": 1 + 2 * (0.6 * before + 0.8 * student(300, 8, rng))}


def group_levels(samples=600):
    lasso, polychoric = cg.GraphicalLasso(0.1), partial(correlated("polychoric"), cg.MTP2())
    likerts = unlike_groups(likert, skewed_likert)
    sparse = unlike_groups(lambda *size: gappy(likert, "", 0.3)(*size)[0], skewed_likert)
    cases = [
        ("MTP2: normal", cg.MTP2(), unlike_groups(normal, moved(normal)), {}),
        ("lasso: normal", lasso, unlike_groups(normal, moved(normal)), {}),
        ("MTP2: t₅", cg.MTP2(), unlike_groups(student, moved(student)), {}),
        ("lasso: lognormal", lasso, unlike_groups(lognormal, moved(lognormal)), {}),
        (
            "EBIC path: normal",
            partial(cg.penalty_path, lasso, alphas=10),
            unlike_groups(normal, moved(normal)),
            {},
        ),
        ("lasso: t₅, paired", lasso, twice, {"paired": True}),
        ("MTP2, polychoric: Likert", polychoric, likerts, {}),
        ("the same, 30% missing in one group", polychoric, sparse, {"missing": "pairwise"}),
        ("lasso, Pearson: Likert", lasso, likerts, {}),
        (
            "Ising: 50% and 20% high",
            cg.Ising(),
            unlike_groups(spins, partial(spins, high=0.2), p=6),
            {},
        ),
    ]
    for name, model, draw, options in cases:
        rng, structure, strength = np.random.default_rng(0), [], []
        for _ in range(samples):
            found = cg.compare_groups(model, draw(rng), draws=2, rng=rng, **QUIET, **options)
            structure.append((found.statistic, found.simulated.max(axis=1)))
            strength.append((np.ptp([*found.total_strengths.values()]), found.simulated_strengths))
        yield name, rejected(structure), rejected(strength)


if __name__ == "__main__":
    parts = arguments(__doc__, ["mtp2", "sandwich", "resampled", "bootstrap", "groups"]).parts
    edges = (
        "data",
        "columns",
        "samples",
        "true edge covered",
        "absent edge rejected",
        "any, by Holm",
    )
    if "mtp2" in parts:
        header = "data, 300 rows", "6 columns, or 4 items", "25 columns"
        show("The 5% mtp2_test rejects a true chain", header, mtp2_levels())
    if "sandwich" in parts:
        show("fit.uncertainty(rows) on 300 rows, by the sandwich", edges, sandwich_edges())
    if "resampled" in parts:
        show("fit.uncertainty(rows) on 300 rows, by the bootstrap", edges, resampled_edges())
    if "bootstrap" in parts:
        header = "data, 300 rows", "true edge", "absent edge", "diagonal of K"
        show(
            "The bootstrap's 95% intervals of an unpenalised fit cover",
            header,
            bootstrap_coverages(),
        )
    if "groups" in parts:
        header = "model and data, 300 and 900 rows", "structure", "total strength"
        show("The 5% tests of compare_groups reject equal networks", header, group_levels())
