"""The latent, group and fused lasso beside GGLasso, and the Laplacian beside MTP2.

GGLasso must be installed. It runs at a tolerance that leaves larger residuals than ours, which our
check measures for both. With --data, stockdata.csv and personality.csv are used too.
"""

from harness import arguments, best_time, geometric_mean, show  # isort: skip

import io
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd

import cvxgrad as cg

ALPHA = 0.05
GGLASSO = {"tol": 1e-10, "rtol": 1e-7, "max_iter": 5000}


def simulated(p, n=1200):
    """A chain, and three common factors."""
    rng = np.random.default_rng(0)
    chain = 0.5 ** np.abs(np.subtract.outer(range(p), range(p)))
    factors = rng.normal(size=(n, 3)) @ rng.uniform(-0.6, 0.6, (3, p))
    return rng.multivariate_normal(np.zeros(p), chain, n) + factors


def tables(folder):
    yield from ((f"simulated, {p}", simulated(p)) for p in (50, 200))
    if folder:
        yield "personality, 32", pd.read_csv(folder / "personality.csv").to_numpy(float)
        prices = pd.read_csv(folder / "stockdata.csv").select_dtypes("number").to_numpy()
        yield from ((f"stocks, {p}", np.diff(np.log(prices[:, :p]), axis=0)) for p in (100, 400))


def latent(rows):
    from gglasso.solver.single_admm_solver import ADMM_SGL

    S, beta = np.corrcoef(rows.T), max(rows.shape[1] / 100, 0.5)

    def theirs():
        found = ADMM_SGL(S, ALPHA, np.eye(len(S)), latent=True, mu1=beta, **GGLASSO)[0]
        return {"sparse": found["Theta"], "low_rank": found["L"]}

    return cg.LatentLasso(ALPHA, beta), cg.Covariance(S, len(rows)), theirs


def joint(penalty, rows):
    from gglasso.solver.admm_solver import ADMM_MGL

    S = np.array([np.corrcoef(part.T) for part in np.array_split(rows, 3)])
    start, kind = np.array([np.eye(rows.shape[1])] * 3), {"group": "GGL", "fused": "FGL"}[penalty]

    def theirs():
        return {"scaled_precision": ADMM_MGL(S, ALPHA, ALPHA, kind, start, **GGLASSO)[0]["Theta"]}

    groups = {g: cg.Covariance(each, len(rows) // 3) for g, each in enumerate(S)}
    return cg.JointLasso(ALPHA, ALPHA, penalty), groups, theirs


def residual(certificate):
    return max(row.residual for row in certificate.conditions)


def beside_gglasso(problem, folder):
    """The matched ratio has GGLasso's residual as our tolerance."""
    ratios = []
    for name, rows in [("", simulated(8)), *tables(folder)]:  # The first compiles.
        model, data, theirs = problem(rows)
        with redirect_stdout(io.StringIO()):
            seconds, params = best_time(theirs)
        if name:
            left = residual(model.certify(data, **params))
            ours = [best_time(partial(model.fit, data, tol=tol))[0] for tol in (1e-7, left)]
            ratios.append(seconds / np.array(ours))
            yield name, seconds, f"{left:.0e}", *ratios[-1]
    yield "geometric mean", "", "", *map(geometric_mean, np.transpose(ratios))


def laplacians(folder):
    cg.Laplacian().fit(simulated(50))
    for name, rows in tables(folder):
        sample = cg.Covariance.from_rows(rows[:, :200])
        seconds, fit = best_time(partial(cg.Laplacian().fit, sample))
        plain = best_time(partial(cg.MTP2().fit, sample))[0]
        yield name.replace("400", "200"), len(fit.edges), seconds, plain, seconds / plain


if __name__ == "__main__":
    problems = {
        "latent": latent,
        "group": partial(joint, "group"),
        "fused": partial(joint, "fused"),
    }
    options = arguments(__doc__, [*problems, "laplacian"])
    header = "data, columns", "GGLasso, s", "its residual", "ratio", "matched"
    for name in filter(options.parts.__contains__, problems):
        show(f"The {name} lasso", header, beside_gglasso(problems[name], options.data))
    if "laplacian" in options.parts:
        header = "data, columns", "edges", "seconds", "MTP2", "times as long"
        show("The Laplacian", header, laplacians(options.data))
