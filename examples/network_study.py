"""A whole network study of a questionnaire: graph, centralities, their stability, and two groups.

Usage: python examples/network_study.py [FILE] [--by COLUMN] [--draws 1000]

Without --by, the first half of the rows is compared with the second, which should show nothing.
"""

import argparse

import numpy as np

import cvxgrad as cg


def simulated(rng):
    """800 answers to 9 five-point items on three related traits, with a few left blank."""
    traits = (rng.normal(size=(800, 3)) + 0.6 * rng.normal(size=(800, 1))).repeat(3, axis=1)
    latent = traits * np.tile([0.7, 1.0, 1.5], 3) + rng.normal(size=(800, 9))
    answers = np.digitize(latent, [-2, -0.7, 0.7, 2]) + 1.0
    answers[rng.random(answers.shape) < 0.02] = np.nan
    return cg.Table(answers, [f"{trait}{k}" for trait in "ABC" for k in (1, 2, 3)])


def network(rows):
    """qgraph's EBICglasso(cor_auto(rows))."""
    correlations = cg.Covariance.from_rows(rows, method="polychoric", missing="pairwise")
    return cg.penalty_path(cg.GraphicalLasso(), correlations, alphas=100).best


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "file", nargs="?", help="answers, a column for each item; by default, simulated"
)
parser.add_argument("--by", help="the column that holds each person's group")
parser.add_argument("--draws", type=int, default=20, help="resamples; use 1000 for a paper")
parser.add_argument("--jobs", type=int, help="processes")
options = parser.parse_args()
everything = cg.read_table(options.file) if options.file else simulated(np.random.default_rng(0))
items = everything.without([options.by])
resampling = {"draws": options.draws, "rng": 0, "n_jobs": options.jobs}

fit = network(items)
communities = fit.communities(rng=0)
print(fit, fit.centrality(communities), fit.uncertainty(items, **resampling), sep="\n\n")

refits = cg.bootstrap(network, items, **resampling)
stable = cg.stability(network, items, **resampling)
print("", refits, refits.differences("strength"), stable, sep="\n\n")

halves = np.where(np.arange(len(items)) < len(items) / 2, "first half", "second half")
groups = cg.compare_groups(network, everything, by=options.by or halves, **resampling)
print("", groups, sep="\n\n")
