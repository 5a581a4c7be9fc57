"""The check's shortcuts for a sparse K, against dense linear algebra."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import cvxgrad as cg
from cvxgrad.gaussian.linalg import inverse_and_log_det


def sparse(p, degree, margin, seed=0):
    rng = np.random.default_rng(seed)
    A = np.triu(rng.normal(size=(p, p)) * (rng.random((p, p)) < degree / p), 1)
    A += A.T
    return A + (margin - np.linalg.eigvalsh(A)[0]) * np.eye(p)


@pytest.mark.parametrize("degrees", [[0], [1], [3], [10], [60], [60, 60], [2, 70, 40, 0]], ids=str)
def test_sparse_dense_and_block_matrices_are_inverted(degrees):
    A = block_diag(*(sparse(80, degree, 0.1) for degree in degrees))
    order = np.random.default_rng(0).permutation(len(A))
    A = A[np.ix_(order, order)]
    W, value = inverse_and_log_det(A)
    assert value == pytest.approx(np.linalg.slogdet(A).logabsdet, abs=1e-10)
    assert np.array_equal(W, W.T)
    np.testing.assert_allclose(W, np.linalg.inv(A), atol=1e-11)


@pytest.mark.parametrize("degree", [0, 2, 10, 60])
def test_an_indefinite_matrix_has_no_inverse(degree):
    assert inverse_and_log_det(sparse(80, degree, -1e-6)) == (None, -np.inf)


@pytest.mark.parametrize("error", [0.0, 1e-8, 1e-4, 1e-2])
def test_the_upper_bound_holds_near_a_sparse_optimum(error):
    K = sparse(80, 2, 0.5)
    sample, model = cg.Covariance(np.linalg.inv(K)), cg.GraphicalLasso(0.0)
    best = -np.linalg.slogdet(sample.correlation()).logabsdet - 80
    certificate = model.certify(sample, precision=K * (1 + error))
    assert best - 1e-12 <= certificate.dual <= best + 1e-10
    assert certificate.ok == (error < 1e-7)
    assert not model.certify(sample, precision=K - 0.6 * np.eye(80)).ok


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("error", [1e-10, 1e-8, 1e-7, 1e-5])
def test_the_upper_bound_holds_near_a_penalised_optimum(one_factor, seed, error):
    rows, model = one_factor(100, 12, seed=seed), cg.GraphicalLasso(0.3)
    best = model.fit(rows, tol=1e-13)
    noise = np.random.default_rng(seed).normal(size=(12, 12))
    K = best.precision * (1 + error * (noise + noise.T))
    certificate = model.certify(rows, precision=K, tol=1e-2)  # So loose that nothing is factorised.
    assert certificate.primal - 1e-13 <= best.objective <= certificate.dual + 1e-13
