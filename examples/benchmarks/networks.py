"""A network study beside R's qgraph: its numbers, and the time of its correlations and path.

R needs the package qgraph. Set RSCRIPT if Rscript is not on the path. With --data, the study is
also run on personality.csv and ability.csv from that folder.
"""

from harness import arguments, best_time, show  # isort: skip

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cvxgrad as cg

QGRAPH = """
suppressMessages(library(qgraph))
rows <- read.csv("rows.csv")
n <- as.numeric(commandArgs(TRUE))
correlate <- function() cor_auto(rows, ordinalLevelMax = 11, verbose = FALSE)
select <- function() suppressWarnings(EBICglasso(R, n, verbose = FALSE))
best <- function(f, times) min(replicate(times, system.time(f())[["elapsed"]]))
R <- correlate()
graph <- select()
save <- function(x, name) write.table(x, name, row.names = FALSE, col.names = FALSE)
save(R, "correlations")
save(graph, "graph")
save(centrality(graph)$OutDegree, "strength")
save(c(best(correlate, 2), best(select, 10)), "seconds")
"""


def questionnaire(n=2400, traits=5, each=5):
    """Six-point items on related traits, a third of them reverse-keyed."""
    rng, p = np.random.default_rng(0), traits * each
    scores = (rng.normal(size=(n, traits)) + 0.5 * rng.normal(size=(n, 1))).repeat(each, axis=1)
    loadings = rng.uniform(0.5, 1.1, p) * rng.choice([1, 1, -1], p)
    latent = scores * loadings + rng.normal(size=(n, p)) + rng.uniform(-0.7, 0.7, p)
    return pd.DataFrame(np.digitize(latent, [-1.8, -0.9, 0, 0.9, 1.8]) + 1).add_prefix("q")


def correlate(rows):
    return cg.Covariance.from_rows(rows, method="polychoric", missing="pairwise")


def select(correlations):
    return cg.penalty_path(cg.GraphicalLasso(), correlations, alphas=100).best


def network(rows):
    return select(correlate(rows))


def in_r(rows, n):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(Path(folder, "rows.csv"), index=False)
        Path(folder, "study.R").write_text(QGRAPH)
        command = [os.environ.get("RSCRIPT", "Rscript"), "study.R", str(n)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        names = "correlations", "graph", "strength", "seconds"
        return [np.loadtxt(Path(folder, name)) for name in names]


def beside_r(tables):
    for name, rows in tables.items():
        network(rows)  # Loads the compiled code.
        first, correlations = best_time(partial(correlate, rows))
        second, fit = best_time(partial(select, correlations))
        R, graph, strength, theirs = in_r(rows, correlations.n)
        gaps = [
            np.abs(correlations.matrix - R).max(),
            np.abs(np.triu(fit.partial_correlations - graph, 1)).max(),
            np.abs(fit.centrality()["strength"] - strength).max(),
        ]
        edges = f"{len(fit.edges)}, {np.count_nonzero(np.triu(graph, 1))}"
        times = first, theirs[0], second, theirs[1], theirs.sum() / (first + second)
        yield name, "{:,} × {}".format(*rows.shape), *times, edges, *(f"{x:.0e}" for x in gaps)


def bootstraps(rows, draws=1000):
    for jobs in 1, 2:
        call = partial(cg.bootstrap, network, rows, draws=draws, rng=0, n_jobs=jobs, progress=False)
        yield draws, jobs, best_time(call)[0]


if __name__ == "__main__":
    options = arguments(__doc__, ["qgraph", "bootstrap"])
    tables = {"simulated": questionnaire()}
    if options.data:
        tables |= {k: pd.read_csv(options.data / f"{k}.csv") for k in ("personality", "ability")}
    if "qgraph" in options.parts:
        times = "correlations", "cor_auto", "path of 100", "EBICglasso", "times quicker"
        gaps = "edges: ours, R's", "gap in a correlation", "in an edge", "in a strength"
        show(
            "Seconds, and the largest differences",
            ("data", "size", *times, *gaps),
            beside_r(tables),
        )
    if "bootstrap" in options.parts:
        header = "draws", "n_jobs", "seconds"
        show("Bootstraps of correlations and path, 2,400 × 25", header, bootstraps(questionnaire()))
