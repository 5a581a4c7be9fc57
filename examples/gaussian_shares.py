"""How many random Gaussians are MTP2? Few, but many more of those with a Markov structure.

The correlation matrices are uniform over all that are positive definite, as in Uhler's talk.
Usage: python examples/gaussian_shares.py [--draws N]
"""

import argparse

import numpy as np

import cvxgrad as cg


def uniform_correlations(p, draws, rng):
    """Those of `draws` matrices with uniform entries that are positive definite."""
    upper = np.triu(rng.uniform(-1, 1, (draws, p, p)), 1)
    R = upper + upper.transpose(0, 2, 1) + np.eye(p)
    for size in range(3, p + 1):
        R = R[np.linalg.det(R[:, :size, :size]) > 1e-9]
    return R


def three(r12, r13, r23):
    r12, r13, r23 = np.broadcast_arrays(r12, r13, r23)
    one = np.ones_like(r12)
    return np.array([[one, r12, r13], [r12, one, r23], [r13, r23, one]]).T


def share(matrices):
    """No MTP2 law has a negative correlation, so only the others need checking."""
    candidates = matrices[(matrices >= 0).all(axis=(1, 2))]
    return sum(bool(cg.check_mtp2(cg.Covariance(R))) for R in candidates) / len(matrices)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--draws", type=int, default=400_000, help="for 4 variables; the rest use fewer"
)
draws = parser.parse_args().draws
rng = np.random.default_rng(0)
a, b = rng.uniform(-1, 1, (2, draws // 200))

cases = [
    ("3 variables", uniform_correlations(3, draws // 20, rng), "5%"),
    ("4 variables", uniform_correlations(4, draws, rng), "0.09%"),
    ("1 ⟂ 2 | 3", three(a * b, a, b), "25%"),
    ("and 1 ⟂ 3 | 2", three(0.0, 0.0, b), "50%"),
    ("1 ⟂ 2 ⟂ 3", three(0.0, 0.0, np.zeros(1)), "100%"),
]
print(f"{'':14} {'MTP2':>9} {'error':>8} {'the talk':>9}")
for label, matrices, talk in cases:
    found = share(matrices)
    error = np.sqrt(found * (1 - found) / len(matrices))
    print(f"{label:14} {found:9.3%} {error:8.3%} {talk:>9}")
