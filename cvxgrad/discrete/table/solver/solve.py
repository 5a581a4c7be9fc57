"""The native solver for MTP2 tables, with or without a user's constraints and penalties."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cvxgrad.convex.conic.cones import Cone
from cvxgrad.convex.conic.form import ConicForm
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.newton import maximize
from cvxgrad.convex.solver.quadratic import Quadratic
from cvxgrad.discrete.table.check import TablePoint
from cvxgrad.discrete.table.diamonds import Diamonds
from cvxgrad.discrete.table.lattice import Lattice
from cvxgrad.discrete.table.solver import interior
from cvxgrad.util.aliases import Array


def solve(
    lattice: Lattice, shares: Array, settings: Settings, forms: Sequence[ConicForm] = ()
) -> tuple[TablePoint, Sequence[float]]:
    """The best MTP2 table, and the objective step by step. Newton steps bring in `forms`."""
    theta, masses, values = interior.maximize(lattice, shares, None if forms else settings.max_iter)
    if not forms:
        return TablePoint(theta, masses), values
    every = [diamond_form(lattice.diamonds), *forms]
    end = maximize(
        partial(poisson, shares), theta, settings, forms=every, longest=interior.MAX_RISE
    )
    return TablePoint(end.theta, end.witnesses[0].multipliers, end.witnesses[1:]), end.values


def poisson(shares: Array, theta: Array) -> Quadratic:
    """t · θ − Σ exp θ + 1, which is the mean log-likelihood at the best shift of θ."""
    with np.errstate(over="ignore"):
        probabilities = np.exp(theta)
        value = float(shares @ theta - probabilities.sum() + 1)
    return Quadratic(value, shares - probabilities, np.diag(probabilities))


def diamond_form(diamonds: Diamonds) -> ConicForm:
    """Aθ ≥ 0 as conic data."""
    cones = (Cone("nonnegative", len(diamonds)),) if len(diamonds) else ()
    return ConicForm(diamonds.size, -diamonds.matrix(), np.zeros(len(diamonds)), cones)
