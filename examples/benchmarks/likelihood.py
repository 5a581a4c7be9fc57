"""`Likelihood` beside the same program in plain CVXPY, statsmodels and mixsqp.

Our times run from the user's function to the certified fit. CVXPY's run from the same function to
the answer of the quicker of Clarabel and SCS, among those whose objective is right to the
certificate's tolerance. mixsqp runs if `Rscript` is on the path and has it.
"""

import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

from harness import arguments, best_time, geometric_mean, peak_memory, show  # isort: skip

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse, special, stats

import cvxgrad as cg

TOL = 1e-7

# SCS is stopped once it has taken as long as Clarabel, or this many seconds if Clarabel failed.
LONGEST = 30

MIXSQP = """
L <- matrix(readBin(commandArgs(TRUE)[1], "double", 2e6), ncol = 100, byrow = TRUE)
seconds <- system.time(x <- mixsqp::mixsqp(L, control = list(verbose = FALSE))$x)[["elapsed"]]
cat(seconds, sprintf("%.6f", sum(log(L %*% x))))
"""


def logistic(rows):
    X, y = rows
    z = X @ cp.Variable(X.shape[1], name="beta")
    return cp.multiply(y, z) - cp.logistic(z), []


def monotone_logistic(rows):
    loglik, _ = logistic(rows)
    return loglik, [cp.diff(loglik.variables()[0]) >= 0]


def poisson(rows):
    X, y = rows
    z = X @ cp.Variable(X.shape[1], name="beta")
    return cp.multiply(y, z) - cp.exp(z), []


def multinomial(rows):
    X, Y = rows
    B = cp.Variable((X.shape[1], Y.shape[1]), name="B")
    Z = X @ B
    return cp.sum(cp.multiply(Y, Z), axis=1) - cp.log_sum_exp(Z, axis=1), [B[:, 0] == 0]


def huber(rows):
    X, y = rows
    return -cp.huber(y - X @ cp.Variable(X.shape[1], name="beta"), 1.345) / 2, []


def mixture(densities):
    weights = cp.Variable(densities.shape[1], nonneg=True, name="weights")
    return cp.log(densities @ weights), [cp.sum(weights) == 1]


def quantile(rows):
    X, y = rows
    residual = y - X @ cp.Variable(X.shape[1], name="beta")
    return -cp.maximum(0.75 * residual, -0.25 * residual), []


def bradley_terry(games):
    skill = cp.Variable(games.max() + 1, name="skill")
    return -cp.logistic(skill[games[:, 1]] - skill[games[:, 0]]), [cp.sum(skill) == 0]


def shaped(order, y):
    mean = cp.Variable(len(y), name="mean")
    return -cp.square(y - mean) / 2, [cp.diff(mean, order) >= 0]


def toeplitz(rows):
    n, p = rows.shape
    K = cp.Variable(p, name="bands")[linalg.toeplitz(np.arange(p))]
    return n * cp.log_det(K) / 2 - cp.trace(rows.T @ rows @ K) / 2, []


def log_concave(size, x):
    grid, spacing = np.linspace(x.min(), x.max(), size, retstep=True)
    phi = cp.Variable(size, name="log_density")
    hats = np.maximum(1 - np.abs(x[:, None] - grid) / spacing, 0)
    mass = spacing * np.r_[0.5, np.ones(size - 2), 0.5] @ cp.exp(phi)
    return hats @ phi - mass + 1, [cp.diff(phi, 2) <= 0]


