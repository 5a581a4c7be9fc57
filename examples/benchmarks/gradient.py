"""g-models: fitting against CVXPY, large fits, exact draws and memory.

The yardstick is `np.linalg.inv` on as many 3 x 3 matrices as there are rows. Every fit includes
its certificate.
"""

import time
from functools import partial

from harness import arguments, best_time, peak_memory, show  # isort: skip

import numpy as np

import cvxgrad as cg

SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())
DECATHLON = SEI.distribution(**cg.datasets.decathlon_potential())


def yardstick(n):
    matrices = np.random.default_rng(0).standard_normal((n, 3, 3))
    return best_time(lambda: np.linalg.inv(matrices))[0]


def small():
    """Beside the model's own primal, in which CVXPY gets all the rows' cones as one stack."""
    rows = DECATHLON.sample(1000, rng=0)
    ours, fit = best_time(lambda: SEI.fit(rows))

    def timed(solver):
        began = time.perf_counter()
        problem = SEI.primal(rows)
        problem.solve(solver)
        return time.perf_counter() - began, problem.solver_stats.solve_time, problem.value

    def row(solver):
        total, own, value = min(timed(solver) for _ in range(3))
        return [solver, total - own, own, 1e3 * ours, total / ours, fit.objective - value]

    header = ["solver", "building and compiling, s", "solving, s", "native fit, ms", "speed-up"]
    header.append("objectives differ by")
    show("Sei's model, 1,000 rows", header, map(row, ["CLARABEL", "SCS"]))


def large():
    n = 1_000_000
    rows, unit = DECATHLON.sample(n, rng=0), yardstick(n)
    constrained = SEI.subject_to(lambda p: [p["quadratic"][0, 1] == 0])
    models = {
        "Sei's model": SEI,
        "with a constraint and a penalty": constrained.penalized(cg.LassoPenalty(0.1, "three_way")),
        "with the logistic reference": cg.GModel(SEI.terms, cg.Logistic()),
    }
    times = ((name, best_time(partial(model.fit, rows))[0]) for name, model in models.items())
    table = ([name, seconds, seconds / unit] for name, seconds in times)
    show("Fits of 1,000,000 rows", ["model", "seconds", "yardsticks"], table)


def draws():
    n = 1_000_000
    unit = yardstick(n)
    laws = {
        "decathlon potential": DECATHLON,
        "three-way, ε = 0.35": SEI.distribution(quadratic=np.eye(3), three_way=0.35),
        "three-way, ε = 0.3849": SEI.distribution(quadratic=np.eye(3), three_way=0.3849),
        "curtain, t = 0.05": cg.GModel(cg.Curtain(0.05)).distribution(curtain=1.0),
    }
    times = ((name, best_time(partial(law.sample, n, 0))[0]) for name, law in laws.items())
    table = ([name, seconds, seconds / unit] for name, seconds in times)
    show("1,000,000 exact draws", ["law", "seconds", "yardsticks"], table)


def wide():
    rng = np.random.default_rng(0)
    rows = rng.gamma(4, size=(10_000, 20)) @ (np.eye(20) + 0.2 * rng.standard_normal((20, 20)))
    directions, offsets = rng.standard_normal((270, 20)) / np.sqrt(20), rng.standard_normal(270)

    def row(function):
        model = cg.GModel(cg.Quadratic() + cg.Linear() + cg.Ridge(directions, function, offsets))
        seconds, fit = best_time(lambda: model.fit(rows))
        return [function, seconds, fit.solver_stats.iterations, fit.df, fit.certificate.gap]

    title = "20 columns, 500 parameters of which 270 are ridge weights, 10,000 rows"
    show(title, ["ridge", "seconds", "steps", "df", "gap"], map(row, ["softplus", "arctan"]))


def memory():
    def row(n):
        rows = DECATHLON.sample(n, rng=0)
        return [f"{n:,}", rows.nbytes / 1e6, peak_memory(lambda: SEI.fit(rows)) / 1e6]

    header = ["rows", "data, MB", "peak beyond the data, MB"]
    show("Memory of a fit of Sei's model", header, map(row, [20_000, 200_000, 2_000_000]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, large, draws, wide, memory)}
    for name in arguments(__doc__, parts).parts:
        parts[name]()
