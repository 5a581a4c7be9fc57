"""MTP2 beside the graphical lasso and stepwise selection, as on the BodyFat slide of Uhler's talk.

Usage: python examples/three_graphs.py [FILE]
"""

import argparse

import numpy as np

import cvxgrad as cg


def simulated(rng):
    """241 rows of 15 measurements, each a noisy copy of an earlier one, two of them reversed."""
    rows = rng.normal(size=(241, 15))
    for j in range(1, 15):
        rows[:, j] = 0.8 * rows[:, rng.integers(j)] + 0.6 * rows[:, j]
    rows[:, [4, 9]] *= -1
    return cg.Table(rows, [f"x{j}" for j in range(15)])


def fits_to(table):
    return {
        "MTP2": cg.MTP2().fit(table),
        "signed MTP2": cg.SignedMTP2().fit(table),
        "lasso, extended BIC": cg.penalty_path(cg.GraphicalLasso(), table).best,
        "Chow-Liu": cg.ChowLiu().fit(table),
        "stepwise BIC": cg.stepwise(table),
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a table of measurements; by default, simulated ones")
file = parser.parse_args().file
rng = np.random.default_rng(0)
table = cg.read_table(file) if file else simulated(rng)

fits = fits_to(table)
print(fits["signed MTP2"], end="\n\n")
print(cg.compare(fits), end="\n\n")
common = set.intersection(*(set(fit.edges) for label, fit in fits.items() if label != "MTP2"))
print(f"{len(common)} edges are in the signed, lasso, tree and stepwise graphs alike.\n")

held_out = rng.permutation(len(table)) % 4 == 0
print("Fitted to three quarters of the rows, and scored on the rest:\n")
print(cg.compare(fits_to(table.take(~held_out)), test=table.take(held_out)))
