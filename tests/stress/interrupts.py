"""Ctrl-C stops each kind of long job promptly, with a `KeyboardInterrupt`."""

import re
from functools import partial

import cvxpy as cp
import numpy as np

import cvxgrad as cg

from . import child
from .jobs import answers, factor, fit, markov, normal, with_gaps

# Seconds of processor time before the signal is sent.
DELAY = 2.0

SPLINES = cg.GModel(cg.Quadratic() + cg.Spline())
SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())
SPECTRUM = cg.MTP2().subject_to(lambda p: [cp.normNuc(p["scaled_precision"]) <= 50])

JOBS = {
    "mtp2": lambda: fit(cg.MTP2(), factor(500, 2000)),
    "lasso": lambda: fit(cg.GraphicalLasso(0.01), factor(200, 1000)),
    "gaussian own": lambda: fit(SPECTRUM, markov(500, 50)),
    "gaussian em": lambda: fit(cg.MTP2(), with_gaps(factor(5000, 200), 0.3), missing="em"),
    "signs": lambda: fit(cg.SignedMTP2(budget=10**6), normal(100, 60)),
    "stepwise": lambda: fit(cg.Stepwise("aic"), factor(500, 160)),
    "path": lambda: partial(cg.penalty_path, cg.GraphicalLasso(), factor(300, 500)),
    "bootstrap": lambda: partial(cg.bootstrap, cg.MTP2(), factor(99, 20), draws=10**5),
    "clarabel": lambda: fit(cg.MTP2(), markov(500, 50), solver="CLARABEL"),
    "scs": lambda: fit(cg.MTP2(), factor(50, 200), solver="SCS"),
    "g-model rows": lambda: fit(SPLINES, np.exp(factor(1_000_000, 5))),
    "g-model weights": lambda: fit(SPLINES, np.exp(factor(2000, 40))),
    "sampler": lambda: partial(SEI.distribution(quadratic=np.eye(3), three_way=0.3).sample, 10**7),
    "scan": lambda: partial(cg.scan_three_way, normal(2000, 100)),
    "auto": lambda: fit(cg.AutoDensity(), np.sin(3 * factor(100_000, 8))),
    "ising": lambda: fit(cg.Ising(), answers(2000, 24)),
    "ising em": lambda: fit(cg.Ising(), with_gaps(answers(20_000, 22), 0.3), missing="em"),
    "ising signs": lambda: fit(cg.SignedIsing(), answers(2000, 20, 0)),
    "pseudo signs": lambda: fit(
        cg.SignedIsing(method="pseudo", budget=10**6), answers(2000, 60, 0)
    ),
    "table check": lambda: partial(
        cg.check_mtp2, cg.Counts(1 + np.arange(2**22).reshape([2] * 22))
    ),
    "pseudo": lambda: fit(cg.Ising(method="pseudo"), answers(10_000, 1000, 0.2)),
    "table": lambda: fit(cg.DiscreteMTP2(), answers(5000, 14)),
}


def prepare(name):
    return JOBS[name]()


def run(only):
    """Print each job's trial. Returns the number of faults."""
    faults = 0
    for name in filter(partial(re.search, only), JOBS):
        end = child.run(partial(prepare, name), interrupt_after=DELAY)
        ok = end.error.startswith("KeyboardInterrupt") and end.deaf < child.PROMPTLY
        ok = ok and end.seconds < DELAY + 2 * child.PROMPTLY
        print(f"{name} | {end}" + ("" if ok else f"\n    FAULT {end.error or 'it ran to its end'}"))
        faults += not ok
    return faults
