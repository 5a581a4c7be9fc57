"""The carcass data of Uhler's talk: far from MTP2, and its MTP2 fit is sparse with no tuning.

Usage: python examples/carcass.py [FILE]
"""

import argparse

import cvxgrad as cg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "file", nargs="?", help="a table of measurements; by default, the talk's matrix"
)
file = parser.parse_args().file
carcass = cg.read_table(file) if file else cg.datasets.carcass()

print(cg.check_mtp2(carcass), end="\n\n")
print(cg.mtp2_test(carcass, draws=499, rng=0), end="\n\n")

fits = {
    "MTP2": cg.MTP2().fit(carcass),
    "Chow-Liu signs": cg.SignedMTP2(signs="chow-liu").fit(carcass),
    "best signs": cg.SignedMTP2().fit(carcass),
    "stepwise BIC": cg.stepwise(carcass),
}
print(fits["best signs"], end="\n\n")
print(cg.compare(fits))
