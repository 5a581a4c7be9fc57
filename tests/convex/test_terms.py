"""Reading a CVXPY problem as terms."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from cvxgrad.convex.decomposition import decompose

RNG = np.random.default_rng(0)
X, y = RNG.normal(size=(900, 4)), RNG.normal(size=900)
b, c = cp.Variable(4, name="b"), cp.Variable(name="c")
B, S = cp.Variable((4, 3), name="B"), cp.Variable((4, 4), name="S", symmetric=True)
T = cp.Variable((2, 3, 4), name="T")

AFFINE = {
    "design": y - X @ b - c,
    "two designs": cp.multiply(y, X @ b) / 3 + X[::-1] @ B[:, 0],
    "matrix on the left": X @ B + B[0],
    "matrix on the right": (B.T @ X.T)[:, ::2],
    "sums of a design": cp.sum(X @ B, axis=0) + cp.mean(X @ b) + y @ X @ b,
    "sparse": sparse.random_array((50, 900), density=0.05, rng=0) @ (X @ b),
    "stacks": cp.vstack([cp.hstack([b, c, 2]), cp.vec(cp.upper_tri(S), order="F")]),
    "diagonals": cp.diag(cp.diag(S)) + cp.trace(S) + cp.diag(b) + S[[0, 2], [1, 1]][0],
    "reshapes": cp.reshape(B, (2, 6), order="F") + cp.reshape(B.T, (2, 6), order="C"),
    "other atoms": cp.kron(X[:2, :2], cp.cumsum(B, axis=1)) + cp.convolve(y[:3], b),
    "three axes": cp.sum(T @ X[:4], axis=(0, 2)) + cp.transpose(T, (1, 0, 2))[:, 1, 2],
}


@pytest.mark.parametrize("name", AFFINE)
def test_an_affine_expression_has_cvxpys_values(name):
    expression = AFFINE[name]
    weights = RNG.normal(size=expression.shape)
    linear = decompose(cp.Problem(cp.Minimize(cp.sum(cp.multiply(weights, expression)))))
    problem = decompose(cp.Problem(cp.Minimize(cp.sum_squares(expression))))
    x, (term,) = RNG.normal(size=problem.size), problem.terms
    for slot in problem.slots:
        slot.variable.value = slot.read(x)
    assert term.argument(x) == pytest.approx(expression.value)
    assert linear.c @ x + linear.d == pytest.approx(np.vdot(weights, expression.value))

    A, w = term.A.tocsr().toarray(), weights.ravel()
    assert A @ x + term.b.ravel() == pytest.approx(expression.value.ravel())
    assert term.A.adjoint(w) == pytest.approx(w @ A)
    assert term.A.gram(w) == pytest.approx((A.T * w) @ A)
    W = sparse.diags_array([w[1:], w, w[1:]], offsets=[-1, 0, 1]).tocsr()
    assert term.A.gram(W) == pytest.approx(A.T @ (W @ A))


def test_a_dense_design_is_not_copied():
    design, beta = RNG.normal(size=(50_000, 60)), cp.Variable(60)
    problem = cp.Problem(cp.Minimize(cp.sum(cp.logistic(design @ beta + c))))
    tracemalloc.start()
    (term,) = decompose(problem).terms
    term.A.gram(np.ones(len(design)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < design.nbytes / 2


def test_a_large_matrix_variable_stays_sparse():
    K = cp.Variable((500, 500), symmetric=True)
    objective = cp.log_det(K) - cp.trace(np.ones((500, 500)) @ K) - cp.sum(cp.abs(K))
    problem = decompose(cp.Problem(cp.Maximize(objective)))
    assert problem.size == 500 * 501 // 2
    assert [term.A.tocsr().nnz for term in problem.terms] == [500**2] * 2
