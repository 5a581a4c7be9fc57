"""The Ising model in CVXPY: maximum likelihood, and its dual, maximum entropy."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.extension import Extension, Parameters
from cvxgrad.discrete.ising import walsh
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import ExactLikelihood
from cvxgrad.discrete.programs import multiplier, user_terms, variable_value
from cvxgrad.util.aliases import Array, Name


def ising_primal(likelihood: Any, extension: Extension, names: Sequence[Name]) -> cp.Problem:
    """Maximise the mean log-likelihood, exact or pseudo, less α Σ|Jᵢⱼ|, over σᵢⱼJᵢⱼ ≥ 0."""
    couplings = likelihood.couplings
    p, i, j = couplings.p, couplings.first, couplings.second
    h = cp.Variable(p, name="field")
    J = cp.Variable((p, p), symmetric=True, name="coupling")

    if isinstance(likelihood, ExactLikelihood):
        s = walsh.spins_at(np.arange(2**p), p)
        energies = s @ h + (s[:, i] * s[:, j]) @ J[i, j]
        observed = likelihood.means @ h + cp.sum(cp.multiply(likelihood.products, J)) / 2
        fit = observed - cp.log_sum_exp(energies)
    else:
        s = likelihood.spins
        local_fields = cp.outer(np.ones(len(s)), h) + s @ J
        fit = -cp.sum(likelihood.shares @ cp.logistic(-2 * cp.multiply(s, local_fields)))

    constraints = [(J[np.triu(~couplings.allowed)] == 0).set_label("graph")]
    if couplings.signs.any():
        constraints.append((cp.multiply(couplings.signs, J[i, j]) >= 0).set_label("signs"))
    if couplings.alpha:
        fit = fit - couplings.alpha * cp.norm1(J[i, j])
    more, penalty = extension.express(Parameters({"field": h, "coupling": J}, names))
    return cp.Problem(cp.Maximize(fit - penalty), constraints + more)


def ising_dual(likelihood: Any, forms: Sequence[ConicForm]) -> cp.Problem:
    """Minimise minus the entropy, with the means matched and σᵢⱼ(Mᵢⱼ − Tᵢⱼ) ≥ −α."""
    couplings = likelihood.couplings
    p, i, j = couplings.p, couplings.first, couplings.second
    tilt, offset, constraints = user_terms(forms, couplings.size)

    if isinstance(likelihood, ExactLikelihood):
        s = walsh.spins_at(np.arange(2**p), p)
        q = cp.Variable(2**p, nonneg=True, name="probabilities")
        entropy = cp.sum(cp.entr(q))
        constraints.append((cp.sum(q) == 1).set_label("total"))
        means = q @ s - likelihood.means
        pairs = q @ (s[:, i] * s[:, j]) - likelihood.products[i, j]
    else:
        s, shares = likelihood.spins, likelihood.shares
        u = cp.Variable(s.shape, name="conditional_means")
        entropy = cp.sum(shares @ (cp.entr((1 + u) / 2) + cp.entr((1 - u) / 2)))
        means = shares @ (u - s)
        products = (s.T * shares) @ (u - s)
        pairs = (products + products.T)[i, j]

    constraints.append((means + tilt[:p] == 0).set_label("means"))
    excess = cp.multiply(couplings.orientation[p:], pairs) + tilt[p:]
    alpha, free = couplings.alpha, not couplings.signs.any()
    matched = excess == 0 if free and not alpha else excess >= -alpha
    constraints.append(matched.set_label("moments"))
    if free and alpha:
        constraints.append((excess <= alpha).set_label("moments_above"))
    return cp.Problem(cp.Minimize(offset - entropy), constraints)


def ising_answer(problem: cp.Problem, couplings: Couplings) -> tuple[Array, Array]:
    """h and J from a solved primal, or from the multipliers of a solved dual."""
    p = couplings.p
    if isinstance(problem.objective, cp.Maximize):
        return variable_value(problem, "field", (p,)), variable_value(problem, "coupling", (p, p))
    theta = -multiplier(problem, "means", p)
    pairs = multiplier(problem, "moments", couplings.size - p)
    if not couplings.signs.any():
        above = multiplier(problem, "moments_above", len(pairs)) if couplings.alpha else None
        pairs = -pairs if above is None else pairs - above
    return couplings.unpack(np.append(theta, pairs))


def ising_view(couplings: Couplings, names: Sequence[Name], theta: cp.Expression) -> Parameters:
    """`Couplings.unpack` for a CVXPY expression."""
    places = couplings.unpack(np.arange(couplings.size))[1].astype(int)
    coupling = cp.multiply(np.sign(places), theta[np.abs(places)])
    return Parameters({"field": theta[: couplings.p], "coupling": coupling}, names)
