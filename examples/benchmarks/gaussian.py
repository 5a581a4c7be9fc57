"""Gaussian fits beside R's glassoFast, scikit-learn, CVXPY, and the inverse of a matrix.

Every tool is given the same correlation matrix. Our time includes the certificate, and checking
that matrix, which the peers do not do. Our tolerance is the default, or the peer's residual
wherever that is the smaller. "Matched" is the ratio with the peer's residual as our tolerance.
The parts mtp2, lasso and survey need Rscript with the package glassoFast.
"""

import subprocess
import tempfile
import warnings
from bisect import bisect
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

from harness import arguments, best_time, geometric_mean, peak_memory, show

# isort: split
import numpy as np

import cvxgrad as cg

ROWS = 250

# A peer that takes less than this many seconds is timed in turn with us, this many times.
QUICK, ROUNDS = 0.02, 3

# Arguments: the folder, and alpha. Alpha 0 stands for MTP2, which is a lasso on (R + 1) / 2.
GLASSOFAST = """
library(glassoFast)
given <- commandArgs(TRUE)
setwd(given[1])
alpha <- as.numeric(given[2])
R <- readBin("R", "double", file.size("R") / 8)
R <- matrix(R, sqrt(length(R)))
S <- if (alpha == 0) (R + 1) / 2 else R
rho <- if (alpha == 0) (1 - R) / 2 else alpha * (1 - diag(nrow(R)))
times <- c()
while (sum(times) < 0.2) {
  began <- Sys.time()
  fit <- glassoFast(S, rho, thr = 1e-8)
  times <- c(times, as.numeric(Sys.time() - began, units = "secs"))
}
writeBin(c(fit$wi), "K")
cat(min(times))
"""


def one_factor(rng, p):
    return rng.normal(size=(ROWS, 1)) * rng.uniform(0.4, 1.2, p) + rng.normal(size=(ROWS, p))


def grid(rng, side):
    path = np.eye(side, k=1) + np.eye(side, k=-1)
    links = np.kron(path, np.eye(side)) + np.kron(np.eye(side), path)
    K = 1.05 * np.linalg.eigvalsh(links)[-1] * np.eye(side**2) - links
    return rng.multivariate_normal(np.zeros(side**2), np.linalg.inv(K), ROWS, method="cholesky")


def chain(rng, p, r):
    lags = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    return rng.multivariate_normal(np.zeros(p), r**lags, ROWS, method="cholesky")


def hubs(rng, p):
    noise, hub = rng.normal(size=(ROWS, p)), np.arange(p) // 20 * 20
    return noise + noise[:, hub] * (hub != np.arange(p))


def spectra(rng, p):
    """Mixtures of a dozen smooth peaks, with a baseline and a little noise."""
    centres, widths = rng.uniform(size=(12, 1)), rng.uniform(0.03, 0.2, (12, 1))
    peaks = np.exp(-0.5 * ((np.linspace(0, 1, p) - centres) / widths) ** 2)
    curves = rng.lognormal(0, 0.5, (ROWS, 12)) @ peaks + 0.3 * rng.normal(size=(ROWS, 1))
    return curves + 0.05 * rng.normal(size=(ROWS, p))


def random_walk(rng, p):
    return rng.normal(size=(ROWS, p)).cumsum(axis=1)


def inputs(data):
    """Name → correlation matrix."""
    rng = np.random.default_rng(0)
    rows = {
        "one factor, p = 100": one_factor(rng, 100),
        "one factor, p = 500": one_factor(rng, 500),
        "grid, 20 x 20": grid(rng, 20),
        "chain, r = 0.5, p = 100": chain(rng, 100, 0.5),
        "chain, r = 0.9, p = 300": chain(rng, 300, 0.9),
        "hubs, p = 300": hubs(rng, 300),
        "spectra, p = 100": spectra(rng, 100),
    }
    if data:
        prices = np.loadtxt(data / "stockdata.csv", delimiter=",", skiprows=1)
        returns = np.diff(np.log(prices), axis=0)
        rows |= {"452 stocks": returns, "452 stocks, 60 days": returns[-60:]}
    return {name: cg.Covariance.from_rows(x).correlation() for name, x in rows.items()}


def glassofast(R, alpha):
    with tempfile.TemporaryDirectory() as folder:
        R.tofile(Path(folder, "R"))
        Path(folder, "fit.R").write_text(GLASSOFAST)
        command = ["Rscript", str(Path(folder, "fit.R")), folder, str(alpha)]
        seconds = subprocess.run(command, capture_output=True, check=True).stdout
        return float(seconds), np.fromfile(Path(folder, "K")).reshape(R.shape)


def scikit_learn(R, alpha):
    """At its default accuracy, which is far below ours. None if it does not converge."""
    from sklearn.covariance import graphical_lasso
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            return best_time(lambda: graphical_lasso(R, alpha)[1], budget=0.2)
        except (ConvergenceWarning, FloatingPointError):
            return None


def residual(certificate):
    return max(condition.residual for condition in certificate.conditions[1:])


def ours(model, R, tol):
    return best_time(lambda: model.fit(cg.Covariance(R), tol=tol), budget=0.3, most=500)


