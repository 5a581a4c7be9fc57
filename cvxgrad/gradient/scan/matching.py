"""A score-matching test of the hypothesis that three columns interact in pairs only.

Let s = ∇ log p, and w = exp(−τ‖x‖²/2). For any polynomial field v, Stein's identity says that

    h = div(w v) + w vᵀs      has mean 0.

Under the hypothesis, s is a sum of gradients of functions of two columns. It is estimated by
score matching over pairwise polynomials, which is one linear solve. The field v is ∇(x₁x₂x₃) less
its projection on the gradients of the same polynomials, so an error in s biases h only as far as
v has an error too. The statistic is −Σh / √(Σh²), shrunk by √(n / (n + 2k)) because fitting k
coefficients makes Σh² too small; the 2 was set by simulation. The weight w keeps a few rows in the
tails, where polynomials fit worst, from deciding it.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyvander

from cvxgrad.util.aliases import Array
from cvxgrad.util.dense import tiles

# τ. More gains power against interactions near the centre, and loses it against a plain product.
TAPER = 0.25
# The rows needed for degree 4, 5, ... The bias of a fixed degree grows as √n, so the degree must
# grow too; the statistic is close to normal only with several rows to a coefficient.
ROWS_FOR_DEGREE = (80, 300, 1_500, 10_000, 100_000)
# Relative to the diagonal. It settles the powers that coincide on a column with few levels.
RIDGE = 1e-11
# With less than this share of x₁x₂x₃ outside the pairwise polynomials, as when two binary columns
# never show one of their patterns, the rest comes from the ridge, and there is nothing to test.
SPANNED = 1e-8
# Rows worked on at once, so that the monomials' values stay in the cache.
BLOCK = 1_024


def matching_statistic(x: Array, smooth: Array, weights: Array) -> float:
    """The statistic of the columns x (3, n): standard normal under the hypothesis.

    It is positive where log p holds a positive multiple of x₁x₂x₃. Only the `smooth` columns are
    differentiated along, and there must be one.
    """
    n = weights.sum()
    exponents, derivatives = _monomials(3 + int(np.searchsorted(ROWS_FOR_DEGREE, n, side="right")))
    D = derivatives[smooth]
    divergence = (D @ D).sum(axis=0) - TAPER * np.diag(exponents @ smooth)  # φ ↦ div(w ∇φ) / w
    moments: Any = sum(values @ values.T for values in _blocks(x, weights, exponents))

    gram = (D @ moments @ D.mT).sum(axis=0)
    gram += np.diag(np.where(gram.diagonal() > 0, RIDGE * gram.diagonal(), 1))
    targets = np.column_stack([gram[:, -1], divergence @ moments[0]])
    solved = np.linalg.solve(gram[:-1, :-1], targets[:-1])
    field, score = np.append(-solved[:, 0], 1), np.append(-solved[:, 1], 0)
    if gram[-1] @ field < SPANNED * gram[-1, -1]:
        return 0.0

    # h is a sum of products of two polynomials, of which the first pair is 1 and div(w v) / w.
    left = np.vstack([np.eye(len(field))[0], score @ D])
    right = np.vstack([field @ divergence, field @ D])
    products = ((left @ values) * (right @ values) for values in _blocks(x, weights, exponents))
    h = np.hstack([each.sum(axis=0) for each in products])
    shrinkage = n / (n + 2 * (len(field) - 2))
    return -h.sum() * np.sqrt(shrinkage / max(h @ h, np.finfo(float).tiny))


@cache
def _monomials(degree: int) -> tuple[Array, Array]:
    """The exponents of 1, the k pairwise monomials and x₁x₂x₃; and three matrices D.

    A polynomial is a row of coefficients, and its product with D[j] is its derivative in xⱼ.
    """
    pairwise = [e for e in np.ndindex((degree + 1,) * 3) if sum(e) <= degree and 0 in e]
    exponents = np.array([*pairwise, (1, 1, 1)])
    lowered = exponents - np.eye(3, dtype=int)[:, None]
    return exponents, exponents.T[:, :, None] * (lowered[:, :, None] == exponents).all(axis=3) * 1.0


def _blocks(x: Array, weights: Array, exponents: Array) -> Iterator[Array]:
    """The monomials times √w, block by block.

    Each row's survey weight multiplies its w, and so enters Σh² squared.
    """
    for rows in tiles(0, len(weights), BLOCK):
        first, second, third = (polyvander(column, exponents.max()).T for column in x[:, rows])
        first *= np.sqrt(weights[rows]) * np.exp(-TAPER / 4 * (x[:, rows] ** 2).sum(axis=0))
        values = first[exponents[:, 0]]
        values *= second[exponents[:, 1]]
        values *= third[exponents[:, 2]]
        yield values
