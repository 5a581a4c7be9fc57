"""Time every public call and every command: small, usual, and at ten times the usual size.

A call's memory is the peak of what it allocates, and a command's is the peak of its process. The
growth is the large figure over the usual one.
"""

import contextlib
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial

from harness import THREAD_VARIABLES, arguments, best_time, measure_command, peak_memory, show

# isort: split
import calls
import matplotlib.pyplot as plt

import cvxgrad as cg
from cvxgrad.cli.main import main

FIGURES = ("small, s", "usual, s", "large, s", "growth", "large, MB", "growth")

COMMAND_ROWS = (100, 10_000, 100_000)
COMMANDS = """
demo
mtp2 rows.csv --save fit.json
glasso rows.csv
stepwise rows.csv
latent rows.csv --alpha 0.1 --beta 1
laplacian rows.csv
ising words.csv
check rows.csv
certify rows.csv precision.csv
gmodel rows.csv --columns v0,v1,v2
scan rows.csv --columns v0,v1,v2,v3,v4
density rows.csv --columns v0,v1 --seed 0
sample fit.json -n {n}
score fit.json rows.csv --each
"""

# Columns and rows of the data, and the work on it.
PARALLEL = [
    (
        3,
        10,
        "Parallel(jobs)(delayed(sum)(range(5_000_000)) for _ in range(10))",
    ),  # The most to gain.
    (300, 1000, "cg.bootstrap(cg.MTP2(), rows, draws=100, rng=0, n_jobs=jobs)"),
    (300, 1000, "cg.mtp2_test(rows, draws=199, rng=0, n_jobs=jobs)"),
    (300, 1000, "cg.penalty_path(cg.MTP2(), rows, 10, criterion='cv', folds=10, n_jobs=jobs)"),
    (36, 1000, "cg.scan_three_way(skewed, n_jobs=jobs)"),
]
SINGLE = [
    (1000, 1200, "cg.MTP2().fit(rows)"),
    (3000, 250, "cg.MTP2().fit(rows)"),
    (30, 1000, "cg.stepwise(rows)"),
    (8, 10_000, "cg.GModel(cg.Quadratic() + cg.Spline()).fit(skewed)"),
    (12, 100_000, "cg.GModel(cg.Quadratic(), cg.Logistic()).fit(skewed)"),
    (3, 1_000_000, "cg.GModel(cg.Quadratic() + cg.ThreeWay()).fit(skewed)"),
    (16, 5000, "cg.Ising().fit(items)"),
    (100, 5000, "cg.Ising(method='pseudo').fit(items)"),
    (10, 5000, "cg.DiscreteMTP2().fit(items)"),
    (3, 5000, "cg.AutoDensity(rng=0).fit(skewed)"),
]
COMPILED = [
    (200, 500, "cg.MTP2().fit(rows)"),
    (10, 500, "cg.Covariance.from_rows(rows, method='kendall')"),
]
TIMED_IN_A_PROCESS = """
import json, sys, timeit, calls
from joblib import Parallel, delayed
cases, jobs, repeats = json.loads(sys.argv[1])
for p, n, statement in cases:
    inputs = calls.sample(n, p) | {"jobs": jobs, "Parallel": Parallel, "delayed": delayed}
    print(min(timeit.repeat(statement, number=1, repeat=repeats, globals=inputs)))
"""

# What users extend or receive, or what does no work until a model that holds it is fitted.
PASSIVE = (cg.Term, cg.Reference, cg.Profile, cg.CvxgradError, cg.Condition, cg.Violation)
# Methods that exist for the solvers and the summaries to call, and are timed inside those.
HOOKS = {"between", "bind", "bounds", "domain", "findings", "item_signs", "moments", "place"}
HOOKS |= {"push", "reduce", "reduce_tables", "remedy", "report", "strength", "unchecked", "winner"}


def run(statement, inputs):
    """Execute a statement, and render the figures that it leaves."""
    exec(statement, inputs)
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def figures(seconds, memory):
    """A row under `FIGURES`, from three times and the last two peaks in megabytes."""
    return *seconds, seconds[2] / seconds[1], memory[-1], memory[-1] / memory[-2]


