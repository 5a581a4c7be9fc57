"""Gaussian models with a user's own statements, beside the same program in CVXPY with SCS."""

from harness import arguments, best_time, peak_memory, show  # isort: skip

import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import cvxgrad as cg

# SCS's answers at this accuracy still have larger residuals than ours. It is stopped after a time.
SCS = {"eps": 1e-6, "time_limit_secs": 20}


def sample(p):
    """A chain with one common factor."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, p)) + 0.5 * rng.normal(size=(1000, 1))
    for j in range(1, p):
        x[:, j] += 0.4 * x[:, j - 1]
    return cg.Covariance.from_rows(x)


def on_precision(statement):
    return lambda p: statement(p["scaled_precision"], len(p.names) // 2)


MODELS = {
    "three linear constraints": cg.MTP2().subject_to(
        on_precision(lambda K, h: [K[0, 1] == K[1, 2], K[0, h] <= -0.1, K[2, 3] == 0])
    ),
    "a bound on eigenvalues": cg.MTP2().subject_to(
        on_precision(lambda K, h: [cp.lambda_max(K) <= 2])
    ),
    "Toeplitz": cg.GraphicalLasso(0.05).subject_to(
        on_precision(lambda K, h: [K[1:, 1:] == K[:-1, :-1]])
    ),
    "a group penalty": cg.GraphicalLasso(0.05).penalized(
        on_precision(lambda K, h: 0.3 * cp.sum(cp.norm(K[:h, h:], 2, axis=0)))
    ),
    "a nuclear norm": cg.MTP2().penalized(on_precision(lambda K, h: 0.3 * cp.normNuc(K[:h, h:]))),
}


def beside_scs(sizes):
    for name, model in MODELS.items():
        model.fit(sample(50))
        ratios = []
        for data in map(sample, sizes):
            ours, problem = best_time(partial(model.fit, data), 0.5)[0], model.primal(data)
            with warnings.catch_warnings(action="ignore"):
                theirs = best_time(partial(problem.solve, "SCS", **SCS), most=1)[0]
            ratios.append(f"{'over ' * (problem.status != 'optimal')}{theirs / ours:.3g}")
        yield name, *ratios


def large(p=500):
    data = sample(p)
    cg.MTP2().fit(data)
    plain = best_time(partial(cg.MTP2().fit, data))[0]
    for name, model in MODELS.items():
        seconds = best_time(partial(model.fit, data), most=1)[0]
        yield name, seconds, seconds / plain, peak_memory(partial(model.fit, data)) / (8 * p * p)


if __name__ == "__main__":
    options = arguments(__doc__, ["scs", "large"])
    if "scs" in options.parts:
        sizes = (50, 100, 200)
        show("Times quicker than SCS", ("statement", *map(str, sizes)), beside_scs(sizes))
    if "large" in options.parts:
        show("500 columns", ("statement", "seconds", "plain fits", "peak, in matrices"), large())