def timed(peer, R, alpha):
    """The seconds of both, ours at the peer's residual, and both residuals. None if it fails."""
    if (answer := peer(R, alpha)) is None:
        return None
    model = cg.GraphicalLasso(alpha) if alpha else cg.MTP2()
    theirs = residual(model.certify(cg.Covariance(R), precision=answer[1]))
    tol = float(np.clip(theirs, 1e-12, 1e-7))
    their_time, (seconds, fit) = answer[0], ours(model, R, tol)
    for _ in range(ROUNDS - 1 if their_time < QUICK else 0):
        their_time, seconds = (
            min(their_time, peer(R, alpha)[0]),
            min(seconds, ours(model, R, tol)[0]),
        )
    matched = ours(model, R, theirs)[0] if theirs > 1e-7 else seconds
    return their_time, seconds, matched, theirs, residual(fit.certificate)


def side_by_side(peer, alphas, matrices):
    ratios, matched = [], []
    for name, R in matrices.items():
        for alpha in alphas:
            label = f"{name}, alpha = {alpha}" if alpha else name
            if (found := timed(peer, R, alpha)) is None:
                yield label, "no convergence", "", "", "", "", ""
                continue
            their_time, seconds, at_theirs, *residuals = found
            ratios.append(their_time / seconds)
            matched.append(their_time / at_theirs)
            yield label, their_time, seconds, ratios[-1], matched[-1], *residuals
    yield "geometric mean", "", "", geometric_mean(ratios), geometric_mean(matched), "", ""


def survey():
    """Ninety small lassos, from dense to empty, grouped by size and by how long the peer takes."""
    rng, groups = np.random.default_rng(7), defaultdict(list)
    kinds = (
        lambda p: rng.normal(size=(ROWS, p)),
        lambda p: chain(rng, p, 0.5),
        lambda p: chain(rng, p, 0.7),
        lambda p: hubs(rng, p),
        lambda p: grid(rng, int(p**0.5)),
        lambda p: one_factor(rng, p),
    )
    for p, kind, alpha in product((100, 225, 25), kinds, (0.15, 0.25, 0.35, 0.5, 0.7)):
        R = cg.Covariance.from_rows(kind(p)).correlation()
        their_time, seconds, *_ = timed(glassofast, R, alpha)
        groups[p, bisect((0.5, 2), 1000 * their_time)].append(their_time / seconds)
    for (p, band), ratios in sorted(groups.items()):
        label, short = ("under 0.5", "0.5 to 2", "over 2")[band], sum(r < 2 for r in ratios)
        yield p, label, len(ratios), short, min(ratios), geometric_mean(ratios)


def small():
    rows = one_factor(np.random.default_rng(0), 10)
    for name, x in {"one factor": rows, "chain": chain(np.random.default_rng(0), 10, 0.7)}.items():
        peer, _ = best_time(lambda x=x: cg.MTP2().primal(x).solve(solver="SCS"), budget=0.5)
        seconds, _ = best_time(lambda x=x: cg.MTP2().fit(x), most=500)
        yield name, peer, seconds, peer / seconds


def large(p=5_000):
    matrix = np.eye(p) + 0.5
    yardstick, _ = best_time(lambda: np.linalg.inv(matrix), most=1)
    usual = product((one_factor, spectra, random_walk), (cg.MTP2(), cg.GraphicalLasso(0.3)))
    for kind, model in (*usual, (spectra, cg.GraphicalLasso(0.1))):
        fit, timed = partial(model.fit, kind(np.random.default_rng(0), p)), []
        peak = peak_memory(lambda fit=fit, timed=timed: timed.append(best_time(fit)[0]))
        label = f"{kind.__name__.replace('_', ' ')}: {model.title}"
        yield label, timed[0], timed[0] / yardstick, peak / matrix.nbytes


if __name__ == "__main__":
    options = arguments(__doc__, ["mtp2", "lasso", "survey", "sklearn", "small", "large"])
    cg.MTP2().fit(spectra(np.random.default_rng(0), 300))  # These two compile the kernels.
    cg.GraphicalLasso(0.4).fit(chain(np.random.default_rng(0), 100, 0.5))
    matrices = inputs(options.data)
    header = [
        "input",
        "peer, s",
        "ours, s",
        "ratio",
        "matched",
        "peer's residual",
        "our residual",
    ]
    if "mtp2" in options.parts:
        show("MTP2 beside glassoFast", header, side_by_side(glassofast, [0], matrices))
    if "lasso" in options.parts:
        rows = side_by_side(glassofast, [0.1, 0.4], matrices)
        show("Graphical lasso beside glassoFast", header, rows)
    if "survey" in options.parts:
        columns = ["columns", "peer, ms", "inputs", "ratios under 2", "least", "geometric mean"]
        show("Small lassos beside glassoFast", columns, survey())
    if "sklearn" in options.parts:
        # On the larger inputs it takes many seconds to fail to converge.
        smaller = {name: R for name, R in matrices.items() if len(R) <= 400}
        rows = side_by_side(scikit_learn, [0.1, 0.4], smaller)
        show("Graphical lasso beside scikit-learn", header, rows)
    if "small" in options.parts:
        show("MTP2 at p = 10 beside CVXPY with SCS", header[:4], small())
    if "large" in options.parts:
        header = ["model", "seconds", "inversions", "peak memory, in matrices"]
        show("p = 5,000 and n = 250", header, large())
