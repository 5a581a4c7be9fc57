import numpy as np
import pytest

from cvxgrad.util import dense


@pytest.fixture(scope="module")
def rows():
    return np.random.default_rng(0).normal(size=(1_300, 1_101))


def results(rows):
    A = dense.gram(rows)
    L = dense.cholesky(A)
    return A, L, dense.factor_inverse(L.copy(order="F")), dense.product(rows, A)


def test_large_calls_agree_with_numpy(rows):
    A, L, W, P = results(rows)
    np.testing.assert_allclose(A, rows.T @ rows, atol=1e-10)
    np.testing.assert_allclose(L, np.linalg.cholesky(A), atol=1e-10)
    np.testing.assert_allclose(W @ A, np.eye(len(A)), atol=1e-10)
    np.testing.assert_allclose(P, rows @ A, atol=1e-8)
    assert (A == A.T).all() and (W == W.T).all()


@pytest.mark.parametrize("entry", [2.0, np.nan, np.inf])
@pytest.mark.parametrize("p", [5, 1_025])
def test_a_matrix_that_is_not_definite_has_no_factor(p, entry):
    A = np.eye(p)
    A[0, -1] = A[-1, 0] = entry
    assert dense.cholesky(A) is None


@pytest.mark.parametrize("transposed", [False, True])
def test_triangular_systems_are_solved(rows, transposed):
    L = dense.cholesky(dense.gram(rows))
    X = dense.solve_factor(L, rows.T.copy(), transposed=transposed)
    np.testing.assert_allclose((L.T if transposed else L) @ X, rows.T, atol=1e-10)


def test_a_ridge_is_added_only_to_a_singular_matrix():
    H = np.array([[4e-12, 2.0], [2.0, 2e12]])
    assert np.array_equal(dense.ridged_cholesky(H), dense.cholesky(H))
    singular = np.outer([1e-6, 1e6, 0.0], [1e-6, 1e6, 0.0])
    L = dense.ridged_cholesky(singular)
    np.testing.assert_allclose(L @ L.T, singular, rtol=1e-9, atol=1e-12)
