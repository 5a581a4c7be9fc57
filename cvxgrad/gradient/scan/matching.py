"""A score-matching test of the hypothesis that three columns interact in pairs only.

Let s = ∇ log p, and w = exp(−τ‖x‖²/2). For any polynomial field v, Stein's identity says that

    h = div(w v) + w vᵀs      has mean 0.

Under the hypothesis, s is a sum of gradients of functions of two columns. It is estimated by
score matching over pairwise polynomials, which is one linear solve. The field v is ∇(x₁x₂x₃) less
its projection on the gradients of the same polynomials, so an error in s biases h only as far as
v has an error too. The statistic is −Σh / √(Σh²), shrunk by √(n / (n + 2k)) because fitting k
coefficients makes Σh² too small; the 2 was set by simulation. The weight w keeps a few rows in the
tails, where polynomials fit worst, from deciding it.

All the sums in the linear solve are moments Σ w x₁ᵃx₂ᵇx₃ᶜ. Triplets that share their first two
columns get theirs from one matrix product.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from cvxgrad.gradient.scan.scores import Scores
from cvxgrad.util.aliases import Array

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
# Rows times triplets worked on at once, so that the polynomials' values stay in the cache.
BLOCK = 8_192


@dataclass(frozen=True)
class Basis:
    """The k pairwise monomials up to a total degree, then x₁x₂x₃, and their derivatives.

    A polynomial is a vector over the monomials (x₁ᵃx₂ᵇ, c) of `pair_powers`, flattened.
    """

    degree: int
    gradient: Array  # (3, k + 1, monomials): ∂φ along each axis
    stein: Array  # (3, k + 1, monomials): ∂(w ∂φ) / w along each axis
    gram_factor: Array  # (3, k + 1, k + 1): ∂φ ∂φ′ is this times a monomial of degree ≤ 2d − 2,
    gram_index: Array  # (3, k + 1, k + 1): namely this one


@cache
def pair_powers(degree: int) -> tuple[Array, Array]:
    """The exponents a and b with a + b ≤ degree, in order of a + b."""
    total, b = np.tril_indices(degree + 1)
    return total - b, b


def position(exponents: Array, degree: int) -> Array:
    """Where the monomials with these (..., 3) exponents sit. Negative ones count as 0."""
    a, b, c = np.moveaxis(np.maximum(exponents, 0), -1, 0)
    return ((a + b) * (a + b + 1) // 2 + b) * (degree + 1) + c


@cache
def basis(degree: int) -> Basis:
    """The basis of this total degree."""
    pairwise = [e for e in product(range(degree + 1), repeat=3) if 0 < sum(e) <= degree and 0 in e]
    exponents = np.array([*pairwise, (1, 1, 1)])
    monomial = np.eye(len(pair_powers(degree)[0]) * (degree + 1))
    gradient, stein, factor, index = [], [], [], []
    for e, step in zip(exponents.T[:, :, None], np.eye(3, dtype=int), strict=True):
        own, once, twice = (monomial[position(exponents - k * step, degree)] for k in range(3))
        gradient.append(e * once)
        stein.append(e * (e - 1) * twice - TAPER * e * own)
        factor.append(e * e.T)
        sums = (exponents[:, None] + exponents - 2 * step) * (factor[-1] > 0)[..., None]
        index.append(position(sums, 2 * degree - 2))
    return Basis(degree, *(np.array(part) for part in (gradient, stein, factor, index)))


def matching_statistics(scores: Scores, first: int, second: int, thirds: Array) -> Array:
    """The statistic of each triplet (first, second, third): standard normal under the hypothesis.

    It is positive where log p holds a positive multiple of x₁x₂x₃. Each triplet needs at least
    one smooth column.
    """
    n = scores.weights.sum()
    features = basis(3 + int(np.searchsorted(ROWS_FOR_DEGREE, n, side="right")))
    columns = np.column_stack(np.broadcast_arrays(first, second, thirds))
    axes = scores.smooth[columns].astype(float)
    rows = scores.values[first], scores.values[second], scores.values[thirds], scores.weights

    field, score = _project(features, _moments(*rows, 2 * features.degree - 2), axes)
    total, squares = _stein_sums(features, field, score, axes, rows)
    shrinkage = n / (n + 2 * (field.shape[1] - 1))
    return -total * np.sqrt(shrinkage / np.maximum(squares, np.finfo(float).tiny))


def _powers(x: Array, degree: int) -> Array:
    """1, x, ..., x^degree along a new axis before the last."""
    powers = np.ones((*x.shape[:-1], degree + 1, x.shape[-1]))
    for k in range(degree):
        np.multiply(powers[..., k, :], x, out=powers[..., k + 1, :])
    return powers


def _blocks(
    x: Array, y: Array, z: Array, weights: Array, degree: int
) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Block by block: which triplets, the monomials in x and y, the powers of z, and w.

    Each row's survey weight multiplies its w, and so enters Σh² squared.
    """
    a, b = pair_powers(degree)
    width = max(BLOCK // len(x), 1)
    for start in range(0, len(x), BLOCK):
        rows = slice(start, start + BLOCK)
        pair = _powers(x[rows], degree)[a] * _powers(y[rows], degree)[b]
        radius = x[rows] ** 2 + y[rows] ** 2
        for left in range(0, len(z), width):
            triplets = slice(left, left + width)
            third = z[triplets, rows]
            w = weights[rows] * np.exp(-TAPER / 2 * (radius + third**2))
            yield triplets, pair, _powers(third, degree), w


def _moments(x: Array, y: Array, z: Array, weights: Array, degree: int) -> Array:
    """Σ w xᵃyᵇzᶜ, as (triplets, pair monomials, degree + 1)."""
    moments = np.zeros((len(z), len(pair_powers(degree)[0]), degree + 1))
    for triplets, pair, powers, weight in _blocks(x, y, z, weights, degree):
        moments[triplets] += pair @ (powers * weight[:, None]).mT
    return moments


def _project(features: Basis, moments: Array, axes: Array) -> tuple[Array, Array]:
    """The (triplets, k + 1) coefficients of the potentials of the field v and of the score s."""
    count, degree = len(moments), features.degree
    flat = moments.reshape(count, -1)
    low = moments[:, : len(pair_powers(degree)[0]), : degree + 1].reshape(count, -1)
    gram = np.zeros((count, *features.gram_factor.shape[1:]))
    for used, index, factor in zip(axes.T, features.gram_index, features.gram_factor, strict=True):
        gram += (flat * used[:, None]).take(index, axis=1) * factor
    stein = np.einsum("ta,atk->tk", axes, low @ features.stein.mT)
    diagonal = np.einsum("tkk->tk", gram)
    diagonal += np.where(diagonal > 0, RIDGE * diagonal, 1)
    targets = np.stack([gram[:, :-1, -1], stein[:, :-1]], axis=-1)
    solved = -np.linalg.solve(gram[:, :-1, :-1], targets)
    field, score = np.c_[solved[..., 0], np.ones(count)], np.c_[solved[..., 1], np.zeros(count)]
    field[np.vecdot(gram[:, -1], field) < SPANNED * gram[:, -1, -1]] = 0.0
    return field, score


def _stein_sums(
    features: Basis,
    field: Array,
    score: Array,
    axes: Array,
    columns: tuple[Array, Array, Array, Array],
) -> tuple[Array, Array]:
    """Σh and Σh² for each triplet."""
    used = axes.T[:, :, None]
    divergence = (used * (field @ features.stein)).sum(axis=0, keepdims=True)
    parts = [divergence, used * (field @ features.gradient), score @ features.gradient]
    polynomials = np.concatenate(parts).reshape(7, len(field), -1, features.degree + 1)
    polynomials = np.ascontiguousarray(polynomials.transpose(1, 0, 3, 2))
    total, squares = np.zeros((2, len(field)))
    for triplets, pair, powers, weight in _blocks(*columns, features.degree):
        by_power = polynomials[triplets].reshape(-1, len(pair)) @ pair
        values = np.einsum("tpcn,tcn->ptn", by_power.reshape(-1, 7, *powers.shape[1:]), powers)
        h = weight * (values[0] + np.einsum("atn,atn->tn", values[1:4], values[4:]))
        total[triplets] += h.sum(axis=1)
        squares[triplets] += np.vecdot(h, h)
    return total, squares
