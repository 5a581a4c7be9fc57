"""The MTP2 table in CVXPY: maximum likelihood, and its dual, maximum entropy."""

from collections.abc import Callable, Sequence

import cvxpy as cp

from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.extension import Extension, Parameters
from cvxgrad.discrete.programs import multiplier, user_terms, variable_value
from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.util.aliases import Array


def table_primal(
    diamonds: Diamonds,
    shares: Array,
    extension: Extension,
    view: Callable[[cp.Expression], Parameters],
) -> cp.Problem:
    """Maximise t · θ − log Σ exp θ, with θ(x) + θ(y) ≤ θ(x ∧ y) + θ(x ∨ y) on every diamond."""
    theta = cp.Variable(diamonds.size, name="log_ratios")
    x, y, meet, join = diamonds.corners
    constraints = [
        (theta[0] == 0).set_label("reference"),
        (theta[x] + theta[y] <= theta[meet] + theta[join]).set_label("mtp2"),
    ]
    more, penalty = extension.express(view(theta))
    objective = shares @ theta - cp.log_sum_exp(theta) - penalty
    return cp.Problem(cp.Maximize(objective), constraints + more)


def table_dual(diamonds: Diamonds, shares: Array, forms: Sequence[ConicForm]) -> cp.Problem:
    """Minimise minus the entropy of the sample, after moving mass to the meets and the joins."""
    tilt, offset, constraints = user_terms(forms, diamonds.size)
    q = cp.Variable(diamonds.size, nonneg=True, name="probabilities")
    masses = cp.Variable(len(diamonds), nonneg=True, name="masses")
    moved = shares - tilt + diamonds.matrix().T @ masses
    constraints.append((q - moved == 0).set_label("balance"))
    return cp.Problem(cp.Minimize(offset - cp.sum(cp.entr(q))), constraints)


def table_answer(problem: cp.Problem, diamonds: Diamonds) -> tuple[Array, Array]:
    """θ, up to a shift, and λ from a solved primal or dual."""
    if isinstance(problem.objective, cp.Maximize):
        theta = variable_value(problem, "log_ratios", (diamonds.size,))
        return theta, multiplier(problem, "mtp2", len(diamonds))
    masses = variable_value(problem, "masses", (len(diamonds),))
    return -multiplier(problem, "balance", diamonds.size), masses
