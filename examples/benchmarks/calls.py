"""Every public call, as statements that `everything.py` runs in order at three sizes."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd

import cvxgrad as cg
from cvxgrad import sklearn

# `replace(fit)` is a copy that has cached nothing yet.
MODULES = {"cg": cg, "cp": cp, "da": da, "np": np, "pickle": pickle}
MODULES |= {"replace": replace, "sklearn": sklearn}


class Part(NamedTuple):
    """`sizes` are small, usual, and ten times that; `inputs(size)` names what `calls` use."""

    grows: str
    sizes: tuple[int, int, int]
    inputs: Callable[[int], dict]
    calls: str


def sample(n, p):
    """Rows with a few factors and a chain of dependence, and the forms that calls want them in."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n, p))
    for j in range(1, p):
        rows[:, j] += 0.4 * rows[:, j - 1]
    rows += 0.7 * rng.normal(size=(n, 4))[:, np.arange(p) % 4] + 0.5 * rng.normal(size=(n, 1))
    frame = pd.DataFrame(rows, columns=[f"v{j}" for j in range(p)])
    return MODULES | {
        "n": n,
        "p": p,
        "rows": rows,
        "frame": frame,
        "items": rows > 0,
        "grades": np.digitize(rows, [-1, 0, 1]),
        "skewed": np.sinh(rows / 2 + 0.5),
        "holes": np.where(rng.random((n, p)) < 0.02, np.nan, rows),
        "chain": list(pairwise(range(p))),
        "lazy": da.from_array(rows, chunks=(-(-n // 4), p)),
    }


def files(n, p):
    inputs = sample(n, p)
    frame = inputs["frame"].round(4)
    frame.to_csv("rows.csv", index=False)
    frame.to_csv("commas.csv", index=False, sep=";", decimal=",")
    frame.mask(np.isnan(inputs["holes"])).to_csv("holes.csv", index=False)
    frame.map(lambda x: "yes" if x > 0 else "no").to_csv("words.csv", index=False)
    frame.to_parquet("rows.parquet")
    frame[: max(n // 100, 20)].to_excel("hundredth.xlsx", index=False)
    return inputs


READING = """
cg.read_table("rows.csv")
cg.read_table("commas.csv")
cg.read_table("holes.csv")
cg.read_table("words.csv")
cg.read_table("rows.parquet")
cg.read_table("hundredth.xlsx")
cg.Covariance.from_rows(cg.stream_table("rows.csv"))
"""

ROWS = """
table = cg.Table(rows); table.mean, table.scale, table.select([0, 1]), table.to_frame()
table.take(slice(None, None, 2)), table.thinned(100), table.renamed(list(frame))
S = cg.Covariance.from_rows(frame)
cg.Covariance.from_chunks(np.split(rows, 10)).merge(cg.Covariance.from_rows(rows))
cg.Covariance.from_rows(rows, method="spearman")
cg.Covariance.from_rows(rows, method="kendall")
cg.Covariance.from_rows(grades, method="polychoric")
cg.Likelihood(lambda x: -cp.huber(x[:, 0] - x[:, 1:] @ cp.Variable(p - 1))).fit(rows)
cg.stability(cg.MTP2(), rows, draws=20, rng=0)
cg.compare_groups(cg.MTP2(), {"a": rows[::2], "b": rows[1::2]}, draws=19, rng=0)
counts = cg.Counts.from_rows(items)
cg.Counts.from_rows(grades)
cg.Counts.from_chunks(np.split(items, 10)).merge(counts)
cg.Counts.from_long(counts.to_frame())
counts.marginal([0, 1]), counts.conditional({0: True}), counts.reorder({0: [1, 0]})
fit = cg.MTP2().fit(rows)
cg.MTP2().fit(holes, missing="em")
cg.MTP2().fit(lazy)
fit.logpdf(rows)
fit.logpdf(lazy).compute()
fit.sample(n, rng=0)
cg.bootstrap(cg.MTP2(), rows, draws=10, rng=0)
ising = cg.Ising().fit(items)
cg.Ising(method="pseudo").fit(items)
ising.logpdf(items)
ising.logpdf(lazy > 0).compute()
ising.sample(n, rng=0)
sklearn.MTP2Covariance().fit(rows).score_samples(rows)
"""

GAUSSIAN = """
S = cg.Covariance.from_rows(rows)
cg.Covariance(S.matrix, n=n).correlation()
fit = cg.MTP2().fit(S)
lasso = cg.GraphicalLasso(0.2).fit(S)
cg.GraphicalModel(chain).fit(S)
cg.BoundedGaussian(-0.2, 0.3).fit(S)
cg.LatentLasso(0.1, 1.0).fit(S)
cg.JointLasso(0.1, 0.05).fit({"a": rows[::2], "b": rows[1::2]})
cg.Laplacian().fit(rows[:, :100])
lasso.centrality().to_frame(), lasso.communities(rng=0)
cg.ChowLiu().fit(S)
cg.SignedMTP2("chow-liu").fit(S)
cg.MTP2().certify(S, precision=fit.precision).summary()
cg.MTP2().explain()
cg.datasets.math_grades(), cg.datasets.carcass()
cg.datasets.eph_gestosis(), cg.datasets.decathlon_potential()
verdict = cg.check_mtp2(S); verdict.summary(), verdict.to_frame()
cg.check_mtp2(S, signed=True)
replace(fit).summary()
replace(fit).to_frame()
replace(fit).to_dict()
replace(fit).graph
replace(fit).covariance
replace(fit).partial_correlations
replace(fit).logpdf(rows)
replace(fit).sample(n, rng=0)
replace(fit).conditional({0: 1.0})
replace(fit).marginal([0, 1])
replace(fit).independent(0, 2, given=1)
cg.Gaussian(fit.names, fit.mean, fit.precision)
fit.save("fit.json")
cg.load("fit.json")
pickle.loads(pickle.dumps(fit))
ranking = cg.compare([fit, lasso], test=rows); ranking.summary(), ranking.best()
sklearn.GraphicalLasso(0.4).fit(rows).get_precision()
"""

SELECTION = """
S = cg.Covariance.from_rows(rows)
cg.SignedMTP2().fit(S)
path = cg.penalty_path(cg.GraphicalLasso(), S); path.summary()
cg.penalty_path(cg.MTP2(), rows, alphas=10, criterion="cv", rng=0)
found = cg.bootstrap(cg.MTP2(), rows, draws=20, rng=0)
found.summary(), found.intervals(), found.stable_edges(), found.to_frame()
test = cg.mtp2_test(S, draws=19, rng=0); test.summary()
cg.MTP2().fit(holes, missing="em")
cg.Covariance.from_rows(rows, method="kendall")
cg.Ising(method="pseudo").fit(items)
cg.Ising(graph=chain, method="pseudo").fit(items).sample(100, rng=0)
"""

SEARCHES = """
cg.stepwise(rows)
cg.Stepwise("ebic", "forward").fit(rows)
cg.SignedIsing(method="pseudo", budget=20).fit(items)
"""

PROGRAMS = """
problem = cg.MTP2().primal(rows); problem.solve("SCS")
cg.MTP2().from_solution(problem, rows)
cg.MTP2().dual(rows).solve("SCS")
cg.MTP2().fit(rows, solver="SCS")
cg.MTP2().subject_to(lambda q: [q["precision"][0, 1] == 0]).fit(rows)
cg.MTP2().penalized(lambda q: 0.1 * cp.abs(q["precision"][0, 1])).fit(rows)
"""

TABLES = """
counts = cg.Counts.from_rows(items)
fit = cg.Ising().fit(counts)
cg.Ising(ferromagnetic=False).fit(counts)
cg.SignedIsing().fit(counts)
cg.Ising().certify(counts, **fit.params)
cg.Ising().fit(np.where(np.isnan(holes), np.nan, items), missing="em")
cg.check_mtp2(counts)
cg.check_mtp2(counts, signed=True)
cg.check_mtp2(fit)
replace(fit).summary(), fit.to_counts(), fit.save("fit.json"), cg.load("fit.json")
tree = cg.PairwiseModel(dict.fromkeys(chain, [[2, 1], [1, 2]])); tree.sample(n, rng=0)
cg.check_mtp2(tree), tree.logpdf(items.astype(int)), tree.to_counts()
"""

LATTICES = """
fit = cg.DiscreteMTP2().fit(items)
replace(fit).summary(), fit.to_frame(), fit.logpdf(items), fit.sample(n, rng=0)
cg.DiscreteMTP2().certify(items, probabilities=fit.probabilities)
cg.mtp2_test(items, draws=9, rng=0)
cg.check_mtp2(lambda x: np.exp(x[:, 0] * x[:, 1]), grid=[np.linspace(0, 1, 2**p)] * 2)
cg.plots.table(fit)
"""

G_MODELS = """
normal = cg.GModel(cg.Quadratic()).fit(skewed)
model = cg.GModel(cg.Quadratic() + cg.ThreeWay().on(0, 1, 2)); fit = model.fit(skewed)
model.fit(lazy)
model.certify(skewed, **fit.params)
cg.GModel(cg.Spline() + cg.Linear(), cg.Logistic()).fit(skewed)
cg.GModel(cg.Quadratic() + cg.Radial(), cg.HyperbolicSecant()).fit(skewed)
cg.GModel(cg.Quadratic() + cg.LogSumExp(), cg.Hyperbolic()).fit(skewed)
cg.GModel(cg.Quadratic() + cg.Ridge(np.eye(p)), cg.Normal()).fit(skewed)
cg.GModel(cg.Quadratic(), cg.StudentT()).distribution(quadratic=np.eye(p)).sample(n, rng=0)
cg.GModel(cg.Curtain(0.3).at(1)).conic().fit(skewed[:, :2])
model.penalized(cg.LassoPenalty(0.01, "three_way")).fit(skewed)
model.penalized(cg.GroupPenalty(0.01, "three_way")).fit(skewed)
model.penalized(cg.RidgePenalty(0.01, "three_way")).fit(skewed)
model.subject_to(lambda q: [q["quadratic"][0, 1] == 0]).fit(skewed)
layers = cg.Chain(cg.Spline() + cg.Linear(), cg.Quadratic()).fit(skewed)
layers.sample(n, rng=0)
fit.logpdf(skewed)
images = fit.transform(skewed)
fit.inverse_transform(images)
fit.sample(n, rng=0)
law = model.distribution(**fit.params); law.potential(skewed), law.jacobian(skewed)
fit.residuals(skewed), fit.outlier_scores(skewed), fit.ranks(skewed), fit.contour()
replace(fit).summary(), fit.to_frame()
replace(fit).uncertainty(), fit.intervals()
cg.likelihood_ratio_test(normal, fit)
fit.save("fit.json"), cg.load("fit.json")
line = cg.Regression(responses=["v1", "v2"], shape="v0").fit(frame)
line.predict(frame), line.covers(frame, 0.9), line.logpdf(frame)
cg.DAG({"v1": ["v0"], "v2": ["v0", "v1"]}).fit(frame[["v0", "v1", "v2"]]).sample(n, rng=0)
"""

ASSIGNMENTS = """
fit = cg.GModel(cg.Quadratic() + cg.ThreeWay()).fit(skewed)
fit.qq(skewed)
cg.quantile_quantile(skewed)
cg.check_term(cg.ThreeWay())
"""

SCANS = """
scan = cg.scan_three_way(skewed)
cg.scan_three_way(skewed, margins="raw")
scan.summary(), scan.to_frame(), scan.significant(0.05), scan[0].fit
cg.plots.scan(scan)
cg.plots.triplet(scan[0])
"""

DENSITIES = """
fit = cg.AutoDensity(rng=0).fit(skewed)
fit.logpdf(skewed)
fit.sample(n, rng=0)
fit.inverse_transform(fit.transform(skewed))
fit.summary(), fit.save("fit.json"), cg.load("fit.json")
sklearn.GradientDensity(cg.GModel(cg.Spline() + cg.Linear())).fit(skewed).score(skewed)
"""

GRAPH_PLOTS = """
fit, lasso = cg.MTP2().fit(rows), cg.GraphicalLasso(0.3).fit(rows)
path = cg.penalty_path(cg.MTP2(), rows, alphas=5)
found = cg.bootstrap(cg.MTP2(), rows, draws=5, rng=0)
cg.plots.layout(fit)
fit.plot()
cg.plots.graph(found)
cg.plots.side_by_side([fit, lasso])
cg.plots.certificate(fit)
cg.plots.residuals(fit)
cg.plots.gap(fit)
cg.plots.path(path)
cg.plots.criteria(cg.compare([fit, lasso]))
cg.plots.violations(cg.check_mtp2(rows))
cg.plots.null_distribution(cg.mtp2_test(rows, draws=9, rng=0))
"""

DENSITY_PLOTS = """
fit = cg.GModel(cg.Quadratic() + cg.ThreeWay()).fit(skewed)
cg.plots.density(fit, skewed, columns=[0, 1])
cg.plots.pairs(fit, skewed)
cg.plots.warp(fit, skewed, columns=[0, 1])
cg.plots.qq(fit, skewed)
cg.plots.intervals(fit.uncertainty())
cg.plots.draw(fit.certificate)
"""

PARTS = {
    "reading": Part("rows of 10", (100, 10_000, 100_000), lambda n: files(n, 10), READING),
    "rows": Part("rows of 10", (100, 20_000, 200_000), lambda n: sample(n, 10), ROWS),
    "gaussian": Part("columns", (5, 100, 1000), lambda p: sample(1200, p), GAUSSIAN),
    "selection": Part("columns", (5, 10, 100), lambda p: sample(1000, p), SELECTION),
    "searches": Part(
        "columns; 10 times the pairs", (4, 10, 31), lambda p: sample(1000, p), SEARCHES
    ),
    "programs": Part(
        "columns; 10 times the pairs", (3, 10, 31), lambda p: sample(500, p), PROGRAMS
    ),
    "ising": Part("items; 16 times the cells", (4, 10, 14), lambda p: sample(2000, p), TABLES),
    "tables": Part("items; 8 times the cells", (3, 5, 8), lambda p: sample(2000, p), LATTICES),
    "g-rows": Part("rows of 3", (100, 5000, 50_000), lambda n: sample(n, 3), G_MODELS),
    "g-columns": Part(
        "columns; 8 times the weights", (3, 4, 8), lambda p: sample(1000, p), G_MODELS
    ),
    "quantiles": Part("rows of 3", (50, 500, 5000), lambda n: sample(n, 3), ASSIGNMENTS),
    "scans": Part("columns; 11 times the triplets", (4, 12, 26), lambda p: sample(500, p), SCANS),
    "densities": Part("rows of 3", (100, 1000, 10_000), lambda n: sample(n, 3), DENSITIES),
    "graph-plots": Part("columns", (5, 15, 150), lambda p: sample(500, p), GRAPH_PLOTS),
    "density-plots": Part("rows of 3", (100, 2000, 20_000), lambda n: sample(n, 3), DENSITY_PLOTS),
}
