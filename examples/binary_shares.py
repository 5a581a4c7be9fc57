"""How rare MTP2 is among random binary tables, and how latent structure brings it about.

Uhler's talk gives about 2% for three variables, and about 0% for four.
"""

import itertools

import numpy as np

import cvxgrad as cg

rng = np.random.default_rng(0)


def uniform_share(p, count):
    """The share of MTP2 tables among `count` drawn uniformly from the simplex."""
    logs = np.log(rng.standard_exponential((count, *[2] * p), dtype=np.float32) + 1e-30)
    # Most tables fail at their first minors, so sift them all at once, a pair at a time.
    for i, j in itertools.combinations(range(1, p + 1), 2):
        log_odds = np.diff(np.diff(logs, axis=i), axis=j)
        logs = logs[(log_odds >= 0).all(axis=tuple(range(1, p + 1)))]
    return sum(cg.check_mtp2(cg.Counts(np.exp(table))).ok for table in logs) / count


def observed(edges, classes):
    """The four items' margin of a model with random potentials. Only "class" may not be binary."""
    potentials = {(a, b): rng.random((classes if a == "class" else 2, 2)) for a, b in edges}
    return cg.PairwiseModel(potentials).to_counts().marginal(list("abcd"))


chain = [("a", "b"), ("b", "c"), ("c", "d")]
quartet = [("u", "a"), ("u", "b"), ("u", "v"), ("v", "c"), ("v", "d")]
star = [("class", item) for item in "abcd"]
families = {
    "binary tree": (chain, 2),
    "binary latent tree": (quartet, 2),
    "two latent classes": (star, 2),
    "three latent classes": (star, 3),
}

for p, count in (3, 30_000), (4, 1_000_000):
    print(f"Of {count:,} tables of {p} items, {uniform_share(p, count):.4%} are MTP2.")

print(f"\n{'Of 40 models':22}{'MTP2':>8}{'signed':>8}")
for name, family in families.items():
    tables = [observed(*family) for _ in range(40)]
    plain = np.mean([cg.check_mtp2(table).ok for table in tables])
    signed = np.mean([cg.check_mtp2(table, signed=True).ok for table in tables])
    print(f"{name:22}{plain:8.0%}{signed:8.0%}")
