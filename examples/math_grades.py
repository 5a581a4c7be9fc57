"""The math grades of Uhler's talk: not quite MTP2, though every reasonable graph's fit is.

Usage: python examples/math_grades.py [FILE]
"""

import argparse

import cvxgrad as cg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a table of marks; by default, the talk's matrix")
file = parser.parse_args().file
marks = cg.read_table(file) if file else cg.datasets.math_grades()

print(cg.check_mtp2(marks), end="\n\n")
print(cg.mtp2_test(marks, draws=499, rng=0), end="\n\n")

fits = {
    "MTP2": cg.MTP2().fit(marks),
    "Chow-Liu": cg.ChowLiu().fit(marks),
    "stepwise AIC": cg.stepwise(marks, criterion="aic"),
    "stepwise BIC": cg.stepwise(marks, criterion="bic"),
}
print(fits["MTP2"], end="\n\n")
print(cg.compare(fits), end="\n\n")
for label, fit in fits.items():
    print(f"The {label} fit is {'' if cg.check_mtp2(fit) else 'not '}MTP2.")
print()
print(cg.bootstrap(cg.MTP2(), marks, rng=0))
