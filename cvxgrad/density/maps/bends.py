"""Layers that straighten curved relations: a column less a polynomial in the others.

Each is a regression g-model, g(xⱼ | z) = θ xⱼ + b + Bz, with monomials for its covariates z.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from cvxgrad.density.budget import Budget
from cvxgrad.density.layers import GradientMap, Monomials, Proof
from cvxgrad.density.partial import PartialChain
from cvxgrad.errors import NotCertifiedError
from cvxgrad.gradient.models import GModel
from cvxgrad.gradient.penalties import RidgePenalty
from cvxgrad.gradient.terms.quadratic import Linear, Quadratic
from cvxgrad.util.aliases import Array

# Nats per row below which a bend is left to the reference, which follows gentle curves well.
LEAST_GAIN = 0.1
MAX_MONOMIALS = 12
# Rows enough to choose the monomials; all the rows then fit their coefficients.
CHOOSING_ROWS = 3000
# Monomials go on growing for this share of a column's range beyond the data.
MARGIN = 0.5
# A monomial with less than this share of its variance left adds nothing to those already chosen.
LEAST_NOVELTY = 1e-8
# A penalty on θ², which leaves an exact relation about 1e-4 standard deviations thick.
SHARPNESS_COST = 1e-8

Factors = tuple[tuple[int, ...], ...]


def bent(chain: PartialChain, budget: Budget) -> PartialChain:
    """Bend the column that gains most, then the next, while any gains; each at most once."""
    left = list(range(chain.given, len(chain.names)))
    # Monomials are chosen on one row of each person, so that visits do not vouch for each other.
    _, first = np.unique(chain.groups, return_index=True)
    totals = np.bincount(chain.groups, chain.weights)[chain.groups]
    while left and len(chain.names) > 1:
        budget.check()
        found = _best_bend(replace(chain, weights=totals).take(first[:CHOOSING_ROWS]), left)
        if found is None:
            break
        left.remove(found[0])
        with suppress(NotCertifiedError):  # A candidate that cannot be certified is passed over.
            chain = _fitted(chain, *found)
    return chain


def _charge(size: int) -> float:
    """Nats that the best of the size³ / 2 pairs of a column and a monomial may gain by chance."""
    return float(np.log(size**3 / 2) + 2)


def _limits(rows: Array) -> Array:
    ends = np.array([rows.min(axis=0), rows.max(axis=0)])
    # They are rounded, or they would give away the extreme rows.
    unit = 2 ** np.floor(np.log2(MARGIN * (ends[1] - ends[0]) + np.finfo(float).tiny))
    return unit * np.round((ends + MARGIN * (ends - ends[::-1])) / unit)


def _fitted(chain: PartialChain, j: int, factors: Factors) -> PartialChain:
    size = len(chain.names)
    features = Monomials((*((k,) for k in range(size) if k != j), *factors), _limits(chain.rows))
    terms = Quadratic() + Linear()
    for k in range(len(features.factors)):
        terms += Linear().by(k + 1)
    table = chain.table(np.column_stack([chain.rows[:, j], features(chain.rows)]))
    fit = GModel(terms.terms).penalized(RidgePenalty(SHARPNESS_COST, "quadratic")).fit(table)
    proof = Proof.of(f"bend of {chain.names[j]!r}", fit)
    layer = GradientMap((j,), fit.distribution, features)
    chain = chain.then(layer, claims=(proof,), optimism=len(factors) * _charge(size))
    # Where the penalty holds θ back, the residuals fall short of unit variance. Make that up with
    # noise, or later layers would magnify them and model rounding error.
    shortfall = 2 * SHARPNESS_COST * fit.params["quadratic"].item() ** 2
    chain.rows[:, j] += np.sqrt(shortfall) * np.random.default_rng(j).standard_normal(len(table))
    return chain


def _best_bend(chain: PartialChain, columns: list[int]) -> tuple[int, Factors] | None:
    """The column and the monomials with the largest gain, if leave-one-out errors confirm it."""
    size, root = len(chain.names), np.sqrt(chain.weights)[:, None]
    pool = (*combinations_with_replacement(range(size), 2), *((j, j, j) for j in range(size)))
    linear = root * np.column_stack([chain.rows, np.ones(len(root))])
    curved = root * Monomials(pool, _limits(chain.rows))(chain.rows)
    curved /= np.maximum(np.linalg.norm(curved, axis=0), np.finfo(float).tiny)
    Q, R = np.linalg.qr(linear)
    # Row j of R⁻¹ is, in the basis Q, the residual of column j on all the others.
    residuals, inside = np.linalg.pinv(R), Q.T @ curved
    lengths = np.linalg.norm(residuals, axis=1, keepdims=True)  # 0 for a column of zeros.
    links = residuals @ inside / np.maximum(lengths, np.finfo(float).tiny)
    gram = curved.T @ curved - inside.T @ inside
    entry = _charge(size) / max(chain.n - 2 * size, 1)
    uses = np.array([[j in factors for factors in pool] for j in range(size)])
    gain, chosen, j = max((*_forward(gram, links[j], ~uses[j], entry), j) for j in columns)
    if gain <= LEAST_GAIN:
        return None
    others, target = np.delete(linear, j, axis=1), linear[:, j]
    ratio = _press(others, target) / _press(np.hstack([others, curved[:, chosen]]), target)
    confirmed = np.log(ratio) / 2 > LEAST_GAIN + len(chosen) * entry
    return (j, tuple(pool[k] for k in chosen)) if confirmed else None


def _forward(gram: Array, link: Array, allowed: Array, entry: float) -> tuple[float, list[int]]:
    """Forward selection of monomials, while each gains more than `entry` nats per row.

    `gram` is C, that of the monomials' residuals on all the columns, and `link` is a, their inner
    products with the target's unit residual. A set S gains ½ log(1 + a_Sᵀ C_SS⁻¹ a_S).
    """
    chosen: list[int] = []
    factor, total = np.empty((0, len(gram))), 1.0
    novelty, link = gram.diagonal().copy(), link.copy()
    while len(chosen) < MAX_MONOMIALS:
        gains = allowed * link**2 / np.maximum(novelty, LEAST_NOVELTY)
        k = int(gains.argmax())
        if np.log1p(gains[k] / total) / 2 < entry:
            break
        pivot = np.sqrt(max(novelty[k], LEAST_NOVELTY))
        row = (gram[k] - factor[:, k] @ factor) / pivot
        link -= row * link[k] / pivot
        novelty -= row**2
        factor, total = np.vstack([factor, row]), total + gains[k]
        chosen.append(k)
        allowed[k] = False
    return float(np.log(total) / 2), chosen


def _press(design: Array, target: Array) -> float:
    """The sum of the squared leave-one-out errors of least squares."""
    Q, eps = np.linalg.qr(design)[0], np.finfo(float).eps
    errors = (target - Q @ (Q.T @ target)) / np.maximum(1 - (Q**2).sum(axis=1), eps)
    return float(errors @ errors + eps**2 * (target @ target))