def regression(kind, n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    z = X @ np.linspace(-1, 1, p) / np.sqrt(p)
    match kind:
        case "binary":
            return X, rng.binomial(1, special.expit(2 * z)).astype(float)
        case "counts":
            return X, rng.poisson(np.exp(z)).astype(float)
        case "classes":
            return X, np.eye(4)[np.argmax(np.outer(z, range(4)) + rng.gumbel(size=(n, 4)), axis=1)]
    return X, z + rng.standard_t(2, size=n)


def components(n, k):
    rng = np.random.default_rng(0)
    x = rng.choice([-2, 0, 3], n) + rng.normal(size=n)
    return stats.norm.pdf(x[:, None], np.linspace(-6, 6, k))


def plain_cvxpy(function, data, optimum):
    """The quicker solver that is accurate, or else the one that comes closer, and its seconds."""

    def solve(solver, **options):
        loglik, constraints = function(data)
        problem = cp.Problem(cp.Maximize(cp.sum(loglik)), constraints)
        try:
            with warnings.catch_warnings(action="ignore"):
                return abs(problem.solve(solver, **options) - optimum) / max(1, abs(optimum))
        except (cp.SolverError, TypeError):
            return np.inf

    first, error = best_time(partial(solve, "CLARABEL"), 0.3)
    options = {"eps": TOL, "time_limit_secs": first if error <= TOL else LONGEST}
    second, other = best_time(partial(solve, "SCS", **options), 0.3)
    runs = [(max(error, TOL), first, "Clarabel"), (max(other, TOL), second, "SCS")]
    error, seconds, solver = min(runs)
    return solver if error <= TOL else f"{solver}, off by {error:.0e}", seconds


def beside_cvxpy(title, cases):
    ratios = []

    def row(name, function, data):
        ours, fit = best_time(partial(cg.Likelihood(function).fit, data), 0.3)
        solver, theirs = plain_cvxpy(function, data, fit.objective)
        if solver in ("Clarabel", "SCS"):
            ratios.append(theirs / ours)
        return [name, 1e3 * ours, 1e3 * theirs, solver, theirs / ours]

    header = ["model", "cvxgrad, ms", "CVXPY, ms", "its solver", "speed-up"]
    show(title, header, (row(*case) for case in cases))
    print(f"\nGeometric mean, where CVXPY was accurate: {geometric_mean(ratios):.3g}")


def tall():
    n = 10_000
    cases = [
        ("logistic, 30 columns", logistic, regression("binary", n, 30)),
        ("monotone logistic, 30", monotone_logistic, regression("binary", n, 30)),
        ("Poisson, 30", poisson, regression("counts", n, 30)),
        ("multinomial, 10 x 4 classes", multinomial, regression("classes", n, 10)),
        ("Huber, 30", huber, regression("heavy", n, 30)),
        ("mixture weights, 30", mixture, components(n, 30)),
    ]
    beside_cvxpy("10,000 rows and few parameters", cases)


def others():
    rng = np.random.default_rng(0)
    games = np.array([rng.choice(50, 2, replace=False) for _ in range(2000)])
    series = rng.normal(size=(300, 20)).cumsum(axis=1)

    def curve(n):
        return np.linspace(0, 2, n) ** 2 + rng.normal(size=n)

    cases = [
        ("logistic, 100 x 3", logistic, regression("binary", 100, 3)),
        ("monotone logistic, 100 x 5", monotone_logistic, regression("binary", 100, 5)),
        ("Poisson, 16 x 5", poisson, regression("counts", 16, 5)),
        ("Bradley-Terry, 2,000 games of 50", bradley_terry, games),
        ("isotonic, 200", partial(shaped, 1), curve(200)),
        ("isotonic, 10,000", partial(shaped, 1), curve(10_000)),
        ("convex regression, 200", partial(shaped, 2), curve(200)),
        ("convex regression, 1,000", partial(shaped, 2), curve(1000)),
        ("quantile, 500 x 5", quantile, regression("heavy", 500, 5)),
        ("quantile, 5,000 x 10", quantile, regression("heavy", 5000, 10)),
        ("Toeplitz precision, 20 columns", toeplitz, series),
        ("log-concave, grid of 100", partial(log_concave, 100), rng.gamma(3, size=500)),
        ("log-concave, grid of 500", partial(log_concave, 500), rng.gamma(3, size=2000)),
    ]
    beside_cvxpy("Other recipes, and small problems", cases)


def statsmodels():
    import statsmodels.api as sm

    def row(function, peer, kind, n):
        X, y = rows = regression(kind, n, 30)
        ours, fit = best_time(partial(cg.Likelihood(function).fit, rows), 0.6)
        theirs, result = best_time(lambda: peer(y, X).fit(disp=0), 0.6)
        difference = np.abs(fit.params["beta"] - result.params).max()
        return [peer.__name__, f"{n:,}", 1e3 * ours, 1e3 * theirs, theirs / ours, difference]

    models = [(logistic, sm.Logit, "binary"), (poisson, sm.Poisson, "counts")]
    header = ["model", "rows", "cvxgrad, ms", "statsmodels, ms", "speed-up", "estimates differ by"]
    show("30 columns", header, (row(*model, n) for model in models for n in (10_000, 100_000)))


def mixsqp():
    densities = components(20_000, 100)
    ours, fit = best_time(partial(cg.Likelihood(mixture).fit, densities))
    with tempfile.TemporaryDirectory() as folder:
        densities.tofile(path := Path(folder) / "densities")
        try:
            printed = subprocess.check_output(
                ["Rscript", "-e", MIXSQP.replace("\n", ";")[1:], path]
            )
        except (OSError, subprocess.CalledProcessError):
            printed = b"nan nan"
    theirs, loglik = map(float, printed.split())
    header = ["cvxgrad, s", "mixsqp, s", "speed-up", "our loglik is higher by"]
    show(
        "Mixture weights, 20,000 x 100",
        header,
        [[ours, theirs, theirs / ours, fit.loglik - loglik]],
    )


def memory():
    def row(name, X, y, size):
        fit = partial(cg.Likelihood(logistic).fit, (X, y))
        began = time.perf_counter()
        fit()
        return [name, time.perf_counter() - began, size / 1e6, peak_memory(fit) / 1e6]

    def rows():
        X, y = regression("binary", 1_000_000, 30)
        yield row("dense, 1,000,000 x 30", X, y, X.nbytes)
        X = sparse.random_array((200_000, 5000), density=0.002, format="csr", rng=0)
        yield row("sparse, 200,000 x 5,000", X, y[:200_000], X.data.nbytes + X.indices.nbytes)

    show(
        "Large logistic regressions",
        ["design", "seconds", "data, MB", "peak beyond it, MB"],
        rows(),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tall, others, statsmodels, mixsqp, memory)}
    for name in arguments(__doc__, parts).parts:
        parts[name]()
