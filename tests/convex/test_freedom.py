"""The directions that constraints and kinks hold, at projections whose faces are known."""

import cvxpy as cp
import numpy as np
import pytest

from cvxgrad.convex.decomposition import decompose
from cvxgrad.convex.freedom import count_held, faces
from cvxgrad.convex.solver.choice import Settings
from cvxgrad.convex.solver.methods import solve_terms

VECTOR = np.array([3.0, -2.9, 0.2, 0.1, 2.8])
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
MATRIX = TURN @ np.diag([3, 2.9, -0.1, -0.2]) @ TURN.T
GRID = -np.add.outer(np.arange(50.0), np.arange(50.0))

CASES = {
    "signs": (VECTOR, lambda x: (0, [x >= 0]), 1),
    "the same twice": (VECTOR, lambda x: (0, [x >= 0, 2 * x >= 0, x[0] == x[2], x[2] == x[0]]), 2),
    "order": (VECTOR, lambda x: (0, [cp.diff(x) >= 0]), 2),
    "lasso": (VECTOR, lambda x: (cp.norm1(x), []), 2),
    "groups": (VECTOR, lambda x: (cp.norm(x[:2]) + cp.norm(x[2:4]), []), 2),
    "maximum": (VECTOR, lambda x: (cp.max(x), []), 1),
    "largest size": (VECTOR, lambda x: (cp.norm_inf(x), []), 2),
    "ball": (VECTOR, lambda x: (0, [cp.norm(x) <= 1]), 1),
    "slack ball": (VECTOR, lambda x: (0, [cp.norm(x) <= 10]), 0),
    "l1 ball": (VECTOR, lambda x: (0, [cp.norm1(x) <= 1]), 3),
    "exponential": (VECTOR, lambda x: (0, [cp.log_sum_exp(x) <= 1]), 1),
    "semidefinite": (MATRIX, lambda X: (0, [X >> 0]), 3),
    "top eigenvalue": (MATRIX, lambda X: (cp.lambda_max(X), []), 2),
    "nuclear": (np.eye(3, 4) * [3, 2, 0.5, 0] @ TURN, lambda X: (cp.normNuc(X), []), 2),
    "a large grid": (GRID, lambda X: (0, [cp.diff(X) >= 0, cp.diff(X, axis=1) >= 0]), 2499),
}


@pytest.mark.parametrize("case", CASES)
def test_held_directions(case):
    target, statements, count = CASES[case]
    x = cp.Variable(target.shape, symmetric=target is MATRIX)
    penalty, constraints = statements(x)
    problem = decompose(
        cp.Problem(cp.Minimize(cp.sum_squares(x - target) / 2 + penalty), constraints)
    )
    kinked = [term for term in problem.terms if not term.atom.smooth]
    found = faces(problem, solve_terms(problem, Settings()), kinked)
    assert count_held(problem, list(found.values())) == count
