"""Each seed stands for one problem."""

from collections import Counter, defaultdict

import numpy as np
from tqdm import tqdm

from . import discrete, gaussian, gradient, stated
from .judge import judge

# name → its generator, and its number of problems in each hundred seeds.
FAMILIES = {
    "gaussian": (gaussian.convex, 26),
    "gaussian-search": (gaussian.search, 7),
    "gaussian-path": (gaussian.path, 2),
    "gaussian-em": (gaussian.incomplete, 4),
    "gaussian-own": (gaussian.extended, 4),
    "g-model": (gradient.plain, 17),
    "g-model-own": (gradient.extended, 4),
    "regression": (gradient.regression, 4),
    "dag": (gradient.dag, 2),
    "chain": (gradient.chain, 2),
    "scan": (gradient.scan, 2),
    "auto": (gradient.auto, 1),
    "ising": (discrete.ising, 13),
    "ising-em": (discrete.incomplete, 2),
    "table": (discrete.table, 7),
    "discrete-own": (discrete.extended, 3),
    "structured": (stated.structured, 0),
    "likelihood": (stated.own_likelihood, 0),
    "gaussian-wide": (gaussian.wide, 0),
}
# The families with no share of each hundred have a million seeds each, in this order.
LATER = ("gaussian-wide", "structured", "likelihood")
MILLION = 1_000_000
ROTA = [name for name, (_, count) in FAMILIES.items() for _ in range(count)]
CERTIFIED = ("certified", "agreed", "unsolved")
COLUMNS = ("agreed", "unsolved", "no maximum", "bad input", "beyond doubles", "fault")


def family_of(seed):
    return ROTA[seed % len(ROTA)] if seed < MILLION else LATER[seed // MILLION - 1]


def problem(seed):
    return FAMILIES[family_of(seed)][0](np.random.default_rng(seed))


def outcome(seed):
    return judge(problem(seed), "dual" if seed // len(ROTA) % 2 else "primal")


def run(seeds):
    """Print each fault and then the counts. Returns the number of faults."""
    counts, seconds = defaultdict(Counter), defaultdict(list)
    for seed in tqdm(seeds, disable=None, leave=False):
        end, family = outcome(seed), family_of(seed)
        for name in (family, "all"):
            counts[name][end.kind] += 1
            seconds[name].append((end.seconds, seed))
        if end.complaint:
            print(f"seed {seed} ({family}): {end.complaint}\n    {problem(seed)}", flush=True)
    print("family", "problems", "certified", *COLUMNS, "seconds", "slowest (seed)", sep=" | ")
    for name in filter(counts.__contains__, [*FAMILIES, "all"]):
        row, total = counts[name], sum(time for time, _ in seconds[name])
        figures = row.total(), sum(row[kind] for kind in CERTIFIED), *(row[k] for k in COLUMNS)
        print(name, *figures, f"{total:.0f}", "{:.1f} ({})".format(*max(seconds[name])), sep=" | ")
    return counts["all"]["fault"]
