import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from cvxgrad.util import dense


@pytest.fixture(scope="module")
def rows():
    return np.random.default_rng(0).normal(size=(1_300, dense.WHOLE + 77))


def results(rows):
    A = dense.gram(rows)
    L = dense.cholesky(A)
    return A, L, dense.factor_inverse(L.copy(order="F")), dense.product(rows, A)


def test_tiles_agree_with_numpy_and_ignore_the_number_of_threads(rows):
    with threadpool_limits(1):
        A, L, W, P = alone = results(rows)
    np.testing.assert_allclose(A, rows.T @ rows, atol=1e-10)
    np.testing.assert_allclose(L, np.linalg.cholesky(A), atol=1e-10)
    np.testing.assert_allclose(W @ A, np.eye(len(A)), atol=1e-10)
    np.testing.assert_allclose(P, rows @ A, atol=1e-8)
    assert (A == A.T).all() and (W == W.T).all()
    with threadpool_limits(2):
        assert all(map(np.array_equal, alone, results(rows)))


@pytest.mark.parametrize("entry", [2.0, np.nan, np.inf])
@pytest.mark.parametrize("p", [5, dense.WHOLE + 1])
def test_a_matrix_that_is_not_definite_has_no_factor(p, entry):
    A = np.eye(p)
    A[0, -1] = A[-1, 0] = entry
    assert dense.cholesky(A) is None


@pytest.mark.parametrize("transposed", [False, True])
def test_triangular_systems_are_solved_in_strips(rows, transposed):
    L = dense.cholesky(dense.gram(rows))
    X = dense.solve_factor(L, rows.T.copy(), transposed=transposed)
    np.testing.assert_allclose((L.T if transposed else L) @ X, rows.T, atol=1e-10)
