"""How rare MTP2 is among random binary tables, and how latent structure brings it about.

Uhler's talk gives about 2% for three variables, and about 0% for four.
"""

import numpy as np

import cvxgrad as cg

rng = np.random.default_rng(0)


def uniform(p):
    """A table drawn uniformly from the simplex."""
    return cg.Counts(rng.dirichlet(np.ones(2**p)).reshape((2,) * p))


def random_potentials(edges, classes=2):
    """A model on `edges`. Variables are binary, but for "class"."""
    sizes = {edge: (classes if edge[0] == "class" else 2, 2) for edge in edges}
    return cg.PairwiseModel({edge: rng.random(size) for edge, size in sizes.items()}).to_counts()


def observed(edges, classes=2):
    """The margin of the four items."""
    return random_potentials(edges, classes).marginal(list("abcd"))


chain = [("a", "b"), ("b", "c"), ("c", "d")]
quartet = [("u", "a"), ("u", "b"), ("u", "v"), ("v", "c"), ("v", "d")]
star = [("class", item) for item in "abcd"]
families = {
    "any table, 3 items": (lambda: uniform(3), 1500),
    "any table, 4 items": (lambda: uniform(4), 100),
    "binary tree": (lambda: observed(chain), 100),
    "binary latent tree": (lambda: observed(quartet), 100),
    "two latent classes": (lambda: observed(star), 100),
    "three latent classes": (lambda: observed(star, classes=3), 100),
}

print(f"{'':22}{'tables':>8}{'MTP2':>8}{'signed':>8}")
for name, (draw, count) in families.items():
    tables = [draw() for _ in range(count)]
    plain = np.mean([cg.check_mtp2(table).ok for table in tables])
    signed = np.mean([cg.check_mtp2(table, signed=True).ok for table in tables])
    print(f"{name:22}{count:8}{plain:8.1%}{signed:8.1%}")