def library(part):
    rows = {statement: ([], []) for statement in part.calls.strip().splitlines()}
    for size in part.sizes:
        inputs = part.inputs(size)
        for statement, (seconds, memory) in rows.items():
            call = partial(run, statement, inputs)
            if size != part.sizes[-1]:
                call()  # It may import or compile.
            seconds.append(best_time(call, budget=0.03, most=5)[0])
            memory.append(peak_memory(call) / 1e6 if len(seconds) > 1 else None)
    sizes = ", ".join(f"{size:,}" for size in part.sizes)
    table = ((f"`{statement}`", *figures(*found)) for statement, found in rows.items())
    show(f"{sizes} {part.grows}", ("call", *FIGURES), table)


def commands():
    rows = {line: [] for line in COMMANDS.strip().splitlines()}
    for n in COMMAND_ROWS:
        calls.files(n, 10)
        calls.np.savetxt("precision.csv", cg.MTP2().fit(cg.read_table("rows.csv")).precision)
        for line, found in rows.items():
            found.append(measure_command(*line.format(n=n).split()))
    sizes = ", ".join(f"{size:,}" for size in COMMAND_ROWS)
    table = ((f"`{line}`", *figures(*zip(*found, strict=True))) for line, found in rows.items())
    show(f"{sizes} rows of 10, from a cold start", ("cvxgrad", *FIGURES), table)


def in_a_process(cases, environment, jobs=1, repeats=2):
    """The least time of each case, in one new process."""
    command = [sys.executable, "-c", TIMED_IN_A_PROCESS, json.dumps([cases, jobs, repeats])]
    printed = subprocess.check_output(command, cwd=os.path.dirname(calls.__file__), env=environment)
    return list(map(float, printed.split()))


def show_pairs(title, headings, cases, first, second):
    rows = (
        (f"`{statement}`, {n:,} × {p:,}", a, b, a / b)
        for (p, n, statement), a, b in zip(cases, first, second, strict=True)
    )
    show(title, ("call", *headings, "ratio"), rows)


def cores(title, cases):
    """One process on one thread, beside two workers with no limit set on their threads."""
    free = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    turns = [(in_a_process(cases, os.environ), in_a_process(cases, free, jobs=2)) for _ in range(2)]
    times = calls.np.min(turns, axis=0).tolist()
    show_pairs(title, ("one core, s", "two, s"), cases, *times)


def compiling():
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        times = [in_a_process(COMPILED, environment, repeats=1) for _ in range(2)]
    show_pairs("The first call in a process", ("after installing, s", "later, s"), COMPILED, *times)


def own_methods(kind):
    """The methods of a class, apart from those that it inherits from another library."""
    methods = inspect.getmembers(kind, inspect.isroutine)
    return {name for name, f in methods if str(getattr(f, "__module__", "")).startswith("cvxgrad")}


def uncovered():
    """The public functions, models, methods, plots and commands that nothing here times."""
    words = set(re.findall(r"\w+", "".join(part.calls for part in calls.PARTS.values())))
    public = [getattr(cg, name) for name in cg.__all__]
    public += [getattr(m, name) for m in (cg.plots, calls.sklearn) for name in m.__all__]
    public += [f for f in vars(cg.datasets).values() if inspect.getmodule(f) is cg.datasets]
    wanted = set()
    for item in public:
        if inspect.isfunction(item):
            wanted.add(item.__name__)
        elif inspect.isclass(item) and not issubclass(item, PASSIVE):
            wanted |= {item.__name__} if "fit" in dir(item) and item is not cg.Model else set()
            wanted |= own_methods(item)
    timed = {line.split()[0] for line in COMMANDS.strip().splitlines()}
    return sorted(name for name in wanted - words - HOOKS if name[0] != "_") + sorted(
        set(main.commands) - timed
    )


PARTS = {name: partial(library, part) for name, part in calls.PARTS.items()}
PARTS |= {
    "commands": commands,
    "workers": partial(cores, "Two workers", PARALLEL),
    "threads": partial(cores, "One fit, on two cores", SINGLE),
    "compiling": compiling,
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name in options.parts:
            began = time.perf_counter()
            PARTS[name]()
            print(f"\nThe part {name!r} took {time.perf_counter() - began:.0f} s.")
    print("\nNot covered:", ", ".join(uncovered()) or "nothing")
