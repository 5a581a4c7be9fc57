"""The discrete models in CVXPY: maximum likelihood, and its dual, maximum entropy."""

from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.conic.program import dual_terms
from cvxgrad.convex.extension import Extension, Parameters
from cvxgrad.discrete.ising import walsh
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import ExactLikelihood
from cvxgrad.discrete.ising.pseudo import PseudoLikelihood
from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array, Name


def ising_primal(
    likelihood: ExactLikelihood | PseudoLikelihood, extension: Extension, names: Sequence[Name]
) -> cp.Problem:
    """Maximise the mean log-likelihood, or log-pseudo-likelihood, over h and σᵢⱼJᵢⱼ ≥ 0."""
    couplings = likelihood.couplings
    p, i, j = couplings.p, couplings.first, couplings.second
    h = cp.Variable(p, name="field")
    J = cp.Variable((p, p), symmetric=True, name="coupling")

    if isinstance(likelihood, ExactLikelihood):
        s = walsh.spins_at(np.arange(2**p), p)
        energies = s @ h + (s[:, i] * s[:, j]) @ J[i, j] if len(i) else s @ h
        observed = likelihood.means @ h + cp.sum(cp.multiply(likelihood.products, J)) / 2
        fit = observed - cp.log_sum_exp(energies)
    else:
        s = likelihood.spins
        local_fields = cp.outer(np.ones(len(s)), h) + s @ J
        fit = -cp.sum(likelihood.shares @ cp.logistic(-2 * cp.multiply(s, local_fields)))

    constraints = [(J[np.triu(~couplings.allowed)] == 0).set_label("graph")]
    if couplings.signs.any():
        constraints.append((cp.multiply(couplings.signs, J[i, j]) >= 0).set_label("signs"))
    more, penalty = extension.express(Parameters({"field": h, "coupling": J}, names))
    return cp.Problem(cp.Maximize(fit - penalty), constraints + more)


def ising_dual(
    likelihood: ExactLikelihood | PseudoLikelihood, forms: Sequence[ConicForm]
) -> cp.Problem:
    """Minimise minus the entropy, with the means matched and σᵢⱼ(Mᵢⱼ − Tᵢⱼ) ≥ 0."""
    couplings = likelihood.couplings
    p, i, j = couplings.p, couplings.first, couplings.second
    tilt, offset, constraints = _user_terms(forms, couplings.size)

    if isinstance(likelihood, ExactLikelihood):
        s = walsh.spins_at(np.arange(2**p), p)
        q = cp.Variable(2**p, nonneg=True, name="probabilities")
        entropy = cp.sum(cp.entr(q))
        constraints.append((cp.sum(q) == 1).set_label("total"))
        means = q @ s - likelihood.means
        pairs = q @ (s[:, i] * s[:, j]) - likelihood.products[i, j] if len(i) else None
    else:
        s, shares = likelihood.spins, likelihood.shares
        u = cp.Variable(s.shape, name="conditional_means")
        entropy = cp.sum(shares @ (cp.entr((1 + u) / 2) + cp.entr((1 - u) / 2)))
        means = shares @ (u - s)
        products = (s.T * shares) @ (u - s)
        pairs = (products + products.T)[i, j] if len(i) else None

    constraints.append((means + tilt[:p] == 0).set_label("means"))
    if pairs is not None:
        excess = cp.multiply(couplings.orientation[p:], pairs) + tilt[p:]
        matched = excess >= 0 if couplings.signs.any() else excess == 0
        constraints.append(matched.set_label("moments"))
    return cp.Problem(cp.Minimize(offset - entropy), constraints)


def ising_answer(problem: cp.Problem, couplings: Couplings) -> tuple[Array, Array]:
    """h and J from a solved primal, or from the multipliers of a solved dual."""
    p = couplings.p
    if isinstance(problem.objective, cp.Maximize):
        return _value(problem, "field", (p,)), _value(problem, "coupling", (p, p))
    theta = -_multiplier(problem, "means", p)
    pairs = _multiplier(problem, "moments", couplings.size - p)
    return couplings.unpack(np.append(theta, pairs if couplings.signs.any() else -pairs))


def ising_view(
    couplings: Couplings, names: Sequence[Name]
) -> Callable[[cp.Expression], Parameters]:
    """`Couplings.unpack` for a CVXPY expression."""
    p, i, j = couplings.p, couplings.first, couplings.second
    places = np.append(i * p + j, j * p + i), np.tile(np.arange(p, couplings.size), 2)
    signs = np.tile(couplings.orientation[p:], 2)
    spread = sparse.csr_array((signs, places), shape=(p * p, couplings.size))
    return lambda theta: Parameters(
        {"field": theta[:p], "coupling": (spread @ theta).reshape((p, p), order="C")}, names
    )


def table_primal(
    diamonds: Diamonds,
    shares: Array,
    extension: Extension,
    view: Callable[[cp.Expression], Parameters],
) -> cp.Problem:
    """Maximise t · θ − log Σ exp θ, with θ(x) + θ(y) ≤ θ(x ∧ y) + θ(x ∨ y) on every diamond."""
    theta = cp.Variable(diamonds.size, name="log_ratios")
    constraints = [(theta[0] == 0).set_label("reference")]
    if len(diamonds):
        x, y, meet, join = diamonds.corners
        constraints.append((theta[x] + theta[y] <= theta[meet] + theta[join]).set_label("mtp2"))
    more, penalty = extension.express(view(theta))
    objective = shares @ theta - cp.log_sum_exp(theta) - penalty
    return cp.Problem(cp.Maximize(objective), constraints + more)


def table_dual(diamonds: Diamonds, shares: Array, forms: Sequence[ConicForm]) -> cp.Problem:
    """Minimise minus the entropy of the sample, after moving mass to the meets and the joins."""
    tilt, offset, constraints = _user_terms(forms, diamonds.size)
    q = cp.Variable(diamonds.size, nonneg=True, name="probabilities")
    moved = shares - tilt
    if len(diamonds):
        moved = moved + diamonds.matrix().T @ cp.Variable(len(diamonds), nonneg=True, name="masses")
    constraints.append((q - moved == 0).set_label("balance"))
    return cp.Problem(cp.Minimize(offset - cp.sum(cp.entr(q))), constraints)


def table_answer(problem: cp.Problem, diamonds: Diamonds) -> tuple[Array, Array]:
    """θ, up to a shift, and λ from a solved primal or dual."""
    if isinstance(problem.objective, cp.Maximize):
        theta = _value(problem, "log_ratios", (diamonds.size,))
        return theta, _multiplier(problem, "mtp2", len(diamonds))
    masses = _value(problem, "masses", (len(diamonds),)) if len(diamonds) else np.zeros(0)
    return -_multiplier(problem, "balance", diamonds.size), masses


def _user_terms(
    forms: Sequence[ConicForm], size: int
) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    return dual_terms(*forms) if forms else (cp.Constant(np.zeros(size)), cp.Constant(0.0), [])


def _value(problem: cp.Problem, name: str, shape: tuple[int, ...]) -> Array:
    variable = problem.var_dict.get(name)
    if variable is None or variable.shape != shape:
        raise _foreign(f"variable {name!r} of shape {shape}")
    return np.array(variable.value)


def _multiplier(problem: cp.Problem, label: str, size: int) -> Array:
    found = [c.dual_value for c in problem.constraints if c.label == label and c.size == size]
    if size and not found:
        raise _foreign(f"constraint {label!r} of size {size}")
    return np.ravel(found[:1])


def _foreign(lacking: str) -> InputError:
    return InputError(f"This problem has no {lacking}, so it is not this model's on this data.")
